"""The Prefect flows. With no `PREFECT_API_URL`, each runs on a server inside its own process."""

from jaccal.tasks import telemetry  # noqa: F401 - must come before anything imports Prefect

# isort: split
from jaccal.flows.commands import classify_flow, evaluate_flow, impute_flow, similarity_flow
from jaccal.flows.job import job_flow

__all__ = ["classify_flow", "evaluate_flow", "impute_flow", "job_flow", "similarity_flow"]

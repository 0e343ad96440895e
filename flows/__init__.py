"""The Prefect flows. With no `PREFECT_API_URL`, each runs on a server inside its own process.

A flow is made when it is first used, as Prefect takes a while over the schema of its parameters.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaccal.tasks import telemetry  # noqa: F401 - must come before anything imports Prefect

if TYPE_CHECKING:
    from jaccal.flows.evaluate import evaluate_flow as evaluate_flow
    from jaccal.flows.fill import classify_flow as classify_flow
    from jaccal.flows.fill import impute_flow as impute_flow
    from jaccal.flows.fill import sensitivity_flow as sensitivity_flow
    from jaccal.flows.job import job_flow as job_flow
    from jaccal.flows.screen import screen_flow as screen_flow
    from jaccal.flows.similarity import similarity_flow as similarity_flow

# Deployments name a flow by its module, so none may move.
_HOMES = {
    "classify_flow": "fill",
    "evaluate_flow": "evaluate",
    "impute_flow": "fill",
    "job_flow": "job",
    "screen_flow": "screen",
    "sensitivity_flow": "fill",
    "similarity_flow": "similarity",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaccal.flows' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaccal.flows.{_HOMES[name]}"), name)

"""One Prefect task a stage. Each loads its inputs by key, stores its result, and returns a key.

They run inside `recorded`. `jaccal.chain.order` shows their order.
"""

from jaccal.tasks import telemetry  # noqa: F401 - must come before anything imports Prefect

# isort: split
from jaccal.tasks.evaluation import evaluate
from jaccal.tasks.filling import fill
from jaccal.tasks.fitting import (
    FitKeys,
    calibrate,
    corrected_fit,
    estimate,
    plan,
    skip_calibration,
    stored_fit,
    tune,
)
from jaccal.tasks.reading import encode, ingest, screen
from jaccal.tasks.run import Run, recorded
from jaccal.tasks.writing import write, write_similarity

__all__ = [
    "FitKeys",
    "Run",
    "calibrate",
    "corrected_fit",
    "encode",
    "estimate",
    "evaluate",
    "fill",
    "ingest",
    "plan",
    "recorded",
    "screen",
    "skip_calibration",
    "stored_fit",
    "tune",
    "write",
    "write_similarity",
]

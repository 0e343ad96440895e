"""The flow that compares respondents."""

from pathlib import Path

from jaccal import tasks
from jaccal.diagnostics.summary import Summary
from jaccal.flows.served import flow
from jaccal.handover.neighbours import TOL
from jaccal.pipeline.run import Preread
from jaccal.pipeline.settings import Settings


@flow("jaccal-similarity")
def similarity_flow(
    input: Path | str,
    output: Path | str,
    top: int | None = None,
    settings: Settings | None = None,
    preread: Preread | None = None,
) -> Summary:
    """Write the matrix of similarities, or each row's `top` neighbours."""
    with tasks.recorded("similarity", input, output, settings or Settings(), None, preread) as run:
        survey = tasks.encode(run, tasks.ingest(run))
        tasks.screen_similarity(run, survey, top)
        if run.settings.similarity == "calibrated":
            similarity = tasks.calibrate(run, survey, tasks.estimate(run, survey), TOL)
        else:
            similarity = tasks.skip_calibration(run, survey, run.settings.similarity)
        return tasks.write_similarity(run, survey, similarity, top)

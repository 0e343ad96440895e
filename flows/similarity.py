"""The similarity, as a step of other flows and as a result of its own."""

from pathlib import Path

from jaccal import tasks
from jaccal.donors.rehearsal import VOTING_TOL
from jaccal.flows.served import flow
from jaccal.names import SimilarityName
from jaccal.pipeline import neighbours
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.summary import Summary
from jaccal.survey.survey import Survey


@flow("jaccal-similarity")
def similarity_flow(
    input: Path, output: Path, top: int | None = None, settings: Settings | None = None
) -> Summary:
    """Write the matrix of similarities, or each row's `top` neighbours."""
    with tasks.recorded("similarity", input, output, settings or Settings()) as run:
        survey = tasks.encode(run, tasks.ingest(run))
        neighbours.budget_for(run.load(survey, Survey), run.settings, top)
        similarity = measure(run, survey, run.settings.similarity, neighbours.TOL)
        return tasks.write_similarity(run, survey, similarity, top)


def measure(run: tasks.Run, survey: str, name: SimilarityName, tol: float = VOTING_TOL) -> str:
    """Run the stages that the named similarity needs."""
    if name == "calibrated":
        return tasks.calibrate(run, survey, tasks.estimate(run, survey), tol)
    return tasks.skip_calibration(run, survey, name)

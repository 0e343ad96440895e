"""Compare the methods on a user's own table."""

from pathlib import Path

from jaccal import progress, tasks
from jaccal.evaluation.design import Design
from jaccal.evaluation.trials import Trial
from jaccal.evaluation.verdict import Evaluation, conclude
from jaccal.flows.served import flow
from jaccal.pipeline.settings import Settings
from jaccal.tasks.reading import load_survey


@flow("jaccal-evaluate")
def evaluate_flow(
    input: Path, design: Design | None = None, settings: Settings | None = None
) -> Evaluation:
    """Hide known answers of `input`, score every method on them, and recommend one."""
    design = design or Design()
    with tasks.recorded("evaluate", input, None, settings or Settings()) as run:
        survey = tasks.encode(run, tasks.ingest(run))
        trials = []
        for number in range(len(design.trials)):
            progress.advance("evaluate", number, len(design.trials))
            trials.append(run.load(tasks.evaluate(run, survey, design, number), Trial))
        return conclude(load_survey(run, survey), design, trials)

"""The flow that scores the methods on a table."""

from pathlib import Path

from jaccal import tasks
from jaccal.evaluation.design import Design
from jaccal.evaluation.verdict import Evaluation
from jaccal.flows.served import flow
from jaccal.pipeline.run import Preread
from jaccal.pipeline.settings import Settings


@flow("jaccal-evaluate")
def evaluate_flow(
    input: Path | str,
    design: Design | None = None,
    settings: Settings | None = None,
    preread: Preread | None = None,
) -> Evaluation:
    """Hide known answers of `input`, score every method on them, and recommend one."""
    with tasks.recorded("evaluate", input, None, settings or Settings(), None, preread) as run:
        survey, design = tasks.encode(run, tasks.ingest(run)), design or Design()
        done = [tasks.evaluate(run, survey, design, n) for n in range(len(design.trials))]
        return tasks.conclude(run, survey, design, done)

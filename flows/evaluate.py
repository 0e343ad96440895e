"""The flow that scores the methods on a table."""

from pathlib import Path

from jaccal import tasks
from jaccal.chain import order
from jaccal.chain.settings import Settings
from jaccal.evaluation.design import Design
from jaccal.evaluation.verdict import Evaluation
from jaccal.flows.served import flow
from jaccal.tasks.stage import AsTasks


@flow("jaccal-evaluate")
def evaluate_flow(
    input: Path | str, design: Design | None = None, settings: Settings | None = None
) -> Evaluation:
    """Hide known answers of `input`, score every method on them, and recommend one."""
    with tasks.recorded("evaluate", input, None, settings or Settings()) as run:
        return order.evaluate(AsTasks(run), design or Design())

"""The flows that fill a table: its chain in `jaccal.chain.order`, with each stage as a task."""

from pathlib import Path

from jaccal import tasks
from jaccal.chain import order
from jaccal.chain.settings import Settings
from jaccal.flows.served import flow
from jaccal.results.summary import Summary
from jaccal.tasks.stage import AsTasks


@flow("jaccal-impute")
def impute_flow(
    input: Path | str, output: Path | str, settings: Settings | None = None, job: str | None = None
) -> Summary:
    """Fill the gaps of `input`, and write the result to `output`. `job` names it in the store."""
    with tasks.recorded("impute", input, output, settings or Settings(), job) as run:
        return order.clean(AsTasks(run))


@flow("jaccal-classify")
def classify_flow(
    input: Path | str, output: Path | str, label: str, settings: Settings | None = None
) -> Summary:
    """Give a `label` to the rows that lack one, with each label's probability."""
    with tasks.recorded("classify", input, output, settings or Settings()) as run:
        return order.clean(AsTasks(run), label)

"""The flow that compares respondents."""

from pathlib import Path

from jaccal import tasks
from jaccal.chain import order
from jaccal.chain.settings import Settings
from jaccal.flows.served import flow
from jaccal.results.summary import Summary
from jaccal.tasks.stage import AsTasks


@flow("jaccal-similarity")
def similarity_flow(
    input: Path | str, output: Path | str, top: int | None = None, settings: Settings | None = None
) -> Summary:
    """Write the matrix of similarities, or each row's `top` neighbours."""
    with tasks.recorded("similarity", input, output, settings or Settings()) as run:
        return order.compare(AsTasks(run), top)

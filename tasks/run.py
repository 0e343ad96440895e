"""A stored run as part of a flow run: Prefect runs its blocks, and shows how it goes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from prefect.states import Crashed

from jaccal.diagnostics.summary import Summary
from jaccal.imputation.fill import Runner
from jaccal.pipeline.run import Preread, Run
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.stored import StoredRun
from jaccal.places.addresses import Place, place
from jaccal.runtime import progress
from jaccal.survey.survey import Survey
from jaccal.tasks import display, workers


@contextmanager
def recorded(
    command: str,
    source: Place | str,
    output: Place | str | None,
    settings: Settings,
    job: str | None = None,
    preread: Preread | None = None,
) -> Iterator[Run]:
    """Check the paths, open the store, and record a run and how it ends."""
    paths = place(source), place(output) if output else None
    run = _InFlow(command, *paths, settings, job, preread, reads_store=True)
    with run.recording(flow_run.id) as dead, progress.listening(display.ProgressArtifacts()):
        _mark_crashed(dead)
        yield run


class _InFlow(StoredRun):
    def runner(self, wave: Survey) -> AbstractContextManager[Runner]:
        return workers.block_runner(self.settings.cluster, self.workers(wave))

    def check_cluster(self) -> None:
        workers.check_cluster(self.settings.cluster)

    def record_summary(self, summary: Summary) -> Summary:
        is_first = summary.run is None
        summary = super().record_summary(summary)
        if is_first and self.fills_gaps:
            display.show_summary(summary)
        return summary


def _mark_crashed(flow_runs: list[str]) -> None:
    """Tell Prefect of runs that were killed before they could. It may be another server's."""
    for flow_run_id in flow_runs:
        with suppress(PrefectException), get_client(sync_client=True) as client:
            state: State[Any] = Crashed(message="Its process ended without a word.")
            client.set_flow_run_state(UUID(flow_run_id), state)

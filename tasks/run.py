"""A run's handle, and its record in the store from start to end."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from prefect.states import Crashed

from jaccal.chain.settings import Settings
from jaccal.chain.stages import InMemory
from jaccal.errors import CheckError, InputError, JaccalError
from jaccal.formats.publish import check_writable
from jaccal.similarity.measures import Measure
from jaccal.store import artefacts, models, runs
from jaccal.store.connection import in_use
from jaccal.store.store import Store
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.system import faults, progress
from jaccal.system.addresses import Place, place
from jaccal.system.privacy import Readers
from jaccal.tasks.discretion import in_full
from jaccal.tasks.display import ProgressArtifacts

Value = TypeVar("Value")


class Run:
    """What every task is given: where to read and store, and with what settings.

    It is no dataclass, as Prefect would walk through all that one holds before every task.
    """

    def __init__(self, number: int, store: Store, stages: InMemory) -> None:
        self.number, self.store = number, store
        self.stages = stages  # What each task wraps.
        self.at_hand: dict[str, Any] = {}  # The artefacts that this run has made, by key.

    def __getattr__(self, name: str) -> Any:
        if name not in ("source", "settings", "outputs", "codebook", "origin"):
            raise AttributeError(name)
        return getattr(self.stages, name)

    def load(self, key: str, kind: type[Value]) -> Value:
        """Load an artefact, unless this run has just made it."""
        loaded: Value = self.at_hand.get(key) or artefacts.load(self.store, key, kind)
        return loaded

    def survey(self, key: str) -> Survey:
        """Load a survey."""
        return self.at_hand.get(key) or models.survey(self.store, key)

    def measure(self, key: str) -> Measure:
        """Load a similarity."""
        return self.at_hand.get(key) or models.measure(self.store, key)

    def table(self, key: str) -> Table:
        """Load the input's cells. They may have been stored from a file of another name."""
        return replace(self.load(key, Table), source=str(self.source))

    def wave(self, key: str) -> Survey:
        """Load the input's survey, likewise."""
        survey, source = self.survey(key), str(self.source)
        if survey.source == source:
            return survey
        moved = (replace(f, file=source) if f.file == survey.source else f for f in survey.findings)
        return replace(survey, source=source, findings=tuple(moved))

    def update(self, **changes: Any) -> None:
        """Set columns of the run's record."""
        runs.update(self.store, self.number, **changes)


@contextmanager
def recorded(
    command: str,
    source: Place | str,
    output: Place | str | None,
    settings: Settings,
    job: str | None = None,
) -> Iterator[Run]:
    """Check the paths, open the store, and record a run and how it ends."""
    source, output = place(source), place(output) if output else None
    stages = InMemory.of(command, source, output, settings, job, is_recorded=True)
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"Cannot read {source}: there is no such file. Check the path.")
    check_writable([settings.store], [source])
    with ExitStack() as stack:
        stack.enter_context(in_use(faults.real(settings.store)))
        store = Store.open(settings.store, settings.wait, create=not settings.donors)
        store.restrict(Readers.of(source, settings.model))
        record = runs.under_way(
            store,
            command=command,
            job=job,
            input=str(source.absolute()),
            output=str(stages.outputs.output.absolute()) if stages.outputs else None,
            settings=stages.settings.model_dump_json(),
            flow_run=flow_run.id,
        )
        number, dead = stack.enter_context(record)
        stack.enter_context(_ending(store, number))
        stack.enter_context(progress.listening(ProgressArtifacts()))
        _mark_crashed(dead)
        run = Run(number, store, stages)
        stack.callback(run.at_hand.clear)
        yield run


@contextmanager
def _ending(store: Store, number: int) -> Iterator[None]:
    """Record how a run ends."""
    try:
        yield
    except BaseException as error:
        failed = "stopped" if isinstance(error, CheckError) else "failed"
        state = failed if isinstance(error, Exception) else "interrupted"
        with suppress(JaccalError):
            said = str(in_full(error)) or None
            runs.update(store.hurried(), number, state=state, finished=runs.now(), error=said)
        raise
    finally:
        models.survey.cache_clear()
    runs.update(store, number, state="completed", finished=runs.now())


def _mark_crashed(flow_runs: list[str]) -> None:
    """Tell Prefect of runs that were killed before they could. It may be another server's."""
    for flow_run_id in flow_runs:
        with suppress(PrefectException), get_client(sync_client=True) as client:
            state: State[Any] = Crashed(message="Its process ended without a word.")
            client.set_flow_run_state(UUID(flow_run_id), state)

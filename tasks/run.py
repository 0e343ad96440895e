"""A run's handle, and its record in the store from start to end."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from prefect.states import Crashed

from jaccal import progress
from jaccal.errors import CheckError, InputError, JaccalError
from jaccal.formats.publish import check_writable
from jaccal.pipeline.outputs import Outputs
from jaccal.pipeline.settings import Settings
from jaccal.store import artefacts, runs
from jaccal.store.store import Store
from jaccal.survey.codebook import Codebook
from jaccal.survey.survey import Survey
from jaccal.survey.toml_file import TomlFile
from jaccal.system.privacy import Readers
from jaccal.tasks.discretion import in_full
from jaccal.tasks.display import ProgressArtifacts

Value = TypeVar("Value")
LAST_WORD_WAIT = 5.0  # Seconds. A run that cannot record its end shows as interrupted.

# Nearly every task reads the survey, and a wave's tasks the donors' too. A key fixes its content.
_load_survey: Any = lru_cache(maxsize=2)(artefacts.load)


@dataclass(frozen=True)
class Run:
    """What every task is given: where to read and store, and with what settings."""

    number: int
    source: Path
    settings: Settings
    store: Store
    outputs: Outputs | None
    codebook: Codebook  # Read once, so that an edit cannot reach half of a run.
    origin: TomlFile | None
    job: str | None = None

    def load(self, key: str, kind: type[Value]) -> Value:
        """Load an artefact."""
        loaded: Value = (_load_survey if kind is Survey else artefacts.load)(self.store, key, kind)
        return loaded

    def update(self, **changes: Any) -> None:
        """Set columns of the run's record."""
        runs.update(self.store, self.number, **changes)


@contextmanager
def recorded(
    command: str, source: Path, output: Path | None, settings: Settings, job: str | None = None
) -> Iterator[Run]:
    """Check the paths, open the store, and record a run and how it ends."""
    codebook, origin = settings.read_codebook()
    flagged = command in runs.FILLING_COMMANDS
    outputs = Outputs.checked(source, output, settings, flagged=flagged) if output else None
    if not source.is_file():
        raise InputError(f"Cannot read {source}: there is no such file. Check the path.")
    check_writable([settings.store], [source])
    store = Store.open(settings.store, settings.wait, create=not settings.donors)
    store.restrict(Readers.of(source))
    record = runs.under_way(
        store,
        command=command,
        job=job,
        input=str(source.absolute()),
        output=str(output.absolute()) if output else None,
        settings=settings.model_dump_json(),
        flow_run=flow_run.id,
    )
    with record as (number, dead), _ending(store, number), progress.listening(ProgressArtifacts()):
        _mark_crashed(dead)
        yield Run(number, source, settings, store, outputs, codebook, origin, job)


@contextmanager
def _ending(store: Store, number: int) -> Iterator[None]:
    """Record how a run ends."""
    try:
        yield
    except BaseException as error:
        failed = "stopped" if isinstance(error, CheckError) else "failed"
        state = failed if isinstance(error, Exception) else "interrupted"
        with suppress(JaccalError):
            hurried = replace(store, wait=min(store.wait, LAST_WORD_WAIT))
            runs.update(
                hurried, number, state=state, finished=runs.now(), error=str(in_full(error)) or None
            )
        raise
    finally:
        _load_survey.cache_clear()
    runs.update(store, number, state="completed", finished=runs.now())


def _mark_crashed(flow_runs: list[str]) -> None:
    """Tell Prefect of runs that were killed before they could. It may be another server's."""
    for flow_run_id in flow_runs:
        with suppress(PrefectException), get_client(sync_client=True) as client:
            state: State[Any] = Crashed(message="Its process ended without a word.")
            client.set_flow_run_state(UUID(flow_run_id), state)

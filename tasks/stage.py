"""What makes a function a stage: retries for passing faults, and a result stored under a key."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

import polars as pl
from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from jaccal.errors import BusyError
from jaccal.store import artefacts, runs
from jaccal.system import retries
from jaccal.tasks.discretion import PASSING, discreet
from jaccal.tasks.run import Run

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

RETRY_SECONDS = retries.SECONDS

VERSIONS = {
    "ingest": 6,
    "encode": 5,
    "estimate": 2,
    "calibrate": 2,
    "similarity": 2,
    "plan": 3,
    "tune": 7,
    "fill": 5,
    "evaluate": 5,
}
"""Raise a stage's number whenever its result for the same inputs changes.

A key holds the numbers of the stages before it too, as a later one may run them for itself.
"""


_TASKS: dict[str, Callable[..., Any]] = {}
last_task_run: deque[UUID] = deque(maxlen=1)
"""Once a server has recorded this task run, it has all those before it."""


def _is_passing(_task: Task[..., Any], _run: TaskRun, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    return isinstance(error, PASSING) and not isinstance(error, BusyError)


def _remember(_task: Task[..., Any], task_run: TaskRun, _state: State[Any]) -> None:
    last_task_run.append(task_run.id)


# Prefect logs two lines for each call of a hook, which would bury a run's own.
logging.getLogger("prefect.task_runs").addFilter(
    lambda record: record.levelno > logging.INFO or repr(_remember.__name__) not in str(record.msg)
)


def stage(function: Callable[Parameters, Result]) -> Task[Parameters, Result]:
    """Make a task. The store does its caching: Prefect's own cannot resume another run's work."""
    decorate = task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_passing,
        on_completion=[_remember],
        on_failure=[_remember],
    )
    made = _TASKS[function.__name__] = decorate(discreet(function))
    return made


class AsTasks:
    """A run's stages as the chain calls them, with a task in the place of each."""

    def __init__(self, run: Run) -> None:
        from jaccal.tasks.fitting import FitKeys

        self._run, self.assemble = run, FitKeys
        self.settings, self.fit_settings = run.settings, run.stages.fit_settings

    def later_pieces(self, survey: str) -> range:
        """List the pieces that follow a survey. That is no work, and so no task."""
        return self._run.stages.later_pieces(self._run.survey(survey))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_TASKS[name], self._run)


def once(
    run: Run,
    name: str,
    inputs: tuple[Any, ...],
    compute: Callable[[str], Result],
    tables: Callable[[Result], Mapping[str, pl.DataFrame]] = lambda _: {},
) -> str:
    """Return the key of `inputs`, first storing `compute(key)` under it unless that is done."""
    versions = list(VERSIONS.values())[: list(VERSIONS).index(name.split()[0]) + 1]
    key = artefacts.key_of(name, versions, *inputs)
    if not runs.enter_stage(run.store, run.number, name, key):
        result = run.at_hand[key] = compute(key)
        leave = partial(runs.leave_stage, run.store, run.number, name)
        artefacts.save(run.store, key, name, result, tables(result), then=leave)
    return key

"""What makes a stage a task: retries for passing faults, and errors that quote nobody."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from jaccal.errors import BusyError
from jaccal.places import retries
from jaccal.tasks.redaction import PASSING, discreet

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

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


def as_task(function: Callable[Parameters, Result]) -> Task[Parameters, Result]:
    """Make a task. The store does its caching: Prefect's own cannot resume another run's work."""
    decorate = task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retries.SECONDS),
        retry_delay_seconds=retries.SECONDS,
        retry_condition_fn=_is_passing,
        on_completion=[_remember],
        on_failure=[_remember],
    )
    return decorate(discreet(function))

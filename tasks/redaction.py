"""Keep respondents' data out of Prefect, which records the text of every exception."""

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from polars.exceptions import PanicException

from jaccal.errors import JaccalError, TransientError, in_full
from jaccal.places import faults

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Error = TypeVar("Error", bound=BaseException)

PASSING = (TransientError, OSError)  # Their messages name files and servers, and quote no data.


def discreet(
    function: Callable[Parameters, Result], *, reads_answers: bool = True
) -> Callable[Parameters, Result]:
    """Make a task or a flow raise stand-ins for the errors that may quote an id or an answer.

    A bug's text may hold anything. If the function reads no answers, jaccal's own errors are safe,
    unless they say that they quote a file.
    """

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except MemoryError:
            raise faults.out_of_memory() from None
        except (Exception, PanicException) as error:
            is_safe = isinstance(error, JaccalError) and not (reads_answers or error.quotes)
            if is_safe or isinstance(error, PASSING) or in_full(error) is not error:
                raise
            kind = type(error) if isinstance(error, JaccalError) else RuntimeError
            ending = f"{function.__name__} ended in {type(error).__name__}."
            message = (
                f"{getattr(error, 'gist', '') or ending} The details may quote respondents: see "
                "`jaccal runs`, or what the command printed."
            )
            stand_in = standing_for(error, kind(message)).with_traceback(error.__traceback__)
        raise stand_in  # Out here, it has no context for a traceback to show.

    return call


def standing_for(error: BaseException, stand_in: Error) -> Error:
    """Attach an error to the one that Prefect may see in its place."""
    stand_in.withheld = error  # type: ignore[attr-defined]
    return stand_in


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], JaccalError):
        record.exc_info = None
    return True


# Prefect logs a traceback for every failure, but only a bug needs one.
for _name in ("prefect.task_runs", "prefect.flow_runs", "prefect.engine"):
    logging.getLogger(_name).addFilter(_without_traceback)

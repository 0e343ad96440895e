"""Try a server again, before giving up on it."""

import functools
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from jaccal.errors import BusyError, TransientError
from jaccal.runtime import progress

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
SECONDS: list[float] = [1, 3, 9]


def retried(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Repeat a call after each passing fault. It must be safe to repeat."""

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        delays = iter(SECONDS)
        while True:
            try:
                return function(*args, **kwargs)
            except BusyError:
                raise
            except TransientError as error:
                if (seconds := next(delays, None)) is None:
                    raise BusyError(f"{error} It was tried {len(SECONDS) + 1} times.") from None
                progress.say(f"{error} Trying again in {seconds:g} s.")
                time.sleep(seconds)

    return call

"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from jaccal.cli import cleaning, jobs, pooling, preparing, records, screening, sensitivity, terminal
from jaccal.errors import InputError, JaccalError
from jaccal.names import VERSION
from jaccal.places import faults

app = App(
    name="jaccal",
    help="Fill the gaps in survey data from similar respondents, and explain every value.",
    version=VERSION,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
COMMANDS: list[Callable[..., None]] = [
    *(cleaning.impute, screening.screen, cleaning.classify, cleaning.similarity),
    *(pooling.table, pooling.pool, sensitivity.sensitivity),
    *(preparing.evaluate, preparing.codebook, preparing.check),
    *(records.explain, records.report, records.runs, records.prune, records.forget),
    *(jobs.serve, jobs.status),
]
for _place, _command in enumerate(COMMANDS):
    app.command(_command, sort_key=_place)


class Stopped(KeyboardInterrupt):
    """A signal asked the command to end."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status. Only a bug raises."""
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        terminal.complain(f"{error} See `jaccal --help`.")
        return InputError.exit_status
    try:
        with faults.explaining(), terminal.showing_progress():
            command(*bound.args, **bound.kwargs)
    except JaccalError as error:
        terminal.complain(str(error))
        return error.exit_status
    except KeyboardInterrupt as stop:
        terminal.complain(
            "Stopped. No output was left half written, and a store keeps finished work."
        )
        return 128 + getattr(stop, "number", signal.SIGINT)
    return 0


def main() -> NoReturn:
    """Run the command line."""

    def stop(number: int, _frame: object) -> None:
        raise Stopped(number)

    signal.signal(signal.SIGTERM, stop)
    status = run(sys.argv[1:])
    terminal.close()
    sys.exit(status)

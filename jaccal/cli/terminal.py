"""All that reaches the terminal. Users' text is printed as text: never markup, never a control."""

import dataclasses
import json as json_module
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from jaccal.errors import brief
from jaccal.places import faults
from jaccal.places.secrets import scrubbed
from jaccal.runtime import progress

Result = TypeVar("Result")

LONGEST_CELL = 48

_bars = ExitStack()


def say(*lines: str) -> None:
    """Print to standard output."""
    try:
        _print(sys.stdout, lines)
    except BrokenPipeError:
        pass  # Its reader, such as `head`, has seen enough.
    except OSError as error:
        raise faults.explained(error, "write", "the standard output") from None


def complain(message: str) -> None:
    """Print an error."""
    _warn([f"error: {scrubbed(message)}"])


def close() -> None:
    """Drop what could not be printed, or Python would try again on exit and print an error."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def present(
    result: Result,
    in_words: Callable[[Result], Iterable[str]],
    *,
    json: bool,
    as_data: Callable[[Result], object] = lambda whole: whole,
) -> None:
    """Print a result as JSON or in words, and its warnings on standard error."""
    if json:
        say(json_module.dumps(as_data(result), indent=2, default=_plain))
    else:
        say(*in_words(result))
    for part in getattr(result, "cleaned", [result]):
        _warn([f"warning: {warning}" for warning in getattr(part, "warnings", ())])


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Lay out rows under the first, with `left` columns aligned left and the rest right."""
    from rich.cells import cell_len

    texts = [[brief(str(cell), LONGEST_CELL) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]

    def padded(place: int, text: str) -> str:
        spaces = " " * (widths[place] - cell_len(text))
        return text + spaces if place < left else spaces + text

    return ["  " + "  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in texts]


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show notices, and on a terminal a bar for each stage, until something is printed."""
    handler = logging.StreamHandler(sys.stderr)
    progress.logger.addHandler(handler)
    try:
        with _bars:
            if sys.stderr and sys.stderr.isatty():
                _bars.enter_context(progress.listening(_Bars()))
            yield
    finally:
        progress.logger.removeHandler(handler)


class _Bars:
    """One line for the stage under way. It starts drawing when the first stage does."""

    def __init__(self) -> None:
        self._display: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        if self._stage == "evaluate" and stage != "evaluate":
            return  # The stages within a trial would only flicker.
        if self._display is None:
            self._display = _bars.enter_context(_display())
        unit = {"fill": "blocks", "neighbours": "blocks", "evaluate": "trials"}.get(stage)
        count = f"{done:,.0f} of {total:,.0f} {unit}" if unit and total else ""
        if stage != self._stage:
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(stage, total=total, completed=done, count=count)
            self._stage = stage
        self._display.update(self._display.task_ids[0], completed=done, total=total, count=count)


def _display() -> Any:
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
        bars.TextColumn("left"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _warn(lines: Sequence[str]) -> None:
    with suppress(OSError):  # There is nowhere left to complain of that.
        _print(sys.stderr, lines)


def _print(stream: Any, lines: Sequence[str]) -> None:
    _bars.close()
    for line in lines if stream else ():
        safe, encoding = progress.printable(line), stream.encoding or "utf-8"
        print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _plain(value: Any) -> Any:
    return vars(value) if dataclasses.is_dataclass(value) else str(value)

"""How long stages tell whoever is listening: the terminal, or Prefect's page."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, float, float | None], None]

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
logger = logging.getLogger("jaccal")
_listeners: list[Listener] = []


def advance(stage: str, done: float = 0, total: float | None = None) -> None:
    """Report how far a stage has come. With no total, only that it is under way."""
    for listener in tuple(_listeners):
        listener(stage, done, total)


def say(message: str) -> None:
    """Tell the user something that cannot wait for the summary."""
    logger.warning("%s", printable(message))


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass every report to `listener` for a while."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)

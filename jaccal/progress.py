"""How long stages tell whoever is listening: the terminal, or Prefect's page."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, float, float | None], None]

logger = logging.getLogger("jaccal")
_listeners: list[Listener] = []


def advance(stage: str, done: float = 0, total: float | None = None) -> None:
    """Report how far a stage has come. With no total, only that it is under way."""
    for listener in tuple(_listeners):
        listener(stage, done, total)


def say(message: str) -> None:
    """Tell the user something that cannot wait for the summary."""
    logger.warning("%s", message)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass every report to `listener` for a while."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)

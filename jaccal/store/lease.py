"""Keep a connection for a moment after its use: opening and closing cost more than most uses."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

# Other processes are locked out meanwhile, so both are short.
IDLE_SECONDS, LONGEST_SECONDS = 0.3, 2.0

turn = threading.RLock()
"""One process cannot hold a file both for reading and for writing, so its threads take turns."""


@dataclass
class Lease:
    """An open connection. Take, keep and end one only while holding `turn`."""

    path: Path
    connection: duckdb.DuckDBPyConnection
    writable: bool
    opened: float = field(default_factory=time.monotonic)


_idle: dict[Path, tuple[Lease, threading.Timer]] = {}
_allowed = Counter[Path]()


@contextmanager
def lingering(path: Path) -> Iterator[None]:
    """Let the connections to a file be kept. None outlasts this."""
    with turn:
        _allowed[path] += 1
    try:
        yield
    finally:
        with turn:
            _allowed[path] -= 1
            _end(path)


def take(path: Path, *, write: bool) -> Lease | None:
    """Return the kept connection, if there is one that will do."""
    if path not in _idle:
        return None
    lease, timer = _idle.pop(path)
    timer.cancel()
    if write and not lease.writable:
        lease.connection.close()
        return None
    return lease


def keep(lease: Lease) -> None:
    """Keep a connection for a moment if that is allowed, or else close it."""
    if not _allowed[lease.path] or time.monotonic() > lease.opened + LONGEST_SECONDS:
        lease.connection.close()
        return
    timer = threading.Timer(IDLE_SECONDS, _end, [lease.path])
    _idle[lease.path] = lease, timer
    timer.start()


def _end(path: Path) -> None:
    with turn:
        if lease := take(path, write=False):
            lease.connection.close()

"""Hold the store's file for a moment. Any other process is locked out meanwhile."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jaccal.places import duckdb_files
from jaccal.places.duckdb_files import Connection as Connection

if TYPE_CHECKING:
    import polars as pl

BRIEF_SECONDS = 0.15

# One process cannot hold a file both for reading and for writing, so its threads take turns.
_turn = threading.RLock()
_engines: dict[Path, Connection] = {}  # Kept ready between holds. An idle one holds no file.
_held: dict[Path, Connection] = {}


@contextmanager
def holding(path: Path, wait: float, *, write: bool) -> Iterator[Connection]:
    """Open the file, unless an outer scope holds it."""
    with _turn, duckdb_files.using(path, write=write):
        if path in _held:
            yield _held[path]
            return
        if path not in _engines:
            for idle in _engines.keys() - _held.keys():
                _stop_engine(idle)
            _engines[path] = duckdb_files.engine_for(path)
        deadline, was_brief = time.monotonic() + BRIEF_SECONDS, False
        try:
            _held[path] = duckdb_files.attach(_engines[path], path, wait, write=write)
            yield _held[path]
            duckdb_files.detach(_held[path])
            was_brief = time.monotonic() < deadline
        finally:
            _held.pop(path, None)
            # Only a stop gives back long work's memory, or surely frees the file after a fault.
            if not was_brief:
                _stop_engine(path)


@contextmanager
def transaction(path: Path, wait: float) -> Iterator[Connection]:
    """Make changes, all or none."""
    with holding(path, wait, write=True) as held, duckdb_files.cursor(held) as connection:
        connection.begin()
        yield connection
        connection.commit()


def insert(connection: Connection, table: str, frame: "pl.DataFrame") -> None:
    """Append a frame to one of the store's tables, matching columns by name.

    An empty list is stored as `[NULL]`, which `records` reads as empty. DuckDB 1.0 cannot read a
    column of lists that a later version wrote with no element at all.
    """
    if not frame.height:
        return
    columns = (
        f"if(len({name}) > 0, {name}, [NULL]) AS {name}" if dtype.is_nested() else name
        for name, dtype in ((duckdb_files.quoted(n), t) for n, t in frame.schema.items())
    )
    connection.register("incoming", duckdb_files.stream(frame))
    connection.execute(f"INSERT INTO {table} BY NAME SELECT {', '.join(columns)} FROM incoming")
    connection.unregister("incoming")


def _stop_engine(path: Path) -> None:
    if engine := _engines.pop(path, None):
        engine.close()

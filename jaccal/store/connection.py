"""Hold the store's file for a moment. Any other process is locked out meanwhile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jaccal.system import duckdb_files
from jaccal.system.duckdb_files import Connection as Connection

if TYPE_CHECKING:
    import polars as pl

# One process cannot hold a file both for reading and for writing, so its threads take turns.
_turn = threading.RLock()
_held: dict[Path, Connection] = {}


@contextmanager
def holding(path: Path, wait: float, *, write: bool) -> Iterator[Connection]:
    """Open the file, unless an outer scope holds it: opening costs more than most uses."""
    with _turn, duckdb_files.using(path, write=write):
        if path in _held:
            yield _held[path]
            return
        with duckdb_files.open_file(path, wait, write=write) as connection:
            _held[path] = connection
            try:
                yield connection
            finally:
                del _held[path]


@contextmanager
def transaction(path: Path, wait: float) -> Iterator[Connection]:
    """Make changes, all or none."""
    with holding(path, wait, write=True) as held, held.cursor() as connection:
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

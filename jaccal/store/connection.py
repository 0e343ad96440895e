"""Open a DuckDB file for a moment, waiting for whoever holds it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import duckdb

from jaccal import progress
from jaccal.errors import BusyError, InputError, TransientError
from jaccal.store import lease
from jaccal.store.lease import Lease

if TYPE_CHECKING:
    import polars as pl

Connection = duckdb.DuckDBPyConnection

POLL_SECONDS = 0.1
CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.0.0",  # Analysts' tools lag behind the library.
    "autoinstall_known_extensions": False,
    "memory_limit": "1GB",
}
NO_ROOM = re.compile(r"No space left|File too large|quota exceeded", re.IGNORECASE)


@contextmanager
def connect(path: Path, wait: float, *, write: bool) -> Iterator[Connection]:
    """Hold the file, as one transaction if writing. Any other process is locked out meanwhile."""
    with lease.turn:
        try:
            held = lease.take(path, write=write) or Lease(path, _open(path, wait, write), write)
            try:
                if write:
                    held.connection.begin()
                yield held.connection
                if write:
                    held.connection.commit()
            except BaseException:
                held.connection.close()
                raise
            lease.keep(held)
        except duckdb.Error as error:
            raise _explained(path, error) from None


def _open(path: Path, wait: float, write: bool) -> Connection:
    deadline, told = time.monotonic() + wait, False
    while True:
        before = _identity(path)
        try:
            connection = duckdb.connect(path.absolute(), read_only=not write, config=CONFIG)
        except (duckdb.IOException, duckdb.ConnectionException) as error:
            holder = _holder(error)
            if holder is None:
                raise
            if time.monotonic() >= deadline:
                raise BusyError(
                    f"{path} is held by {holder}, and {wait:g} s of waiting did not free it. Close "
                    "that connection, or raise --wait, and run again."
                ) from None
            if not told and time.monotonic() > deadline - wait + 1:
                progress.say(f"Waiting up to {wait:g} s for {path}, which is held by {holder}.")
                told = True
            time.sleep(POLL_SECONDS)
        else:
            if before in (None, _identity(path)):
                connection.execute("SET enable_progress_bar = false")
                return connection
            connection.close()  # A prune replaced the file between our opening and locking it.


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _holder(error: duckdb.Error) -> str | None:
    if isinstance(error, duckdb.ConnectionException):
        return "another connection in this process"
    if found := re.search(
        r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\))", str(error), re.S
    ):
        return found[1]
    return "another process" if re.search("set lock|used by another", str(error)) else None


def _explained(path: Path, error: duckdb.Error) -> Exception:
    reason = str(error).splitlines()[0]
    if NO_ROOM.search(str(error)):
        return TransientError(
            f"The disk of {path.absolute().parent} is full. Nothing stored is lost. Free some "
            "space, and run again."
        )
    if re.search(
        "Permission denied|Read-only file|No such file|Is a directory|does not exist", reason
    ) and isinstance(error, duckdb.IOException):
        return InputError(f"Cannot open {path} ({reason}). Check the path and its permissions.")
    if (
        isinstance(
            error, duckdb.IOException | duckdb.SerializationException | duckdb.FatalException
        )
        or "orrupt" in reason
    ):
        return InputError(
            f"{path} is damaged, or is not a DuckDB file that this version reads ({reason}). It "
            "was left as it is. Restore it from a backup, or name another file."
        )
    return error


def stream(frame: "pl.DataFrame") -> object:
    """Offer a frame to DuckDB as a bare Arrow stream, which needs no pyarrow."""
    return SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__)


def insert(connection: Connection, table: str, frame: "pl.DataFrame") -> None:
    """Append a frame to one of the store's tables, matching columns by name."""
    if frame.height:
        connection.register("incoming", stream(frame))
        connection.execute(f"INSERT INTO {table} BY NAME FROM incoming")
        connection.unregister("incoming")

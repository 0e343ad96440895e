"""Open a DuckDB file, either the store or a user's own, waiting for whoever holds it."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import duckdb

from jaccal.errors import BusyError, InputError, TransientError
from jaccal.places import faults
from jaccal.places.privacy import Readers
from jaccal.runtime import progress

if TYPE_CHECKING:
    import polars as pl

Connection = duckdb.DuckDBPyConnection

POLL_SECONDS = 0.1
OLDEST_READER = "v1.0.0"  # Analysts' tools lag behind the library.
CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "memory_limit": "1GB",
}
# DuckDB gives no error numbers. These are its own words, which are never translated; the
# operating system's reason, which follows them, may be.
CANNOT_OPEN = re.compile(r"Could not set lock|Cannot open (file|database)")
CANNOT_WRITE = re.compile(r"Could not (write|fsync|truncate)|Failed to (write|sync)")
HELD_HERE = duckdb.ConnectionException, duckdb.ResourceInUseException
HOLDER = re.compile(r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\))", re.DOTALL)


@contextmanager
def using(path: Path, *, write: bool) -> Iterator[None]:
    """Explain DuckDB's faults with a file, and keep its log as private as the file itself."""
    with faults.explaining("write" if write else "read", path):
        try:
            with Readers.of(path).creating(faults.real(path).parent):
                yield
        except duckdb.Error as error:
            raise _explained(path, error) from None


def open_file(path: Path, wait: float, *, write: bool, reader: str = OLDEST_READER) -> Connection:
    """Connect, within `using`. A new file is one that DuckDB can read from version `reader`."""
    config = CONFIG | {"storage_compatibility_version": reader}
    connect = partial(duckdb.connect, path.absolute(), read_only=not write, config=config)
    return _when_free(path, wait, write, connect, Connection.close)


def engine_for(path: Path) -> Connection:
    """Start a database that holds no file. Attaching a file is ten times as fast as a start."""
    own = {"storage_compatibility_version": OLDEST_READER, "temp_directory": f"{path}.tmp"}
    return duckdb.connect(config=CONFIG | own)


def attach(engine: Connection, path: Path, wait: float, *, write: bool) -> Connection:
    """Connect through an engine, within `using`. The file is held until `detach`."""

    def connect() -> Connection:
        engine.execute(f"ATTACH {literal(path)} AS file (TYPE duckdb, READ_ONLY {not write})")
        return cursor(engine)

    return _when_free(path, wait, write, connect, detach)


def cursor(attached: Connection) -> Connection:
    """Make another connection to an attached file."""
    return attached.cursor().execute("USE file")


def detach(connection: Connection) -> None:
    """Let go of an attached file, unless that has been done."""
    with suppress(duckdb.ConnectionException), connection:
        connection.execute("USE memory; DETACH file")


def stream(frame: "pl.DataFrame") -> object:
    """Offer a frame to DuckDB as a bare Arrow stream, which needs no pyarrow."""
    return SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__)


def quoted(*names: str) -> str:
    """Spell a name, or the parts of a dotted one, so that SQL takes it for nothing else."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: object) -> str:
    """Spell text for the few statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def _when_free(
    path: Path,
    wait: float,
    write: bool,
    connect: Callable[[], Connection],
    let_go: Callable[[Connection], object],
) -> Connection:
    deadline, told = time.monotonic() + wait, False
    while True:
        before = _identity(path)
        try:
            connection = connect()
        except (duckdb.IOException, *HELD_HERE) as error:
            holder = _holder(path, error, write)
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
                return connection.execute("SET enable_progress_bar = false")
            let_go(connection)  # The file was replaced between our opening and locking it.


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _holder(path: Path, error: duckdb.Error, write: bool) -> str | None:
    if isinstance(error, HELD_HERE):
        return "another connection in this process"
    if match := HOLDER.search(str(error)):
        return match[1]
    files = [file for file in (path, Path(f"{path}.wal")) if file == path or file.exists()]
    permitted = all(faults.is_permitted(file, "write" if write else "read") for file in files)
    return "another process" if permitted and CANNOT_OPEN.search(str(error)) else None


def _explained(path: Path, error: duckdb.Error) -> Exception:
    reason = str(error).splitlines()[0]
    if isinstance(error, duckdb.OutOfMemoryException):
        return faults.out_of_memory()
    if CANNOT_WRITE.search(str(error)):
        return TransientError(
            f"The disk of {path.absolute().parent} is full, or failing. Nothing stored is lost. "
            "Free some space, and run again."
        )
    if CANNOT_OPEN.search(reason) or not (os.access(path, os.R_OK) and path.is_file()):
        return InputError(f"Cannot open {path} ({reason}). Check the path and its permissions.")
    damage = duckdb.IOException | duckdb.SerializationException | duckdb.FatalException
    if isinstance(error, damage) or "orrupt" in reason:
        return InputError(
            f"{path} is damaged, or is not a DuckDB file that this version reads ({reason}). It "
            "was left as it is. Restore it from a backup, or name another file."
        )
    return error

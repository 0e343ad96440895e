"""A table in a user's DuckDB file."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError, some, suggest
from jaccal.formats import parquet, sql_types
from jaccal.formats.snapshot import Snapshot
from jaccal.places import duckdb_files, faults
from jaccal.places.duckdb_files import Connection, quoted
from jaccal.survey.table import Table

Name = tuple[str, str, str]  # Catalogue, schema and table: a schema may be named like its file.


def take_snapshot(path: Path, options: FileOptions, wait: float) -> Snapshot:
    """Read a table, a view or a query, as Parquet. Changes to other tables do not affect it."""
    with connected(path, wait, write=False) as connection:
        return snapshot_of(connection, path, source(connection, path, options))


def snapshot_of(connection: Connection, path: Path, rows: str) -> Snapshot:
    """Read whatever can follow FROM."""
    table = sql_types.table_of(connection.sql(f"FROM {rows}"), str(path))
    return Snapshot(path, [parquet.content_of(table)])


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse the snapshot."""
    return replace(parquet.read(snapshot, options), format="database")


def files_behind(path: Path, wait: float) -> list[Path]:
    """List the files that the database's views name, as in `FROM 'raw/*.csv'`."""
    with connected(path, wait, write=False) as connection:
        views = connection.sql("SELECT sql FROM duckdb_views() WHERE NOT internal").fetchall()
    texts = (match[2] for (sql,) in views for match in re.finditer(r"""(['"])(.+?)\1""", sql))
    return [Path(name) for text in texts if "." in text for name in glob.glob(text)]  # noqa: PTH207


@contextmanager
def connected(
    path: Path, wait: float, *, write: bool, reader: str = duckdb_files.OLDEST_READER
) -> Iterator[Connection]:
    """Open the file, and put its faults in a user's words."""
    if not write:
        with faults.explaining("read"):
            path.stat()
    try:
        with (
            duckdb_files.using(path, write=write),
            duckdb_files.open_file(path, wait, write=write, reader=reader) as connection,
        ):
            yield connection
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        message = f"Cannot {'write' if write else 'read'} {path}: {reason}"
        raise InputError(message, quotes=True) from None


def _tables(connection: Connection) -> dict[str, Name]:
    """Map each table and view by its name, which has its schema unless that is `main`."""
    rows = connection.sql(
        "SELECT table_catalog, table_schema, table_name FROM information_schema.tables "
        "WHERE table_catalog = current_database() ORDER BY table_schema = 'main', 2, 3"
    )
    return {
        name if schema == "main" else f"{schema}.{name}": (catalogue, schema, name)
        for catalogue, schema, name in rows.fetchall()
    }


def _find(known: dict[str, Name], wanted: str) -> Name | None:
    """Look a name up as DuckDB does: in any case, and with or without its schema."""
    folded = {".".join(name[1:]).casefold(): name for name in known.values()}
    wanted_folded = wanted.casefold()
    return known.get(wanted) or folded.get(f"main.{wanted_folded}") or folded.get(wanted_folded)


def source(connection: Connection, path: Path, options: FileOptions) -> str:
    """Return what to select an input from."""
    if options.subquery:
        return options.subquery
    known, wanted = _tables(connection), options.table
    if wanted is None and len(known) != 1:
        raise InputError(f"{path} has {len(known)} tables ({some(known)}). Name one with --table.")
    if wanted is None:
        return quoted(*next(iter(known.values())))
    if name := _find(known, wanted):
        return quoted(*name)
    hint = suggest(wanted, known) or f" It has {some(known)}."
    raise InputError(f"{path} has no table {wanted!r}.{hint}")

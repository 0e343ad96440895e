"""A table in a user's DuckDB file."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from jaccal.errors import InputError, some, suggest
from jaccal.formats import parquet, sql_types
from jaccal.formats.snapshot import Snapshot
from jaccal.survey.codebook import FileOptions
from jaccal.survey.table import Table
from jaccal.system import duckdb_files, faults
from jaccal.system.duckdb_files import Connection, quoted

Name = tuple[str, str, str]  # Catalogue, schema and table: a schema may be named like its file.
# DuckDB 1.0's files cannot hold these.
NEWER_TYPES = re.compile(r"\b(VARIANT|TUPLE|STRUCT(?!\())\b")


def take_snapshot(path: Path, options: FileOptions, wait: float) -> Snapshot:
    """Read a table, a view or a query, as Parquet: the rest may change as it likes."""
    with _connected(path, wait, write=False) as connection:
        rows = connection.sql(f"FROM {_source(connection, path, options)}")
        return Snapshot(path, [parquet.content_of(sql_types.table_of(rows, str(path)))])


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse the snapshot."""
    return replace(parquet.read(snapshot, options), format="database")


def write(
    table: Table, path: Path, name: str | None = None, wait: float = 0, stem: str | None = None
) -> list[str]:
    """Create or replace a table in one transaction: the one named, or else the file's namesake."""
    is_newer = any(NEWER_TYPES.search(column.sql_type) for column in table.columns)
    reader = "latest" if is_newer and not path.exists() else duckdb_files.OLDEST_READER
    with _connected(path, wait, write=True, reader=reader) as connection:
        target = _output(connection, name, stem or path.stem)
        query, notes = sql_types.select(connection, table)
        connection.begin()
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(*target[:2])}")
        connection.execute(f"CREATE OR REPLACE TABLE {quoted(*target)} AS {query}")
        connection.commit()
    return notes


def refuse_to_replace_input(
    path: Path, read: FileOptions, written: str | None, wait: float
) -> None:
    """Refuse an output table that the input is, or is a view of: try reading without it."""
    with _connected(path, wait, write=True) as connection:
        source = _source(connection, path, read)
        target = _output(connection, written, path.stem)
        connection.execute(f"DESCRIBE FROM {source}")
        connection.begin()
        try:
            if target in _tables(connection).values():
                connection.execute(f"DROP TABLE {quoted(*target)}")
            connection.execute(f"DESCRIBE FROM {source}")
        except duckdb.CatalogException:
            raise InputError(
                f"Writing the table {target[2]!r} into {path} would replace a view, or what is "
                "read. Name two different tables with --table and --output-table."
            ) from None
        finally:
            connection.rollback()


def files_behind(path: Path, wait: float) -> list[Path]:
    """List the files that the database's views name, as in `FROM 'raw/*.csv'`."""
    with _connected(path, wait, write=False) as connection:
        views = connection.sql("SELECT sql FROM duckdb_views() WHERE NOT internal").fetchall()
    texts = (found[2] for (sql,) in views for found in re.finditer(r"""(['"])(.+?)\1""", sql))
    return [Path(name) for text in texts if "." in text for name in glob.glob(text)]  # noqa: PTH207


@contextmanager
def _connected(
    path: Path, wait: float, *, write: bool, reader: str = duckdb_files.OLDEST_READER
) -> Iterator[Connection]:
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


def _source(connection: Connection, path: Path, options: FileOptions) -> str:
    return options.subquery or quoted(*_input(connection, path, options.table))


def _input(connection: Connection, path: Path, wanted: str | None) -> Name:
    known = _tables(connection)
    if wanted is None and len(known) != 1:
        raise InputError(f"{path} has {len(known)} tables ({some(known)}). Name one with --table.")
    if wanted is None:
        return next(iter(known.values()))
    if found := _find(known, wanted):
        return found
    hint = suggest(wanted, known) or f" It has {some(known)}."
    raise InputError(f"{path} has no table {wanted!r}.{hint}")


def _output(connection: Connection, wanted: str | None, stem: str) -> Name:
    ((catalogue,),) = connection.sql("SELECT current_database()").fetchall()
    schema, dot, name = (wanted or "").partition(".")
    new = (schema, name) if schema and dot and name else ("main", wanted or stem)
    return _find(_tables(connection), wanted or stem) or (catalogue, *new)

"""Parquet. Labels and declared missing codes travel in the file's key-value metadata."""

import errno
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
from polars.io.plugins import register_io_source
from pydantic import TypeAdapter, ValidationError

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError
from jaccal.formats import sql_types
from jaccal.formats.snapshot import BLOCK, Snapshot
from jaccal.places import duckdb_files
from jaccal.places.addresses import Place
from jaccal.survey.table import Column, Table

METADATA_KEY = "jaccal:columns"
# Polars refuses these types, or strips them down to bytes. DuckDB reads and writes such files.
BEYOND_POLARS = re.compile(r"\b(UUID|INTERVAL|JSON|GEOMETRY|VARIANT)\b(?![\"'])")
CELLS_AT_ONCE, ROWS_A_GROUP = 2**22, 2**16
DAMAGE = pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError
_COLUMNS = TypeAdapter(list[Column])


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a Parquet file."""
    return joined(list(batches(snapshot, options)))


def most_cells(snapshot: Snapshot) -> int:
    """Count a file's cells without parsing them."""
    with suppress(*DAMAGE):
        rows = pl.scan_parquet(snapshot.opened())
        return len(rows.collect_schema()) * int(rows.select(pl.len()).collect().item())
    return 0


def batches(snapshot: Snapshot, options: FileOptions) -> Iterator[Table]:
    """Parse a Parquet file, some rows at a time."""
    source, comma = str(snapshot.path), options.decimal == ","
    try:
        if table := _read_by_duckdb(snapshot):
            yield replace(table, format="parquet", decimal_comma=comma)
            return
        metadata = pl.read_parquet_metadata(snapshot.opened())
        described = {}
        with suppress(ValidationError):
            stored = _COLUMNS.validate_json(metadata.get(METADATA_KEY, "[]"))
            described = {column.name: column for column in stored}
        rows = pl.scan_parquet(snapshot.opened())
        size = max(CELLS_AT_ONCE // max(len(rows.collect_schema()), 1), 1)
        for start in range(0, max(rows.select(pl.len()).collect().item(), 1), size):
            table = Table.of(rows.slice(start, size).collect(), source)
            columns = tuple(described.get(column.name, column) for column in table.columns)
            table = replace(table, columns=columns, lines=start + table.lines)
            yield replace(table, format="parquet", decimal_comma=comma)
    except DAMAGE as error:
        raise InputError(
            f"{source} is not a whole Parquet file ({error}). Export it again."
        ) from None


def joined(parts: list[Table]) -> Table:
    """Join a file's batches."""
    table = Table.stacked(parts)
    return replace(table, frame=table.frame.rechunk())


def write(table: Table, path: Path) -> list[str]:
    """Write a Parquet file, with the table's own types."""
    if table.format == "parquet" and any(BEYOND_POLARS.search(c.sql_type) for c in table.columns):
        with duckdb_files.using(path, write=True), _in_memory() as connection:
            query, notes = sql_types.select(connection, table)
            connection.sql(query).write_parquet(str(path))
        return notes
    path.write_bytes(content_of(table))  # Polars would report a full disk as a malformed file.
    return []


def write_parts(table: Table, frames: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Write a table whose rows come some at a time, in the types of its own frame."""
    named = (replace(table, frame=frame).named_frame() for frame in frames)
    rows = register_io_source(lambda *_: named, schema=table.named_frame().schema)
    try:
        rows.sink_parquet(path, metadata=_metadata(table.columns), row_group_size=ROWS_A_GROUP)
    except pl.exceptions.ComputeError as error:  # How Polars reports a full disk.
        raise OSError(errno.EIO, str(error)) from None
    return []


def snapshot_of(path: Place, rows: pl.LazyFrame, columns: Sequence[Column] = ()) -> Snapshot:
    """Snapshot rows that need not fit in memory. The same rows give the same bytes."""
    with tempfile.TemporaryFile() as file:
        rows.sink_parquet(file, metadata=_metadata(columns), row_group_size=ROWS_A_GROUP)
        file.seek(0)
        return Snapshot(path, iter(partial(file.read, BLOCK), b""))


def stacked(path: Place, parts: Sequence[Snapshot]) -> Snapshot:
    """Take several files for the parts of one table."""
    try:
        return snapshot_of(path, pl.concat(pl.scan_parquet(part.content) for part in parts))
    except DAMAGE as error:
        raise InputError(f"The parts of {path} are not one table ({error}).", quotes=True) from None


def content_of(table: Table) -> bytes:
    """Return a table's bytes as Parquet."""
    content = io.BytesIO()
    table.named_frame().rechunk().write_parquet(content, metadata=_metadata(table.columns))
    return content.getvalue()


def _metadata(columns: Sequence[Column]) -> dict[str, str] | None:
    described = [column for column in columns if column != Column(column.name)]
    return {METADATA_KEY: _COLUMNS.dump_json(described).decode()} if described else None


def _read_by_duckdb(snapshot: Snapshot) -> Table | None:
    # Whatever DuckDB cannot open is for Polars to read, or to refuse.
    with _in_memory() as connection, suppress(duckdb.Error):
        rows = connection.read_parquet(io.BytesIO(snapshot.content))
        if any(BEYOND_POLARS.search(str(kind)) for kind in rows.types):
            return sql_types.table_of(rows, str(snapshot.path))
    return None


def _in_memory() -> duckdb_files.Connection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})

"""Parquet. Labels and declared missing codes travel in the file's key-value metadata."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
from pydantic import TypeAdapter, ValidationError

from jaccal.errors import InputError
from jaccal.formats import sql_types
from jaccal.formats.snapshot import Snapshot
from jaccal.survey.codebook import FileOptions
from jaccal.survey.table import Column, Table
from jaccal.system import duckdb_files

METADATA_KEY = "jaccal:columns"
# Polars refuses these types, or strips them down to bytes. DuckDB reads and writes such files.
BEYOND_POLARS = re.compile(r"\b(UUID|INTERVAL|JSON|GEOMETRY|VARIANT)\b(?![\"'])")
_COLUMNS = TypeAdapter(list[Column])


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a Parquet file."""
    source = str(snapshot.path)
    try:
        if table := _read_by_duckdb(snapshot):
            return replace(table, format="parquet", decimal_comma=options.decimal == ",")
        table = Table.of(pl.read_parquet(io.BytesIO(snapshot.content)), source)
        metadata = pl.read_parquet_metadata(io.BytesIO(snapshot.content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{source} is not a whole Parquet file ({error}). Export it again."
        ) from None
    described = {}
    with suppress(ValidationError):
        described = {c.name: c for c in _COLUMNS.validate_json(metadata.get(METADATA_KEY, "[]"))}
    columns = tuple(described.get(column.name, column) for column in table.columns)
    return replace(table, columns=columns, format="parquet", decimal_comma=options.decimal == ",")


def write(table: Table, path: Path) -> list[str]:
    """Write a Parquet file, with the table's own types."""
    if table.format == "parquet" and any(BEYOND_POLARS.search(c.sql_type) for c in table.columns):
        with duckdb_files.using(path, write=True), _in_memory() as connection:
            query, notes = sql_types.select(connection, table)
            connection.sql(query).write_parquet(str(path))
        return notes
    path.write_bytes(content_of(table))  # Polars would report a full disk as a malformed file.
    return []


def content_of(table: Table) -> bytes:
    """Return a table's bytes as Parquet."""
    described = [column for column in table.columns if column != Column(column.name)]
    metadata = {METADATA_KEY: _COLUMNS.dump_json(described).decode()} if described else None
    content = io.BytesIO()
    table.named_frame().rechunk().write_parquet(content, metadata=metadata)
    return content.getvalue()


def _read_by_duckdb(snapshot: Snapshot) -> Table | None:
    # Whatever DuckDB cannot open is for Polars to read, or to refuse.
    with _in_memory() as connection, suppress(duckdb.Error):
        rows = connection.read_parquet(io.BytesIO(snapshot.content))
        if any(BEYOND_POLARS.search(str(kind)) for kind in rows.types):
            return sql_types.table_of(rows, str(snapshot.path))
    return None


def _in_memory() -> duckdb_files.Connection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})

"""Parquet. Labels and declared missing codes travel in the file's key-value metadata."""

import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter, ValidationError

from jaccal.errors import InputError
from jaccal.formats.files import Snapshot
from jaccal.survey.codebook import FileOptions
from jaccal.survey.table import Column, Table

METADATA_KEY = "jaccal:columns"
_COLUMNS = TypeAdapter(list[Column])


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a Parquet file."""
    try:
        frame = pl.read_parquet(io.BytesIO(snapshot.content))
        metadata = pl.read_parquet_metadata(io.BytesIO(snapshot.content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{snapshot.path} is not a whole Parquet file ({error}). Export it again."
        ) from None
    described = {}
    with suppress(ValidationError):
        described = {c.name: c for c in _COLUMNS.validate_json(metadata.get(METADATA_KEY, "[]"))}
    table = Table.of(frame, str(snapshot.path))
    columns = tuple(described.get(column.name, column) for column in table.columns)
    return replace(table, columns=columns, format="parquet", decimal_comma=options.decimal == ",")


def write(table: Table, path: Path) -> list[str]:
    """Write a Parquet file, with the table's own types."""
    described = [column for column in table.columns if column != Column(column.name)]
    metadata = {METADATA_KEY: _COLUMNS.dump_json(described).decode()} if described else None
    content = io.BytesIO()  # Polars would report a full disk as a malformed file.
    table.named_frame().rechunk().write_parquet(content, metadata=metadata)
    path.write_bytes(content.getbuffer())
    return []

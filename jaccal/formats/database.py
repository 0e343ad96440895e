"""A table in a DuckDB file."""

import io
from dataclasses import replace
from pathlib import Path

from jaccal.formats import parquet
from jaccal.formats.files import Snapshot
from jaccal.store import user_tables
from jaccal.survey.codebook import FileOptions
from jaccal.survey.table import Table


def take_snapshot(path: Path, options: FileOptions, wait: float) -> Snapshot:
    """Read the table alone, as Parquet: the rest of the database may change as it likes."""
    content = io.BytesIO()
    user_tables.read(path, options.table, wait).rechunk().write_parquet(content)
    return Snapshot(path, content.getvalue())


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse the snapshot."""
    return replace(parquet.read(snapshot, options), format="database")


def write(table: Table, path: Path, wait: float = 0) -> list[str]:
    """Create or replace the table `table.part`, in one transaction."""
    return user_tables.write(path, table.part or path.stem, table.named_frame(), wait)

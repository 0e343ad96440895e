"""Read and write a table in whichever format its extension names."""

import glob
import importlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeGuard, cast

import numpy as np
import polars as pl

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError, NoRowsError
from jaccal.formats import vendors
from jaccal.formats.rows import Rows
from jaccal.formats.snapshot import Snapshot
from jaccal.inference.guess import guess_id
from jaccal.names import DEFAULT_WAIT
from jaccal.places.addresses import Address, Place, is_postgres
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.table import Table, refuse_if_too_wide

# The module of each format is imported when first needed, as each has a heavy library.
READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"], "statistical"),
    **dict.fromkeys([".duckdb", ".ddb"], "database"),
}
IN_PARTS = ("delimited", "parquet")
READ_ONLY = (".xlsm", ".xlsb", ".xls", ".ods", ".por", ".sas7bdat", ".xpt")


class Format(Protocol):
    """What the module of each format offers."""

    def read(self, snapshot: Snapshot, options: FileOptions) -> Table:
        """Parse a file."""

    def write(self, table: Table, path: Path) -> list[str]:
        """Write a new file, and return notes on anything that the format could not hold."""


class InParts(Format, Protocol):
    """What a format offers if its tables need not fit in memory."""

    def most_cells(self, snapshot: Snapshot) -> int:
        """Bound a file's cells without parsing it."""

    def batches(self, snapshot: Snapshot, options: FileOptions) -> Iterator[Table]:
        """Parse a file, some rows at a time."""

    def joined(self, parts: list[Table]) -> Table:
        """Join all its batches."""

    def write_parts(self, table: Table, frames: Iterable[pl.DataFrame], path: Path) -> list[str]:
        """Write a table whose rows come some at a time."""

    def stacked(self, path: Place, parts: Sequence[Snapshot]) -> Snapshot:
        """Take several files for the parts of one table."""


def in_parts(path: Place) -> InParts | None:
    """Return a file's format, if that can be read and written a part at a time."""
    name = "parquet" if is_postgres(path) else READERS.get(path.suffix.lower())
    return cast(InParts, _module(name)) if name in IN_PARTS else None


def format_of(path: Place, *, writing: bool = False) -> str:
    """Name a file's format, or say which extensions are known. PostgreSQL is read as Parquet."""
    if is_postgres(path):
        return "parquet"
    suffix = path.suffix.lower()
    known = [name for name in READERS if not (writing and name in READ_ONLY)]
    known = [name for name in known if isinstance(path, Path) or READERS[name] != "database"]
    if suffix not in known:
        verb = "write" if writing else "read"
        raise InputError(f"Cannot {verb} {path}: its name must end in {', '.join(known)}.")
    return READERS[suffix]


def check_not_a_table(model: Place | None) -> None:
    """Refuse to save a model under a table's name: a slip there could overwrite one."""
    if model and (model.suffix.lower() in READERS or is_postgres(model)):
        raise InputError(f"Cannot save a model as {model}, a table's name. End it in .jaccal.")


def check_not_a_database(kind: str, path: Place | None) -> None:
    """Refuse anything but a plain table's file for the flags, the findings and their like."""
    if path and (format_of(path, writing=True) == "database" or is_postgres(path)):
        raise InputError(f"The {kind} go in a file of their own, such as CSV, and not in {path}.")


def is_database(path: Place) -> TypeGuard[Path]:
    """Whether it is a DuckDB file, of whose tables one is read or written."""
    return isinstance(path, Path) and READERS.get(path.suffix.lower()) == "database"


def take_snapshot(path: Place, options: FileOptions, wait: float = 0) -> Snapshot:
    """Copy an input: a file, an object, the objects that match a pattern, or a database's rows."""
    if options.query and options.table:
        raise InputError("Give --table or --query, not both.")
    if isinstance(path, Address) and path.is_postgres:
        from jaccal.formats.postgres import reading

        return reading.take_snapshot(path, options, wait)
    if is_database(path):
        from jaccal.formats import database

        return database.take_snapshot(path, options, wait)
    if options.query:
        raise InputError(f"--query reads from a database, and {path} is none.")
    if isinstance(path, Address) and glob.has_magic(path) and not path.exists():
        return _of_pattern(path)
    return Snapshot.of_file(path)


def parse(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a snapshot, and recognise the survey tool that wrote it."""
    module = _module(format_of(snapshot.path))
    if snapshot.is_empty:
        raise InputError(f"{snapshot.path} is empty. Check that the export finished.")
    return recognised(module.read(snapshot, options), options)


def _of_pattern(pattern: Address) -> Snapshot:
    from jaccal.places import objects

    if not (matches := [*map(Address, objects.listing(pattern))]):
        raise InputError(f"Cannot read {pattern}: no object matches it.")
    if len(matches) == 1:
        return Snapshot.of_file(matches[0])
    if not (module := in_parts(pattern)):
        raise InputError(
            f"{len(matches):,} objects match {pattern}, and only CSV or Parquet parts can be one "
            "table. To clean each by itself, write a job."
        )
    parts = [Snapshot.of_file(address) for address in matches]
    # A warehouse leaves an empty part where one of its workers had no rows.
    full = [part for part in parts if not part.is_empty]
    return module.stacked(pattern, full) if full else parts[0]


def recognised(table: Table, options: FileOptions) -> Table:
    """Check a parsed file's size, drop its spacer rows, and recognise its survey tool."""
    refuse_if_too_wide(table.source, len(table.columns))
    table = _without_blank_rows(table, options)
    if not table.frame.height:
        raise NoRowsError(f"{table.source} has no rows of data. Check that the export finished.")
    return vendors.with_hints(table, options)


def read_table(
    path: Place, options: FileOptions | None = None, wait: float = DEFAULT_WAIT
) -> Table:
    """Read a file."""
    options = options or FileOptions()
    return parse(take_snapshot(path, options, wait), options)


def write_table(table: Table, path: Path) -> list[str]:
    """Write a new file, and return notes on anything that its format could not hold."""
    return _module(format_of(path, writing=True)).write(table, path)


def write_rows(rows: Rows, path: Path) -> list[str]:
    """Like `write_table`, for a table that may come in parts."""
    if not rows.parts:
        return write_table(rows.top, path)
    writer = in_parts(path)
    assert writer
    return writer.write_parts(rows.top, rows.frames(), path)


def blank_rows(table: Table, options: FileOptions) -> Bools:
    """Return the rows that may be a spreadsheet's spacers."""
    may_have = table.format in ("delimited", "excel") and options.blank_rows != "keep"
    blank = np.full(table.frame.height, may_have)
    for column in table.columns:
        if not blank.any():
            break
        blank &= table.text(column.name).is_null().to_numpy()
    return blank


def are_spacers(others: Table, options: FileOptions) -> bool:
    """Whether to skip blank rows. Without ids, they may be people who answered nothing."""
    is_asked = options.blank_rows == "skip"
    return bool(is_asked or guess_id(others) or vendors.recognise(others, options))


def blank_rows_note(lines: Ints, *, are_skipped: bool) -> str:
    """Say whether the blank rows were skipped or kept."""
    if are_skipped:
        return f"Rows with every cell empty are skipped: {len(lines):,} (--blank-rows keep)."
    return (
        f"Rows with every cell empty are taken as respondents: {len(lines):,}, the first on line "
        f"{lines[0]} (--blank-rows skip)."
    )


def _without_blank_rows(table: Table, options: FileOptions) -> Table:
    if not (blank := blank_rows(table, options)).any():
        return table
    others = table.keeping(~blank)
    are_skipped = are_spacers(others, options)
    guesses = *table.guesses, blank_rows_note(table.lines[blank], are_skipped=are_skipped)
    return replace(others if are_skipped else table, guesses=guesses)


def _module(name: str) -> Format:
    return cast(Format, importlib.import_module(f"jaccal.formats.{name}"))

"""Read and write a table in whichever format its extension names."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast

import polars as pl

from jaccal.errors import InputError
from jaccal.formats import vendors
from jaccal.formats.snapshot import Snapshot
from jaccal.survey.codebook import FileOptions
from jaccal.survey.guess import guess_id
from jaccal.survey.table import Table, refuse_if_too_wide

# The module of each format is imported when first needed, as each has a heavy library.
READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"], "statistical"),
    **dict.fromkeys([".duckdb", ".ddb"], "database"),
}
READ_ONLY = (".xlsm", ".xlsb", ".xls", ".ods", ".por", ".sas7bdat", ".xpt")


class Format(Protocol):
    """What the module of each format offers."""

    def read(self, snapshot: Snapshot, options: FileOptions) -> Table:
        """Parse a file."""

    def write(self, table: Table, path: Path) -> list[str]:
        """Write a new file, and return notes on anything that the format could not hold."""


def format_of(path: Path, *, writing: bool = False) -> str:
    """Name a file's format, or say which extensions are known."""
    suffix = path.suffix.lower()
    known = [name for name in READERS if not (writing and name in READ_ONLY)]
    if suffix not in known:
        verb = "write" if writing else "read"
        raise InputError(f"Cannot {verb} {path}: its name must end in {', '.join(known)}.")
    return READERS[suffix]


def check_not_a_table(model: Path | None) -> None:
    """Refuse to save a model under a table's name: a slip there could overwrite one."""
    if model and model.suffix.lower() in READERS:
        raise InputError(f"Cannot save a model as {model}, a table's name. End it in .jaccal.")


def is_database(path: Path) -> bool:
    """Whether a file holds several tables, of which one is read or written."""
    return READERS.get(path.suffix.lower()) == "database"


def take_snapshot(path: Path, options: FileOptions, wait: float = 0) -> Snapshot:
    """Read an input whole: a file, or a database's table."""
    if format_of(path) != "database":
        return Snapshot.of_file(path)
    from jaccal.formats import database

    return database.take_snapshot(path, options.table, wait)


def parse(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a snapshot, and recognise the survey tool that wrote it."""
    table = _module(format_of(snapshot.path)).read(snapshot, options)
    refuse_if_too_wide(table.source, len(table.columns))
    table = _without_blank_rows(table, options) if table.frame.height else table
    if not table.frame.height:
        raise InputError(f"{table.source} has no rows of data. Check that the export finished.")
    return vendors.with_hints(table, options)


def read_table(path: Path, options: FileOptions | None = None) -> Table:
    """Read a file."""
    options = options or FileOptions()
    return parse(take_snapshot(path, options), options)


def write_table(table: Table, path: Path) -> list[str]:
    """Write a new file, and return notes on anything that its format could not hold."""
    return _module(format_of(path, writing=True)).write(table, path)


def _module(name: str) -> Format:
    return cast(Format, importlib.import_module(f"jaccal.formats.{name}"))


def _without_blank_rows(table: Table, options: FileOptions) -> Table:
    """Drop a spreadsheet's spacer rows. Without ids, they may be people who answered nothing."""
    if table.format not in ("delimited", "excel") or options.blank_rows == "keep":
        return table
    blank = pl.repeat(True, table.frame.height, eager=True)
    for column in table.columns:
        if not (blank := blank & table.text(column.name).is_null()).any():
            return table
    note = f"Rows with every cell empty are skipped: {blank.sum():,} (--blank-rows keep)."
    rest = replace(table.keeping(~blank.to_numpy()), guesses=(*table.guesses, note))
    if options.blank_rows == "skip" or guess_id(rest) or vendors.recognise(rest, options):
        return rest
    note = (
        f"Rows with every cell empty are taken as respondents: {blank.sum():,}, the first on line "
        f"{table.lines[blank.to_numpy()][0]} (--blank-rows skip)."
    )
    return replace(table, guesses=(*table.guesses, note))

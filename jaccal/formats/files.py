"""Read and write a table in whichever format its extension names."""

import hashlib
import importlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, cast

import polars as pl

from jaccal.errors import InputError, TransientError
from jaccal.formats import vendors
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


@dataclass(frozen=True)
class Snapshot:
    """One version of an input, held in memory so that its hash and its cells cannot differ."""

    path: Path
    content: bytes
    catalogue: bytes = b""  # A SAS file's value labels, which lie in a file beside it.

    @property
    def digest(self) -> str:
        """The SHA-256 of the content, followed by the catalogue if there is one."""
        return hashlib.sha256(self.content + self.catalogue).hexdigest()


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


def take_snapshot(path: Path, options: FileOptions, wait: float = 0) -> Snapshot:
    """Read an input whole. If it changes meanwhile, that is a passing fault."""
    kind = format_of(path)
    try:
        before = path.stat()
        if kind == "database":
            from jaccal.formats import database

            return database.take_snapshot(path, options, wait)
        content, after = path.read_bytes(), path.stat()
        beside = path.with_suffix(".sas7bcat")
        is_labelled = path.suffix.lower() == ".sas7bdat" and beside.is_file()
        catalogue = beside.read_bytes() if is_labelled else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
        raise TransientError(f"{path} changed while it was read. Try again once it is complete.")
    if not content.strip():
        raise InputError(f"{path} is empty. Check that the export finished.")
    return Snapshot(path, content, catalogue)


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
    rest = replace(
        table,
        frame=table.frame.filter(~blank),
        lines=table.lines[~blank.to_numpy()],
        guesses=(*table.guesses, note),
    )
    if options.blank_rows == "skip" or guess_id(rest) or vendors.recognise(rest, options):
        return rest
    note = (
        f"Rows with every cell empty are taken as respondents: {blank.sum():,}, the first on line "
        f"{table.lines[blank.to_numpy()][0]} (--blank-rows skip)."
    )
    return replace(table, guesses=(*table.guesses, note))

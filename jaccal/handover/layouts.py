"""Multiple imputations in the layout that mice, Stata, SPSS or SAS expects."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from jaccal.errors import InputError
from jaccal.formats.numerals import with_numbers
from jaccal.names import ToolName
from jaccal.places.addresses import Place
from jaccal.runtime.arrays import Ints
from jaccal.survey.table import Column, Entry, Table

STATISTICAL = (".sav", ".zsav", ".dta")


@dataclass(frozen=True)
class ToolLayout:
    """A tool's columns, and how it loads a file. `{}` stands for the file's name."""

    index: str  # The column that numbers the copies.
    readers: dict[str, str]  # By extension.
    declaration: str
    row: str | None = None  # The column that numbers the rows of each copy.
    has_original: bool = True  # As copy 0, with its gaps.
    cannot_be: tuple[str, ...] = ()  # The formats that do not allow its columns' names.


LAYOUTS: dict[ToolName, ToolLayout] = {
    "mice": ToolLayout(
        ".imp",
        {
            ".csv": 'd <- read.csv({}, na.strings = "", stringsAsFactors = TRUE, '
            'encoding = "UTF-8");',
            ".parquet": "d <- type.convert(as.data.frame(arrow::read_parquet({})), as.is = FALSE);",
        },
        # A blank that no copy fills is a skip, and so is not marked as imputed.
        "imp <- mice::as.mids(d, where = is.na(d[d$.imp == 0, -(1:2), drop = FALSE]) & "
        "rowsum(1 - is.na(d[-(1:2)]), d$.id) > 0)",
        row=".id",
        cannot_be=STATISTICAL,
    ),
    "stata": ToolLayout(
        "_mj",
        {".dta": "use {}, clear\n", ".csv": "import delimited {}, case(preserve) clear\n"},
        "mi import ice, automatic",
        row="_mi",
        cannot_be=(".sav", ".zsav"),
    ),
    "spss": ToolLayout(
        "Imputation_",
        dict.fromkeys([".sav", ".zsav"], "GET FILE={}.\n"),
        "SPLIT FILE LAYERED BY Imputation_.",
    ),
    "sas": ToolLayout(
        "_Imputation_",
        {
            ".csv": "PROC IMPORT DATAFILE={} OUT=imputed DBMS=CSV REPLACE; GUESSINGROWS=MAX; RUN;",
            ".dta": "PROC IMPORT DATAFILE={} OUT=imputed DBMS=DTA REPLACE; RUN;",
        },
        "/* Analyse BY _Imputation_, and then use PROC MIANALYZE. */",
        has_original=False,
        cannot_be=(".sav", ".zsav"),
    ),
}


def check_output(tool: ToolName | None, output: Place, *, coded: bool) -> None:
    """Refuse an output that cannot be written as asked."""
    suffix = output.suffix.lower()
    if coded and suffix not in STATISTICAL:
        raise InputError(f"--coded is for SPSS and Stata files, so end {output} in .sav or .dta.")
    if tool and suffix in (layout := LAYOUTS[tool]).cannot_be:
        raise InputError(
            f"A {suffix} file cannot have the column {layout.index} that {tool} needs. "
            f"Write {' or '.join(layout.readers)}."
        )


def check_names(tool: ToolName | None, table: Table) -> None:
    """Refuse a table that has a column of the layout's own."""
    own = filter(None, (LAYOUTS[tool].index, LAYOUTS[tool].row) if tool else ())
    for name in {name.casefold() for name in own} & {name.casefold() for name in table.positions}:
        raise InputError(f"{table.source} has a column {name!r}, which {tool} needs. Rename it.")


def numbered(tool: ToolName, copies: Table, rows: Ints) -> Table:
    """Put the layout's columns before some stacked copies. Numbers get a decimal point."""
    layout = LAYOUTS[tool]
    copy, row = np.divmod(np.arange(copies.frame.height), len(rows))
    copies = replace(with_numbers(copies), decimal_comma=False) if copies.decimal_comma else copies
    own = {layout.index: copy + (not layout.has_original), layout.row: rows[row] + 1}
    entries = (
        Entry(Column(name, measure="nominal"), pl.Series(n)) for name, n in own.items() if name
    )
    return copies.rearranged([*entries, *map(copies.entry, copies.positions)])


def loading(tool: ToolName, output: Place) -> str:
    """Say how to load a file in its tool."""
    layout, name = LAYOUTS[tool], output.as_posix() if isinstance(output, Path) else output
    quoted = {
        "mice": '"{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"')),
        "stata": f'"{name}"',
    }.get(tool, "'{}'".format(name.replace("'", "''")))
    if reader := layout.readers.get(output.suffix.lower()):
        return f"{reader.format(quoted)} {layout.declaration}".replace("\n ", "\n")
    return layout.declaration

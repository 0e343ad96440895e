"""Writing Stata files."""

import re
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from jaccal.errors import some
from jaccal.formats.variables import Naming, Variable, clipped, variables_of
from jaccal.survey.table import Table

RULES = Naming(
    program="stata",
    pattern=r"[^\W\d]\w*",
    most_bytes=32,
    reserved=r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_skip|"
    r"str(L|\d+)|using|with",
    case_matters=True,
)
MOST_VARIABLES = 32_767  # Of format 118, from Stata 14. Only Stata/MP opens the wider 119.
LARGEST_LABELLED = 2_147_483_620
HEADER_BYTES = 1000
CREATED = b"01 Jan 2000 00:00"  # Fixed, for the same bytes on a rerun.


def write(table: Table, path: Path) -> list[str]:
    """Write a `.dta`."""
    variables, notes = variables_of(table, RULES)
    labels = {v.name: _value_labels(v) for v in variables}
    lost = [repr(v.name) for v in variables if len(labels[v.name]) < len(v.column.value_labels)]
    if lost:
        notes.append(f"Stata labels whole numbers only, so {some(lost)} lost some value labels.")
    plain = [repr(v.name) for v in variables if v.column.missing and not v.column.holds_numbers]
    if plain:
        notes.append(
            f"Stata cannot declare numbers as missing: in {some(plain)} they are plain values."
        )
    typed = zip(table.columns, table.frame.dtypes, strict=True)
    if spans := [repr(column.name) for column, dtype in typed if dtype == pl.Duration]:
        notes.append(f"Stata has no durations, so {some(spans)} is in milliseconds.")
    tags = {
        v.name: sorted({tag[1].lower() for tag, _ in v.column.missing} - {"_"})
        for v in variables
        if v.tags is not None
    }
    pyreadstat.write_dta(
        pl.DataFrame([_cells(variable) for variable in variables]),
        path,
        file_label=table.file_label[:80],
        column_labels={v.name: clipped(v.label[:80], 320) for v in variables if v.label},
        variable_value_labels={name: by_code for name, by_code in labels.items() if by_code},
        missing_user_values=tags,
        variable_format={v.name: v.display_format for v in variables if v.display_format},
        version=14 if len(variables) <= MOST_VARIABLES else 15,
    )
    with path.open("r+b") as file:
        if stamp := re.search(rb"<timestamp>\x11", file.read(HEADER_BYTES)):
            file.seek(stamp.end())
            file.write(CREATED)
    return notes


def _cells(variable: Variable) -> pl.Series:
    if variable.tags is None:
        return variable.cells
    pairs = zip(variable.cells, variable.tags, strict=True)
    mixed = [tag[1].lower() if tag and tag != "._" else number for number, tag in pairs]
    return pl.Series(variable.name, mixed, dtype=pl.Object)


def _value_labels(variable: Variable) -> dict[Any, str]:
    if not variable.cells.dtype.is_numeric():
        return {}
    labels: dict[Any, str] = {}
    for text, label in variable.column.value_labels.items():
        code = variable.codes[text]
        if isinstance(code, str):
            labels[code[1].lower()] = label
        elif code.is_integer() and abs(code) <= LARGEST_LABELLED:
            labels[int(code)] = label
    return labels

"""Writing SPSS system files."""

from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from jaccal.errors import InputError, brief, some
from jaccal.formats.variables import Naming, Variable, clipped, variables_of
from jaccal.survey.table import Table

RULES = Naming(
    program="spss",
    pattern=r"([^\W\d_]|@)([\w.@#$]*[\w@#$])?",
    most_bytes=64,
    reserved="(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
    case_matters=False,
)
CREATED_AT, CREATED = 92, b"01 Jan 0000:00:00"  # Fixed, for the same bytes on a rerun.
MOST_BYTES = 32_767
TAGGING = ("stata", "sas", "parquet")
TAG_CODES = -9000  # SPSS has no tagged missing values: `.a` becomes -9001, and so on.


def write(table: Table, path: Path) -> list[str]:
    """Write a `.sav` or a `.zsav`."""
    variables, notes = variables_of(table, RULES)
    for variable in (v for v in variables if v.cells.dtype == pl.String):
        if len(rows := (variable.cells.str.len_bytes() > MOST_BYTES).arg_true()):
            raise InputError(
                f"Row {rows[0] + 1:,} of {brief(variable.column.name)!r} is longer than the "
                f"{MOST_BYTES:,} bytes that SPSS allows. Shorten it, or write another format."
            )
    tagged = [repr(v.name) for v in variables if v.tags is not None]
    if tagged and table.format in TAGGING:
        notes.append(f"In {some(tagged)}, missing values such as .a became codes from -9001 down.")
    pyreadstat.write_sav(
        pl.DataFrame([_cells(variable) for variable in variables]),
        path,
        file_label=clipped(table.file_label, 64),
        column_labels={v.name: clipped(v.label, 255) for v in variables if v.label},
        compress=path.suffix.lower() == ".zsav",
        row_compress=path.suffix.lower() != ".zsav",
        note=[clipped(note, 80) for note in table.file_notes] or None,
        variable_value_labels={v.name: labels for v in variables if (labels := _value_labels(v))},
        missing_ranges={v.name: ranges for v in variables if (ranges := _missing(v))},
        variable_measure={v.name: v.column.measure for v in variables if v.column.measure},
        variable_format={v.name: shape for v in variables if (shape := _shape(v))},
    )
    with path.open("r+b") as file:
        file.seek(CREATED_AT)
        file.write(CREATED)
    return notes


def _code(variable: Variable, text: str) -> Any:
    code = variable.codes.get(text, text)
    if isinstance(code, str) and variable.cells.dtype.is_numeric():
        return float(TAG_CODES - (ord(code[1].lower()) - ord("a") + 1) % 29)
    return code


def _value_labels(variable: Variable) -> dict[Any, str]:
    labels = variable.column.value_labels
    return {_code(variable, code): clipped(label, 120) for code, label in labels.items()}


def _cells(variable: Variable) -> pl.Series:
    if variable.tags is None:
        return variable.cells
    codes = {tag: _code(variable, tag) for tag in variable.tags.drop_nulls().unique()}
    return variable.cells.fill_null(variable.tags.replace_strict(codes, return_dtype=pl.Float64))


def _missing(variable: Variable) -> list[Any]:
    if variable.tags is not None:
        return [{"lo": TAG_CODES - 28.0, "hi": TAG_CODES - 1.0}]
    return [
        variable.codes[low] if low == high else {"lo": float(low), "hi": float(high)}
        for low, high in variable.column.missing
        if not variable.column.holds_numbers and (low == high or variable.cells.dtype.is_numeric())
    ]


def _shape(variable: Variable) -> str:
    cells = variable.cells
    is_whole = cells.dtype.is_integer() or (
        variable.column.holds_numbers and cells.dtype.is_float() and (cells % 1 == 0).all()
    )
    return variable.display_format or ("F8.0" if is_whole else "")

"""Fit a table's columns to the rules that SPSS and Stata have for variables."""

import re
import unicodedata
from dataclasses import dataclass

import polars as pl

from jaccal.errors import some
from jaccal.formats.clocks import CALENDARS, clock_of_type
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Column, Table

LARGEST_EXACT = 2**53
TAG = r"^\.[A-Za-z_]$"


@dataclass(frozen=True)
class Naming:
    """A program, and what it allows in a variable's name."""

    program: str
    pattern: str
    most_bytes: int
    reserved: str
    case_matters: bool


@dataclass(frozen=True)
class Variable:
    """A column, ready to be written."""

    name: str
    label: str
    column: Column
    cells: pl.Series  # Tagged missing values are null here.
    tags: pl.Series | None
    codes: dict[str, float | str]  # The text of each labelled or missing code, as a value.
    display_format: str  # Empty for the program's default.


def variables_of(table: Table, rules: Naming) -> tuple[list[Variable], list[str]]:
    """Return the variables, and a note if any had to be renamed."""
    fold = str if rules.case_matters else str.casefold
    taken, variables = set[str](), []
    allowed = {fold(c.name) for c in table.columns if _is_allowed(c.name, rules)}
    for column, cells in zip(table.columns, table.frame, strict=True):
        name = column.name
        if not _is_allowed(name, rules) or fold(name) in taken:
            name = stem = _mended(name, rules)
            while fold(name) in taken or fold(name) in allowed:
                name = f"{stem}_{int(name[len(stem) + 1 :] or 1) + 1}"
        taken.add(fold(name))
        label = column.label or (column.name if name != column.name else "")
        variables.append(_variable(name, label, column, cells, table, rules.program))
    renamed = [f"{v.column.name!r} to {v.name}" for v in variables if v.name != v.column.name]
    note = "Renamed to suit the format, with the wording in the variable labels"
    return variables, [f"{note}: {some(renamed, 3)}."] if renamed else []


def name_under(rules: Naming, name: str) -> str:
    """Return the name that a column is given, unless another has it."""
    return name if _is_allowed(name, rules) else _mended(name, rules)


def clipped(text: str, most_bytes: int) -> str:
    """Shorten text to a number of bytes, between characters."""
    return text.encode()[:most_bytes].decode(errors="ignore")


def _is_allowed(name: str, rules: Naming) -> bool:
    fits = re.fullmatch(rules.pattern, name) and len(name.encode()) <= rules.most_bytes
    return bool(fits) and not re.fullmatch(rules.reserved, name)


def _mended(name: str, rules: Naming) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"\W+", "_", plain).strip("_")[: rules.most_bytes - 7].rstrip("_")
    return stem if _is_allowed(stem, rules) else f"v{stem}"


def _variable(
    name: str, label: str, column: Column, cells: pl.Series, table: Table, program: str
) -> Variable:
    named = [*column.value_labels, *(end for ends in column.missing for end in ends)]
    codes, is_own = pl.Series(named, dtype=pl.String), table.format == program
    shape = column.display_format if is_own else ""
    numbers = tags = None
    values = codes.cast(pl.Float64, strict=False)
    if clock := clock_of_type(cells.dtype) or column.clock:
        calendar = CALENDARS[program]
        clock = calendar.clock_of(shape) or clock
        numbers, values = calendar.numbers(cells, clock), calendar.numbers(codes, clock)
        if is_own and cells.name in table.native:
            numbers = table.native[cells.name].fill_null(numbers)
        # Stata has no durations. It would show 40 hours as 16:00, so it is given the number alone.
        wraps = program == "stata" and cells.dtype == pl.Duration
        shape = shape or ("%15.0f" if wraps else calendar.usual_formats[clock])
    elif column.holds_numbers:
        numbers = cells.cast(pl.Float64, strict=False)
    if numbers is not None:
        text = as_text(cells)
        is_tag = text.str.contains(TAG).fill_null(False)
        if (numbers.is_not_null() | is_tag | text.is_null()).all():
            cells, tags = numbers, text.set(~is_tag, None) if is_tag.any() else None
    cells = _plain(cells).alias(name)
    if not cells.dtype.is_numeric():  # A string's format is its width, which a fill may outgrow.
        return Variable(name, label, column, cells, None, {code: code for code in named}, "")
    known = {c: c if value is None else value for c, value in zip(named, values, strict=True)}
    return Variable(name, label, column, cells, tags, known, shape)


def _plain(cells: pl.Series) -> pl.Series:
    """Reduce cells to numbers, or to text where a double would change them."""
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.Int32)
    if cells.dtype.is_float() or cells.dtype == pl.Null:
        return cells.cast(pl.Float64)
    if cells.dtype.is_numeric():
        doubles = cells.cast(pl.Float64)
        exact = cells
        if cells.dtype.is_decimal():
            exact = doubles.cast(pl.String).cast(cells.dtype, strict=False)
        if exact.equals(cells) and not (doubles.abs() >= LARGEST_EXACT).any():
            small = cells.dtype.is_integer() and not (doubles.abs() > 2e9).any()
            return cells.cast(pl.Int32) if small else doubles
    return (cells if cells.dtype == pl.String else as_text(cells)).fill_null("")

"""Fit a table's columns to the rules that SPSS and Stata have for variables."""

import re
import unicodedata
from dataclasses import dataclass

import polars as pl

from jaccal.errors import some
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Column, Table

LARGEST_EXACT = 2**53
TAG = r"^\.[A-Za-z_]$"


@dataclass(frozen=True)
class NameRules:
    """What a format allows in a variable's name."""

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

    def code(self, text: str) -> float | str:
        """Turn a code's text back into the variable's type."""
        is_number = self.cells.dtype.is_numeric() and not re.match(TAG, text)
        return float(text) if is_number else text


def variables_of(table: Table, rules: NameRules) -> tuple[list[Variable], list[str]]:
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
        label = column.label or column.name * (name != column.name)
        variables.append(Variable(name, label, column, *_plain(cells.alias(name), column)))
    renamed = [f"{v.column.name!r} to {v.name}" for v in variables if v.name != v.column.name]
    note = (
        f"Renamed to suit the format, with the wording in the variable labels: {some(renamed, 3)}."
    )
    return variables, [note] * bool(renamed)


def clipped(text: str, most_bytes: int) -> str:
    """Shorten text to a number of bytes, between characters."""
    return text.encode()[:most_bytes].decode(errors="ignore")


def _is_allowed(name: str, rules: NameRules) -> bool:
    fits = re.fullmatch(rules.pattern, name) and len(name.encode()) <= rules.most_bytes
    return bool(fits) and not re.fullmatch(rules.reserved, name)


def _mended(name: str, rules: NameRules) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"\W+", "_", plain).strip("_")[: rules.most_bytes - 7].rstrip("_")
    return stem if _is_allowed(stem, rules) else f"v{stem}"


def _plain(cells: pl.Series, column: Column) -> tuple[pl.Series, pl.Series | None]:
    """Reduce cells to numbers, dates or text."""
    if column.holds_numbers:
        is_tag = cells.str.contains(TAG).fill_null(False)
        numbers = cells.cast(pl.Float64, strict=False)
        if (numbers.is_not_null() | is_tag | cells.is_null()).all():
            return numbers, cells.set(~is_tag, None) if is_tag.any() else None
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.Int32), None
    if cells.dtype.is_integer() and not (cells.cast(pl.Float64).abs() >= LARGEST_EXACT).any():
        small = not (cells.cast(pl.Float64).abs() > 2e9).any()
        return cells.cast(pl.Int32 if small else pl.Float64), None
    if cells.dtype.is_float() or cells.dtype in (pl.Decimal, pl.Null):
        return cells.cast(pl.Float64), None
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.replace_time_zone(None).cast(pl.Datetime("us")), None
    if cells.dtype in (pl.Date, pl.Time):
        return cells, None
    text = cells if cells.dtype == pl.String else as_text(cells).alias(cells.name)
    return text.fill_null(""), None

"""Read one sheet of a workbook, with numbers and dates kept as such and text kept as text."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from openpyxl.styles.numbers import STRIP_RE, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError, some, suggest
from jaccal.formats.excel_writing import NATIVE, native_of
from jaccal.formats.excel_writing import write as write
from jaccal.formats.header import RECORDS_TO_JUDGE, find_header
from jaccal.formats.sheets import ERROR, GENERAL, Cell, Row, Sheet, sheets_of, shows_time
from jaccal.formats.snapshot import Snapshot
from jaccal.survey.patterns import LIKELY_MISSING_NUMBERS
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Table

TYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    bool: pl.Boolean(),
    float: pl.Float64(),
    date: pl.Date(),
    datetime: pl.Datetime("ms"),
    time: pl.Time(),
    timedelta: pl.Duration("ms"),
}


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse one sheet: the one named, or else the active one or the first that holds a table."""
    source = str(snapshot.path)
    sheets = sheets_of(snapshot.content, source)
    name, rows = _choose_sheet(sheets, source, options.sheet)
    places = _places(rows)
    head = [
        tuple(_texts([_meaning(row.get(place)) for place in places]).fill_null(""))
        for row in rows[: RECORDS_TO_JUDGE + (options.skip_rows or 0)]
    ]
    header = find_header(head, source, options)
    rows = rows[header.end :]
    columns, native = [], {}
    typed: list[pl.Series] = []
    for place, column in zip(places, header.columns(len(places)), strict=True):
        cells = [row.get(place) for row in rows]
        values = [_meaning(cell) for cell in cells]
        series = _typed(values).alias(str(len(typed)))
        is_mixed = series.dtype == pl.String and bool(_types(values) - {str})
        typed.append(series)
        columns.append(replace(column, holds_numbers=is_mixed and float in _types(values)))
        if is_mixed or any(cell and cell.format != GENERAL for cell in cells):
            native[series.name] = pl.Series([native_of(cell) for cell in cells], dtype=NATIVE)
    guesses = list(header.guesses)
    if others := [repr(sheet.name) for sheet in sheets if sheet.name != name]:
        guesses.append(f"Only sheet {name!r} is read and written, not {some(others)} (--sheet).")
    return Table(
        source,
        pl.DataFrame(typed),
        tuple(columns),
        header.records,
        np.arange(len(rows)) + header.end + 1,
        format="excel",
        titles=tuple(head[: header.start]),
        part=name,
        decimal_comma=options.decimal == ",",
        guesses=tuple(guesses),
        native=native,
    )


def _choose_sheet(sheets: list[Sheet], source: str, wanted: str | None) -> tuple[str, list[Row]]:
    names = [sheet.name for sheet in sheets]
    if wanted is not None and wanted not in names:
        hint = suggest(wanted, names) or f" It has {some(map(repr, names))}."
        raise InputError(f"{source} has no sheet {wanted!r}.{hint}")
    visible = (sheet for sheet in sheets if sheet.visible and wanted is None)
    for sheet in sorted(visible, key=lambda sheet: not sheet.active):
        rows = sheet.read(source)
        if len(rows) > 1 and len(_places(rows)) > 1:
            return sheet.name, rows
    chosen = sheets[names.index(wanted) if wanted else 0]
    return chosen.name, chosen.read(source)


def _places(rows: list[Row]) -> range:
    """Return the columns from the first that holds anything to the last."""
    used = set[int]().union(*rows)
    return range(min(used), max(used) + 1) if used else range(0)


def _meaning(cell: Cell | None) -> Any:
    """Return a cell's value as its format shows it. An error is no answer."""
    if cell is None or cell.format == ERROR:
        return None
    if not shows_time(cell.format):
        return cell.value
    number, parts = float(cell.value), _letters(cell.format)
    has_hour = bool(re.search("[hs]", parts))
    has_day = bool(re.search("[dy]|mmm", parts)) or not has_hour  # Alone, `mm` is a month.
    is_span = is_timedelta_format(cell.format) or (not has_day and not 0 <= number < 1)
    is_code = number == 0 or (number < 0 and LIKELY_MISSING_NUMBERS.fullmatch(f"{number:g}"))
    if has_day and is_code and not is_span:
        return number
    try:
        value = from_excel(number, timedelta=is_span)
    except OverflowError:
        return number
    is_day = isinstance(value, datetime) and number.is_integer() and not has_hour
    return value.date() if is_day else value  # type: ignore[union-attr]


@cache
def _letters(number_format: str) -> str:
    return str(STRIP_RE.sub("", number_format.lower()))


def _types(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _typed(values: list[Any]) -> pl.Series:
    """Give a column the one type that holds all its values, or else make it text."""
    kinds = _types(values)
    if kinds == {date, datetime}:
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    elif kinds == {time, timedelta}:
        since = datetime.min
        values = [datetime.combine(since, v) - since if type(v) is time else v for v in values]
    kinds = _types(values)
    return pl.Series(values, dtype=TYPES[kinds.pop()]) if len(kinds) == 1 else _texts(values)


def _texts(values: list[Any]) -> pl.Series:
    texts = pl.Series([v if isinstance(v, str) else None for v in values], dtype=pl.String)
    places = defaultdict(list)
    for place, value in enumerate(values):
        if value is not None and not isinstance(value, str):
            places[type(value)].append(place)
    for kind, rows in places.items():
        texts.scatter(rows, as_text(pl.Series([values[p] for p in rows], dtype=TYPES[kind])))
    return texts

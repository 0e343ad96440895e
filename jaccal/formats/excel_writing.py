"""Write a workbook of one sheet. No text is ever taken for a formula, a link or a number."""

import io
import math
import re
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.utils.datetime import to_excel

from jaccal.errors import InputError
from jaccal.formats.numerals import PLAIN_NUMBER, with_numbers, without_zones
from jaccal.formats.sheets import ERROR, FORMATS, GENERAL, Cell
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Table

MOST_ROWS, MOST_COLUMNS, MOST_CELL_LENGTH, MOST_NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
DIGITS = 15  # Excel shows this many, and keeps no more when a cell is edited.
NATIVE = pl.Struct(
    {"number": pl.Float64, "truth": pl.Boolean, "text": pl.String, "format": pl.String}
)


def native_of(cell: Cell | None) -> dict[str, Any] | None:
    """Put a cell in the form that a table keeps for this writer."""
    kinds = {float: "number", bool: "truth", str: "text"}
    return cell and {kinds[type(cell.value)]: cell.value, "format": cell.format}


def write(table: Table, path: Path) -> list[str]:
    """Write the file."""
    top = [*table.titles, *table.header]
    if len(top) + table.frame.height > MOST_ROWS or table.frame.width > MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, and this table is "
            "larger. Write Parquet or CSV."
        )
    table, notes = without_zones(with_numbers(table))
    wanted = table.part if table.format == "excel" else "Sheet1"
    name = re.sub(r"[][:*?/\\]", "_", wanted)[:MOST_NAME_LENGTH].strip("'") or "Sheet1"
    if name != wanted:
        notes.append(f"Excel does not allow the sheet's name, which became {name!r}.")
    if any(column.value_labels for column in table.columns):
        notes.append("A workbook holds no value labels, so it has the codes.")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # For the same bytes on a rerun.
        sheet = book.add_worksheet(name)
        style = cache(lambda shape: book.add_format({"num_format": shape}))
        for place, column in enumerate(table.columns):
            above = [Cell(r[place]) if any(r[place : place + 1]) else None for r in top]
            for row, cell in enumerate([*above, *_cells(table, place)]):
                if not cell:
                    continue
                if len(str(cell.value)) > MOST_CELL_LENGTH:
                    raise InputError(
                        f"Row {row + 1} of {column.name!r} is longer than the "
                        f"{MOST_CELL_LENGTH:,} characters that a cell holds. Write Parquet or CSV."
                    )
                _put(sheet, row, place, cell, style)
    path.write_bytes(content.getbuffer())
    return notes


class _Exact(float):
    """xlsxwriter prints 16 digits, and a double needs 17."""

    def __format__(self, _spec: str) -> str:
        return repr(float(self)).removesuffix(".0").upper()


def _put(sheet: Any, row: int, place: int, cell: Cell, style: Any) -> None:
    value, shape = cell
    if isinstance(value, bool):
        sheet.write_boolean(row, place, value)
    elif isinstance(value, float):
        sheet.write_number(row, place, _Exact(value), None if shape == GENERAL else style(shape))
    elif shape == ERROR and value in ERROR_CODES:
        sheet.write_formula(row, place, value, None, value)
    else:
        put_text(sheet, row, place, value)


def put_text(sheet: Any, row: int, place: int, text: str, *style: Any) -> None:
    """Write a cell that is text, whatever it looks like."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would take this for its own rich-text markup, and write it raw.
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], *style)
    elif text:
        sheet.write_string(row, place, text, *style)
    else:
        sheet.write_blank(row, place, None, *style)


def _cells(table: Table, place: int) -> Iterator[Cell | None]:
    """Yield a column's cells: as a workbook held them, or else in the nearest type it has."""
    cells, holds_numbers = table.frame.to_series(place), table.columns[place].holds_numbers
    texts = cells if cells.dtype == pl.String else as_text(cells)
    native = table.native.get(cells.name) if table.format == "excel" else None
    if cells.dtype in (pl.Date, pl.Datetime):  # Excel's calendar starts in 1900.
        cells = cells.set(~texts.str.contains(r"^(19|[2-9]\d)\d\d-").fill_null(False), None)
    is_plain = cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean
    held = [None] * len(cells) if native is None else native
    for value, text, own in zip(cells if is_plain else texts, texts, held, strict=True):
        if own:
            yield Cell(*(own[field.name] for field in NATIVE.fields if own[field.name] is not None))
        elif holds_numbers and re.search(PLAIN_NUMBER, text or ""):
            yield Cell(float(text))
        else:
            yield _nearest(value, text) if text else None


def _nearest(value: Any, text: str) -> Cell:
    if isinstance(value, bool):
        return Cell(value)
    if type(value) in FORMATS:
        moment = datetime.combine(value, datetime.min.time()) if type(value) is date else value
        return Cell(float(to_excel(moment)), FORMATS[type(value)])
    if isinstance(value, float):
        return Cell(value if math.isfinite(value) else text)
    digits = len(text.strip("-0.").replace(".", ""))
    is_exact = isinstance(value, int | Decimal) and digits <= DIGITS
    return Cell(float(value) if is_exact and abs(value) < 10**DIGITS else text)

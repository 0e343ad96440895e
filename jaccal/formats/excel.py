"""Workbooks: one sheet, with numbers and dates kept as such and text kept as text."""

import io
import logging
import re
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl
import xlsxwriter

from jaccal.errors import InputError, some, suggest
from jaccal.formats.files import Snapshot
from jaccal.formats.header import RECORDS_TO_JUDGE, find_header
from jaccal.formats.numerals import PLAIN_NUMBER, with_numbers
from jaccal.survey.codebook import FileOptions
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Table, positional

MOST_ROWS, MOST_COLUMNS, MOST_CELL_LENGTH = 1_048_576, 16_384, 32_767
LARGEST_EXACT = 10**15  # Excel keeps 15 digits.

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse one sheet: the one named, or else the first with a table on it."""
    source = str(snapshot.path)
    try:
        book = fastexcel.read_excel(snapshot.content)
        sheet, text = _choose_sheet(book, source, options.sheet)
        head = text.head(RECORDS_TO_JUDGE + (options.skip_rows or 0)).fill_null("").rows()
        header = find_header(head, source, options)
        text = text[header.end :]
        inferred, floats, truths = (
            _load(book, sheet, header.end, dtype) for dtype in (None, "float", "boolean")
        )
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{source} cannot be read as a workbook ({reason}). Save it again as .xlsx, with no "
            "password."
        ) from None
    cells, columns = [], []
    for place, column in enumerate(header.columns(text.width) if text.height else ()):
        typed, mixed = _typed(*(f.to_series(place) for f in (text, inferred, floats, truths)))
        cells.append(typed)
        columns.append(replace(column, holds_numbers=mixed))
    guesses = list(header.guesses)
    if others := [name for name in book.sheet_names if name != sheet]:
        guesses.append(
            f"Only sheet {sheet!r} is read and written, not {some(map(repr, others))} (--sheet)."
        )
    return Table(
        source,
        pl.DataFrame(cells),
        tuple(columns),
        header.records,
        np.arange(text.height) + header.end + 1,
        format="excel",
        titles=tuple(head[: header.start]),
        part=sheet,
        decimal_comma=options.decimal == ",",
        guesses=tuple(guesses),
    )


def write(table: Table, path: Path) -> list[str]:
    """Write a workbook of one sheet. No text is ever taken for a formula, a link or a number."""
    top = [*table.titles, *table.header]
    if len(top) + table.frame.height > MOST_ROWS or table.frame.width > MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, and this table is "
            "larger. Write Parquet or CSV."
        )
    table = with_numbers(table)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "remove_timezone": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # For the same bytes on a rerun.
        sheet = book.add_worksheet(table.part if table.format == "excel" else None)
        shapes = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": shape}) for kind, shape in shapes.items()}

        def put(row: int, place: int, cell: Any) -> None:
            if isinstance(cell, bool):
                sheet.write_boolean(row, place, cell)
            elif isinstance(cell, float | int) and abs(cell) < (
                np.inf if isinstance(cell, float) else LARGEST_EXACT
            ):
                sheet.write_number(row, place, cell)
            elif type(cell) in styles and getattr(cell, "year", 1900) >= 1900:
                sheet.write_datetime(row, place, cell, styles[type(cell)])
            elif len(text := str(cell)) > MOST_CELL_LENGTH:
                raise InputError(
                    f"Row {row + 1} of {table.columns[place].name!r} is longer than the "
                    f"{MOST_CELL_LENGTH:,} characters that a cell holds. Write Parquet or CSV."
                )
            elif text.startswith("<r>") and text.endswith("</r>"):
                # xlsxwriter would take this for its own rich-text markup, and write it raw.
                sheet.write_rich_string(row, place, text[0], text[1], text[2:])
            else:
                sheet.write_string(row, place, text)

        for row, record in enumerate(top):
            for place, cell in enumerate(record):
                if cell:
                    put(row, place, cell)
        for place, (column, cells) in enumerate(zip(table.columns, table.frame, strict=True)):
            for row, cell in enumerate(
                cells.fill_nan(None) if cells.dtype.is_float() else cells, len(top)
            ):
                is_number = column.holds_numbers and re.search(PLAIN_NUMBER, cell or "")
                if cell is not None and cell != "":
                    put(row, place, float(cell) if is_number else cell)
    path.write_bytes(content.getbuffer())
    labelled = any(column.value_labels for column in table.columns)
    return ["A workbook holds no value labels, so it has the codes."] * labelled


def _load(book: fastexcel.ExcelReader, sheet: str, skip: int, dtype: Any) -> pl.DataFrame:
    loaded = book.load_sheet(
        sheet, header_row=None, skip_rows=skip, schema_sample_rows=None, dtypes=dtype
    )
    return positional(loaded.to_polars())


def _choose_sheet(
    book: fastexcel.ExcelReader, source: str, wanted: str | None
) -> tuple[str, pl.DataFrame]:
    names = book.sheet_names
    if wanted is not None and wanted not in names:
        hint = suggest(wanted, names) or f" It has {some(map(repr, names))}."
        raise InputError(f"{source} has no sheet {wanted!r}.{hint}")
    for name in [wanted] if wanted else names:
        text = _load(book, name, 0, "string")
        if (
            text.width > 1
            and text.height > 1
            and (wanted or book.load_sheet(name, n_rows=0).visible == "visible")
        ):
            return name, text
    return wanted or names[0], _load(book, wanted or names[0], 0, "string")


def _typed(
    text: pl.Series, inferred: pl.Series, floats: pl.Series, truths: pl.Series
) -> tuple[pl.Series, bool]:
    """Take a column's own type if that loses no cell. Else say if its text holds numbers."""
    if inferred.dtype not in (pl.String, pl.Null) and inferred.null_count() == text.null_count():
        mixes_truths = inferred.dtype.is_numeric() and text.is_in(["true", "false"]).any()
        if not mixes_truths:
            return inferred, False
    # Only a number or a boolean can be read as a boolean. As text, numbers come rounded.
    is_number = truths.is_not_null() & ~text.is_in(["true", "false"]).fill_null(False)
    return as_text(floats).zip_with(is_number, text).alias(text.name), bool(is_number.any())

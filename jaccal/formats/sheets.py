"""A workbook's sheets as grids of cells, each as the file holds it: a date is still a number."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from typing import Any, NamedTuple

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import WINDOWS_EPOCH, to_excel
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from jaccal.errors import InputError

GENERAL, ERROR = "General", "#error"
FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
# A sheet this large, with so few of its cells in use, has a stray cell far from its table.
LARGE_AREA, LEAST_USED = 2_000_000, 0.005


class Cell(NamedTuple):
    """A value, and its number format."""

    value: float | bool | str
    format: str = GENERAL


Row = dict[int, Cell]
"""The cells that hold something, by column."""


@dataclass(frozen=True)
class Sheet:
    """A sheet that is not read until it is wanted."""

    name: str
    visible: bool
    rows: Callable[[], Iterable[Row]]
    active: bool = False  # Whether it was in front when the workbook was saved.

    def read(self, source: str) -> list[Row]:
        """Return every row from the first, to the last that holds anything."""
        with _as_a_workbook(source):
            filled = {number: row for number, row in enumerate(self.rows()) if row}
        height = 1 + max(filled, default=-1)
        width = 1 + max((max(row) for row in filled.values()), default=-1)
        if height * width > max(LARGE_AREA, sum(map(len, filled.values())) / LEAST_USED):
            raise InputError(
                f"In {source}, the sheet {self.name!r} reaches to row {height:,} and column "
                f"{get_column_letter(width)}, yet is nearly empty. Delete the stray cells there."
            )
        nothing: Row = {}
        return [filled.get(number, nothing) for number in range(height)]


def sheets_of(content: bytes, source: str) -> list[Sheet]:
    """List the sheets. Only openpyxl gives number formats, and only calamine reads other files."""
    with _as_a_workbook(source):
        with suppress(Exception):
            if sheets := _by_openpyxl(content):
                return sheets
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = []
        for about in book.sheets_metadata:
            is_visible = about.visible == SheetVisibleEnum.Visible
            sheets.append(Sheet(about.name, is_visible, partial(_calamine_rows, book, about.name)))
        return sheets


@cache
def shows_time(number_format: str) -> bool:
    """Whether a number of this format is a date, a time or a duration."""
    return number_format not in (GENERAL, ERROR) and bool(is_date_format(number_format))


@contextmanager
def _as_a_workbook(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, not read here.
            yield
    except Exception as error:  # noqa: BLE001 - openpyxl has no class for a damaged file
        raise InputError(
            f"{source} cannot be read as a workbook ({str(error).partition(chr(10))[0]}). Delete "
            "any cell far from the table, and save it again as .xlsx, with no password."
        ) from None


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Keep text escaped. openpyxl would confuse a typed `_x000D_` with a carriage return."""
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as file:
                nodes = (n for _, n in iterparse(file) if n.tag == f"{{{SHEET_MAIN_NS}}}si")
                self.shared_strings = [Text.from_tree(node).content for node in nodes]  # type: ignore[union-attr]


def _by_openpyxl(content: bytes) -> list[Sheet]:
    reader = _Reader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    reader.read()
    book: Any = reader.wb
    book._date_formats = set()  # Or it would round dates, and turn some into errors.
    shift = (book.epoch - WINDOWS_EPOCH).days
    sheets = []
    for sheet in book.worksheets:
        is_visible = sheet.sheet_state == "visible"
        rows = partial(_openpyxl_rows, sheet, shift)
        sheets.append(Sheet(sheet.title, is_visible, rows, active=sheet is book.active))
    return sheets


def _openpyxl_rows(sheet: Any, shift: int) -> Iterator[Row]:
    """Yield rows. A Mac's workbook counts days from 1904, which `shift` makes up for."""

    def read(cell: Any) -> Cell:
        if cell.data_type == "e":
            return Cell(cell.value, ERROR)
        if cell.data_type != "n":
            return _cell(unescape(cell.value) if cell.data_type == "s" else cell.value)
        shape = cell.number_format
        is_day = shift and shows_time(shape) and cell.value >= 1 and not is_timedelta_format(shape)
        return Cell(float(cell.value + shift if is_day else cell.value), shape)

    sheet.reset_dimensions()  # Many programs state them wrongly.
    for row in sheet.iter_rows():
        yield {place: read(c) for place, c in enumerate(row) if c.value not in (None, "")}


def _calamine_rows(book: CalamineWorkbook, name: str) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(name)
    for row in sheet.iter_rows() if sheet.start else ():
        yield {place: _cell(value) for place, value in enumerate(row) if value != ""}


def _cell(value: Any) -> Cell:
    if type(value) in FORMATS:
        return Cell(float(to_excel(value)), FORMATS[type(value)])
    return Cell(value if isinstance(value, bool | str) else float(value))

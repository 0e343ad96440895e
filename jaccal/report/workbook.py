"""A banner as a workbook: an index, and the tables one below the other under frozen headings."""

import io
import math
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import xlsxwriter

from jaccal.analysis.banner import Banner
from jaccal.formats.excel_writing import put_text
from jaccal.report import grid
from jaccal.report.grid import Grid, Line

INK, QUIET, FAINT, ACCENT, WASH, RULE = (
    "#1D2429",
    "#5B666E",
    "#9AA3A9",
    "#1F6F8B",
    "#F3F6F8",
    "#D5DADE",
)
LABEL_WIDTH, FIGURE_WIDTH, TITLE_WIDTH = 46, 11, 70  # In characters.
LINE_HEIGHT = 13.5  # In points.
PAGE_WIDTH, PAGE_ROWS = 125, 28  # What a printed page holds, until it is shrunk to fit a banner.
HEADING_ROWS = 3
MOST_BREAKS = 1023  # Excel's limit.


def write(banner: Banner, path: Path) -> None:
    """Write the file."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # For the same bytes on a rerun.
        index, tables = _Sheet(book, "Index"), _Tables(book, banner)
        starts = {tables.add(number, own): own for number, own in enumerate(grid.grids(banner), 1)}
        _index(index, banner, starts)
    path.write_bytes(content.getbuffer())


class _Sheet:
    """A worksheet that is written from the top down."""

    def __init__(self, book: Any, name: str) -> None:
        self.cells, self.row = book.add_worksheet(name), 0
        plain = {"font_name": "Calibri", "font_size": 10, "font_color": INK, "valign": "top"}
        self.style = cache(lambda **own: book.add_format(plain | own))
        self.cells.hide_gridlines(2)
        self.cells.set_landscape()
        self.cells.fit_to_pages(1, 0)
        self.cells.set_footer("&C&P")

    def text(self, column: int, text: str, span: int = 1, /, **style: Any) -> None:
        """Write in the current row, across some columns."""
        if span > 1:
            self.cells.merge_range(
                self.row, column, self.row, column + span - 1, "", self.style(**style)
            )
        put_text(self.cells, self.row, column, text, self.style(**style))

    def link(self, column: int, text: str, target: str, **style: Any) -> None:
        """Write a link to a place in the workbook."""
        self.cells.write_url(self.row, column, f"internal:{target}")
        self.text(column, text, **{"font_color": ACCENT, "underline": 1} | style)

    def next(self, *texts: tuple[str, float]) -> None:
        """End the row, as tall as some texts of some widths need. Excel fits no merged cell."""
        lines = max((math.ceil(1.1 * len(text) / width) for text, width in texts), default=1)
        self.cells.set_row(self.row, min(LINE_HEIGHT * max(lines, 1) + 1, 400))
        self.row += 1


class _Tables(_Sheet):
    """The sheet of tables."""

    def __init__(self, book: Any, banner: Banner) -> None:
        super().__init__(book, "Tables")
        self._count, self._breaks, self._page = len(banner.headings), list[int](), 0
        self.cells.set_column(0, 0, LABEL_WIDTH)
        self.cells.set_column(1, self._count, FIGURE_WIDTH)
        self.cells.freeze_panes(HEADING_ROWS, 1)
        self.cells.repeat_rows(0, HEADING_ROWS - 1)
        self._firsts: set[int] = set()  # The columns that start a group.
        self._headings(banner)

    def add(self, number: int, table: Grid) -> int:
        """Write a table, and return the row where it starts."""
        self.next()
        start, span = self.row, min(self._count + 1, 6)
        width = LABEL_WIDTH + FIGURE_WIDTH * (span - 1)
        title = f"Table {number}. {table.title}"
        self.text(0, title, span, bold=True, font_color=ACCENT, text_wrap=True)
        self.next((title, width))
        lines: list[str | Line] = [table.base, *table.lines, *table.notes]
        for line in lines:
            if isinstance(line, str):
                self.text(0, line, span, italic=True, font_color=QUIET, text_wrap=True)
                self.next((line, width))
            else:
                self._line(line)
        shrinking = max((LABEL_WIDTH + FIGURE_WIDTH * self._count) / PAGE_WIDTH, 1)
        if self.row - self._page > PAGE_ROWS * shrinking and number > 1:
            self._page = start
            self._breaks.append(start)
            self.cells.set_h_pagebreaks(self._breaks[:MOST_BREAKS])
        return start

    def _headings(self, banner: Banner) -> None:
        look = {"bg_color": ACCENT, "font_color": "white", "align": "center", "text_wrap": True}
        self.link(0, "Index", "Index!A1")
        column, spans = 1, grid.spans(banner)
        for title, count in spans:
            self._firsts.add(column)
            self.text(column, title, count, **look, bold=True, left=1, left_color="white")
            column += count
        self.next(*((title, FIGURE_WIDTH * count) for title, count in spans))
        for texts in (
            [own.group for own in banner.headings],
            [own.letter for own in banner.headings],
        ):
            for column, text in enumerate(texts, 1):
                edge = {"left": int(column in self._firsts), "left_color": "white"}
                self.text(column, text or "", **look | {"valign": "bottom"}, **edge)
            self.next(*((text or "", FIGURE_WIDTH - 1) for text in texts))

    def _line(self, line: Line) -> None:
        is_base, has_marks = line.kind == "base", any(line.marks)
        look: dict[str, Any] = {"font_color": QUIET, "bg_color": WASH} if is_base else {}
        look |= {"bold": line.kind in ("net", "mean"), "bottom_color": RULE, "left_color": RULE}
        shape = "0%" if line.kind in ("share", "net") else f"#,##0.{'0' * line.decimals}".strip(".")
        bottom = int(not has_marks)
        self.text(0, line.label, **look, bottom=bottom, text_wrap=True)
        for column, (figure, is_faint) in enumerate(
            zip(line.figures, line.is_faint, strict=True), 1
        ):
            own = look | {"align": "center", "bottom": bottom, "left": int(column in self._firsts)}
            own |= {"font_color": FAINT} if is_faint else {}
            if figure is None:
                self.text(column, "–", **own)
            else:
                self.cells.write_number(
                    self.row, column, figure, self.style(**own, num_format=shape)
                )
        self.next((line.label, LABEL_WIDTH))
        if has_marks:
            look |= {"font_color": ACCENT, "bold": True, "font_size": 9, "text_wrap": True}
            for column, mark in enumerate([None, *line.marks]):
                edge = int(column in self._firsts)
                self.text(column, mark or "", **look, align="center", bottom=1, left=edge)
            self.next(*((mark or "", FIGURE_WIDTH + 1) for mark in line.marks))


def _index(sheet: _Sheet, banner: Banner, starts: dict[int, Grid]) -> None:
    for column, width in enumerate((7, TITLE_WIDTH, TITLE_WIDTH, FIGURE_WIDTH)):
        sheet.cells.set_column(column, column, width)
    sheet.text(0, banner.title, bold=True, font_size=16, font_color=ACCENT)
    sheet.cells.set_row(0, 2 * LINE_HEIGHT)
    sheet.row += 1
    for note in banner.notes:
        sheet.text(0, note, 4, font_color=QUIET, text_wrap=True)
        sheet.next((note, 2 * TITLE_WIDTH + FIGURE_WIDTH))
    sheet.next()
    for column, title in enumerate(("Table", "Question", "Base", "Respondents")):
        sheet.text(column, title, bold=True, bg_color=ACCENT, font_color="white")
    sheet.next()
    rule = {"bottom": 1, "bottom_color": RULE, "text_wrap": True}
    for number, (start, table) in enumerate(starts.items(), 1):
        base = table.base.removeprefix("Base: ")
        sheet.cells.write_number(sheet.row, 0, number, sheet.style(**rule, align="left"))
        sheet.link(1, table.title, f"Tables!A{start + 1}:A{start + 1 + len(table.lines)}", **rule)
        sheet.text(2, base, **rule, font_color=QUIET)
        count = table.lines[0].figures[0]
        sheet.cells.write_number(sheet.row, 3, count, sheet.style(**rule, num_format="#,##0"))
        sheet.next((table.title, TITLE_WIDTH), (base, TITLE_WIDTH))

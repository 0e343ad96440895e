"""A table as it came from a file or a frame, with all that is needed to write it back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook
from jaccal.errors import InputError
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey.spelling import as_text, from_text, keys_of

MOST_COLUMNS, MOST_REMEMBERED = 20_000, 1000
Cells = tuple[str, Ints, pl.Series]  # A column's name, some rows, and their text.
Clock = Literal["", "date", "moment", "time"]  # A time is one of day, or a duration.


@dataclass(frozen=True)
class Column:
    """What a file says about a column. Codes are given as their text."""

    name: str  # Unique in its table; the header may not be.
    label: str = ""
    value_labels: dict[str, str] = field(default_factory=dict)
    missing: tuple[tuple[str, str], ...] = ()  # Declared missing codes, as ranges.
    measure: str = ""
    display_format: str = ""
    holds_numbers: bool = False  # It is kept as text only because it also holds other things.
    clock: Clock = ""  # What it counts, if it holds dates or times. With codes, those are text.
    sql_type: str = ""  # Its type in DuckDB, where that of its cells does not imply it.
    postgres_type: str = ""  # Its type in the PostgreSQL table that it came from.

    def with_labelled(self, keys: list[str]) -> list[str]:
        """Add the codes whose value labels are among `keys`, so a codebook may name either."""
        if not self.value_labels:
            return keys
        codes, labels = keys_of(self.value_labels), keys_of(self.value_labels.values())
        return [*keys, *(code for code, label in zip(codes, labels, strict=True) if label in keys)]

    def keys_named(self, texts: Iterable[str] | None) -> list[str]:
        """Return the keys of some texts, and of the codes that have them as labels."""
        return self.with_labelled(keys_of(texts or ()))


@dataclass(frozen=True)
class Entry:
    """A column with its cells, and with those as its format holds them."""

    column: Column
    cells: pl.Series
    native: pl.Series | None = None


@dataclass(frozen=True)
class Dialect:
    """How a text file was written."""

    encoding: str = "utf-8"
    byte_order_mark: bool = False
    separator: str = ","
    line_end: str = "\n"
    preamble: str = ""  # Everything above the first respondent, verbatim.
    spare_cells: int = 0  # Empty cells at the end of every row.
    quote_all: bool = False


@dataclass(frozen=True)
class Piece:
    """A fair share of the rows of a table that is too large for the memory."""

    number: int  # From 0.
    count: int
    rows: int  # Of the whole table.
    places: Ints  # Each row's place there, from 0.
    chances: Floats | None = None  # Each row's, of being in it, if it has more of the rare ones.


@dataclass(frozen=True)
class Table:
    """Cells in their own types, under positional names, since headers may clash or be blank."""

    source: str
    frame: pl.DataFrame
    columns: tuple[Column, ...]
    header: tuple[tuple[str, ...], ...]  # The header's records.
    lines: Ints  # Where each row starts in the file, counted from 1.
    format: str = ""
    titles: tuple[tuple[str, ...], ...] = ()  # Records above the header.
    dialect: Dialect | None = None
    part: str = ""  # The sheet, or the database table.
    file_label: str = ""
    file_notes: tuple[str, ...] = ()
    decimal_comma: bool = False
    hints: Codebook = field(default_factory=Codebook)  # What the file's own shape implies.
    guesses: tuple[str, ...] = ()
    # A survey tool's marks, "test" and "unfinished": a column, and a pattern for its keys.
    marks: dict[str, tuple[str, str]] = field(default_factory=dict)
    # By the frame's names: cells as this format holds them, such as the number behind a date.
    # The same format writes these back, so that nothing is lost in translating them twice.
    native: dict[str, pl.Series] = field(default_factory=dict)
    piece: Piece | None = None
    extra_rows: tuple[int, ...] = ()  # Rows of units or totals.
    is_composed: bool = False  # Whether jaccal built it, so its cells may be reformatted.
    row_labels: tuple[pl.Series, ...] = ()  # A pandas index, unless it just counts from 0.
    own_names: dict[str, str] = field(default_factory=dict)  # Of the columns that were renamed.

    @classmethod
    def of(cls, frame: pl.DataFrame, source: str = "") -> "Table":
        """Wrap a frame, whose rows are then numbered from 1."""
        columns, rows = tuple(map(Column, unique_names(frame.columns))), np.arange(frame.height) + 1
        return cls(source, positional(frame), columns, (tuple(frame.columns),), rows)

    @classmethod
    def composed(cls, frame: pl.DataFrame) -> "Table":
        """Wrap a table of jaccal's own, such as the flags."""
        return replace(cls.of(frame), is_composed=True)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each column's place, by name."""
        return {column.name: place for place, column in enumerate(self.columns)}

    @property
    def places(self) -> Ints:
        """Each row's place in the whole table, from 0."""
        return self.piece.places if self.piece else np.arange(self.frame.height)

    @property
    def is_respondent(self) -> Bools:
        """Whether each row is a respondent, and not a row of units or totals."""
        return ~np.isin(np.arange(self.frame.height), self.extra_rows)

    @cached_property
    def blanks(self) -> Ints:
        """How many cells of each column are blank."""
        return np.array([self.text(name).null_count() for name in self.positions], int)

    def column(self, name: str) -> Column:
        """Return a column's description; an empty one if the table lacks it."""
        return self.columns[self.positions[name]] if name in self.positions else Column(name)

    def renamed(self, names: dict[str, str]) -> "Table":
        """Call some columns by other names. The header stays, and `own_names` undoes it."""
        if not names:
            return self
        columns = tuple(replace(own, name=names.get(own.name, own.name)) for own in self.columns)
        marks = {mark: (names.get(name, name), test) for mark, (name, test) in self.marks.items()}
        own_names = {new: old for old, new in names.items()}
        return replace(self, columns=columns, marks=marks, own_names=own_names)

    def with_columns(self, added: dict[str, pl.Series]) -> "Table":
        """Append columns, renamed if their names are taken."""
        if not added:
            return self
        names = unique_names([*self.positions, *added])[len(self.columns) :]
        below = [""] * len(names)
        return replace(
            self,
            frame=self.frame.hstack(positional(pl.DataFrame(added), self.frame.width)),
            columns=(*self.columns, *map(Column, names)),
            header=tuple((*r, *(below if place else names)) for place, r in enumerate(self.header)),
            dialect=replace(self.dialect, preamble="", spare_cells=0) if self.dialect else None,
        )

    def entry(self, name: str) -> Entry:
        """Return one column with its cells."""
        place = self.positions[name]
        return Entry(self.columns[place], self.frame.to_series(place), self.native.get(str(place)))

    def rearranged(self, entries: Iterable[Entry]) -> "Table":
        """Return the same rows with other columns, under one plain header."""
        listed = list(entries)
        names = unique_names([entry.column.name for entry in listed])
        return replace(
            self,
            frame=pl.DataFrame([e.cells.alias(str(place)) for place, e in enumerate(listed)]),
            columns=tuple(replace(e.column, name=n) for e, n in zip(listed, names, strict=True)),
            header=(tuple(names),),
            titles=(),
            dialect=None,
            hints=Codebook(),
            native={str(p): e.native for p, e in enumerate(listed) if e.native is not None},
        )

    def with_cells(self, cells: Iterable[Cells]) -> "Table":
        """Set cells from text. Each copies the value of a cell that has that text, if one does."""
        columns, native = self.frame.get_columns(), dict(self.native)
        for name, rows, texts in cells:
            if (place := self.positions.get(name)) is not None:
                columns[place], held = _with(columns[place], native.get(str(place)), rows, texts)
                if held is not None:
                    native[str(place)] = held
        return replace(self, frame=pl.DataFrame(columns), native=native)

    def keeping(self, rows: Bools) -> "Table":
        """Return some of the rows."""
        native = {key: held.filter(rows) for key, held in self.native.items()}
        frame, lines = self.frame.filter(rows), self.lines[rows]
        if piece := self.piece:
            chances = None if piece.chances is None else piece.chances[rows]
            piece = replace(piece, places=piece.places[rows], chances=chances)
        return replace(self, frame=frame, lines=lines, native=native, piece=piece, extra_rows=())

    @staticmethod
    def stacked(copies: Sequence["Table"]) -> "Table":
        """Put copies of one table below each other."""
        return replace(
            copies[0],
            frame=pl.concat((copy.frame for copy in copies), how="vertical_relaxed"),
            lines=np.concatenate([copy.lines for copy in copies]),
            native={key: pl.concat(c.native[key] for c in copies) for key in copies[0].native},
        )

    def named_frame(self) -> pl.DataFrame:
        """Return the cells under the header's own names if those are distinct, or else ours."""
        names = self.header[0] if len(self.header) == 1 else ()
        if len(set(names)) < len(self.columns):
            names = tuple(self.positions)
        return pl.DataFrame([s.alias(name) for s, name in zip(self.frame, names, strict=True)])

    def text(self, name: str) -> pl.Series:
        """Return a column as text, with null for a blank; all null if the table lacks it."""
        if name not in self.positions:
            return pl.repeat(None, self.frame.height, dtype=pl.String, eager=True).alias("text")
        cells = self.frame.to_series(self.positions[name])
        return cells.alias("text") if cells.name in self._plain_text else as_text(cells)

    def tally(self, name: str) -> dict[str, int]:
        """Count each text of a column, in their order."""
        if name in self._tallies:
            return self._tallies[name]
        counted = self.text(name).value_counts().rows()
        tally = dict(sorted(row for row in counted if row[0] is not None))
        return self._tallies.setdefault(name, tally) if len(tally) <= MOST_REMEMBERED else tally

    @cached_property
    def _tallies(self) -> dict[str, dict[str, int]]:
        return {}

    @cached_property
    def _plain_text(self) -> set[str]:
        """The frame's columns of text in which every blank is null already."""
        has_blank = self.frame.select((pl.selectors.string().str.strip_chars() == "").any())
        return {column.name for column in has_blank if not column.item()}


def _with(
    cells: pl.Series, native: pl.Series | None, rows: Ints, texts: pl.Series
) -> tuple[pl.Series, pl.Series | None]:
    if native is None and (cells.dtype == pl.String or cells.dtype.is_integer()):
        cells, values = _holding(cells, texts)
        return cells.clone().scatter(rows, values), None
    own = as_text(cells).to_frame().with_row_index().unique("text", keep="first")
    twins = texts.to_frame("text").join(own, "text", "left", maintain_order="left")["index"]
    cells, values = _holding(cells, texts.set(twins.is_not_null(), None))
    sources = np.arange(len(cells))
    sources[rows] = np.where(twins.is_null(), len(cells) + np.arange(len(rows)), twins.fill_null(0))
    if native is not None:
        native = pl.concat([native, native.clear(len(rows))]).gather(sources)
    return pl.concat([cells, values]).gather(sources), native


def _holding(cells: pl.Series, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return cells and texts in one type: the cells' own if it can hold them, or a wider one."""
    wider = [pl.Float64()] if cells.dtype.is_numeric() or cells.dtype == pl.Null else []
    for dtype in (cells.dtype, *wider):
        values = from_text(texts, dtype)
        if values.null_count() == texts.null_count():
            return cells.cast(dtype), values
    return as_text(cells).alias(cells.name), texts


def refuse_if_too_wide(source: str, columns: int) -> None:
    """Refuse a table with more than MOST_COLUMNS."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Check the "
            "separator, and that each row is one respondent."
        )


def positional(frame: pl.DataFrame, first: int = 0) -> pl.DataFrame:
    """Name a frame's columns by their places."""
    return pl.DataFrame([series.alias(str(place)) for place, series in enumerate(frame, first)])


def unique_names(headers: Sequence[str]) -> list[str]:
    """Name the columns: a blank header is `column 3`, and a second `Q1` is `Q1 (2)`."""
    wanted = [header.strip() or f"column {place}" for place, header in enumerate(headers, 1)]
    taken, uses, names = set(wanted), Counter[str](), []
    for name in wanted:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in taken:
            uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
        taken.add(names[-1])
    return names

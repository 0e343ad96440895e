"""CSV and TSV, with every cell kept as it was typed.

Records are split by the standard library, which is strict about quotes and knows its line. Polars'
own reader pads short rows and renames headers in silence, and gives no line for a long row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError, brief
from jaccal.formats.header import RECORDS_TO_JUDGE, count_titles, find_header
from jaccal.formats.snapshot import Snapshot
from jaccal.places import text
from jaccal.places.addresses import Place
from jaccal.survey import patterns
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Dialect, Table, refuse_if_too_wide

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
MOST_CELL_LENGTH = 1_000_000
CELLS_AT_ONCE = 500_000
ROWS_TO_JUDGE = 5000
MARK = "\ufeff"  # The byte order mark, which only some encodings strip.
OTHER_FILES = {
    b"PK\x03\x04": "a workbook or a zip",
    b"\x1f\x8b": "gzip",
    b"PAR1\x15": "Parquet",
    b"$FL2@": "SPSS",
    b"$FL3@": "SPSS",
    b"\xd0\xcf\x11\xe0": "a workbook",
}

Numbered = tuple[int, list[str]]  # A record, after the number of the line that it starts on.


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse delimited text."""
    return joined(list(batches(snapshot, options)))


def most_cells(snapshot: Snapshot) -> int:
    """Bound a file's cells without parsing it."""
    return snapshot.size


def batches(snapshot: Snapshot, options: FileOptions) -> Iterator[Table]:
    """Parse delimited text, some rows at a time."""
    source = str(snapshot.path)
    encoding, guesses = _encoding(snapshot, options.encoding)
    blocks = text.blocks(snapshot.opened(), source, encoding)
    opening = next(filter(None, blocks), "")
    lines, kept = tee(_lines(chain([opening.lstrip(MARK)], blocks)))
    top_lines = list(islice(kept, ROWS_TO_JUDGE))
    # Excel's convention: a first line such as `sep=;` names the separator.
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', "".join(top_lines[:1]), re.IGNORECASE)
    separator = _named(options.separator) or (declared and declared[1])
    separator = separator or _guess_separator(top_lines, snapshot.path)
    records = _records(lines, int(declared is not None), separator, source)
    head = list(islice(records, RECORDS_TO_JUDGE + (options.skip_rows or 0)))
    refuse_if_too_wide(source, max((len(record) for _, record in head), default=0))
    header = find_header([r if _says_something(r) else [] for _, r in head], source, options)
    body = _body(chain(head[header.end :], records), header.records, source)
    frame, starts = next(body)

    guesses += header.guesses
    if options.separator is None and separator != _usual_separator(snapshot.path):
        in_words = SEPARATORS.get(separator, separator)
        guesses.append(f"Cells are separated by {in_words} (--separator).")
    commas = separator != "," and options.decimal is None and _has_decimal_commas(frame)
    if commas:
        guesses.append("Numbers have decimal commas (--decimal).")
    top = starts[0] - 1 if starts else len(top_lines)
    top_lines += islice(kept, max(top + 1 - len(top_lines), 0))
    del kept  # It would hold every line that is read.
    sample = top_lines[top] if starts else ""
    ending = re.search(r"\r\n|\n|\r", "".join(line[-2:] for line in [sample, *top_lines[:1]]))
    dialect = Dialect(
        encoding=encoding,
        byte_order_mark=opening.startswith(MARK),
        separator=separator,
        line_end=ending[0] if ending else "\n",
        preamble="".join(top_lines[:top]),
        quote_all=sample.count(f'"{separator}"') == frame.width - 1 > 0,
    )
    first = Table(
        source,
        frame,
        header.columns(frame.width),
        tuple((*record, *[""] * frame.width)[: frame.width] for record in header.records),
        np.array(starts, int),
        format="delimited",
        titles=tuple(tuple(record) for _, record in head[: header.start]),
        dialect=dialect,
        decimal_comma=commas or options.decimal == ",",
        guesses=tuple(guesses),
    )
    yield first
    yield from (replace(first, frame=frame, lines=np.array(starts)) for frame, starts in body)


def joined(parts: list[Table]) -> Table:
    """Join a file's batches, without any empty cells that end every line."""
    table = Table.stacked(parts)
    width = table.frame.width
    while width > 1 and _is_spare(table, width - 1):
        width -= 1
    assert table.dialect
    return replace(
        table,
        frame=table.frame[:, :width].rechunk(),
        columns=table.columns[:width],
        header=tuple(record[:width] for record in table.header),
        dialect=replace(table.dialect, spare_cells=table.frame.width - width),
    )


def stacked(path: Place, parts: Sequence[Snapshot]) -> Snapshot:
    """Take several files for the parts of one table. Each must have the same first line."""

    def contents() -> Iterator[bytes]:
        header = parts[0].content.splitlines()[0]
        for part in parts:
            content = part.content
            first = content.splitlines(keepends=True)[0]
            if first.rstrip(b"\r\n") != header:
                raise InputError(f"{part.path} has another header than {parts[0].path}.")
            content = content if part is parts[0] else content.removeprefix(first)
            yield content if content[-1:] in b"\r\n" else content + b"\n"

    return Snapshot(path, contents())


def write(table: Table, path: Path) -> list[str]:
    """Write delimited text, in the input's own dialect if it had one."""
    return write_parts(table, [table.frame], path)


def write_parts(table: Table, frames: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Write a table whose rows come some at a time."""
    dialect = table.dialect or Dialect(separator=_usual_separator(path))
    if _usual_separator(path) != _usual_separator(Path(table.source)):
        dialect = replace(dialect, separator=_usual_separator(path), preamble="", spare_cells=0)
    top, header = io.StringIO(), table.header
    if table.is_composed:
        header = tuple(tuple(_inert(pl.DataFrame([record])).to_series()) for record in header)
        frames = map(_inert, frames)
    if table.decimal_comma:  # Its own numbers are text already, but not those that were added.
        commas = pl.selectors.float().cast(pl.String).str.replace(".", ",", literal=True)
        frames = (frame.with_columns(commas) for frame in frames)
    csv.writer(top, delimiter=dialect.separator, lineterminator=dialect.line_end).writerows(
        [*table.titles, *header]
    )
    rows = max(1, 2 * CELLS_AT_ONCE // table.frame.width)
    parts = (_spelt(part, dialect) for frame in frames for part in frame.iter_slices(rows))
    mark = MARK if dialect.byte_order_mark else ""
    with path.open("w", encoding=dialect.encoding, newline="") as file:
        for part in chain([mark, dialect.preamble or top.getvalue()], parts):
            try:
                file.write(part)
            except UnicodeEncodeError as error:
                raise InputError(
                    f"A donor's answer holds {error.object[error.start]!r}, which "
                    f"{dialect.encoding} cannot write. Save {table.source} as UTF-8, and run again."
                ) from None
    return []


def _inert(cells: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""
    return cells.with_columns(pl.col(pl.String).str.replace(f"({patterns.FORMULA})", "'${1}"))


def _spelt(cells: pl.DataFrame, dialect: Dialect) -> str:
    texts = [s if s.dtype == pl.String else as_text(s).alias(s.name) for s in cells]
    frame = pl.DataFrame(texts).with_columns(
        pl.lit(None, pl.String).alias(f"spare {i}") for i in range(dialect.spare_cells)
    )
    # In a single column, an empty cell is quoted so that it is not a blank line.
    quote_empty = dialect.quote_all or frame.width == 1
    frame = frame.fill_null("") if quote_empty else frame.with_columns(pl.all().replace("", None))
    return frame.write_csv(
        include_header=False,
        separator=dialect.separator,
        line_terminator=dialect.line_end,
        quote_style="always" if dialect.quote_all else "necessary",
    )


def _encoding(snapshot: Snapshot, named: str | None) -> tuple[str, list[str]]:
    """Return the encoding, with a note if it was guessed and is not UTF-8. Refuse a binary file."""
    source, magic = str(snapshot.path), snapshot.opened().read(8)
    for start, what in OTHER_FILES.items():
        if magic.startswith(start):
            raise InputError(f"{source} is not text but {what}. Unpack it, or mend its extension.")
    encoding = text.encoding_of(snapshot.opened(), named)
    if named is not None or encoding.startswith("utf-8"):
        return encoding, []
    # Quote the commonest word that depends on the encoding, so that a wrong guess shows.
    blocks = text.blocks(snapshot.opened(), source, encoding)
    block = next((block for block in blocks if not block.isascii()), "")
    words = Counter(word for word in re.split(r'[\s,;|"]+', block) if not word.isascii())
    example = "".join(f", as in {brief(word, 30)!r}" for word, _ in words.most_common(1))
    return encoding, [f"The text is read as {encoding}{example} (--encoding)."]


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(b.removesuffix("\x1a"), newline="") for b in blocks)


def _usual_separator(path: Place) -> str:
    return "\t" if path.suffix.lower() in (".tsv", ".tab") else ","


def _named(separator: str | None) -> str | None:
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator must be one plain character or 'tab', not {separator!r}.")
    return separator


def _guess_separator(lines: list[str], path: Place) -> str:
    """Take the separator that cuts the header, and most rows, into the same number of cells."""

    def merit(separator: str) -> tuple[bool, float, bool, int]:
        records: list[list[str]] = []
        with suppress(csv.Error):
            records.extend(islice(_reader(iter(lines), separator, strict=False), RECORDS_TO_JUDGE))
        lengths = [len(record) for record in records[count_titles(records) :] if record] or [1]
        usual = Counter(lengths).most_common(1)[0][0]
        alike = sum(length == usual and abs(length - lengths[0]) <= 1 for length in lengths)
        share_alike = alike / max(sum(map(bool, records)), 1)
        return lengths[0] > 1, share_alike, separator == "\t", lengths[0]

    best = max(SEPARATORS, key=merit)
    splits, share_alike, *_ = merit(best)
    is_one_column = not splits or (best not in lines[0] and share_alike < 0.5)
    return _usual_separator(path) if is_one_column else best


def _reader(lines: Iterator[str], separator: str, *, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_LENGTH))
    return csv.reader(lines, delimiter=separator, strict=strict)


def _records(lines: Iterator[str], first: int, separator: str, source: str) -> Iterator[Numbered]:
    """Yield each record with the line that it starts on. A blank line is an empty record."""
    reader, line = _reader(islice(lines, first, None), separator, strict=True), first + 1
    try:
        for record in reader:
            yield line, record
            line = first + reader.line_num + 1
    except csv.Error as error:
        too_long = f"a cell is longer than the limit of {MOST_CELL_LENGTH:,} characters, or "
        raise InputError(
            f"{source}, line {line}: {too_long if 'limit' in str(error) else ''}a quote opens "
            "here and is not closed at the end of its cell. Close it, and double any quote within "
            '(""). If the file was cut short, export it again.'
        ) from None


def _body(
    records: Iterator[Numbered], header: tuple[tuple[str, ...], ...], source: str
) -> Iterator[tuple[pl.DataFrame, list[int]]]:
    """Yield the respondents and their lines, in batches that are large enough to judge by.

    All must have the header's length, give or take empty last cells.
    """
    if header and len(header[0]) == 1:  # With one column, a blank line is a gap.
        kept = list(records)
        while kept and not kept[-1][1]:
            kept.pop()
        rows = ((line, record or [""]) for line, record in kept)
    else:
        rows = (numbered for numbered in records if _says_something(numbered[1]))
    batch = list(islice(rows, RECORDS_TO_JUDGE))
    usual = Counter(len(record) for _, record in batch).most_common(1)[0][0] if batch else 0
    named = len(header[0]) if header else usual
    header_is_longer = bool(header) and any(header[0][usual:])
    rows_are_longer = any(any(record[named:]) for _, record in batch)
    width = named if not usual or header_is_longer or rows_are_longer else usual
    empty = pl.DataFrame(schema=dict.fromkeys(map(str, range(width)), pl.String))
    if not batch:
        yield empty, []
    starts, frames = [], []
    while batch:
        for line, record in batch:
            if not any(record):
                record[:] = [""] * width
            if len(record) != width or any(record[named:]):
                raise _ragged(source, line, len(record), named if len(record) == width else width)
            starts.append(line)
        columns = zip(*(record for _, record in batch), strict=True)
        frames.append(pl.DataFrame(list(columns), empty.schema, orient="col"))
        batch = list(islice(rows, max(1, CELLS_AT_ONCE // width)))
        if len(starts) >= ROWS_TO_JUDGE or not batch:
            yield pl.concat(frames).with_columns(pl.all().replace("", None)), starts
            starts, frames = [], []


def _says_something(record: list[str]) -> bool:
    return len(record) > 1 or any(cell.strip() for cell in record)


def _ragged(source: str, line: int, cells: int, width: int) -> InputError:
    if cells > width:
        remedy = "Put quotes around any cell that holds the separator"
    else:
        remedy = "Add the cells, remove a footer, or export the file again if it was cut short"
    return InputError(
        f"{source}, line {line}: {cells} cell{'s' * (cells > 1)}, where {width} are expected. "
        f"{remedy}."
    )


def _is_spare(table: Table, place: int) -> bool:
    is_unnamed = bool(table.header) and not any(any(r[place : place + 1]) for r in table.header)
    return is_unnamed and table.frame.to_series(place).null_count() == table.frame.height


def _has_decimal_commas(frame: pl.DataFrame) -> bool:
    """Whether some columns are numbers with one comma, and none with a point or a list of codes."""
    has_commas = False
    for column in frame.head(ROWS_TO_JUDGE):
        cells = column.drop_nulls().str.strip_chars()
        if cells.str.contains(r"^\d{1,2}(,\d{1,2}){2,}$").any():
            return False
        if 5 * cells.str.contains(r"^[+-]?[\d.]+(,\d+)?$").sum() >= 4 * len(cells):
            if cells.str.contains(r"^[+-]?\d+\.(\d\d?|\d{4,})$").any():
                return False
            has_commas |= cells.str.contains(r"\d,\d").any()
    return has_commas

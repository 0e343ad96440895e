"""Find the header in the first records of a text file or a sheet, and name the columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError
from jaccal.formats import vendors
from jaccal.survey.table import Column, unique_names

Record = Sequence[str]
RECORDS_TO_JUDGE = 60
MOST_TITLE_RECORDS = 12


@dataclass(frozen=True)
class Header:
    """The records before `start` are titles; those from `end` on are respondents."""

    start: int
    end: int
    records: tuple[tuple[str, ...], ...]
    guesses: tuple[str, ...]

    def columns(self, width: int) -> tuple[Column, ...]:
        """Name the first `width` columns, and word them if the header does."""
        records = [(*record, *[""] * width)[:width] for record in self.records] or [("",) * width]
        names, labels = vendors.names_and_wording(records)
        return tuple(map(Column, unique_names(names), labels))


def find_header(records: Sequence[Record], source: str, options: FileOptions) -> Header:
    """Skip title rows, then count the header's records."""
    start = count_titles(records) if options.skip_rows is None else options.skip_rows
    while start < len(records) and not _filled(records[start]) and len(records[start]) < 2:
        start += 1
    if start >= len(records):
        raise InputError(f"{source} has no header and no rows. Check that the export finished.")
    places = [place for place in range(start, len(records)) if records[place]]
    below = [records[place] for place in places]
    count = vendors.count_header_records(below, options)
    guesses = []
    if options.skip_rows is None and any(map(_filled, records[:start])):
        guesses.append(f"The first {start} row(s) are a title, above the header (--skip-rows).")
    if options.header_rows is not None:
        count = min(options.header_rows, len(below))
    elif count > 1:
        guesses.append(f"The header has {count} rows (--header-rows).")
    elif all(cell.strip().lstrip("-").replace(".", "").isdigit() for cell in below[0]):
        guesses.append(
            "The first row is all numbers, yet is taken as the header (--header-rows 0)."
        )
    end = places[count - 1] + 1 if count else start
    return Header(start, end, tuple(map(tuple, below[:count])), tuple(guesses))


def count_titles(records: Sequence[Record]) -> int:
    """Count the leading records that say too little to be a header."""
    lengths = Counter(_extent(record) for record in records if _filled(record))
    if not lengths or (width := max(lengths)) < 2:
        return 0
    for place, record in enumerate(records[:MOST_TITLE_RECORDS]):
        filled, extent = _filled(record), _extent(record)
        spaced = any(not _filled(later) for later in records[place + 1 : place + 2])
        unpadded = len(record) < max(map(len, records))
        lone = filled == 1 and extent < width and (width > 2 or spaced or unpadded)
        pair = extent == 2 and (width > 4 or (width > 2 and spaced))
        remark = bool(record) and record[0].startswith("#") and unpadded
        if filled and not (lone or pair or remark):
            return place
    return 0


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _extent(record: Record) -> int:
    return max((place for place, cell in enumerate(record, 1) if cell.strip()), default=0)

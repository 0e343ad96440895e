"""The cleaning log: findings, with what a reviewer decided about each."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NoReturn, cast, get_args

import numpy as np
import polars as pl

from jaccal.errors import InputError, NoRowsError, brief, some
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.places.addresses import Place
from jaccal.screening import findings
from jaccal.survey import spelling
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

Action = Literal["keep", "blank", "replace", "drop"]
NEEDED = ("id", "action")
SAME_FINDING = ("id", "question", "kind", "other_id")


@dataclass(frozen=True)
class Entry:
    """One decision."""

    line: int
    id: str
    action: Action
    question: str | None
    value: str | None
    new_value: str | None


@dataclass(frozen=True)
class Log:
    """The entries that change something. No two disagree, and none repeats another."""

    source: str
    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: Place, repairs: bool = False) -> "Log":
        """Read a reviewer's file, or refuse it with the row at fault.

        If the run `repairs`, then to keep an answer is a change too.
        """
        table, log = _read(path), cls(str(path), ())
        decided: dict[tuple[str, str | None], Entry] = {}
        for line, row in zip(
            table.lines.tolist(), _cells(table).iter_rows(named=True), strict=True
        ):
            if entry := log._entry(line, row):
                subject = entry.id, None if entry.action == "drop" else entry.question
                other = decided.setdefault(subject, entry)
                if (other.action, other.new_value) != (entry.action, entry.new_value):
                    log.refuse(entry, f"it disagrees with row {other.line}. Make the two alike.")
        dropped = {entry.id for entry in decided.values() if entry.action == "drop"}
        kept = (e for e in decided.values() if e.action == "drop" or e.id not in dropped)
        return cls(
            str(path), tuple(e for e in kept if e.action != "keep" or (repairs and e.question))
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the changes, whatever else the file holds and in whichever order."""
        changes = sorted(repr([*vars(entry).values()][1:]) for entry in self.entries)
        return hashlib.sha256(repr(changes).encode()).hexdigest() if changes else ""

    def having(self, *actions: Action) -> list[Entry]:
        """Return the entries with some actions."""
        return [entry for entry in self.entries if entry.action in actions]

    def numbering(self, survey: Survey) -> pl.Series:
        """Return the log's id for each respondent. A row's number counts the dropped rows too."""
        if survey.codebook.id:
            return survey.ids
        dropped = np.sort([int(entry.id) for entry in self.having("drop") if entry.id.isdigit()])
        numbers = survey.ids.cast(pl.Int64).to_numpy()
        before = np.searchsorted(dropped - np.arange(len(dropped)), numbers, side="right")
        return pl.Series(survey.ids.name, numbers + before).cast(pl.String)

    def refuse(self, entry: Entry, why: str) -> NoReturn:
        """Stop at an entry."""
        raise InputError(f"{self.source}, row {entry.line}: {why}")

    def _entry(self, line: int, row: dict[str, str | None]) -> Entry | None:
        action, new = cast(Action, (row["action"] or "").lower()), row["new_value"]
        entry = Entry(line, row["id"] or "", action, row["question"], row["value"], new)
        if (new is not None) != (action == "replace"):
            self.refuse(
                entry, "`new_value` goes with the action replace, and each needs the other."
            )
        if not action:
            return None
        if not entry.id:
            self.refuse(entry, "it has an action, but no `id`.")
        if action not in get_args(Action):
            self.refuse(entry, f"{brief(action)!r} is no action. Use {some(get_args(Action))}.")
        if action in ("blank", "replace") and not entry.question:
            self.refuse(entry, f"to {action} an answer, give its `question` and `value`.")
        if action != "drop":
            return entry
        mark = entry.value if findings.MARK.fullmatch(entry.value or "") else None
        return Entry(line, entry.id, action, None, mark, None)


def with_decisions(found: pl.DataFrame, earlier: Place) -> pl.DataFrame:
    """Carry over what a reviewer wrote in an earlier log, with any columns of their own.

    A decision stays even if its finding is gone, as it is once the decision has been applied.
    """
    if not earlier.exists():
        return found
    table = _read(earlier)
    old = _cells(table)
    if table.part and _count_sheets(earlier) > 1:
        raise InputError(
            f"{earlier} has other sheets, which would be lost. Move them to another workbook."
        )
    own = [name for name in old.columns if name not in findings.COLUMNS[:-2]]
    old = old.filter(pl.any_horizontal(pl.col(name).is_not_null() for name in _exactly(own)))
    old = old.with_columns(pl.col("score").str.replace(",", ".").cast(pl.Float64, strict=False))

    def key(frame: pl.DataFrame) -> pl.Series:
        rows = frame.select(*SAME_FINDING, "value").rows()
        return pl.Series(
            [repr([comparable(cell) for cell in row]) for row in rows], dtype=pl.String
        )

    fresh = found.filter(~key(found).is_in(key(old).implode()))
    return findings.in_order(pl.concat([fresh, old], how="diagonal"))


def comparable(text: str | None, decimal_comma: bool = False) -> str | float | None:
    """Fold what a spreadsheet changes: it makes 7 of 007, and 100000 of 1e+05."""
    if text is None:
        return None
    number = spelling.number_of(key := spelling.key_of(text, decimal_comma))
    return number if abs(number) < 2**53 else key


def _exactly(names: list[str]) -> list[str]:
    return [f"^{pl.escape_regex(name)}$" for name in names]


def _count_sheets(workbook: Place) -> int:
    from jaccal.formats.sheets import sheets_of  # Its libraries take a while to import.

    return len(sheets_of(Snapshot.of_file(workbook).content, str(workbook)))


def _read(path: Place) -> Table:
    try:
        return files.read_table(path)
    except NoRowsError:  # Nothing was found.
        return Table.of(findings.framed([]))


def _cells(table: Table) -> pl.DataFrame:
    """Return a log's cells as text, under the usual names."""
    table = table.renamed(spelling.respelt(table.positions, findings.COLUMNS))
    if lacking := [name for name in NEEDED if name not in table.positions]:
        raise InputError(
            f"{table.source} is no cleaning log: it has no column {some(lacking)}. `jaccal screen` "
            "writes one."
        )
    # A text that a spreadsheet would take for a formula is written after an apostrophe.
    texts = {
        name: table.text(name).str.strip_chars().str.replace(r"^'([-+=@])", "$1")
        for name in dict.fromkeys([*findings.COLUMNS, *table.positions])
    }
    return pl.DataFrame(texts)

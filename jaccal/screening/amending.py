"""Apply a reviewer's decisions, or the repairs that rules demand, before anything is filled.

Rows are dropped and answers replaced in the table. Answers are blanked only once it is encoded, so
that nothing takes such a blank for a skip or a zero.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.constraints.compiling import Compiler
from jaccal.encoding import corrections, validation
from jaccal.errors import InputError, brief, suggest
from jaccal.runtime.arrays import Bools
from jaccal.runtime.threads import one_blas_thread
from jaccal.screening import broken, entered, findings
from jaccal.screening.log import Action, Entry, Log
from jaccal.statuses import Status
from jaccal.survey import respondents
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

Change = tuple[int, int, str | None]  # A row, a question, and what the input held there.
MOVED = (
    "that row of the input is no longer the one that was screened, and with no id column it cannot "
    "be found. Screen the input again, or clear `value` if the entry still holds."
)


class TableAmender:
    """Goes once through an input, whole or in parts."""

    def __init__(self, log: Log) -> None:
        self._log, self._entries = log, log.having("blank", "replace", "drop")
        self._waiting, self._passed = set(self._entries), 0

    def amended(self, table: Table, id_columns: tuple[str, ...]) -> Table:
        """Check the entries about the next rows, and drop and replace as they say."""
        numbers = pl.int_range(table.frame.height, eager=True) + self._passed + 1
        ids = respondents.joined_ids(table, id_columns) if id_columns else numbers.cast(pl.String)
        self._passed += len(ids)
        kept, replaced = (
            np.ones(len(ids), bool),
            defaultdict[str, list[tuple[int, str | None]]](list),
        )
        for entry, row in _located(self._log, self._entries, ids):
            self._waiting.discard(entry)
            if entry.action == "drop":
                kept[row] = False
                if entry.value and entry.value not in findings.marks(table, np.array([row])):
                    self._log.refuse(entry, MOVED)
            elif entry.question in table.positions:
                self._check(entry, table, row)
                if entry.action == "replace":
                    replaced[entry.question].append((row, self._new_value(entry, table)))
            elif entry.action == "replace":  # A blank may be of a question in several columns.
                name = str(entry.question)
                self._log.refuse(entry, f"{name!r} is no column.{suggest(name, table.positions)}")
        table = table.with_cells(
            (name, np.array([row for row, _ in own]), pl.Series([text for _, text in own]))
            for name, own in replaced.items()
        )
        return table if kept.all() else table.keeping(kept)

    def finish(self, is_forgotten: Callable[[pl.Series], Bools]) -> None:
        """Refuse any entry about somebody who never came."""
        left = sorted(self._waiting, key=lambda entry: entry.line)
        ids = pl.Series([entry.id for entry in left], dtype=pl.String)
        for entry, is_excused in zip(left, is_forgotten(ids), strict=True):
            if not is_excused:
                self._log.refuse(entry, f"the input has no respondent {brief(entry.id)!r}.")

    def _new_value(self, entry: Entry, table: Table) -> str:
        try:
            return entered.spelt(str(entry.new_value), table, str(entry.question))
        except InputError as error:
            self._log.refuse(entry, str(error))

    def _check(self, entry: Entry, table: Table, row: int) -> None:
        held = table.text(name := str(entry.question))[row]
        if not entered.is_same(entry.value, table, name, row):
            self._log.refuse(
                entry,
                f"its `value` is {entry.value or ''!r}, but the input now has {held or ''!r} "
                "there. Look again, and change `value` if the entry still holds.",
            )


def corrected(survey: Survey, table: Table, log: Log) -> Survey:
    """Blank the answers that a reviewer wants refilled, and record those and the replaced ones."""
    blanked, replaced = (_cells(survey, log, action) for action in ("blank", "replace"))
    blanked += _totals(survey, blanked, replaced)
    return _blanked(_recorded(survey, replaced + blanked, Status.CORRECTED), table, blanked)


def unedited(log: Log, survey: Survey) -> Survey:
    """Return a survey with gaps in the place of the answers that are blanked or replaced."""
    changes = [*_cells(survey, log, "blank"), *_cells(survey, log, "replace")]
    cells = [(row, place, GAP) for row, place, _ in changes]
    return corrections.applied(survey, np.array(cells)) if cells else survey


@one_blas_thread()
def repaired(survey: Survey, table: Table, log: Log | None) -> Survey:
    """Blank the fewest answers that break declared rules, but not where a reviewer kept one."""
    kept = {(row, place) for row, place, _ in _cells(survey, log, "keep")} if log else set()
    changes = [
        _change(survey, mend.row, place)
        for mend in broken.mends(survey)
        if kept.isdisjoint((mend.row, place) for place in mend.questions)
        for place in mend.questions
    ]
    return _blanked(_recorded(survey, changes, Status.REPAIRED), table, changes)


def _change(survey: Survey, row: int, place: int) -> Change:
    return row, place, survey.questions[place].answers.texts[survey.cells[row, place]]


def _cells(survey: Survey, log: Log, action: Action) -> list[Change]:
    """Find the cells that have some action."""
    places = survey.numbers | {c: q for n, q in survey.numbers.items() for c in survey.members(n)}
    changes = []
    for entry, row in _located(log, log.having(action), log.numbering(survey)):
        if (name := str(entry.question)) not in places:
            log.refuse(entry, f"{name!r} is no question.{suggest(name, places)}")
        changes.append((row, places[name], entry.value))
    return changes


def _totals(survey: Survey, blanked: list[Change], replaced: list[Change]) -> list[Change]:
    """Find the totals and recodes that were worked out from a wrong answer, and so must go too.

    One that still agrees with a blanked answer would only lead back to it.
    """
    compiler, found = Compiler(survey), list[Change]()
    values, seen = compiler.values(survey), {(row, q) for row, q, _ in (*blanked, *replaced)}
    waiting = [
        (row, q, is_gone) for is_gone, own in ((1, blanked), (0, replaced)) for row, q, _ in own
    ]
    for row, place, is_gone in waiting:
        own = {q: column[[row]] for q, column in values.items()}
        for edit in (edit for _, edit in compiler.edits if edit.sides and place in edit.questions):
            assert edit.sides
            pairs = edit.sides, edit.sides[::-1]
            alone = [a.question for a, b in pairs if b.question is None and b.questions]
            total = next((q for q in (edit.derives, *alone) if q is not None), None)
            is_known = not np.isnan([own[q] for q in edit.questions]).any()
            if (
                total is not None
                and (row, total) not in seen
                and is_known
                and edit.test(own.__getitem__)[0] == is_gone
            ):
                seen.add((row, total))
                found.append(_change(survey, row, total))
                waiting.append((row, total, 1))
    return found


def _located(log: Log, entries: Sequence[Entry], ids: pl.Series) -> Iterator[tuple[Entry, int]]:
    """Yield the entries about some rows, each with its row. An id may have lost its zeros."""
    wanted = pl.Series([entry.id for entry in entries], dtype=pl.String)
    rows = defaultdict[str, list[int]](list)
    is_named = ids.str.strip_chars_start("0").is_in(wanted.str.strip_chars_start("0").implode())
    for row in is_named.arg_true().to_list():
        rows[ids[row].lstrip("0")].append(row)
    for entry in entries:
        alike = rows.get(entry.id.lstrip("0"), [])
        exact = [row for row in alike if ids[row] == entry.id] or alike
        if len(exact) > 1:
            log.refuse(entry, f"the input has more than one respondent {brief(entry.id)!r}.")
        yield from ((entry, row) for row in exact)


def _recorded(survey: Survey, changes: list[Change], status: Status) -> Survey:
    """Keep what the cells held beside the codes of gaps. A cell's first record stands."""
    if not changes:
        return survey
    schema = {"respondent": pl.Int32, "question": pl.Int32, "text": pl.String}
    added = pl.DataFrame(changes, schema, orient="row").with_columns(
        pl.col("text").fill_null(""), amended=pl.lit(status.label)
    )
    codes = pl.concat([survey.amendments, added, survey.codes], how="diagonal")
    return replace(
        survey, codes=codes.unique(["respondent", "question"], keep="first", maintain_order=True)
    )


def _blanked(survey: Survey, table: Table, changes: list[Change]) -> Survey:
    if not changes:
        return survey
    before = {*validation.check_data(survey, table, survey.declared)}
    classes = survey.classes  # A wave's are numbered as its donors' are.
    survey = corrections.applied(survey, np.array([(row, q, GAP) for row, q, _ in changes]))
    survey = replace(survey, classes=np.where(survey.classes < 0, survey.classes, classes))
    stale = {own.column for own in survey.findings if own in before}
    after = (f for f in validation.check_data(survey, table, survey.declared) if f.column in stale)
    return replace(survey, findings=(*(f for f in survey.findings if f not in before), *after))

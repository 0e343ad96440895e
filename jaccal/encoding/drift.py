"""How a wave differs from the table that its donors come from."""

import numpy as np

from jaccal.errors import some
from jaccal.survey import spelling
from jaccal.survey.changes import Drift
from jaccal.survey.question import Question
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

GAP_JUMP = 0.1  # A change of gap rate is reported from here, if it is also beyond chance.
SURE = 3  # Standard errors, or expected answers of a level that has none.
ALIKE = 0.8  # The Jaccard index of two columns' answers at which one is the other renamed.

Tally = dict[str, tuple[str, int]]


def compare(table: Table, wave: Survey, fitted: Survey) -> list[Drift]:
    """List new, lost and renamed questions and levels, and jumps in gap rate."""
    book = fitted.codebook
    known = {c for name, spec in book.questions.items() for c in spec.members(name)}
    known |= {*(book.id or ()), *(book.forms or ()), *book.design.values()}
    new = [column.name for column in table.columns if column.name not in known]
    drifts = []
    for question in fitted.questions:
        name = question.name
        lost = [c for c in book.questions[name].members(name) if c not in table.positions]
        if not lost:
            drifts += [*_levels(wave[name], question), *_gap_rate(wave, fitted, name)]
        elif heir := next((column for column in new if _is_heir(table, column, question)), None):
            new.remove(heir)
            message = f"{name!r} seems renamed to {heir!r}, which passes through unfilled."
            drifts.append(Drift("renamed_question", name, message))
        else:
            message = f"The column {some(map(repr, lost))} is gone."
            drifts.append(Drift("lost_question", name, message))
    return drifts + [
        Drift("new_question", name, f"{name!r} is new, and passes through unfilled.")
        for name in new
    ]


def _is_heir(table: Table, column: str, question: Question) -> bool:
    if question.wording and table.column(column).label == question.wording:
        return True
    theirs = set(spelling.keys(table.text(column).drop_nulls().unique(), table.decimal_comma))
    ours = set(question.answers.keys)
    return len(theirs & ours) >= ALIKE * len(theirs | ours) > 0


def levels_changed(now: Question, before: Question) -> tuple[Tally, Tally]:
    """Return the levels that are new, and those that are gone by more than chance."""
    counts_before, counts_now = (q.kind.tally(q.scale, q.answers.held) for q in (before, now))
    scale = now.answers.counts.sum() / max(before.answers.counts.sum(), 1)
    added = {k: v for k, v in counts_now.items() if k not in counts_before}
    gone = {k: v for k, v in counts_before.items() if k not in counts_now and v[1] * scale >= SURE}
    return added, gone


def _levels(now: Question, before: Question) -> list[Drift]:
    name = now.name
    added, gone = levels_changed(now, before)
    if len(added) == len(gone) == 1:
        ((text, count),), ((former, _),) = added.values(), gone.values()
        message = f"In {name!r}, {former!r} seems renamed to {text!r}, which {count:,} gave."
        return [Drift("renamed_level", name, message)]
    drifts = []
    if added:
        listed = some(f"{text!r} ({count:,})" for text, count in added.values())
        message = f"{name!r} has new answers, which are kept: {listed}."
        drifts.append(Drift("new_level", name, message))
    if gone:
        listed = some(repr(text) for text, _ in gone.values())
        drifts.append(Drift("lost_level", name, f"Nobody answers {listed} to {name!r} any more."))
    return drifts


def _gap_rate(wave: Survey, fitted: Survey, name: str) -> list[Drift]:
    place = fitted.numbers[name]
    gaps = np.array([survey.gaps[:, place].sum() for survey in (fitted, wave)])
    asked = np.array([(s.routed[:, place] != NOT_APPLICABLE).sum() for s in (fitted, wave)]).clip(1)
    (before, now), pooled = gaps / asked, gaps.sum() / asked.sum()
    if abs(now - before) < max(GAP_JUMP, SURE * np.sqrt(pooled * (1 - pooled) * (1 / asked).sum())):
        return []
    return [Drift("gap_rate", name, f"Gaps in {name!r} went from {before:.0%} to {now:.0%}.")]

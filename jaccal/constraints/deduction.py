"""The values that rules leave no choice about."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaccal.codebook.formula import sized, slack
from jaccal.constraints.edit import Edit
from jaccal.constraints.edits import Edits
from jaccal.constraints.rows import Offers, RowState
from jaccal.runtime.arrays import Floats, Ints

CONSTANT = "It is the same in all of a person's rows."
STEPWISE = {"round", "floor", "ceil", "if", "indicator", "%", "least", "greatest"}
BRACKETS, HALVINGS = 24, 48
POINT = 1000  # A range within this many slacks is a single number.

Candidates = tuple[Floats, Any]  # By row: a value or NaN; and the rule's text, or each row's.


@dataclass(frozen=True)
class Deduced:
    """The rows that have no choice, each with its value and the rule that decided it."""

    rows: Ints
    values: Floats
    levels: Ints
    rules: Any


def deduce(edits: Edits, rows: RowState, question: int, offers: Offers) -> Deduced:
    """Find the values that follow from a rule, and break no other."""
    values, levels = np.full(len(rows), np.nan), np.full(len(rows), -1)
    rules = np.full(len(rows), None)
    for tried, text in _candidates(edits, rows, question, offers) if len(rows) else ():
        if len(at := np.flatnonzero((levels < 0) & ~np.isnan(tried))):
            own = edits.domains[question].level_of(tried[at])
            fits = edits.fits(rows.take(at), question, tried[at, None], own[:, None])[:, 0]
            at, texts = at[fits], np.broadcast_to(np.array(text, object), len(rows))
            values[at], levels[at], rules[at] = tried[at], own[fits], texts[at]
    at = np.flatnonzero(levels >= 0)
    return Deduced(at, values[at], levels[at], rules[at])


def _candidates(
    edits: Edits, rows: RowState, question: int, offers: Offers
) -> Iterator[Candidates]:
    """Yield what each way of deducing gives. The first that fits a row is used."""
    if question in edits.constants:
        yield rows.pins[:, question], CONSTANT
    if question in edits.derived:
        yield _solved(edits, rows, question, edits.derived[question], offers)
    elif question in edits.by_question:
        if question in edits.systems:
            yield _squeezed(edits, rows, question)
        for edit in edits.by_question[question]:
            if edit.sides and not edit.equality:
                yield _solved(edits, rows, question, edit, offers)
            elif not edit.sides:
                yield from _unless_excused(edits, rows, question, edit)
        if edits.domains[question].is_listed:
            yield _last_standing(edits, rows, question)


def _squeezed(edits: Edits, rows: RowState, question: int) -> Candidates:
    """Return the number where linear rules leave a range of one."""
    domain, system = edits.domains[question], edits.systems[question]
    low, high, ends = edits.limits(rows, question)
    low, high = np.fmax(low, domain.low), np.fmin(high, domain.high)
    is_point = np.isfinite(low) & (np.abs(high - low) <= POINT * slack(low))
    is_point &= ~np.isnan(ends).all(axis=1)
    values = np.full(len(rows), np.nan)
    values[is_point] = domain.tidy(np.round(low[is_point] / 2 + high[is_point] / 2, 8))
    if not is_point.any():
        return values, None
    tightest = np.nan_to_num(np.abs(ends - values[:, None]), nan=np.inf).argmin(axis=1)
    texts = np.array(system.texts, object)[system.owners[system.terms_of(question)]]
    return values, texts[tightest]


def _unless_excused(
    edits: Edits, rows: RowState, question: int, edit: Edit
) -> Iterator[Candidates]:
    """Solve a sum that binds only some rows, as in `works = 'yes' OR total = pension + rent`."""
    for terms, excuses in edit.provisos(question):
        at, values = edits.concerned(rows, edit, question), np.full(len(rows), np.nan)
        for excuse in excuses:
            at = at[np.broadcast_to(excuse(rows.low[at].T.__getitem__) == 0, len(at))]
        others = (q for q in terms if q not in (None, question))
        rest = sum((terms[q] * sized(rows.low[at, q]) for q in others), terms.get(None, 0.0))
        values[at] = edits.domains[question].tidy(np.round(-rest / terms[question], 8))
        yield values, edit.text


def _last_standing(edits: Edits, rows: RowState, question: int) -> Candidates:
    """Return the answer where the edits rule out all the others."""
    listed, values = edits.domains[question].values, np.full(len(rows), np.nan)
    left, texts = np.ones((len(rows), len(listed)), bool), np.full(len(rows), None)
    for edit in edits.by_question[question]:
        if len(at := edits.concerned(rows, edit, question)):
            passes = edit.test(edits.cells(rows, at, question, listed[None])) > 0
            texts[at[(left[at] & ~passes).any(axis=1)]] = edit.text
            left[at] &= passes
    if len(listed) > 1:
        is_last = left.sum(axis=1) == 1
        values[is_last] = listed[left[is_last].argmax(axis=1)]
    return values, texts


def _solved(edits: Edits, rows: RowState, question: int, edit: Edit, offers: Offers) -> Candidates:
    """Solve an equation for its one unknown.

    Rounding, or a step in a formula, may leave several numbers. A donor's then comes first.
    """
    domain, values = edits.domains[question], np.full(len(rows), np.nan)
    at = edits.concerned(rows, edit, question)
    for own, other in edit.sides, edit.sides[::-1]:
        if own.question == question and question not in other.questions:
            computed = other(edits.cells(rows, at, question, values))
            values[at] = domain.tidy(np.broadcast_to(computed, (len(at), 1))[:, 0])
            return values, edit.text
    if not len(at) or not len(known := domain.values[~np.isnan(sized(domain.values))]):
        return values, edit.text
    root = _root(edits, rows, at, question, edit, known)
    near = domain.tidy(root[:, None] + 10.0**-domain.decimals * np.array([0, -1, 1]))
    passes = edit.test(edits.cells(rows, at, question, near)) == 1
    values[at] = np.where(passes.any(axis=1), near[np.arange(len(at)), passes.argmax(1)], np.nan)
    if any(part.operator in STEPWISE for side in edit.sides for part in side.walk()):
        fits = edits.fits(rows.take(at), question, offers.values[None], offers.levels[None])
        fits &= (offers.values != values[at, None]) | (passes.sum(axis=1) > 1)[:, None]
        values[at[fits.any(axis=1)]] = np.nan
    return values, edit.text


def _root(
    edits: Edits, rows: RowState, at: Ints, question: int, edit: Edit, known: Floats
) -> Floats:
    """Find by bisection where an equation's sides cross, or NaN unless they do so just once."""
    left, right = (side.operands[0] if side.operator == "round" else side for side in edit.sides)

    def is_above(tried: Floats) -> Floats:
        cells = edits.cells(rows, at, question, tried)
        difference = sized(left(cells)) - sized(right(cells)) + np.zeros((len(at), 1))
        return np.where(np.isnan(difference), np.nan, difference > 0)

    reach = np.ptp(known) or 1
    ends = known[0] / 2 if known[0] > 0 else known[0] - reach, known[-1] + reach
    grid = np.r_[ends[0], np.quantile(known, np.linspace(0, 1, BRACKETS)), ends[1]]
    signs = is_above(grid[None])
    crossings = np.abs(np.diff(signs, axis=1)) == 1
    place = crossings.argmax(axis=1)[:, None]
    low, high, start = grid[place], grid[place + 1], np.take_along_axis(signs, place, axis=1)
    for _ in range(HALVINGS):
        middle = low / 2 + high / 2
        is_before = is_above(middle) == start
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return np.where(crossings.sum(axis=1) == 1, low[:, 0], np.nan)

"""Look ahead in one row: which fills leave a valid value for each of its later gaps.

It tries the gaps in the order in which they will be filled, for all candidates at once.
"""

from collections.abc import Callable, Sequence

import numpy as np

from jaccal.constraints.deduction import deduce
from jaccal.constraints.edits import Edits
from jaccal.constraints.rows import Offers, RowState
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.responses import GAP, NOT_APPLICABLE, is_open

MOST_WORK, WORK_A_STEP = 3 * 10**7, 10**5  # In cells tested, for one gap. It takes under a second.
MOST_GAPS = 200
MOST_TRIED_TOGETHER = 2000


class Search:
    """One row's search. What it has not found when its work runs out counts as not there."""

    def __init__(self, edits: Edits, offers: Callable[[int], Offers]) -> None:
        self._edits, self.offers, self._work = edits, offers, 0

    def tied_to(self, row: RowState, start: Sequence[int], later: Sequence[int]) -> list[int]:
        """Return those `later` gaps that rules tie to some questions, except the hopeless ones."""
        edits, reached = self._edits, list(start)
        left = {q for q in later if is_open(row.levels[0, q])} - {*start}
        for question in reached:
            near = {q for edit in edits.by_question.get(question, ()) for q in edit.questions}
            tied = sorted((near | edits.rules.ties(question)) & left)
            left.difference_update(tied)
            reached += [q for q in tied if not is_hopeless(edits, row, q, self.offers(q))[0]]
        kept = set(reached[len(start) : MOST_GAPS])
        return [question for question in later if question in kept]

    def can_complete(self, rows: RowState, gaps: Sequence[int]) -> Bools:
        """Return which versions of the row have valid values for all the gaps. It changes them."""
        if not gaps or not len(rows):
            return np.ones(len(rows), bool)
        edits, question, offers = self._edits, gaps[0], self.offers(gaps[0])
        self._work += WORK_A_STEP + len(rows) * (len(offers.levels) + rows.levels.shape[1])
        if self._work > MOST_WORK:
            return np.zeros(len(rows), bool)
        waiting = np.flatnonzero(rows.levels[:, question] == GAP)
        deduced = deduce(edits, rows.take(waiting), question, offers)
        edits.put(rows, waiting[deduced.rows], question, deduced.values, deduced.levels)
        waiting = np.delete(waiting, deduced.rows)
        fits = np.zeros((len(rows), len(offers.levels)), bool)
        if question in edits.derived:
            has_sources = edits.concerned(rows.take(waiting), edits.derived[question], question)
            waiting = waiting[has_sources]
        elif len(offers.levels):
            tried = offers.values[None], offers.levels[None]
            fits[waiting] = edits.fits(rows.take(waiting), question, *tried)
        else:
            waiting = waiting[:0]  # With no donor it stays blank, whatever else is filled.
        done = np.ones(len(rows), bool)
        done[waiting] = False
        if len(gaps) == 1:
            return done | fits.any(axis=1)
        done[done] = self.can_complete(rows.take(done), gaps[1:])
        return self._trying(rows, gaps, fits, done)

    def _trying(self, rows: RowState, gaps: Sequence[int], fits: Bools, done: Bools) -> Bools:
        """Try one candidate for each version, and then ever more for those that still need one."""
        offers, turn, start, size = self.offers(gaps[0]), fits.cumsum(axis=1), 0, 1
        while self._work <= MOST_WORK:
            is_due = (turn > start) & (turn <= start + size)
            versions, picks = np.nonzero(fits & ~done[:, None] & is_due)
            if not len(versions):
                break
            tried = rows.take(versions)
            everyone = np.arange(len(tried))
            self._edits.put(tried, everyone, gaps[0], offers.values[picks], offers.levels[picks])
            done[versions[self.can_complete(tried, gaps[1:])]] = True
            start, size = start + size, size * (2 if len(versions) < MOST_TRIED_TOGETHER else 1)
        return done

    def viable(
        self, row: RowState, question: int, offers: Offers, fits: Bools, later: Sequence[int]
    ) -> Bools:
        """Narrow the offers that fit to those that leave a valid row, if any does."""
        picks: Ints = np.flatnonzero(fits)
        if len(picks) < 2 or not (gaps := self.tied_to(row, [question], later)):
            return fits
        tried = row.take(np.zeros(len(picks), int))
        everyone = np.arange(len(picks))
        self._edits.put(tried, everyone, question, offers.values[picks], offers.levels[picks])
        kept = picks[self.can_complete(tried, gaps)]
        return np.isin(np.arange(len(fits)), kept) if len(kept) else fits


def is_hopeless(edits: Edits, rows: RowState, question: int, offers: Offers) -> Bools:
    """Return the rows in which a gap has no valid value, however their other gaps are filled."""
    hopeless = rows.levels[:, question] == GAP
    if question in edits.derived:
        sources = rows.levels[:, list(edits.sources(question))]
        hopeless &= ~is_open(sources).any(axis=1) | (sources == NOT_APPLICABLE).any(axis=1)
    else:
        fits = edits.fits(rows, question, offers.values[None], offers.levels[None])
        hopeless &= ~fits.any(axis=1)
    deduced = deduce(edits, rows.take(hopeless), question, offers)
    hopeless[np.flatnonzero(hopeless)[deduced.rows]] = False
    return np.asarray(hopeless)

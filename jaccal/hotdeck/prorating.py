"""Fill several missing parts of a sum at once, in one donor's proportions."""

from collections.abc import Callable, Sequence

import numpy as np

from jaccal.codebook.formula import sized
from jaccal.constraints.deduction import Deduced
from jaccal.constraints.rows import RowState
from jaccal.constraints.sums import Sum, shared_out, sums, usual_step
from jaccal.hotdeck.choosing import Chooser
from jaccal.hotdeck.state import FillState
from jaccal.models.amounts import FAR
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import PENDING, Status
from jaccal.survey.responses import GAP

MOST_DONORS_TRIED = 8
CanGoOn = Callable[[Ints, RowState, Sequence[int]], Bools]


def prorate(state: FillState, chooser: Chooser, question: int, can_go_on: CanGoOn) -> None:
    """Prorate the sums that a question is part of. A row that no donor suits is left waiting."""
    edits = state.how.edits
    if state.facts.allowance is not None or question not in edits.systems:
        return
    for total in sums(edits, question, {*edits.derived, *edits.constants, *state.links}):
        now = state.rows.take(rows := state.waiting(question))
        missing = now.levels[:, total.parts] == GAP
        missing &= state.outcome.statuses[rows][:, total.parts] == PENDING
        remainder = total.remainder(now, missing)
        if (kept := (missing.sum(axis=1) > 1) & ~np.isnan(remainder)).any():
            proration = _Proration(state, total, rows[kept], missing[kept], remainder[kept])
            proration.fill(chooser, can_go_on)


class _Proration:
    """Some rows that each lack several parts of one sum."""

    def __init__(
        self, state: FillState, total: Sum, rows: Ints, missing: Bools, remainder: Floats
    ) -> None:
        self._state, self._sum, self._rows = state, total, rows
        self._missing, self._remainder = missing, remainder
        self._offered = sized(np.column_stack([state.facts.donor_values[p] for p in total.parts]))

    def fill(self, chooser: Chooser, can_go_on: CanGoOn) -> None:
        """Try each row's best donors in turn, until one's proportions break no other rule."""
        ranks, waiting = self._ranks(chooser), np.arange(len(self._rows))
        step = usual_step(self._offered)
        for _ in range(MOST_DONORS_TRIED):
            if not len(waiting := waiting[np.isfinite(ranks[waiting].max(axis=1))]):
                return
            donors = ranks[waiting].argmax(axis=1)
            ranks[waiting, donors] = -np.inf
            given = np.where(self._missing[waiting], self._offered[donors], 0)
            proportions = given / given.sum(axis=1, keepdims=True)
            values = shared_out(self._remainder[waiting], proportions, step)
            valid, tried = self._try(waiting, values)
            valid[valid] = can_go_on(self._rows[waiting[valid]], tried.take(valid), self._sum.parts)
            self._record(waiting[valid], values[valid], donors[valid])
            waiting = waiting[~valid]

    def _ranks(self, chooser: Chooser) -> Floats:
        """Rank donors by how near their proportions bring the parts to the wanted sizes."""
        state, missing = self._state, self._missing
        totals = missing @ np.nan_to_num(self._offered).T
        scale = self._remainder[:, None] / np.where(totals == 0, np.nan, totals)
        squares, window = np.where(scale > 0, 0.0, np.nan), np.zeros(len(missing))
        for place, part in enumerate(self._sum.parts):
            if not len(at := np.flatnonzero(missing[:, place])):
                continue
            options, offered = chooser.options(part, self._rows[at]), self._offered[:, place]
            values, domain = scale[at] * offered, state.how.edits.domains[part]
            low, high, _ = state.how.edits.limits(state.rows.take(options.rows), part)
            low, high = np.fmax(low, domain.low)[:, None], np.fmin(high, domain.high)[:, None]
            suits = options.eligible & options.able[:, None] & (values >= low) & (values <= high)
            if part in state.how.proportions:
                suited = suits & chooser.in_proportion(part, options.rows, values)
                suits = np.where(suited.any(axis=1, keepdims=True), suited, suits)
            squares[at] += np.where(suits, 0, np.nan)
            if options.able.any():
                wanted, near = chooser.wanted(part, options.take(options.able))
                apart = np.nan_to_num(values[options.able] - wanted[:, None])
                squares[at[options.able]] += apart**2
                window[at[options.able]] += near**2
        beyond = (np.sqrt(squares) - np.sqrt(window)[:, None]).clip(min=0)
        beyond /= np.abs(self._remainder[:, None]) + 1e-100
        ranks = state.block.similarity[self._rows] - FAR * beyond
        return np.where(np.isnan(ranks), -np.inf, ranks)

    def _try(self, waiting: Ints, values: Floats) -> tuple[Bools, RowState]:
        edits, tried = self._state.how.edits, self._state.rows.take(self._rows[waiting])
        valid = np.ones(len(waiting), bool)
        for place, part in enumerate(self._sum.parts):
            at = np.flatnonzero(self._missing[waiting, place] & valid)
            own = values[at, place]
            levels = edits.domains[part].level_of(own)
            fits = edits.fits(tried.take(at), part, own[:, None], levels[:, None])[:, 0]
            valid[at] = fits = fits & (tried.levels[at, part] == GAP)
            edits.put(tried, at[fits], part, own[fits], levels[fits])
        return valid & ((tried.levels[:, self._sum.parts] >= 0).all(axis=1)), tried

    def _record(self, waiting: Ints, values: Floats, donors: Ints) -> None:
        for place, part in enumerate(self._sum.parts):
            at = self._missing[waiting, place]
            rows, own = self._rows[waiting[at]], values[at, place]
            levels = self._state.how.edits.domains[part].level_of(own)
            prorated = Deduced(rows, own, levels, self._sum.edit.text)
            self._state.compute(part, prorated, Status.PRORATED)
            self._state.outcome.donors[rows, part] = donors[at]

"""Fill one block's gaps, a question at a time: by deduction, by proration, or from a donor.

Each fill breaks no rule and leaves the row's other numbers a range, which is nearly always enough.
A row that still comes to a dead end is filled again, with a search behind each choice.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from jaccal.constraints.deduction import Deduced, deduce
from jaccal.constraints.rows import Offers, RowState
from jaccal.constraints.search import Search, is_hopeless
from jaccal.hotdeck.block import Block
from jaccal.hotdeck.choosing import Chooser, Sampler, nearest_donors
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.prorating import prorate
from jaccal.hotdeck.scaling import scale
from jaccal.hotdeck.state import FillRules, FillState, Outcome, RowFacts
from jaccal.hotdeck.unknowns import better_known
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import PENDING, Status
from jaccal.survey.responses import NOT_APPLICABLE


def fill_gaps(
    block: Block,
    facts: RowFacts,
    how: FillRules,
    method: Method,
    usual: Method,
    random: np.random.Generator,
) -> Outcome:
    """Fill a block. If the `method` is resampled, the `usual` one states the probabilities."""
    sampler = Sampler(how.choice, facts.weights, random)
    if how.choice == "best":
        known, predict = block.recipients, method.predictor(block)
    else:
        known, predict = method.for_draws(block, sampler.spread)
    stating = (
        predict if usual is method else block.remembering(lambda: usual.for_draws(block, None)[1])
    )
    state = FillState(block, facts, how, known)
    for question in how.shifts if how.choice != "best" else ():
        # With a stream of its own, every size of shift gets the same random numbers below.
        Chooser(state, predict, stating, replace(sampler, random=random.spawn(1)[0])).foresee(
            question
        )
    chooser = Chooser(state, predict, stating, sampler)
    _Pass(state, chooser, searching=False).fill()
    if len(stuck := _dead_ends(state)):
        state.reopen(stuck)
        _Pass(state, chooser, searching=True).fill()
    state.close()
    return state.outcome


def _dead_ends(state: FillState) -> Ints:
    """Return every row of each person with a gap that earlier fills left no valid value for."""
    stuck, persons = state.outcome.statuses == Status.NO_VALID_VALUE, state.facts.persons
    for question in np.flatnonzero(stuck.any(axis=0)).tolist():
        rows, offers = np.flatnonzero(stuck[:, question]), state.offers(question)
        at_first = state.start.take(rows)
        stuck[rows, question] = ~is_hopeless(state.how.edits, at_first, question, offers)
    return np.flatnonzero(np.isin(persons, persons[stuck.any(axis=1)]))


class _Pass:
    """One pass over the gaps that are waiting."""

    def __init__(self, state: FillState, chooser: Chooser, *, searching: bool) -> None:
        self._state, self._chooser, self._searching = state, chooser, searching
        self._edits, self._rules = state.how.edits, state.how.edits.rules
        classes = state.how.policy.classes
        self._order = self._edits.order(q for c in classes for q in (*self._rules.ancestors(c), c))

    def fill(self) -> None:
        """Deduce all that the answers settle, and then take the questions in order."""
        state, edits = self._state, self._edits
        ruled = [question for question in self._order if question in edits.domains]
        while True:
            opened = sum(map(self._open_filter, self._rules.declared.filters))
            deduced = sum(self._deduce(question, is_sure=True) for question in ruled)
            if not opened + deduced:
                break
        for question in self._order:
            while len(state.waiting(question)):  # A constant takes two turns.
                if question in edits.domains and self._deduce(question, is_sure=False):
                    continue
                if question in edits.derived:
                    self._leave_underived(question)
                    continue
                prorate(state, self._chooser, question, self._can_go_on)
                for other, rows in better_known(state, self._chooser, question):
                    self._impute(other, rows)
                    self._deduce(question, is_sure=False)
                if question in state.how.proportions and not self._searching:
                    scale(state, self._chooser, question)
                self._impute(question, state.waiting(question))

    def _open_filter(self, question: int) -> int:
        """Fill a filter that only one answer would open. Classes and caps do not bind that."""
        state, rules, layout = self._state, self._rules.declared, self._state.block.donors.layout
        if question in self._edits.derived:
            return 0
        rows, width = state.waiting(question), layout.widths[question]
        now, offers = state.rows.take(rows), state.offers(question)
        allowed = rules.routable(question, now.levels, width)
        levels, fits = allowed.argmax(axis=1), self._fits(question, rows)
        settled = (allowed.sum(axis=1) == 1) & (fits & (offers.levels == levels[:, None])).any(1)
        settled &= ~state.how.mixed[layout.bits(question)][levels]
        # With one level in all, it takes an answered follow-up to make a deduction of it.
        settled &= rules.is_followed(question, now.levels)
        settled[settled] = state.once_each(question, rows[settled])
        rows, levels = rows[settled], levels[settled]
        if len(rows):
            offered = state.block.donors.levels[:, question]
            donors = nearest_donors(state.block.similarity[rows], offered, levels)
            state.give(question, rows, donors, Status.DEDUCED, 1.0)
            state.learn(question, rows, donors, is_sure=True)
        return len(rows)

    def _deduce(self, question: int, *, is_sure: bool) -> int:
        """Fill the gaps that edits leave no choice about."""
        state, rows = self._state, self._state.waiting(question)
        deduced = deduce(self._edits, state.rows.take(rows), question, state.offers(question))
        deduced = replace(deduced, rows=rows[deduced.rows])
        kept = state.once_each(question, deduced.rows)
        if kept.any():
            deduced = Deduced(*(column[kept] for column in vars(deduced).values()))
            status = Status.DERIVED if question in self._edits.derived else Status.DEDUCED
            state.compute(question, deduced, status, is_sure=is_sure)
        return int(kept.sum())

    def _leave_underived(self, question: int) -> None:
        state, rows = self._state, self._state.waiting(question)
        sources = state.rows.levels[rows][:, list(self._edits.sources(question))]
        skipped = rows[(sources == NOT_APPLICABLE).any(axis=1)]
        state.outcome.statuses[rows, question] = Status.NO_VALID_VALUE
        state.skip_derived(question, skipped)

    def _impute(self, question: int, rows: Ints) -> None:
        state, fits = self._state, None
        if question in self._edits.domains or self._searching:
            fits, offers = self._fits(question, rows), state.offers(question)
            for place, row in enumerate(rows.tolist() if self._searching else []):
                search, later = self._search(row)
                own = np.isin(np.arange(len(offers.levels)), search.offers(question).by_donor)
                now = state.rows.take(rows[[place]])
                fits[place] = search.viable(now, question, offers, fits[place] & own, later)
            if question in self._edits.constants:
                _, person = np.unique(state.facts.persons[rows], return_inverse=True)
                for_all = np.ones_like(fits)
                np.logical_and.at(for_all, person, fits)
                first = state.once_each(question, rows)
                rows, fits = rows[first], for_all[person[first]]
        if len(rows):
            self._chooser.impute(question, self._chooser.options(question, rows, fits))

    def _fits(self, question: int, rows: Ints) -> Bools:
        now, offers = self._state.rows.take(rows), self._state.offers(question)
        return self._edits.fits(now, question, offers.values[None], offers.levels[None])

    def _can_go_on(self, rows: Ints, tried: RowState, filled: Sequence[int]) -> Bools:
        """Return which rows, as `tried`, leave valid values for the gaps that are tied to some."""
        viable = np.ones(len(rows), bool)
        for place, row in enumerate(rows.tolist() if self._searching else []):
            search, later = self._search(row)
            gaps = search.tied_to(self._state.rows.take(rows[[place]]), filled, later)
            viable[place] = search.can_complete(tried.take(np.array([place])), gaps)[0]
        return viable

    def _search(self, row: int) -> tuple[Search, list[int]]:
        """Return a search among the donors of a row's class, and the questions it still awaits."""

        @cache
        def offers(question: int) -> Offers:
            eligible, _ = self._chooser.in_class(question, np.array([row]))
            return self._state.offers(question).among(eligible[0])

        statuses = self._state.outcome.statuses[row]
        return Search(self._edits, offers), [q for q in self._order if statuses[q] == PENDING]

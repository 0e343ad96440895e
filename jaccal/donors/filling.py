"""Fill one block's gaps, a question at a time: by deduction, by proration, or from a donor.

Each fill breaks no rule and leaves the row's other numbers a range, which is nearly always enough.
A row that still comes to a dead end is filled again, with a search behind each choice.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from jaccal.donors.block import Block
from jaccal.donors.choosing import Chooser, Dice, nearest_donors
from jaccal.donors.edits.deduction import Deduced, deduce
from jaccal.donors.edits.rows import Offers, Rows
from jaccal.donors.edits.search import Search, is_hopeless
from jaccal.donors.ledger import FillRules, Ledger, Outcome, RowFacts
from jaccal.donors.methods.method import Method
from jaccal.donors.prorating import prorate
from jaccal.donors.scaling import scale
from jaccal.donors.status import PENDING, Status
from jaccal.donors.unknowns import better_known
from jaccal.similarity.responses import NOT_APPLICABLE
from jaccal.system.arrays import Bools, Ints


def fill_gaps(
    block: Block, facts: RowFacts, how: FillRules, method: Method, random: np.random.Generator
) -> Outcome:
    """Fill a block."""
    dice = Dice(how.choice, facts.weights, random)
    if how.choice == "best":
        known, predict = block.recipients, method.predictor(block)
    else:
        known, predict = method.sampler(block, dice)
    ledger = Ledger(block, facts, how, known)
    chooser = Chooser(ledger, predict, dice)
    _Pass(ledger, chooser, searching=False).fill()
    if len(stuck := _dead_ends(ledger)):
        ledger.reopen(stuck)
        _Pass(ledger, chooser, searching=True).fill()
    ledger.close()
    return ledger.outcome


def _dead_ends(ledger: Ledger) -> Ints:
    """Return all the rows of those whose gap got no valid value, though it had one at first."""
    stuck, persons = ledger.outcome.statuses == Status.NO_VALID_VALUE, ledger.facts.persons
    for question in np.flatnonzero(stuck.any(axis=0)).tolist():
        rows, offers = np.flatnonzero(stuck[:, question]), ledger.offers(question)
        at_first = ledger.start.take(rows)
        stuck[rows, question] = ~is_hopeless(ledger.how.edits, at_first, question, offers)
    return np.flatnonzero(np.isin(persons, persons[stuck.any(axis=1)]))


class _Pass:
    """One pass over the gaps that are waiting."""

    def __init__(self, ledger: Ledger, chooser: Chooser, *, searching: bool) -> None:
        self._ledger, self._chooser, self._searching = ledger, chooser, searching
        self._edits, self._rules = ledger.how.edits, ledger.how.edits.rules
        classes = ledger.how.policy.classes
        self._order = self._edits.order(q for c in classes for q in (*self._rules.ancestors(c), c))

    def fill(self) -> None:
        """Deduce all that the answers settle, and then take the questions in order."""
        ledger, edits = self._ledger, self._edits
        ruled = [question for question in self._order if question in edits.domains]
        while sum(map(self._open_filter, self._rules.declared.filters)) + sum(
            self._deduce(question, is_sure=True) for question in ruled
        ):
            pass
        for question in self._order:
            while len(ledger.waiting(question)):  # A constant takes two turns.
                if question in edits.domains and self._deduce(question, is_sure=False):
                    continue
                if question in edits.derived:
                    self._leave_underived(question)
                    continue
                prorate(ledger, self._chooser, question, self._can_go_on)
                for other, rows in better_known(ledger, self._chooser, question):
                    self._impute(other, rows)
                    self._deduce(question, is_sure=False)
                if question in ledger.how.proportions and not self._searching:
                    scale(ledger, self._chooser, question)
                self._impute(question, ledger.waiting(question))

    def _open_filter(self, question: int) -> int:
        """Fill a filter that only one answer would open. Classes and caps do not bind that."""
        ledger, rules, layout = self._ledger, self._rules.declared, self._ledger.block.donors.layout
        if question in self._edits.derived:
            return 0
        rows, width = ledger.waiting(question), layout.widths[question]
        state, offers = ledger.rows.take(rows), ledger.offers(question)
        allowed = rules.routable(question, state.levels, width)
        levels, fits = allowed.argmax(axis=1), self._fits(question, rows)
        settled = (allowed.sum(axis=1) == 1) & (fits & (offers.levels == levels[:, None])).any(1)
        settled &= ~ledger.how.mixed[layout.bits(question)][levels]
        # With one level in all, it takes an answered follow-up to make a deduction of it.
        settled &= rules.is_followed(question, state.levels)
        settled[settled] = ledger.once_each(question, rows[settled])
        rows, levels = rows[settled], levels[settled]
        if len(rows):
            offered = ledger.block.donors.levels[:, question]
            donors = nearest_donors(ledger.block.similarity[rows], offered, levels)
            ledger.give(question, rows, donors, Status.DEDUCED, 1.0)
            ledger.learn(question, rows, donors, is_sure=True)
        return len(rows)

    def _deduce(self, question: int, *, is_sure: bool) -> int:
        """Fill the gaps that edits leave no choice about."""
        ledger, rows = self._ledger, self._ledger.waiting(question)
        found = deduce(self._edits, ledger.rows.take(rows), question, ledger.offers(question))
        kept = ledger.once_each(question, rows[found.rows])
        if kept.any():
            found = Deduced(*(column[kept] for column in vars(found).values()))
            status = Status.DERIVED if question in self._edits.derived else Status.DEDUCED
            ledger.compute(question, replace(found, rows=rows[found.rows]), status, is_sure=is_sure)
        return int(kept.sum())

    def _leave_underived(self, question: int) -> None:
        ledger, rows = self._ledger, self._ledger.waiting(question)
        sources = ledger.rows.levels[rows][:, list(self._edits.sources(question))]
        skipped = rows[(sources == NOT_APPLICABLE).any(axis=1)]
        ledger.outcome.statuses[rows, question] = Status.NO_VALID_VALUE
        ledger.skip_derived(question, skipped)

    def _impute(self, question: int, rows: Ints) -> None:
        ledger, fits = self._ledger, None
        if question in self._edits.domains or self._searching:
            fits, offers = self._fits(question, rows), ledger.offers(question)
            for place, row in enumerate(rows.tolist() if self._searching else []):
                search, later = self._search(row)
                own = np.isin(np.arange(len(offers.levels)), search.offers(question).by_donor)
                state = ledger.rows.take(rows[[place]])
                fits[place] = search.viable(state, question, offers, fits[place] & own, later)
            if question in self._edits.constants:
                _, person = np.unique(ledger.facts.persons[rows], return_inverse=True)
                for_all = np.ones_like(fits)
                np.logical_and.at(for_all, person, fits)
                first = ledger.once_each(question, rows)
                rows, fits = rows[first], for_all[person[first]]
        if len(rows):
            self._chooser.impute(question, self._chooser.options(question, rows, fits))

    def _fits(self, question: int, rows: Ints) -> Bools:
        state, offers = self._ledger.rows.take(rows), self._ledger.offers(question)
        return self._edits.fits(state, question, offers.values[None], offers.levels[None])

    def _can_go_on(self, rows: Ints, tried: Rows, filled: Sequence[int]) -> Bools:
        """Return which rows, as `tried`, leave valid values for the gaps that are tied to some."""
        found = np.ones(len(rows), bool)
        for place, row in enumerate(rows.tolist() if self._searching else []):
            search, later = self._search(row)
            gaps = search.tied_to(self._ledger.rows.take(rows[[place]]), filled, later)
            found[place] = search.can_complete(tried.take(np.array([place])), gaps)[0]
        return found

    def _search(self, row: int) -> tuple[Search, list[int]]:
        """Return a search among the donors of a row's class, and the questions it still awaits."""

        @cache
        def offers(question: int) -> Offers:
            eligible, _ = self._chooser.in_class(question, np.array([row]))
            return self._ledger.offers(question).among(eligible[0])

        statuses = self._ledger.outcome.statuses[row]
        return Search(self._edits, offers), [q for q in self._order if statuses[q] == PENDING]

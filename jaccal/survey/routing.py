"""Routing and forbidden combinations, over levels.

An unfilled gap could be anything, so a condition is sure, impossible, or still open.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.responses import GAP, GATED, NOT_APPLICABLE, is_open

FILLED = 2**14  # Added to a fill's level, where a condition must tell it from an answer.


@dataclass(frozen=True)
class Term:
    """Holds when a question's answer is among some of its levels."""

    question: int
    levels: Bools
    if_skipped: bool = False  # Whether it holds where the question does not apply.
    if_gap: bool = False  # Whether a gap in the file lets the follow-up be shown,
    is_firm: bool = False  # and whether it then applies however that gap is filled.

    def holds(self, levels: Ints, *, as_shown: bool = False) -> Bools:
        """Test a table of levels, row by row: by answers and fills, or `as_shown` at the time."""
        column = levels[:, self.question]
        holds = self.levels.take(column & (FILLED - 1), mode="clip") & (column >= 0)
        if self.if_skipped:
            holds |= column == NOT_APPLICABLE
        if self.if_gap and (as_shown or self.is_firm):
            holds |= is_open(column) | (column >= FILLED)
        return np.asarray(holds)


Clause = tuple[Term, ...]
"""Holds when all its terms do."""


@dataclass(frozen=True)
class Rules:
    """What a codebook says about which cells apply, and which fills may be made."""

    asked_if: tuple[tuple[Clause, ...], ...]  # By question: any of these; none for always.
    forbidden: tuple[Clause, ...] = ()
    linked: tuple[tuple[int, ...], ...] = ()
    skipped_if: dict[int, tuple[Clause, ...]] = field(default_factory=dict)  # Learnt from blanks.

    @cached_property
    def declared(self) -> "Rules":
        """The rules without what was learnt."""
        return replace(self, skipped_if={}) if self.skipped_if else self

    @cached_property
    def order(self) -> tuple[int, ...]:
        """All questions, with every filter question before its follow-ups."""
        return tuple(TopologicalSorter(dict(enumerate(self.filters_of))).static_order())

    @cached_property
    def filters(self) -> tuple[int, ...]:
        """The questions that others depend on, in order."""
        named = {filter_question for filters in self.filters_of for filter_question in filters}
        return tuple(question for question in self.order if question in named)

    def is_filter(self, question: int) -> bool:
        """Whether others depend on a question."""
        return question in self.behind

    def follow_ups(self, question: int) -> list[int]:
        """Return the questions that depend on one, at any remove."""
        return list(self.behind.get(question, ()))

    def ties(self, question: int) -> set[int]:
        """Return the questions whose fills may bear on one's, through routing or a prohibition."""
        routed = {question, *self.behind.get(question, ())}
        forbidden = (term.question for clause in self._forbidding[question] for term in clause)
        return routed.union(forbidden, *(self.filters_of[other] for other in routed))

    def ancestors(self, question: int) -> list[int]:
        """Return a question's filters, and theirs."""
        return [other for other in self.filters if question in self.behind[other]]

    def route(self, given: Ints, after: int | None = None, *, strictly: bool = False) -> Ints:
        """Settle which cells apply: everywhere, or only behind the question `after`.

        A blank that is routed past becomes not applicable, and so does an answer given against
        its filter, which therefore opens no follow-up and is never donated. A learnt filter may be
        the one at fault, so an answer against that stands, unless they are routed `strictly`.
        So does one that was shown for a gap in its filter, though it opens only what the fill does.
        """
        levels = given.copy()
        opening = levels.copy() if self._shown_for_gaps else levels
        for question in self.order if after is None else self.behind.get(after, ()):
            asked_if, skipped_if = self.asked_if[question], self.skipped_if.get(question, ())
            if not (asked_if or skipped_if):
                continue
            sure, possible = _test(asked_if or ((),), levels)
            surely_skipped, possibly_skipped = _test(skipped_if, levels)
            column = levels[:, question]
            unknown = is_open(column)
            column[unknown] = np.where(sure & ~possibly_skipped, GAP, GATED)[unknown]
            column[surely_skipped & ((column < 0) | strictly)] = NOT_APPLICABLE
            if self._shown_for_gaps and asked_if:
                possible &= _test(asked_if, opening)[1]
                opening[:, question] = np.where(possible, column, NOT_APPLICABLE)
                possible |= (column >= 0) & _test(asked_if, levels, as_shown=True)[1]
            column[~possible] = NOT_APPLICABLE
        return levels

    def as_filled(self, question: int, levels: Ints) -> Ints:
        """Return the levels of a question's fills as routing must see them."""
        return levels + FILLED * ((levels >= 0) & (question in self._tested_for_gaps))

    def shown_for_a_gap(self, levels: Ints) -> Bools:
        """Return the answers that were shown only for a blank in a filter, and all behind them."""
        cells = np.zeros(levels.shape, bool)
        for question in self._shown_for_gaps:
            sure, _ = _test(self.asked_if[question], levels)
            shown, _ = _test(self.asked_if[question], levels, as_shown=True)
            rows = shown & ~sure & (levels[:, question] >= 0)
            cells[np.ix_(rows, np.array([question, *self.follow_ups(question)]))] = True
        return cells

    def is_asked(self, question: int, levels: Ints) -> Bools:
        """Return the rows that, by the declared routing, were surely asked a question."""
        return _test(self.asked_if[question] or ((),), levels)[0]

    def strays(self, question: int, levels: Ints) -> Bools:
        """Return the rows that answered something behind a question, against the routing."""
        behind, routed = self.follow_ups(question), self.route(levels, question, strictly=True)
        return np.asarray(((routed[:, behind] < 0) & (levels[:, behind] >= 0)).any(axis=1))

    def is_followed(self, question: int, levels: Ints) -> Bools:
        """Return the rows that answered something behind a question."""
        return np.asarray((levels[:, self.follow_ups(question)] >= 0).any(axis=1))

    def allowed(self, question: int, given: Ints, levels: Ints, width: int) -> Bools:
        """Return, by row and level, the fills that break nothing that was declared."""
        routable = self.declared.routable(question, levels, width)
        return routable & self.permitted(question, given, width)

    def routable(self, question: int, levels: Ints, width: int) -> Bools:
        """Return, by row and level, the fills that leave every answered follow-up asked."""
        allowed = np.ones((len(levels), width), bool)
        behind = self.follow_ups(question)
        rows = np.flatnonzero(self.is_followed(question, levels))
        if len(rows):
            terms = [term for q in behind for term in self._terms[q]]
            marks = np.array([t.levels[:width] for t in terms if t.question == question])
            _, examples, kinds = np.unique(marks, axis=1, return_index=True, return_inverse=True)
            trial = levels[rows]
            for kind, level in enumerate(examples):
                trial[:, question] = self.as_filled(question, level)
                allowed[np.ix_(rows[self.strays(question, trial)], kinds == kind)] = False
        return allowed

    def permitted(self, question: int, given: Ints, width: int) -> Bools:
        """Return, by row and level, the fills that complete no forbidden combination."""
        allowed = np.ones((len(given), width), bool)
        for clause in self._forbidding[question]:
            for own in (term for term in clause if term.question == question):
                rest = np.ones(len(given), bool)
                for term in clause:
                    rest &= term is own or term.holds(given)
                allowed &= ~(rest[:, None] & own.levels[:width])
        return allowed

    @cached_property
    def _shown_for_gaps(self) -> set[int]:
        return {q for q, terms in enumerate(self._terms) if any(term.if_gap for term in terms)}

    @cached_property
    def _tested_for_gaps(self) -> set[int]:
        return {term.question for terms in self._terms for term in terms if term.if_gap}

    @cached_property
    def _forbidding(self) -> list[list[Clause]]:
        clauses: list[list[Clause]] = [[] for _ in self.asked_if]
        for clause in self.forbidden:
            for term in clause:
                clauses[term.question].append(clause)
        return clauses

    @cached_property
    def filters_of(self) -> list[list[int]]:
        """By question, those that it depends on directly."""
        return [sorted({term.question for term in terms}) for terms in self._terms]

    @cached_property
    def _terms(self) -> list[list[Term]]:
        return [
            [term for clause in (*clauses, *self.skipped_if.get(q, ())) for term in clause]
            for q, clauses in enumerate(self.asked_if)
        ]

    @cached_property
    def behind(self) -> dict[int, tuple[int, ...]]:
        """For each filter, the questions that depend on it at any remove, in order."""
        reach: dict[int, set[int]] = {}
        for question in reversed(self.order):
            for filter_question in self.filters_of[question]:
                reach.setdefault(filter_question, set()).update({question}, reach.get(question, ()))
        return {gate: tuple(q for q in self.order if q in behind) for gate, behind in reach.items()}


def _test(
    clauses: tuple[Clause, ...], levels: Ints, *, as_shown: bool = False
) -> tuple[Bools, Bools]:
    """Return where any clause is sure to hold, and where one may yet."""
    sure, possible = np.zeros((2, len(levels)), bool)
    for clause in clauses:
        outcomes = [term.holds(levels, as_shown=as_shown) for term in clause]
        holds = np.array(outcomes, bool).reshape(len(clause), len(levels))
        sure |= holds.all(axis=0)
        possible |= (holds | is_open(levels[:, [t.question for t in clause]].T)).all(axis=0)
    return sure, possible


@dataclass(frozen=True)
class DonorPolicy:
    """The codebook's limits on donors."""

    classes: tuple[int, ...] = ()  # Questions on which a donor must match the recipient.
    min_donors: int = 1
    widen_classes: bool = False  # Drop class questions, last first, until there are enough.
    max_donor_uses: int | None = None  # For each question, or group of linked questions.

    @property
    def depths(self) -> range:
        """How many of the class questions to match, in the order to try."""
        return range(len(self.classes), -1 if self.widen_classes else len(self.classes) - 1, -1)

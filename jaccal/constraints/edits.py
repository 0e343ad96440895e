"""All of a codebook's rules together: which fills they allow, and in what order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jaccal.codebook.formula import Cells, sized
from jaccal.constraints.bounds import System
from jaccal.constraints.edit import Domain, Edit
from jaccal.constraints.rows import RowState
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks
from jaccal.survey.routing import Rules

Values = dict[int, Floats]  # By question and row. NaN where there is no answer.
FIRST_ROUNDS = 2  # Of narrowing. Each fill then narrows its own neighbours.
MOST_CELLS = 2**20


@dataclass(frozen=True)
class Edits:
    """Routing and forbidden combinations over levels, and edits over values."""

    rules: Rules
    edits: tuple[Edit, ...] = ()
    domains: dict[int, Domain] = field(default_factory=dict)  # Of the questions with values.
    constants: tuple[int, ...] = ()  # The questions that are the same in all of a person's rows.

    def rows(self, given: Ints, values: Values, awaited: Bools, pins: Values) -> RowState:
        """Set up some rows, of which the `awaited` gaps are to be filled."""
        rows = RowState(given.copy(), self.rules.route(given), *np.full((3, *given.shape), np.nan))
        for question, domain in self.domains.items():
            rows.pins[:, question] = pin = pins.get(question, np.nan)
            is_open = awaited[:, question] & (given[:, question] < 0)
            for ends, end in (rows.low, domain.low), (rows.high, domain.high):
                pinned = np.where(np.isnan(pin), end, pin)
                ends[:, question] = np.where(is_open, pinned, values[question])
        if system := self._whole:
            for part in chunks(len(given), max(MOST_CELLS // len(system.columns), 1)):
                for _ in range(FIRST_ROUNDS):
                    _narrow(rows, np.arange(len(given))[part], system)
        return rows

    def put(self, rows: RowState, at: Ints, question: int, values: Floats, levels: Ints) -> None:
        """Fill a question in some rows, and settle what follows for their routing and ranges."""
        filled = self.rules.as_filled(question, levels)
        rows.given[at, question] = rows.levels[at, question] = filled
        rows.low[at, question] = rows.high[at, question] = values
        if self.rules.is_filter(question):
            rows.levels[at] = self.rules.route(rows.levels[at], question)
        if len(at) and (system := self.systems.get(question)):
            _narrow(rows, at, system)

    def fits(self, rows: RowState, question: int, values: Floats, levels: Ints) -> Bools:
        """Return, by row and candidate, the fills that break no rule and leave others a range.

        The candidates are one row for all, or a column with each row's own.
        """
        allowed = self.rules.allowed(question, rows.given, rows.levels, levels.max(initial=0) + 1)
        fits = np.take_along_axis(allowed, levels.clip(0), axis=1) & (levels >= 0)
        if question in self.constants:
            pins = rows.pins[:, [question]]
            fits &= np.isnan(pins) | (pins == values)
        if question in self.systems:
            low, high, _ = self.limits(rows, question)
            fits &= ~((sized(values) < low[:, None]) | (sized(values) > high[:, None]))
        for edit in self._beyond_limits.get(question, ()):
            if len(at := self.concerned(rows, edit, question)):
                tried = values if len(values) == 1 else values[at]
                fits[at] &= edit.test(self.cells(rows, at, question, tried)) > 0
        return fits

    def limits(self, rows: RowState, question: int) -> tuple[Floats, Floats, Floats]:
        """Return the range that linear rules leave a question, and the end that each term sets."""
        system = self.systems[question]
        terms, (low, high) = system.terms_of(question), rows.ranges(system.questions)
        low[:, system.questions == question] = high[:, system.questions == question] = 0
        ends, is_upper = system.ends(low, high, terms), system.coefficients[terms] > 0
        lower = np.fmax.reduce(ends[:, ~is_upper], axis=1, initial=-np.inf)
        return lower, np.fmin.reduce(ends[:, is_upper], axis=1, initial=np.inf), ends

    @staticmethod
    def concerned(rows: RowState, edit: Edit, question: int) -> Ints:
        """Return the rows in which all of an edit's other questions have values."""
        others = [other for other in edit.questions if other != question]
        has_value = (rows.levels[:, others] >= 0) & ~np.isnan(rows.low[:, others])
        return np.flatnonzero(has_value.all(axis=1))

    @staticmethod
    def cells(rows: RowState, at: Ints, question: int, tried: Floats) -> Cells:
        """Return some rows' values as columns, with candidates in the place of one question."""
        return lambda asked: tried if asked == question else rows.low[at, asked, None]

    def order(self, first: Iterable[int]) -> list[int]:
        """Order the questions: each after its filters and sources, and totals after their parts.

        A circle of those is broken where it closes.
        """
        ordered: dict[int, None] = {}
        rest = sorted(self.rules.order, key=lambda question: question in self.totals)
        for start in (*first, *self.constants, *self.rules.filters, *rest):
            path = [start]
            while path:
                needed = (*self.rules.filters_of[path[-1]], *self.sources(path[-1]))
                if waiting := [q for q in needed if q not in ordered and q not in path]:
                    path.append(waiting[0])
                else:
                    ordered[path.pop()] = None
        return list(ordered)

    def sources(self, question: int) -> tuple[int, ...]:
        """Return what a question is derived from, if it is."""
        return self.derived[question].sides[1].questions if question in self.derived else ()

    @cached_property
    def by_question(self) -> dict[int, list[Edit]]:
        """The edits that read each question."""
        edits = defaultdict(list)
        for edit in self.edits:
            for question in edit.questions:
                edits[question].append(edit)
        return dict(edits)

    @cached_property
    def derived(self) -> dict[int, Edit]:
        """Each derived question's formula."""
        return {edit.derives: edit for edit in self.edits if edit.derives is not None}

    @cached_property
    def totals(self) -> set[int]:
        """The questions that stand alone on one side of an equation, opposite a formula."""
        pairs = (pair for e in self.edits if e.sides for pair in (e.sides, e.sides[::-1]))
        alone = (own.question for own, other in pairs if other.question is None and other.questions)
        return set(alone) - {None}

    @cached_property
    def systems(self) -> dict[int, System]:
        """The linear rules of each question that has some."""
        systems = ((question, System.of(edits)) for question, edits in self.by_question.items())
        return {question: system for question, system in systems if system}

    @cached_property
    def _whole(self) -> System | None:
        return System.of(self.edits)

    @cached_property
    def _beyond_limits(self) -> dict[int, list[Edit]]:
        """By question, the edits that a range cannot express: non-linear ones, and any on words."""
        worded = {q for q, domain in self.domains.items() if np.isnan(sized(domain.values)).any()}

        def is_beyond(edit: Edit, question: int) -> bool:
            is_range = all(part and part.terms.get(question) for part in edit.inequalities)
            return not is_range or not worded.isdisjoint(edit.questions)

        return {q: [e for e in edits if is_beyond(e, q)] for q, edits in self.by_question.items()}


def _narrow(rows: RowState, at: Ints, system: System) -> None:
    place = np.ix_(at, system.questions)
    low, high = system.narrowed(*rows.ranges(system.questions, at))
    rows.low[place] = np.where(np.isnan(low), rows.low[place], low)
    rows.high[place] = np.where(np.isnan(high), rows.high[place], high)

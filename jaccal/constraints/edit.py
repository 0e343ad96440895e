"""One rule between answers, and the values that one question may take."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaccal.codebook.formula import MOST_DECIMALS, Formula, Linear, rounded, sized
from jaccal.runtime.arrays import Floats, Ints

INVALID = -1
DIGITS = 14  # Any beyond these are floating point's noise.


@dataclass(frozen=True)
class Inequality:
    """A weighted sum that is at most 0, or below it."""

    terms: Linear
    is_strict: bool


@dataclass(frozen=True)
class Edit:
    """A test that a row must not fail. It says nothing where one of its questions has no value."""

    text: str
    test: Formula
    sides: tuple[Formula, ...] = ()  # Of an equation. The test may allow for rounding.
    derives: int | None = None  # The question that is the first side, if it is never modelled.

    @property
    def questions(self) -> tuple[int, ...]:
        """The questions that it reads."""
        return self.test.questions

    @cached_property
    def inequalities(self) -> list[Inequality | None]:
        """What it says in linear terms, with None for each part that is of another kind."""
        return list(_inequalities(self.test))

    @cached_property
    def equality(self) -> Linear | None:
        """The weighted sum that must be 0, if that is what it says."""
        first = self.inequalities[0]
        return first.terms if first and self.test.operator == "=" else None

    def provisos(self, question: int) -> Iterator[tuple[Linear, list[Formula]]]:
        """Yield each weighted sum of a question that must be 0 unless one of some tests passes."""
        return _provisos(self.test, question, [])


def _provisos(
    test: Formula, question: int, unless: list[Formula]
) -> Iterator[tuple[Linear, list[Formula]]]:
    if test.operator == "=":
        if unless and (first := next(_inequalities(test))) and first.terms.get(question):
            yield first.terms, unless
    elif test.operator in ("and", "or"):
        own = [part for part in test.operands if question in part.questions]
        rest = [part for part in test.operands if question not in part.questions]
        for part in own if test.operator == "and" or len(own) == 1 else ():
            yield from _provisos(part, question, unless + rest if test.operator == "or" else unless)


def _inequalities(test: Formula) -> Iterator[Inequality | None]:
    if test.operator == "and":
        for part in test.operands:
            yield from _inequalities(part)
    elif test.operator in ("=", "<", "<="):
        orders = [test.operands, test.operands[::-1]] if test.operator == "=" else [test.operands]
        for left, right in orders:
            terms = Formula.of("+", left, Formula.of("negative", right)).linear()
            yield None if terms is None else Inequality(terms, test.operator == "<")
    else:
        yield None


@dataclass(frozen=True)
class Domain:
    """A question's known values, and which other numbers a rule may give it."""

    values: Floats  # Ascending.
    texts: tuple[str, ...]
    levels: Ints
    is_listed: bool  # Whether only the known values are allowed.
    low: float
    high: float
    decimals: int
    # Any other number's level goes by where it lies: below the first edge, on it, and so on.
    edges: Floats
    edge_levels: Ints
    point: str  # The decimal mark.

    def tidy(self, values: Floats) -> Floats:
        """Round numbers as the question's are written."""
        numbers = sized(values)
        digits = np.ceil(np.log10(np.fmax(np.abs(numbers), 1)))
        decimals = np.clip(DIGITS - digits, 0, min(self.decimals, MOST_DECIMALS))
        return np.where(np.isnan(numbers), values, rounded(numbers, decimals) + 0.0)

    def level_of(self, values: Floats) -> Ints:
        """Return each value's level, or INVALID."""
        region = sum(np.searchsorted(self.edges, values, side) for side in ("left", "right"))
        inside = (sized(values) >= self.low) & (values <= self.high)
        place = self._place(values)
        others = np.where(inside, self.edge_levels[region], INVALID)
        return np.where(place >= 0, np.r_[self.levels, INVALID][place], others)

    def spell(self, values: Floats) -> list[str]:
        """Write each value as respondents did, if one of them gave it."""
        return [
            self.texts[place]
            if place >= 0
            else np.format_float_positional(value, trim="-").replace(".", self.point)
            for value, place in zip(values, self._place(values), strict=True)
        ]

    def _place(self, values: Floats) -> Ints:
        place = np.searchsorted(self.values, values)
        return np.where(np.r_[self.values, np.nan][place] == values, place, -1)

"""Formulas over a row's values, evaluated for many rows at once.

Every value is a float. Each word is coded as a huge float of its own, so `=` tells words apart
and arithmetic on a word gives NaN. A condition is 1 if true, 0 if false and 0.5 if unknown (NULL).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from jaccal.runtime.arrays import Bools, Floats, Ints

WORD = 2.0**600
UNKNOWN = 0.5
MOST_DECIMALS = 10

Cells = Callable[[Any], Floats]  # A question's values.
Linear = dict[Any, float]  # Each question's coefficient, and under None the constant.


def word(number: int) -> float:
    """Return the value of a vocabulary's nth word."""
    return WORD * (1 + number * 2.0**-30)


def sized(values: Floats) -> Floats:
    """Return the numbers, with NaN for the rest."""
    return np.where(np.abs(values) < WORD, values, np.nan)


def slack(size: Floats) -> Floats:
    """Return how far sums of this size may be off through floating point alone."""
    return 1e-9 + 1e-13 * np.abs(size)


def rounded(values: Floats, decimals: Floats | int = 0) -> Floats:
    """Round halves away from zero, as SQL does."""
    scale = 10.0 ** np.abs(decimals)
    scaled = np.abs(np.where(decimals < 0, values / scale, values * scale))
    whole = np.sign(values) * np.floor(scaled + 0.5 + np.fmin(slack(scaled), 0.01))
    return np.asarray(np.where(decimals < 0, whole * scale, whole / scale))


def decimals_of(values: Floats) -> Ints:
    """Count the decimals that it takes to write each number."""
    counts = np.zeros(np.shape(values), int)
    for decimals in range(MOST_DECIMALS):
        counts += np.abs(np.round(values, decimals) - values) > 1e-14 * np.abs(values)
    return counts


def _is_same(a: Floats, b: Floats) -> Bools:
    return np.abs(a - b) <= slack(a)


def _equal(a: Floats, b: Floats) -> Floats:
    return np.where(np.isnan(a + b), UNKNOWN, _is_same(a, b))


def _below(a: Floats, b: Floats) -> Floats:
    return np.where(np.isnan(sized(a) + sized(b)), UNKNOWN, (a < b) & ~_is_same(a, b))


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Floats]:
    return lambda *operands: sized(function(*map(sized, operands)))


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: reduce(np.add, terms),
    "negative": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "abs": np.abs,
    "round": rounded,
    "floor": lambda x: np.floor(x + slack(x)),
    "ceil": lambda x: np.ceil(x - slack(x)),
    "sqrt": np.sqrt,
    "power": np.power,
    "ln": np.log,
    "exp": np.exp,
    "least": lambda *values: reduce(np.minimum, values),
    "greatest": lambda *values: reduce(np.maximum, values),
    "decimals": decimals_of,
}
CONDITIONS: dict[str, Callable[..., Floats]] = {
    "=": _equal,
    "<": _below,
    "<=": lambda a, b: 1 - _below(b, a),
    "not": lambda truth: 1 - truth,
    "and": lambda *truths: reduce(np.minimum, truths),
    "or": lambda *truths: reduce(np.maximum, truths),
    "paired": lambda a, b, pairs: 1.0 * np.isin(a + 1j * b, pairs),
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _on_numbers(function) for name, function in ARITHMETIC.items()},
    **CONDITIONS,
    "if": lambda truth, then, otherwise: np.where(truth == 1, then, otherwise),
    "indicator": lambda truth: np.where(truth == UNKNOWN, np.nan, truth),
}


@dataclass(frozen=True)
class Formula:
    """An operator on formulas, or a leaf: a `question` or a `constant`, with one plain operand."""

    operator: str
    operands: tuple[Any, ...]

    @classmethod
    def of(cls, operator: str, *operands: Any) -> "Formula":
        """Build one, taking plain operands for constants."""
        if operator in OPERATORS:
            operands = tuple(o if isinstance(o, cls) else cls("constant", (o,)) for o in operands)
        return cls(operator, operands)

    def __call__(self, cells: Cells) -> Floats:
        """Evaluate it."""
        if self.operator not in OPERATORS:
            own = self.operands[0]
            return cells(own) if self.operator == "question" else np.asarray(own)
        with np.errstate(all="ignore"):
            return np.asarray(OPERATORS[self.operator](*(part(cells) for part in self.operands)))

    def walk(self) -> Iterator["Formula"]:
        """Yield it and all its parts."""
        yield self
        for operand in self.operands if self.operator in OPERATORS else ():
            yield from operand.walk()

    def leaves(self, kind: str) -> list[Any]:
        """Return what the leaves of one kind hold."""
        return [part.operands[0] for part in self.walk() if part.operator == kind]

    def with_leaves(self, change: Callable[[str, Any], Any]) -> "Formula":
        """Return it with each leaf's content changed, given its kind."""
        if self.operator in OPERATORS:
            return Formula(self.operator, tuple(o.with_leaves(change) for o in self.operands))
        return Formula(self.operator, (change(self.operator, self.operands[0]),))

    @cached_property
    def questions(self) -> tuple[Any, ...]:
        """The questions that it reads."""
        return tuple(dict.fromkeys(self.leaves("question")))

    @property
    def question(self) -> Any:
        """The question, if it is nothing else."""
        return self.operands[0] if self.operator == "question" else None

    def linear(self) -> Linear | None:
        """Return it as a weighted sum, if it is one."""
        if self.operator == "question":
            return {self.question: 1.0}
        if not self.questions:
            is_text = any(isinstance(constant, str) for constant in self.leaves("constant"))
            value = np.nan if is_text else float(sized(self(np.asarray)))
            return {None: value} if np.isfinite(value) else None
        parts = [operand.linear() for operand in self.operands]
        match self.operator, parts:
            case "+", _ if None not in parts:
                return _weighted((1.0, part or {}) for part in parts)
            case "negative", [dict(part)]:
                return _weighted([(-1.0, part)])
            case "*", [dict(a), dict(b)] if [None] in ([*a], [*b]):
                return _weighted([(a[None], b) if [*a] == [None] else (b[None], a)])
            case "/", [dict(a), dict(b)] if [*b] == [None] and b[None]:
                return _weighted([(1 / b[None], a)])
        return None


def _weighted(parts: Any) -> Linear:
    total: Linear = {}
    for weight, part in parts:
        for key, coefficient in part.items():
            total[key] = total.get(key, 0) + weight * coefficient
    return total

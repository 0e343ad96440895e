"""The analyst's model formulas, such as `smokes ~ age * sex + log(income)`.

Patsy expands the operators. Each factor is then read as a function of one question. Nothing in a
formula is ever run as code.
"""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from jaccal.runtime.arrays import Floats

LONGEST, MOST_TERMS, MOST_DEGREE = 2000, 200, 5
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.asarray,
    **{name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "sqrt", "exp", "abs")},
}
CENTRING = ("center", "scale", "standardize")
AS_CATEGORIES = ("C", "factor")
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


@dataclass(frozen=True)
class Factor:
    """A function of one question."""

    question: str
    code: str

    @classmethod
    def read(cls, code: str) -> "Factor":
        """Refuse what is no such function."""
        names: set[str] = set()
        try:
            cls("", code).columns(np.ones(1), np.ones(1), names)
        except SyntaxError:
            raise ValueError(f"{code!r} cannot be read. Put an odd name in backticks") from None
        if len(names) != 1:
            raise ValueError(f"{code!r} must name one question. Write a product as a:b")
        return cls(names.pop(), code)

    @property
    def is_plain(self) -> bool:
        """Whether it is the question as it stands."""
        return _name(ast.parse(self.code, mode="eval").body) is not None

    @property
    def is_categorical(self) -> bool:
        """Whether each answer is to have an effect of its own."""
        return _called(ast.parse(self.code, mode="eval").body) in AS_CATEGORIES

    def columns(self, numbers: Floats, counts: Floats, names: set[str] | None = None) -> Floats:
        """Return its values, by number and column. `counts` say how many gave each number.

        Its question is added to `names`.
        """
        node, degree = ast.parse(self.code, mode="eval").body, 1
        match node:
            case ast.Call(args=[inner, *_]) if _called(node) in AS_CATEGORIES:
                node = inner
            case ast.Call(args=[inner, ast.Constant(value=int(power))]) if _called(node) == "poly":
                node, degree = inner, power
        if not 1 <= degree <= MOST_DEGREE:
            raise ValueError(f"The degree of {self.code!r} must be from 1 to {MOST_DEGREE}")
        with np.errstate(all="ignore"):
            values = _value(node, numbers, counts, set() if names is None else names) + 0 * numbers
            values = values - values.mean() if degree > 1 else values
            return np.asarray(values[:, None] ** np.arange(1, degree + 1))


@dataclass(frozen=True)
class Formula:
    """An outcome, and terms that are each a product of factors."""

    outcome: Factor
    terms: tuple[tuple[Factor, ...], ...]

    @property
    def predictors(self) -> tuple[str, ...]:
        """The questions in its terms."""
        return tuple(dict.fromkeys(factor.question for term in self.terms for factor in term))

    @property
    def is_additive(self) -> bool:
        """Whether it has main effects alone, of questions as they stand."""
        factors = (self.outcome, *(term[0] for term in self.terms))
        is_plain = all(own.is_plain or own.is_categorical for own in factors)
        return is_plain and all(len(term) == 1 for term in self.terms)


@cache
def parse(text: str) -> Formula:
    """Read a formula, as R or statsmodels would write it."""
    import patsy

    if "~" not in text:
        raise ValueError("Write the outcome, a ~ and the terms, as in y ~ a * b")
    if len(text) > LONGEST or _size(text) > MOST_TERMS**2:
        raise ValueError(f"The formula is too long. The limit is {MOST_TERMS} terms")
    quoted = re.sub(
        r"""`([^`]*)`|("[^"]*"|'[^']*')|\^""",
        lambda m: m[2] or ("**" if m[1] is None else f"Q({m[1]!r})"),
        text,
    )
    try:
        quoted = quoted.replace("as.factor(", "factor(")
        model = patsy.ModelDesc.from_formula(quoted)
    except (patsy.PatsyError, RecursionError, SyntaxError) as error:
        raise ValueError(f"It is no formula: {getattr(error, 'message', 'check it')}") from None
    outcomes, terms = (
        [tuple(Factor.read(own.code) for own in term.factors) for term in side if term.factors]
        for side in (model.lhs_termlist, model.rhs_termlist)
    )
    if [len(term) for term in outcomes] != [1] or not 0 < len(terms) <= MOST_TERMS:
        raise ValueError(f"Write one outcome and up to {MOST_TERMS} terms, as in y ~ a * b")
    formula = Formula(outcomes[0][0], tuple(terms))
    if formula.outcome.question in formula.predictors:
        raise ValueError(f"{formula.outcome.question!r} is on both sides")
    return formula


def _size(text: str) -> float:
    """Bound the terms of a formula's crossings, which double with each, before expanding them."""
    powers = map(float, re.findall(r"\)\s*(?:\*\*|\^)\s*(\d+)", text))
    crossings = max(part.replace("**", "").count("*") for part in text.split("+"))
    return float(
        max(2.0 ** min(crossings, 99), (text.count("+") + 1) ** min(max(powers, default=1), 9))
    )


def _called(node: ast.expr) -> str | None:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None


def _name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Call) and _called(node) == "Q" and len(node.args) == 1:
        return str(node.args[0].value) if isinstance(node.args[0], ast.Constant) else None
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else None


def _value(node: ast.expr, numbers: Floats, counts: Floats, names: set[str]) -> Any:
    if (name := _name(node)) is not None:
        names.add(name)
        return numbers
    value = partial(_value, numbers=numbers, counts=counts, names=names)
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return np.float64(number)
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](value(operand))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](value(left), value(right))
        case ast.Call(args=[argument], keywords=[]) if _called(node) in FUNCTIONS:
            return FUNCTIONS[str(_called(node))](value(argument))
        case ast.Call(args=[argument], keywords=[]) if _called(node) in CENTRING:
            shares, values = counts / counts.sum(), value(argument) + 0 * numbers
            centred = values - shares @ values
            return centred if _called(node) == "center" else centred / np.sqrt(shares @ centred**2)
    known = ", ".join([*FUNCTIONS, *CENTRING, "poly", *AS_CATEGORIES])
    raise ValueError(f"{ast.unparse(node)!r} cannot be kept. Use arithmetic, and {known}")

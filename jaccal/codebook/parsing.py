"""Read a rule's SQL into a formula. SQLGlot parses it, and only what is listed here is taken."""

import math
import re
from functools import lru_cache
from typing import Any

from jaccal.codebook.formula import CONDITIONS, Formula
from jaccal.codebook.strict import listed
from jaccal.errors import brief

MOST_RULES, LONGEST, DEEPEST = 10_000, 20_000, 60
# By SQLGlot's name: the operator, and the keys of its operands.
UNARY, BINARY = ("this",), ("this", "expression")
ARITHMETIC = {
    **{name: (name, UNARY) for name in ("abs", "floor", "ceil", "sqrt", "ln", "exp")},
    **{name: (name, ("this", "expressions")) for name in ("least", "greatest")},
    "neg": ("negative", UNARY),
    "mul": ("*", BINARY),
    "div": ("/", BINARY),
    "mod": ("%", BINARY),
    "pow": ("power", BINARY),
    "round": ("round", ("this", "decimals")),
    "eq": ("=", BINARY),
    "lt": ("<", BINARY),
    "lte": ("<=", BINARY),
    "gt": ("<", BINARY[::-1]),
    "gte": ("<=", BINARY[::-1]),
}
_NO_ELSE = Formula.of("constant", math.nan)
ALLOWED = (
    "A rule may use + - * / %, = <> < <= > >=, BETWEEN, IN, AND, OR, NOT, CASE, and the functions "
    "abs, ceil, exp, floor, greatest, least, ln, power, round and sqrt"
)


def condition(text: str) -> Formula:
    """Read a rule. Its leaves hold questions' names, numbers and texts."""
    return _truth(_parsed(text))


def value(text: str) -> Formula:
    """Read a derived question's formula."""
    return _value(_parsed(text))


def quoted(name: str) -> str:
    """Write a question's name so that it is read back as one."""
    try:
        is_plain = re.fullmatch(r"\w+", name) and _parsed(f"{name} + {name}").questions == (name,)
    except ValueError:
        is_plain = False
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))


@lru_cache(maxsize=2 * MOST_RULES)
def _parsed(text: str) -> Formula:
    import sqlglot  # It takes a while to import, and most codebooks have no rule.

    if len(text) > LONGEST:
        raise ValueError(f"It has {len(text):,} characters, and the limit is {LONGEST:,}")
    try:
        formula = _read(sqlglot.parse_one(text, into=sqlglot.exp.Condition), 0)
    except RecursionError:
        raise ValueError("It is nested too deeply") from None
    except sqlglot.errors.SqlglotError as error:
        near = next((e["highlight"] for e in getattr(error, "errors", ()) if e["highlight"]), "")
        where = f", near {brief(near)!r}" if near else ""
        raise ValueError(
            f"It cannot be read as SQL{where}. Put a name in "
            "double quotes if it has spaces or is a word of SQL, and text in single quotes"
        ) from None
    if not formula.questions:
        raise ValueError("It names no question. Single quotes make text, and double ones a name")
    return formula


def _read(node: Any, depth: int) -> Formula:
    if depth > DEEPEST:
        raise RecursionError

    def read(*keys: str) -> list[Formula]:
        if any(own and own is not True for key, own in node.args.items() if key not in keys):
            raise _unlisted(node)
        operands = (node.args.get(key) or [] for key in keys)
        return [_read(part, depth + 1) for operand in operands for part in listed(operand)]

    def values(*keys: str) -> list[Formula]:
        return list(map(_value, read(*keys)))

    match node.key:
        case "column" if all(part.key == "identifier" for part in node.parts):
            return Formula.of("question", ".".join(part.name for part in node.parts))
        case "literal" if node.is_string or math.isfinite(float(node.name)):
            return Formula.of("constant", node.name if node.is_string else float(node.name))
        case "boolean":
            return Formula.of("constant", str(node.this).lower())
        case "paren":
            return read("this")[0]
        case "add" | "sub":
            return _sum(node, depth)
        case "and" | "or":
            parts = node.flatten(unnest=False)
            return Formula.of(node.key, *(_truth(_read(part, depth + 1)) for part in parts))
        case "not":
            return Formula.of("not", _truth(read("this")[0]))
        case "neq":
            return Formula.of("not", Formula.of("=", *values(*BINARY)))
        case "between" if not node.args.get("symmetric"):
            own, low, high = values("this", "low", "high")
            return Formula.of("and", Formula.of("<=", low, own), Formula.of("<=", own, high))
        case "in" if node.expressions:
            own, *others = values("this", "expressions")
            return Formula.of("or", *(Formula.of("=", own, other) for other in others))
        case "case":
            return _case(node, depth)
        case key if key in ARITHMETIC:
            return Formula.of(ARITHMETIC[key][0], *values(*ARITHMETIC[key][1]))
    raise _unlisted(node)


def _sum(node: Any, depth: int) -> Formula:
    """Read a run of terms in a loop, as a total may have more parts than Python has stack."""
    terms = []
    while node.key in ("add", "sub"):
        term = _value(_read(node.expression, depth + 1))
        terms.append(Formula.of("negative", term) if node.key == "sub" else term)
        node = node.this
    return Formula.of("+", _value(_read(node, depth + 1)), *reversed(terms))


def _case(node: Any, depth: int) -> Formula:
    otherwise, branches = node.args.get("default"), node.args["ifs"]
    depth += len(branches)
    formula = _read(otherwise, depth) if otherwise else _NO_ELSE
    for branch in reversed(branches):
        when = _read(branch.this, depth)
        if node.this:
            when = Formula.of("=", _value(_read(node.this, depth)), _value(when))
        then = _read(branch.args["true"], depth)
        formula = Formula.of("if", _truth(when), _value(then), _value(formula))
    return formula


def _truth(formula: Formula) -> Formula:
    """Require a condition. A CASE holds if the branch taken does, or if no branch is taken."""
    if formula.operator == "if":
        when, then, otherwise = formula.operands
        first = Formula.of("or", Formula.of("not", when), _truth(then))
        if otherwise is _NO_ELSE:
            return first
        return Formula.of("and", first, Formula.of("or", when, _truth(otherwise)))
    if formula.operator == "indicator":
        return _truth(formula.operands[0])
    if formula.operator not in CONDITIONS:
        raise ValueError("It must compare something, as `onset <= age` does")
    return formula


def _value(formula: Formula) -> Formula:
    """Count a condition as 1 or 0."""
    return Formula.of("indicator", formula) if formula.operator in CONDITIONS else formula


def _unlisted(node: Any) -> ValueError:
    message = f"{brief(node.sql())!r} is not allowed."
    if node.key in ("is", "coalesce", "null"):
        message += " A rule never sees a blank: use `asked_if`."
    return ValueError(f"{message} {ALLOWED}")

"""Write a questionnaire's calculation, or its constraint between answers, as a codebook's SQL."""

from collections.abc import Callable

from lark import Token, Tree

from jaccal.codebook import parsing
from jaccal.questionnaires.expressions import Node, name_of, parsed

OPERATORS = {"div": "/", "mod": "%", "==": "=", "!=": "<>"}
FUNCTIONS = {name: name for name in ("abs", "exp", "round", "sqrt")}
FUNCTIONS |= {"pow": "power", "log": "ln", "min": "least", "max": "greatest"}
# These functions give a blank if an argument is blank.
STRICT = {"abs", "exp", "round", "sqrt", "pow", "log", "number", "int"}


def _as_sql(text: str, read: Callable[[str], object], own: str = "") -> str:
    """Return an expression as SQL with every name in quotes, or "" if `read` refuses that."""
    try:
        read(sql := _written(parsed(text), own))
    except (ValueError, RecursionError):
        return ""
    return sql


def calculation(text: str) -> str:
    """Translate what a question is calculated as."""
    return _as_sql(text, parsing.value)


def ignores_blanks(text: str) -> bool:
    """Whether a calculation may give a value although one of its sources is blank."""
    try:
        nodes = list(parsed(text).iter_subtrees())
    except (ValueError, RecursionError):
        return False
    calls = {str(node.children[0]).lower() for node in nodes if node.data == "call"}
    return not STRICT.issuperset(calls) or any(node.data == "comparison" for node in nodes)


def constraint(text: str, own: str) -> str:
    """Translate a constraint, if it is about other answers too."""
    sql = _as_sql(text, parsing.condition, own)
    return sql if sql and {*parsing.condition(sql).questions} > {own} else ""


def _written(node: Node, own: str) -> str:
    def inner(part: Node) -> str:
        is_whole = part.data in ("reference", "constant", "call")
        return _written(part, own) if is_whole else f"({_written(part, own)})"

    match node:
        case Tree("reference", _) if name_of(node, own):
            return f'"{name_of(node, own)}"'
        case Tree("constant", [Token(type="NUMBER") as token]):
            return str(token)
        case Tree("constant", [str(token)]) if not {*token[1:-1]} & {"'", '"'}:
            return f"'{token[1:-1]}'"
        case Tree("either" | "every" as kind, parts):
            return (" OR " if kind == "either" else " AND ").join(map(inner, parts))
        case Tree("comparison" | "arithmetic", [first, *rest]):
            words = [inner(first)]
            for operator, operand in zip(rest[::2], map(inner, rest[1::2]), strict=True):
                if operator == "^":
                    words[-1] = f"power({words[-1]}, {operand})"
                else:
                    words += [OPERATORS.get(str(operator), str(operator)), operand]
            return " ".join(words)
        case Tree("call", [function, *arguments]):
            return _called(str(function).lower(), list(map(inner, arguments)))
    raise ValueError("It has no SQL")


def _called(function: str, arguments: list[str]) -> str:
    match function, arguments:
        case ("number", [only]) | ("coalesce", [only, "0"]):  # See `ignores_blanks`.
            return only
        case "int", [only]:
            return f"CASE WHEN {only} < 0 THEN ceil({only}) ELSE floor({only}) END"
        case "not", [only]:
            return f"(NOT {only})"
        case "selected", [asked, code]:
            return f"({asked} = {code})"
        case "if", [when, then, otherwise]:
            return f"CASE WHEN {when} THEN {then} ELSE {otherwise} END"
        case "sum", [_, _, *_]:  # Of a single question, it runs over a repeat group.
            return f"({' + '.join(arguments)})"
        case "mean", [_, _, *_]:
            return f"(({' + '.join(arguments)}) / {len(arguments)})"
        case name, _ if name in FUNCTIONS and (arguments[1:] or name not in ("min", "max")):
            return f"{FUNCTIONS[name]}({', '.join(arguments)})"
    raise ValueError("It has no SQL")

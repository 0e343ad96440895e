"""Parse the expressions of XLSForms and of REDCap, which differ in little but their references."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

from lark import Lark, Tree
from lark.exceptions import LarkError

from jaccal.questionnaires import logic
from jaccal.questionnaires.logic import TRUE, UNKNOWN, Logic

LONGEST = 5000
GRAMMAR = r"""
    ?either: every (_OR every)*
    ?every: comparison (_AND comparison)*
    ?comparison: arithmetic (COMPARER arithmetic)?
    ?arithmetic: atom (OPERATOR atom)*
    ?atom: "(" either ")" | call | constant | reference
    call: NAME "(" (either ("," either)*)? ")"
    constant: NUMBER | TEXT
    reference: XLSFORM | REDCAP | OWN

    _OR.2: /or\b/i
    _AND.2: /and\b/i
    COMPARER: /<=|>=|<>|!=|==?|<|>/
    OPERATOR: /[-+*\/^]|(div|mod)\b/
    NAME: /[A-Za-z][\w:-]*/
    NUMBER.2: /-?(\d+\.?\d*|\.\d+)/
    TEXT: /'[^']*'|"[^"]*"/
    XLSFORM: /\$\{[^}]+\}/
    REDCAP: /(\[[^\]]+\])+/
    OWN: "."
    %ignore /\s+/
"""
STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
REDCAP_BOX = re.compile(r"\[(\w+)\((.+)\)\]")  # As in [field(code)].
SPELT = {"<>": "!=", "==": "="}
MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}

Node = Any  # A tree of the grammar, or one of its tokens.


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="either", parser="lalr")


def translate(text: str, own: str = "", multi_selects: Collection[str] = ()) -> Logic:
    """Read an expression, in which a full stop stands for the question `own`."""
    if not text.strip():
        return TRUE
    try:
        return _Reader(own, multi_selects).truth(parsed(text))
    except (ValueError, RecursionError):
        return UNKNOWN


def parsed(text: str) -> Node:
    """Return an expression's tree, or raise a `ValueError`."""
    if len(text) >= LONGEST:
        raise ValueError("It is too long")
    try:
        return _parser().parse(text.translate(STRAIGHT_QUOTES))
    except LarkError as error:
        raise ValueError(error) from None


def name_of(node: Node, own: str) -> str:
    """Return the question that a node names, or "". REDCap's `[event][field]` names none."""
    if node.data != "reference":
        return ""
    if (token := str(node.children[0])) == ".":
        return own
    match = re.fullmatch(r"\$\{\s*([\w.-]+)\s*\}|\[([\w-]+)\]", token)
    return (match[1] or match[2]) if match else ""


def references(text: str) -> tuple[str, ...]:
    """Return the names of the questions that an expression reads."""
    return tuple(dict.fromkeys(re.findall(r"(?:\$\{|\[)([\w.-]+)[}(\]]", text)))


@dataclass(frozen=True)
class _Reader:
    own: str
    multi_selects: Collection[str]

    def truth(self, node: Node) -> Logic:
        match node:
            case Tree("either" | "every" as kind, parts):
                return (logic.either if kind == "either" else logic.every)(map(self.truth, parts))
            case Tree("comparison", [Tree("constant", [value]), comparer, other]):
                mirrored = MIRRORED.get(str(comparer), str(comparer))
                return self._compared(other, mirrored, _bare(value))
            case Tree("comparison", [other, comparer, Tree("constant", [value])]):
                return self._compared(other, str(comparer), _bare(value))
            case Tree("call", ["not", inner]):
                return ~self.truth(inner)
            case Tree("call", ["true" | "false" as word]):
                return TRUE if word == "true" else ~TRUE
            case Tree("call", ["selected", asked, Tree("constant", [value])]) if self._name(asked):
                return logic.chose(self._name(asked), _bare(value))
        return logic.compare(self._name(node), "!=", "") if self._name(node) else UNKNOWN

    def _compared(self, node: Node, comparer: str, value: str) -> Logic:
        comparer = SPELT.get(comparer, comparer)
        match node:
            case Tree("call", ["count-selected", asked]) if self._name(asked):
                return logic.compare(self._name(asked), comparer, value, ticks=True)
            case Tree("call", ["string-length", asked]) if value == "0":
                if comparer in ("=", ">", "!="):
                    return self._compared(asked, "=" if comparer == "=" else "!=", "")
            case Tree("call", ["int" | "number", asked]) if comparer in logic.ENDS:
                return self._compared(asked, comparer, value)
            case Tree("reference", [token]) if box := REDCAP_BOX.fullmatch(str(token)):
                if value not in ("0", "1") or comparer not in ("=", "!="):
                    return UNKNOWN
                ticked = logic.chose(box[1], box[2])
                return ticked if (value == "1") == (comparer == "=") else ~ticked
            case _ if self._name(node) in self.multi_selects and value:
                same = logic.whole(self._name(node), value.split())
                # Several options must also come in that order, which a set of ticks has lost.
                same = logic.every([same, UNKNOWN]) if value.split()[1:] else same
                return {"=": same, "!=": ~same}.get(comparer, UNKNOWN)
        return logic.compare(self._name(node), comparer, value) if self._name(node) else UNKNOWN

    def _name(self, node: Node) -> str:
        return name_of(node, self.own)


def _bare(constant: Node) -> str:
    return str(constant[1:-1] if constant[0] in "'\"" else constant)

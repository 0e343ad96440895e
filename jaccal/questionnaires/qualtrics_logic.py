"""Who reaches each question of a Qualtrics survey, by its branches, skips and display logic."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from jaccal.codebook.conditions import Match
from jaccal.questionnaires import logic
from jaccal.questionnaires.items import Stated, plain
from jaccal.questionnaires.logic import TRUE, UNKNOWN, Logic

Payload = dict[str, Any]
COMPARERS = {
    "EqualTo": "=",
    "NotEqualTo": "!=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
    "Empty": "=",
    "NotEmpty": "!=",
}


def by_id(members: Any) -> Payload:
    """Return a collection as an object. Qualtrics writes one whose keys run from 0 as a list."""
    if isinstance(members, list):
        return {str(place): member for place, member in enumerate(members) if member}
    return members if isinstance(members, dict) else {}


def codes(question: Payload) -> dict[str, str]:
    """Return what an export holds for each id of a choice or, in a grid, of an answer."""
    ids = by_id(question.get("Answers")) or by_id(question.get("Choices"))
    return {id_: str(by_id(question.get("RecodeValues")).get(id_, id_)) for id_ in ids}


def both(first: Stated, second: Stated) -> Stated:
    """Join two conditions, and their texts."""
    texts = dict.fromkeys(filter(None, [first[1], second[1]]))
    return logic.every([first[0], second[0]]), "; ".join(texts)


@dataclass(frozen=True)
class Routing:
    """A survey's questions and blocks, by id."""

    questions: dict[str, Payload]
    blocks: dict[str, Payload]
    _ways: dict[str, list[Stated]] = field(default_factory=lambda: defaultdict(list))

    def reached(self, flow: Payload) -> dict[str, Stated]:
        """Return who reaches each question, wherever in the flow its block stands."""
        self._walk(flow, (TRUE, ""))
        by_question = {}
        for id_, ways in self._ways.items():
            # A way that cannot be translated does no harm if it lets nobody else in.
            sure = [(way, text) for way, text in ways if way.is_exact]
            reach, surely = (logic.either(way for way, _ in own) for own in (ways, sure))
            reach, ways = (surely, sure) if surely.true == reach.true else (reach, ways)
            text = "; or ".join(dict.fromkeys(text for _, text in ways))
            by_question[id_] = (TRUE, "") if reach == TRUE else (reach, text)
        return by_question

    def displayed(self, shown: Payload, key: str = "DisplayLogic") -> Stated:
        """Read a piece of logic. Within a group and between groups, "and" binds first."""
        groups = [(_is_or(g), [*_numbered(g)]) for g in _numbered(shown.get(key))]
        within = [
            (is_or, _chained([(_is_or(part), self._test(part)) for part in parts]))
            for is_or, parts in groups
        ]
        text = " ".join(plain(part.get("Description")) for _, parts in groups for part in parts)
        return _chained(within), text

    def _walk(self, element: Payload, reach: Stated) -> Stated:
        """Follow a part of the flow. Return who has not ended the survey in it."""
        if element.get("Type") == "EndSurvey":
            return ~TRUE, "the survey ends"
        if element.get("ID") in self.blocks:
            return self._block(self.blocks[element["ID"]], reach)
        enters, inner = self.displayed(element, "BranchLogic"), element.get("Flow") or []
        is_random = element.get("Type") == "BlockRandomizer"
        if is_random and int(element.get("SubSet") or 0) < len(inner):
            enters = UNKNOWN, "a random choice of blocks"
        stays: Stated = TRUE, ""
        for part in inner:
            stays = both(stays, self._walk(part, both(both(reach, enters), stays)))
        if stays[0] == TRUE:
            return stays
        return logic.either([~enters[0], stays[0]]), f"{enters[1]}, {stays[1]}".strip(", ")

    def _block(self, block: Payload, reach: Stated) -> Stated:
        jumps: list[tuple[str, Stated]] = []  # Where to, and who does not take it.
        for element in block.get("BlockElements") or ():
            if (id_ := element.get("QuestionID")) not in self.questions:
                continue
            jumps, here = [jump for jump in jumps if jump[0] != id_], reach
            for _, staying in jumps:
                here = both(here, staying)
            self._ways[id_].append(here)
            taken = ~TRUE  # Of a question's skips, the first that holds is followed.
            for skip in element.get("SkipLogic") or ():
                test = self._test(skip)
                staying = logic.either([~test, taken]), plain(skip.get("Description"))
                jumps.append((skip["SkipToDestination"], staying))
                taken = logic.either([taken, test])
        stays: Stated = TRUE, ""
        for destination, staying in jumps:
            stays = both(stays, staying) if destination == "ENDOFSURVEY" else stays
        return stays

    def _test(self, part: Payload) -> Logic:
        operator = part.get("Operator") or part.get("Condition") or ""
        left = part.get("LeftOperand") or part.get("Locator") or ""
        right = part.get("RightOperand", part.get("Value", ""))
        value = "" if operator.endswith("Empty") else str(right)
        if part.get("LogicType") == "EmbeddedField" and operator in COMPARERS:
            return logic.compare(left, COMPARERS[operator], value)
        locator = re.fullmatch(r"q://([^/]+)/(\w+)(?:/(\w+))?(?:/(\w+))?", left)
        if not locator or locator[1] not in self.questions:
            return UNKNOWN
        id_, what, first, second = locator.groups()
        question = self.questions[id_]
        if what == "SelectableChoice" and operator in ("Selected", "NotSelected"):
            name, choice = (f"{id_}_{first}", second) if second else (id_, first)
            chosen = logic.chose(name, codes(question).get(choice, choice))
            return chosen if operator == "Selected" else ~chosen
        if what in ("QuestionDisplayed", "ChoiceDisplayed") and operator.endswith("Displayed"):
            if by_id(question.get("Choices")).get(first, {}).get("DisplayLogic"):
                return UNKNOWN
            is_always = (TRUE, "") in self._ways.get(id_, ()) and not question.get("DisplayLogic")
            shown = TRUE if is_always else logic.test(id_, Match(answered=True))
            return shown if operator == "Displayed" else ~shown
        if operator not in COMPARERS:
            return UNKNOWN
        if what == "SelectedChoicesCount":
            return logic.compare(id_, COMPARERS[operator], value, ticks=True)
        if what.endswith("EntryValue") and question["QuestionType"] != "MC":
            return logic.compare(f"{id_}_{first}" if first else id_, COMPARERS[operator], value)
        return UNKNOWN


def _numbered(members: Any) -> list[Payload]:
    keyed = by_id(members)
    return [keyed[key] for key in sorted(filter(str.isdecimal, keyed), key=int)]


def _is_or(part: Payload) -> bool:
    # The misspelling is Qualtrics' own.
    return bool(part.get("Type") == "ElseIf" or part.get("Conjuction") == "Or")


def _chained(parts: list[tuple[bool, Logic]]) -> Logic:
    runs: list[list[Logic]] = [[]]
    for is_or, part in parts:
        if is_or and runs[-1]:
            runs.append([])
        runs[-1].append(part)
    return logic.either(map(logic.every, runs))

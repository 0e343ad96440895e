"""A questionnaire's logic as a tree, and as much of it as conditions can say."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from jaccal.codebook.conditions import ALWAYS, NEVER, Match, Rule, TooTangled, all_of, any_of

ENDS = {"<": "below", "<=": "max", ">": "above", ">=": "min"}


@dataclass(frozen=True)
class Logic:
    """A rule that holds wherever this may be true, and one that holds wherever it may be false.

    They overlap where something is unknown, such as the respondent's device. So what is left of a
    rule that cannot be translated whole never routes past anybody who was asked.
    """

    true: Rule
    false: Rule
    is_exact: bool = True

    def __invert__(self) -> "Logic":
        """Return the opposite."""
        return Logic(self.false, self.true, self.is_exact)


TRUE, UNKNOWN = Logic(ALWAYS, NEVER), Logic(ALWAYS, ALWAYS, is_exact=False)


def test(name: str, match: Match) -> Logic:
    """Return a test of one question."""
    return Logic(({name: match},), ({name: ~match},))


def chose(name: str, code: str) -> Logic:
    """Return the test that a question has some answer, or has it among its ticks."""
    return test(name, Match(levels=(code,)))


def whole(name: str, options: list[str]) -> Logic:
    """Return the test that a multi-select has some options and no others."""
    no_others = test(name, Match(ticked=Match(max=len(options))))
    return every([*(chose(name, option) for option in options), no_others])


def compare(name: str, operator: str, value: str, *, ticks: bool = False) -> Logic:
    """Compare an answer, or how many options it ticks, with a constant. "" stands for a blank."""
    if operator == "!=":
        return ~compare(name, "=", value, ticks=ticks)
    if operator == "=" and not ticks:
        if value:
            return chose(name, value)
        # A gap that is filled passes both tests: it is blank in the file, and answered.
        return Logic(({name: Match(blank=True)},), ({name: Match(answered=True)},))
    try:
        if not math.isfinite(float(value)):
            return UNKNOWN
        ends = [ENDS[operator]] if operator in ENDS else ["min", "max"]
        match = Match.model_validate(dict.fromkeys(ends, float(value)))
    except ValueError:
        return UNKNOWN
    return test(name, Match(ticked=match) if ticks else match)


def every(parts: Iterable[Logic]) -> Logic:
    """Return what holds where all the parts do."""
    parts, rules = list(parts), list[Rule | None]()
    for combine, sides in (all_of, [p.true for p in parts]), (any_of, [p.false for p in parts]):
        try:
            rules.append(combine(sides))
        except TooTangled:
            rules.append(None)
    if rules[0] == NEVER:  # What is unknown then makes no difference.
        return ~TRUE
    true, false = (ALWAYS if rule is None else rule for rule in rules)
    return Logic(true, false, None not in rules and all(part.is_exact for part in parts))


def either(parts: Iterable[Logic]) -> Logic:
    """Return what holds where any of the parts does."""
    return ~every(~part for part in parts)

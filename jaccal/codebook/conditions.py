"""Conditions on answers: what they say, how they combine, and how they read in words."""

import operator
from collections.abc import Iterable, Iterator
from datetime import date
from functools import reduce
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from jaccal.codebook.strict import Strict, Texts, listed

MOST_WAYS = 64  # Of meeting one rule. Beyond that it is too tangled to write out.
ENDS = {"min": "at least", "above": "above", "max": "at most", "below": "below"}
DATED_ENDS = {"min": "on or after", "above": "after", "max": "on or before", "below": "before"}
WITHIN = {"min": operator.ge, "above": operator.gt, "max": operator.le, "below": operator.lt}


class Match(Strict):
    """Those of a question's answers among `levels` or in a range that pass the other keys."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    levels: Texts = ()
    min: float | date | None = None
    max: float | date | None = None
    above: float | date | None = None
    below: float | date | None = None
    answered: bool | None = None  # False holds where the question did not apply.
    blank: Literal[True] | None = None  # It also holds for a gap in the file: alone, for no answer.
    ticked: "Match | None" = None  # A test of the number of options ticked.
    unless: "Match | None" = Field(default=None, alias="not")  # Also holds where it did not apply.
    all: Annotated[tuple["Match", ...], BeforeValidator(listed)] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Match) else {"levels": value}

    @property
    def given(self) -> dict[str, Any]:
        """The keys that say something."""
        return {key: value for key, value in self if value not in (None, ())}

    @property
    def is_range(self) -> bool:
        """Whether either end is given."""
        return bool(self.given.keys() & ENDS)

    @property
    def ends(self) -> dict[str, float]:
        """The ends that are given, with a date as the number of its day."""
        ends = ((key, value) for key, value in self.given.items() if key in ENDS)
        return {key: end.toordinal() if isinstance(end, date) else end for key, end in ends}

    @property
    def is_dated(self) -> bool:
        """Whether it, or a test inside it, has a date for an end."""
        return any(isinstance(end, date) for part in self.walk() for end in part.given.values())

    @property
    def is_only_blank(self) -> bool:
        """Whether it asks that the file have no answer, whatever is filled in."""
        return self.given.keys() == {"blank"}

    @property
    def if_skipped(self) -> bool:
        """Whether it holds for a respondent to whom the question did not apply."""
        if self.levels or self.is_range or self.answered:
            return False
        parts = [part.if_skipped for part in self.all]
        parts += [self.ticked.counts(0)] if self.ticked else []
        return all(parts) and not (self.unless and self.unless.if_skipped)

    @property
    def is_impossible(self) -> bool:
        """Whether it asks for levels that it also rules out."""
        parts = (self, *self.all)
        barred = (part.unless for part in parts if part.unless)
        ruled_out = {level for b in barred if b.given.keys() == {"levels"} for level in b.levels}
        return any(p.levels and not p.is_range and ruled_out.issuperset(p.levels) for p in parts)

    def counts(self, number: Any) -> Any:
        """Whether a number, or each of an array's, lies in the range."""
        inside = number == number  # NaN lies in none.
        for key, end in self.ends.items():
            inside &= WITHIN[key](number, end)
        return inside

    def walk(self) -> Iterator["Match"]:
        """Yield it, and every test of answers inside it."""
        yield self
        for part in filter(None, (self.unless, *self.all)):
            yield from part.walk()

    def __invert__(self) -> "Match":
        """Return the opposite."""
        if self.unless and len(self.given) == 1:
            return self.unless
        if self.given.keys() == {"answered"}:
            return Match(answered=not self.answered)
        return Match.model_validate({"not": self})

    def __and__(self, other: "Match") -> "Match":
        """Return what holds where both do."""
        ours, theirs = self.given, other.given
        if ours.keys() == theirs.keys() == {"unless"} and (either := (~self).joined(~other)):
            return ~either
        either_or = (self.levels or other.levels) and (self.is_range or other.is_range)
        keys_clash = either_or or ours.keys() & theirs.keys() or self.blank or other.blank
        if self == other or not keys_clash:
            return Match.model_validate(ours | theirs)
        first = self.all if ours.keys() == {"all"} else (self,)
        second = other.all if theirs.keys() == {"all"} else (other,)
        return Match(all=tuple(dict.fromkeys(first + second)))

    def joined(self, other: "Match") -> "Match | None":
        """Return what holds where either does, if one list of levels and one range can say it."""
        plain = {*self.given, *other.given} <= {"levels", *ENDS}
        if not plain or (self.is_range and other.is_range):
            return None
        levels = tuple(dict.fromkeys(self.levels + other.levels))
        return Match.model_validate(self.given | other.given | {"levels": levels})

    def in_words(self) -> str:
        """Finish the sentence "The answer is ..."."""
        ends = " and ".join(
            f"{DATED_ENDS[key]} {end}" if isinstance(end, date) else f"{ENDS[key]} {end:.15g}"
            for key in ENDS
            if (end := self.given.get(key)) is not None
        )
        parts = [" or ".join(filter(None, [*map(repr, self.levels), ends]))]
        parts += [] if self.answered is None else ["answered" if self.answered else "not asked"]
        parts += [f"ticked {self.ticked.in_words()} times"] if self.ticked else []
        if self.unless:
            inner = self.unless.in_words()
            is_compound = " or " in inner or " and " in inner
            parts.append(f"not ({inner})" if is_compound else f"not {inner}")
        said = " and ".join(filter(None, [*parts, *(part.in_words() for part in self.all)]))
        if self.blank:
            return f"{said} or blank" if said else "blank"
        return said

    def as_data(self) -> Any:
        """Return it as a codebook would give it."""
        if self.given.keys() == {"levels"}:
            return list(self.levels)

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(plain, value))
            whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
            return value.as_data() if isinstance(value, Match) else int(value) if whole else value

        return {key.replace("unless", "not"): plain(value) for key, value in self.given.items()}


Condition = dict[str, Match]
"""Holds when every question named has a matching answer."""
Rule = tuple[Condition, ...]
"""Holds when any of its conditions does."""

ALWAYS: Rule = ({},)
NEVER: Rule = ()


class TooTangled(ValueError):
    """A rule has too many ways to be met."""


def any_of(rules: Iterable[Rule]) -> Rule:
    """Return the rule that holds where any of some does."""
    ways: list[Condition] = []
    for condition in (condition for rule in rules for condition in rule):
        is_covered = any(other.items() <= condition.items() for other in ways)
        if is_covered or any(match.is_impossible for match in condition.values()):
            continue
        ways = [other for other in ways if not condition.items() <= other.items()]
        for place, other in enumerate(ways):
            if joined := _joined(other, condition):
                ways[place] = joined
                break
        else:
            ways.append(condition)
        if len(ways) > MOST_WAYS:
            raise TooTangled
    return tuple(ways)


def all_of(rules: Iterable[Rule]) -> Rule:
    """Return the rule that holds where all of some do."""

    def both(first: Rule, second: Rule) -> Rule:
        pairs = product(first, second)
        return any_of((a | b | {q: a[q] & b[q] for q in a if q in b},) for a, b in pairs)

    return reduce(both, rules, ALWAYS)


def opposite(rule: Rule) -> Rule:
    """Return the rule that holds where one does not."""
    return all_of(tuple({q: ~match} for q, match in condition.items()) for condition in rule)


def in_words(rule: Rule) -> str:
    """Finish the sentence "It holds if ..."."""
    return ", or if ".join(
        " and ".join(f"{name!r} is {match.in_words()}" for name, match in condition.items())
        for condition in rule
    )


def _joined(first: Condition, second: Condition) -> Condition | None:
    """Write two conditions as one, if they differ only in one question's levels."""
    if first.keys() != second.keys():
        return None
    name, *more = [name for name in first if first[name] != second[name]]
    match = None if more else first[name].joined(second[name])
    return first | {name: match} if match else None

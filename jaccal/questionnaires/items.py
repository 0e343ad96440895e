"""What the readers share: from a question's parts to an `Item`."""

import html
import re
from collections.abc import Iterable
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from jaccal.codebook.codebook import Item, QuestionSpec
from jaccal.codebook.conditions import ALWAYS, Match
from jaccal.inference.scales.labels import ranked
from jaccal.questionnaires.logic import TRUE, Logic
from jaccal.survey import spelling
from jaccal.survey.answers import JOINER, Answers
from jaccal.survey.kinds import KINDS
from jaccal.survey.matching import Matcher
from jaccal.survey.table import Column

Choices = dict[str, tuple[str, ...]]
Stated = tuple[Logic, str]  # A condition, and the questionnaire's text for it.
MOST_OPTIONS_TRIED = 40


def plain(text: Any) -> str:
    """Strip a label's markup."""
    return " ".join(html.unescape(re.sub(r"</?[A-Za-z][^>]*>", " ", str(text or ""))).split())


def item(
    name: str,
    kind: str | None,
    labels: Iterable[Any],
    choices: Choices | None = None,
    routing: Stated = (TRUE, ""),
    constraint: Stated = (TRUE, ""),
    more: dict[str, Any] | None = None,
    *,
    blank_is_0: bool = False,
    **described: Any,
) -> Item:
    """Describe a question. `more` holds further keys of its codebook entry."""
    choices, wordings = choices or {}, tuple(filter(None, map(plain, labels)))
    ranks = ranked([own[0] for own in choices.values() if own]) if kind == "nominal" else None
    if ranks and sorted(ranks) in (ranks, ranks[::-1]):
        kind = "ordinal"
    keys: dict[str, Any] = {"kind": kind, "label": wordings[0] if wordings else None}
    lacking = [*described.pop("untranslated", ())]
    if kind != "ignore":
        keys |= {"levels": tuple(choices) or None, **(more or {})}
        keys |= _routing_keys(routing[0], blank_is_0)
        keys |= _constraint_keys(constraint[0], name, kind, list(choices))
        if not routing[0].is_exact:
            lacking.append(("routing", routing[1]))
        is_own = all(condition.keys() <= {name} for condition in constraint[0].true)
        if not (constraint[0].is_exact and is_own):
            lacking.append(("constraint", constraint[1]))
    spec = QuestionSpec(**{key: value for key, value in keys.items() if value is not None})
    return Item(
        name=name,
        spec=spec,
        labels=wordings,
        choices=choices,
        routing=routing[1],
        untranslated=tuple(lacking),
        **described,
    )


def _routing_keys(routing: Logic, blank_is_0: bool) -> dict[str, Any]:
    if not routing.true:  # The form never shows it.
        return {"impute": False}
    shown = tuple({q: _as_shown(m, blank_is_0) for q, m in c.items()} for c in routing.true)
    return {} if shown == ALWAYS else {"asked_if": shown}


def _as_shown(match: Match, blank_is_0: bool) -> Match:
    """Let a test pass for a gap if it does for a skip, as a survey tool sees only a blank."""
    passes = match.if_skipped or (blank_is_0 and match.is_range and match.counts(0))
    is_about_routing = match.answered is not None
    return match.model_copy(update={"blank": True}) if passes and not is_about_routing else match


def _constraint_keys(
    constraint: Logic, name: str, kind: str | None, options: list[str]
) -> dict[str, Any]:
    """Say what a constraint demands of the question's own answer, whatever the others are."""
    tests = [c.get(name) for c in constraint.true if c != {name: Match(blank=True)}]
    if not tests or not all(tests):
        return {}
    valid = reduce(_either, filter(None, tests))
    return _as_ticks(valid, options) if kind == "multi" else {"valid": valid}


def _either(first: Match, second: Match) -> Match:
    return first.joined(second) or ~(~first & ~second)


def _as_ticks(valid: Match, options: list[str]) -> dict[str, Any]:
    """Say a multi-select's constraint as `exclusive` and `max_ticked`, if those mean the same."""
    if not 1 < len(options) <= MOST_OPTIONS_TRIED:
        return {"valid": valid}
    key_of = dict(zip(options, spelling.keys_of(options), strict=True))

    def passes(sets: list[tuple[str, ...]]) -> list[bool]:
        keys = tuple(JOINER.join(map(key_of.__getitem__, ticks)) for ticks in sets)
        answers = Answers(keys, keys, (), np.ones(len(keys), int))
        return list(Matcher(KINDS["multi"], answers, Column(""))(valid).tolist())

    pairs = list(combinations(options, 2))
    combinable = {o for pair, ok in zip(pairs, passes([*pairs]), strict=True) if ok for o in pair}
    exclusive = tuple(option for option in options if option not in combinable)
    rest = [option for option in options if option in combinable]
    runs = [tuple(rest[:size]) for size in range(1, len(rest) + 1)]
    most = sum(passes(runs))
    tried = [*runs, *(ticks for size in (1, 2, 3) for ticks in combinations(options, size))]
    expected = [len(t) == 1 or (len(t) <= most and combinable.issuperset(t)) for t in tried]
    if passes(tried) != expected:
        return {"valid": valid}
    return {"exclusive": exclusive or None, "max_ticked": most if most < len(rest) else None}

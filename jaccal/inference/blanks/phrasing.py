"""Write a region as the simplest condition that says it."""

from functools import reduce

import numpy as np

from jaccal.codebook.conditions import Condition, Match
from jaccal.inference.blanks.gates import SKIP_COST, Tests
from jaccal.inference.blanks.regions import Region
from jaccal.runtime.arrays import Bools
from jaccal.survey import spelling
from jaccal.survey.answers import option_names
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey

MOST_LISTED = 8


def simplest(question: Question, passes: Bools, if_skipped: bool | None) -> Match | None:
    """Say which of a single choice's or a number's answers pass, if few words can.

    `if_skipped` is None where it makes no difference.
    """
    if passes.all() and not if_skipped:
        return Match(answered=True)
    if if_skipped:
        others = simplest(question, ~passes, False)
        return others and ~others
    numbers, (chosen,) = question.answers.numbers, np.nonzero(passes)
    sized = chosen[np.isfinite(numbers[chosen])] if question.kind.is_quantity else chosen[:0]
    keys: dict[str, float] = {}
    if len(sized) > 1 and sized[-1] - sized[0] == len(sized) - 1:
        keys |= {"min": numbers[sized[0]]} if sized[0] or sized[-1] == np.nanargmax(numbers) else {}
        keys |= {"max": numbers[sized[-1]]} if sized[-1] < np.nanargmax(numbers) else {}
        chosen = np.setdiff1d(chosen, sized)
    if len(chosen) > max(MOST_LISTED, (~passes).sum()) and if_skipped is None:
        return simplest(question, passes, True)
    levels = [question.answers.texts[answer].strip() for answer in chosen]
    return Match.model_validate(keys | {"levels": levels}) if passes.any() else None


def condition(survey: Survey, tests: Tests, region: Region, has_skips: Bools) -> Condition:
    """Write a region. `has_skips` says which questions do not apply to everybody."""
    matches = {}
    for place in sorted(set(tests.question[list(region)].tolist())):
        question, own = survey.questions[place], [t for t in region if tests.question[t] == place]
        if question.scale.kind == "multi":
            match = reduce(Match.__and__, (_ticking(survey, tests, test) for test in own))
        else:
            passes = np.all([tests.by_answer(test) for test in own], axis=0)
            if_skipped = bool(tests.is_opposite[own].all()) if has_skips[place] else None
            match = simplest(question, passes, if_skipped) or Match(answered=False)
        matches[question.name] = match
    return matches


def _ticking(survey: Survey, tests: Tests, test: int) -> Match:
    gate = tests.gates[tests.gate[test]]
    if tests.cost[test] == SKIP_COST:
        match = Match(answered=True)
    elif gate.option is None:
        least, most = tests.span(test)
        ends = {"min": least} if least > gate.code_of.min() else {}
        ends |= {"max": most} if most < gate.ordered - 1 else {}
        match = Match(answered=True, ticked=Match.model_validate(ends or {"min": 0}))
    else:
        name = survey.questions[gate.question].name
        spec = survey.codebook.questions[name]
        shown = (*option_names(name, spec), *(spec.levels or ()))
        by_key = dict(zip(spelling.keys_of(shown), shown, strict=True))
        match = Match(levels=(by_key.get(gate.option, gate.option),))
    return ~match if tests.is_opposite[test] else match

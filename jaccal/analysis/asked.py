"""Say who was asked a question, in the words of its gates' labels."""

from itertools import compress

import numpy as np

from jaccal.codebook import conditions
from jaccal.codebook.conditions import Match, Rule, TooTangled
from jaccal.errors import brief
from jaccal.survey.matching import Matcher
from jaccal.survey.survey import Survey

MOST_LISTED, MOST_WAYS = 6, 3


def in_words(survey: Survey, name: str) -> str:
    """Finish the sentence "Asked if ...", or return nothing if no such rule is known."""
    if name not in survey.numbers:
        return ""
    rule = survey.codebook.questions[name].conditions or _learnt(survey, name)
    ways = (" and ".join(_term(survey, *term) for term in way.items()) for way in rule)
    return ", or if ".join(ways)


def _learnt(survey: Survey, name: str) -> Rule:
    """Return routing that the blanks show, if it is simple and no answer goes against it."""
    place, skipped_if = survey.numbers[name], survey.codebook.questions[name].likely_skipped_if
    clauses = survey.rules.skipped_if.get(place, ())
    holds = (np.all([term.holds(survey.routed) for term in own], axis=0) for own in clauses)
    is_exact = [not (survey.given[rows, place] >= 0).any() for rows in holds]
    if any(own.is_doubtful for own in survey.decisions if own.question == name):
        return ()
    try:
        rule = conditions.opposite(tuple(compress(skipped_if, is_exact)))
    except TooTangled:
        return ()
    return rule if len(rule) <= MOST_WAYS and all(rule) else ()


def _term(survey: Survey, name: str, match: Match) -> str:
    question = survey[name]
    wording = brief(question.wording.removeprefix(name).strip(" .:-"))
    gate = f"{name} ({wording})" if wording else name
    passes = Matcher(question.kind, question.answers, question.column)(match)
    labels = [repr(brief(question.shown(at).strip())) for at in np.flatnonzero(passes).tolist()]
    if question.value_labels and question.scale.kind != "multi" and 0 < len(labels) <= MOST_LISTED:
        return f"{gate} is {' or '.join(labels)}"
    verb = "has" if question.scale.kind == "multi" and match.levels else "is"
    return f"{gate} {verb} {match.in_words()}"

"""Say who was asked a question, in the words of its gates' labels."""

from itertools import compress

import numpy as np

from jaccal.codebook import conditions
from jaccal.codebook.conditions import Match, Rule, TooTangled
from jaccal.errors import brief
from jaccal.runtime.arrays import Bools
from jaccal.survey.matching import Matcher
from jaccal.survey.survey import Survey

MOST_LISTED, MOST_TESTS = 6, 4
LEAST_ANSWERED = 0.8


def in_words(survey: Survey, name: str) -> str:
    """Finish the sentence "Asked if ...", or return nothing if no such rule is known."""
    if name not in survey.numbers:
        return ""
    rule = survey.codebook.questions[name].conditions or _learnt(survey, name)
    ways = (" and ".join(_term(survey, *term) for term in way.items()) for way in rule)
    return ", or if ".join(ways)


def _learnt(survey: Survey, name: str) -> Rule:
    """Return routing that the blanks show, if it is simple and holds as it will be worded.

    Everybody who answered must have given such answers, and nearly all who did must have answered.
    """
    if any(own.is_doubtful for own in survey.decisions if own.question == name):
        return ()
    try:
        rule = conditions.opposite(survey.codebook.questions[name].likely_skipped_if)
    except TooTangled:
        return ()
    tests = [part for way in rule for match in way.values() for part in match.walk()]
    if not 0 < len(tests) <= MOST_TESTS or any(t.ticked or t.answered is not None for t in tests):
        return ()
    sure, possible = np.zeros((2, len(survey)), bool)
    for way in rule:
        cells = survey.cells[:, [survey.numbers[gate] for gate in way]].T
        pairs = zip(way.items(), cells.clip(-1), strict=True)
        holds = np.array([np.r_[_passes(survey, *term), False][own] for term, own in pairs])
        is_gap = survey.gaps[:, [survey.numbers[gate] for gate in way]].T
        sure, possible = sure | holds.all(axis=0), possible | (holds | is_gap).all(axis=0)
    answered = survey.cells[:, survey.numbers[name]] >= 0
    is_kept = possible[answered].all() and answered[sure].sum() >= LEAST_ANSWERED * sure.sum()
    return rule if is_kept else ()


def _passes(survey: Survey, name: str, match: Match) -> Bools:
    question = survey[name]
    return Matcher(question.kind, question.answers, question.column)(match)


def _term(survey: Survey, name: str, match: Match) -> str:
    question, is_multi = survey[name], survey[name].scale.kind == "multi"
    wording = brief(question.wording.removeprefix(name).strip(" .:-"))
    gate = f"{name} ({wording})" if wording else name
    given = compress(question.answers.texts, _passes(survey, name, match))
    levels = match.levels if match.given.keys() == {"levels"} else () if is_multi else [*given]
    if not (question.value_labels and 0 < len(levels) <= MOST_LISTED):
        return f"{gate} {'has' if is_multi and match.levels else 'is'} {match.in_words()}"
    labels = [repr(brief(question.value_labels.get(level, level).strip())) for level in levels]
    is_routed = bool(survey.codebook.questions[name].conditions)
    labels += ["not asked"] * (match.if_skipped and is_routed)
    return f"{gate} {'has' if is_multi else 'is'} {' or '.join(labels)}"

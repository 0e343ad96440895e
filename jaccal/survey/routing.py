"""Spot blanks that look like routing which the codebook does not declare."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from jaccal.errors import brief, some
from jaccal.similarity.responses import GAP
from jaccal.survey.survey import Question, Survey
from jaccal.system.arrays import Bools, Floats, Ints

MOST_CELLS = 2**24
SKIPPED = 0.97  # The share of blanks at which a filter's level is taken to route past a question.
LEAST_EXPLAINED = 0.4  # Of the blanks among those who answered the filter.
MOST_CHANCE = 1e-3  # Of so many blanks falling together, allowing for every pair that is tried.
LEAST_SKIPPERS, LEAST_SKIPPING = 20, 0.1  # A count and a share, for a block that has no filter.


@dataclass(frozen=True)
class Suspicion:
    """A question that nobody answers after certain answers to a filter."""

    question: str
    filter_question: str
    asked: tuple[bool, ...]  # By level of the filter.
    blanks: int


def suspect_routing(survey: Survey) -> list[Suspicion]:
    """For each question with no `asked_if`, find the filter that explains most of its blanks."""
    layout, levels = survey.responses.layout, _sample(survey)
    ones = layout.one_hot(levels)
    blanks = (levels == GAP).T.astype(np.float32) @ ones  # By question, and level of a filter.
    people = blanks + (levels >= 0).T.astype(np.float32) @ ones
    skips = (blanks >= SKIPPED * people) & (people > 0)
    explained = layout.totals(blanks * skips)
    rest, rest_blank = layout.totals(people * ~skips), layout.totals(blanks * ~skips)
    plausible = _beyond_chance(explained, rest, rest_blank)
    plausible &= explained >= LEAST_EXPLAINED * layout.totals(blanks)
    plausible &= rest_blank <= rest / 2

    found: dict[int, int] = {}
    for place, question in enumerate(survey.questions):
        if not _is_undeclared(survey, question):
            continue
        # Filters come earlier in a questionnaire, so a later column must explain clearly more.
        merit = explained[place] * plausible[place] * np.where(np.arange(len(rest)) < place, 1, 0.8)
        for filter_question in np.argsort(-merit, kind="stable")[
            : np.count_nonzero(merit)
        ].tolist():
            if not _leads_to(found, filter_question, place) and place not in survey.rules.ancestors(
                filter_question
            ):
                found[place] = filter_question
                break
    return [
        Suspicion(
            survey.questions[place].name,
            survey.questions[filter_question].name,
            tuple((~skips[place, layout.bits(filter_question)]).tolist()),
            round(float(explained[place, filter_question]) * len(survey) / len(levels)),
        )
        for place, filter_question in found.items()
    ]


def describe(survey: Survey, suspicions: list[Suspicion]) -> list[str]:
    """Warn of all blanks that may be routing, with a filter in the table or without."""
    return describe_filtered(survey, suspicions) + _describe_unexplained(survey, suspicions)


def describe_filtered(survey: Survey, suspicions: list[Suspicion]) -> list[str]:
    """Write one warning for each filter."""
    by_filter: dict[str, list[Suspicion]] = {}
    for suspicion in suspicions:
        by_filter.setdefault(suspicion.filter_question, []).append(suspicion)
    warnings = []
    for filter_question, found in by_filter.items():
        names = survey[filter_question].level_names
        skipping = [name for name, asked in zip(names, found[0].asked, strict=True) if not asked]
        alike = all(suspicion.asked == found[0].asked for suspicion in found)
        when = f"is {some(map(repr, skipping), 3)}" if alike else "has certain answers"
        warnings.append(
            f"Blanks in {some((repr(brief(s.question)) for s in found), 3)} look like routing: "
            f"nobody answers when {brief(filter_question)!r} {when}. Filling them invents answers. "
            "Declare `asked_if` in a codebook (`jaccal codebook` suggests it)."
        )
    return warnings


def _describe_unexplained(survey: Survey, suspicions: list[Suspicion]) -> list[str]:
    """Warn of questions that the same people skip, where no filter in the table says why.

    Only blanks with an answer after them count: the others may be a broken-off interview.
    """
    levels, explained = _sample(survey), {suspicion.question for suspicion in suspicions}
    went_on = np.logical_or.accumulate(levels[:, ::-1] >= 0, axis=1)[:, ::-1]
    skipped = (levels == GAP) & went_on
    counts = skipped.sum(axis=0)
    places = np.flatnonzero(
        [_is_undeclared(survey, q) and q.name not in explained for q in survey.questions]
        & (counts >= max(LEAST_SKIPPERS, LEAST_SKIPPING * len(levels)))
        & (counts <= (1 - LEAST_SKIPPING) * len(levels))
    )
    chosen = skipped[:, places].astype(np.float32)
    together = chosen.T @ chosen >= SKIPPED * np.maximum.outer(counts[places], counts[places])
    blocks: dict[int, list[str]] = {}
    for place, block in zip(places, connected_components(together)[1].tolist(), strict=True):
        blocks.setdefault(block, []).append(survey.questions[place].name)
    return [
        f"The same respondents skip {some((repr(brief(name)) for name in names), 3)}. If their "
        "answers belong together, as an amount and its unit do, declare them `linked`. If routing "
        "hid them, set `impute = false`. A split ballot can be filled as it is."
        for names in blocks.values()
        if len(names) > 1 and not any({*names} <= {*group} for group in survey.codebook.linked)
    ]


def _sample(survey: Survey) -> Ints:
    bits = int(survey.responses.layout.widths.sum())
    return survey.responses.levels[: max(5000, MOST_CELLS // bits)]


def _is_undeclared(survey: Survey, question: Question) -> bool:
    return question.fillable and survey.codebook.questions[question.name].asked_if is None


def _beyond_chance(explained: Floats, rest: Floats, rest_blank: Floats) -> Bools:
    """Compare the likelihood of one blank rate for everyone with that of a skip and a rate."""
    overall = (explained + rest_blank + 1) / (explained + rest + 2)
    own = (rest_blank + 0.5) / (rest + 1)
    log_ratio = explained * np.log(overall) + rest_blank * np.log(overall / own)
    log_ratio += (rest - rest_blank) * np.log((1 - overall) / (1 - own))
    return np.asarray((rest > 0) & (log_ratio < np.log(MOST_CHANCE / explained.size)))


def _leads_to(filters: dict[int, int], start: int, goal: int) -> bool:
    while start != goal and start in filters:
        start = filters[start]
    return start == goal

"""Which of the codes for no answer, such as -1, mean that a question was not asked."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.codebook.conditions import Match
from jaccal.inference.blanks.gates import Tests
from jaccal.inference.blanks.regions import LEAST_BLANKS, Filter, RegionSearch
from jaccal.inference.blanks.sheet import BlankGrid
from jaccal.survey import words
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey


def as_skips(survey: Survey) -> dict[str, QuestionSpec]:
    """Return new entries for the questions with a guessed code that a filter explains.

    Such a code becomes `not_applicable`, so that the blanks beside it are judged by that filter.
    """
    suspects = [(q, code) for q in range(len(survey.questions)) for code in _codes(survey, q)]
    if not suspects:
        return {}
    sheet = BlankGrid(survey, np.zeros(survey.cells.shape, bool))
    tests, cells, answered = Tests(survey, sheet.rows), survey.cells[sheet.rows], sheet.shown.copy()
    for place, code in suspects:
        answered[cells[:, place] == code, place] = False
    for place in {place for place, _ in suspects}:  # One code is no reason for another.
        states = sheet.states[:, place]
        tests.update(place, np.where(answered[:, place] | (states < 0), states, GAP))

    specs: dict[str, QuestionSpec] = {}
    for place, code in suspects:
        coded, others = cells[:, place] == code, np.arange(len(survey.questions)) != place
        habit = partial(sheet.usual_among, place=place)
        search = RegionSearch(tests, coded, answered[:, place], others, tests.cost, 1, 0, habit)
        if Filter.of(search, search.regions()).explains(coded):
            name, text = survey.questions[place].name, survey.questions[place].answers.texts[code]
            specs[name] = _with_skip(survey, name, specs.get(name), text.strip())
    return specs


def _codes(survey: Survey, place: int) -> Iterator[int]:
    """Yield the answers that were guessed to be codes, unless their words say what they mean."""
    question = survey.questions[place]
    guessed = survey.guessed_codes(question.name) if question.scale.kind != "multi" else ()
    for code in np.flatnonzero(~question.is_sound & (question.answers.counts >= LEAST_BLANKS)):
        is_guessed = question.answers.texts[code].strip() in guessed
        if is_guessed and not words.is_refusal(question.shown(int(code))):
            yield int(code)


def _with_skip(survey: Survey, name: str, spec: QuestionSpec | None, code: str) -> QuestionSpec:
    book, spec = survey.codebook, spec or survey.codebook.questions[name]
    skips = (*((book if spec.not_applicable is None else spec).not_applicable or ()), code)
    rest = tuple(other for other in survey.guessed_codes(name) if other not in skips)
    valid = ~Match(levels=rest) if rest else None
    return spec.model_copy(update={"not_applicable": skips, "valid": valid})

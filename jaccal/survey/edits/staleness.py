"""Derived values that bind nothing, as they were computed without one of their sources."""

from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from jaccal.donors.edits.formula import Formula, decimals_of
from jaccal.similarity.responses import is_open
from jaccal.survey.edits import parsing
from jaccal.system.arrays import Bools, Floats

if TYPE_CHECKING:
    from jaccal.survey.survey import Survey


def sources(survey: "Survey") -> dict[int, list[int]]:
    """Return what each derived question is computed from. It comes after those."""
    found = {
        survey.numbers[name]: [survey.numbers[own] for own in parsing.value(spec.derived).questions]
        for name, spec in survey.codebook.questions.items()
        if spec.derived and name in survey.numbers
    }
    return {q: found[q] for q in TopologicalSorter(found).static_order() if q in found}


def find(survey: "Survey") -> Bools:
    """Return where a value was computed past a gap, or from the code that a gap holds."""
    found, coded = np.zeros((2, *survey.cells.shape), bool)
    codes = survey.codes.filter(pl.col("text").str.contains(r"^\s*-?\d+\s*$"))
    coded[codes["respondent"].to_numpy(), codes["question"].to_numpy()] = True
    for place, own in survey.sources.items():
        spec, gaps = (
            survey.codebook.questions[survey.questions[place].name],
            is_open(survey.routed[:, own]),
        )
        found[:, place] = (found[:, own] | (gaps & coded[:, own])).any(axis=1)
        if spec.ignores_blanks:
            found[:, place] |= gaps.any(axis=1) & _may_be_of_the_rest(survey, place, own)
        found[:, place] &= survey.routed[:, place] >= 0
    return np.asarray(found)


def _may_be_of_the_rest(survey: "Survey", place: int, own: list[int]) -> Bools:
    """Whether each value may be the sum or mean of what is left. If not, a source was erased."""

    def numbers(question: int) -> Floats:
        by_answer = np.append(survey.questions[question].answers.numbers, np.nan)
        return np.asarray(by_answer[survey.cells[:, question].clip(-1)])

    whole = parsing.value(str(survey.codebook.questions[survey.questions[place].name].derived))
    formula: Formula = whole.operands[0] if whole.operator == "round" else whole
    if (terms := formula.linear()) is None:
        return np.ones(len(survey), bool)
    given, total = np.array([numbers(question) for question in own]), numbers(place)
    means = np.nansum(given, axis=0) / np.isfinite(given).sum(axis=0).clip(min=1)
    found = np.isnan(total)
    for instead in (0, means) if np.isclose(sum(terms.values()), 1) else (0,):
        cells = dict(zip(formula.questions, np.where(np.isnan(given), instead, given), strict=True))
        found |= np.abs(formula(cells.__getitem__) - total) <= 0.51 * 10.0 ** -decimals_of(total)
    return np.asarray(found)

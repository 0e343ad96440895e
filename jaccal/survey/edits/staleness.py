"""Derived values that bind nothing, as they were computed without one of their sources."""

from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from jaccal.similarity.responses import is_open
from jaccal.survey.edits import parsing
from jaccal.system.arrays import Bools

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
        ignores_blanks = bool(
            survey.codebook.questions[survey.questions[place].name].ignores_blanks
        )
        lacking = is_open(survey.routed[:, own]) & (coded[:, own] | ignores_blanks)
        found[:, place] = (lacking | found[:, own]).any(axis=1) & (survey.routed[:, place] >= 0)
    return np.asarray(found)

"""A question's distinct answers, and the options of a multi-select."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from jaccal.codebook.codebook import QuestionSpec
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import patterns, spelling

JOINER = "\x1f"  # Between the options in the key of a multi-select answer.

Spelling = tuple[str | None, ...]  # One row's cells, in each column of a question.


class Reading(NamedTuple):
    """What a spelling means."""

    key: str
    text: str
    is_skip: bool
    is_gap: bool


@dataclass(frozen=True)
class Answers:
    """The distinct answers that a table gives to one question."""

    keys: tuple[str, ...]
    texts: tuple[str, ...]  # For flags and reports.
    cells: Annotated[tuple[Spelling, ...], "spellings"]  # The commonest spelling of each.
    counts: Ints

    @cached_property
    def numbers(self) -> Floats:
        """Each answer as a quantity, or NaN."""
        return np.array([spelling.number_of(key) for key in self.keys], float)

    @cached_property
    def is_formula(self) -> Bools:
        """Whether a spreadsheet would run each answer."""
        if not any(text.lstrip().startswith(patterns.FORMULA_SIGNS) for text in self.texts):
            return np.zeros(len(self.texts), bool)
        return pl.Series(self.texts, dtype=pl.String).str.contains(patterns.FORMULA).to_numpy()

    @property
    def held(self) -> "Answers":
        """The answers that at least one row gives."""
        return self.keeping(self.counts > 0)

    def keeping(self, chosen: Bools) -> "Answers":
        """Return some of the answers."""
        if chosen.all():
            return self
        keys, texts = (tuple(compress(values, chosen)) for values in (self.keys, self.texts))
        return Answers(keys, texts, tuple(compress(self.cells, chosen)), self.counts[chosen])


def choices_of(key: str) -> frozenset[str]:
    """Return the options in a multi-select answer's key."""
    return frozenset(filter(None, key.split(JOINER)))


def option_names(name: str, spec: QuestionSpec) -> list[str]:
    """Name the options of a multi-select that has a column for each."""
    columns = spec.columns or ()
    if spec.levels and len(spec.levels) == len(columns):
        return list(spec.levels)
    marked = (re.search(r"(?s)\(choice=(.*)\)$", column) for column in columns)
    return [
        mark[1] if mark else c.removeprefix(name).lstrip("_./: [").removesuffix("]") or c
        for c, mark in zip(columns, marked, strict=True)
    ]

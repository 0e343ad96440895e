"""A quantity. Its levels are bands, and a donor in the band gives the number."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.answers import Answers
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.scale import Scale
from jaccal.survey.table import Column

LEAST_BANDS, MOST_BANDS = 5, 20


class Number(Choice):
    """An answer that is no number, such as "about ten", is a level as in a single choice."""

    is_quantity = True

    def order(self, keys: list[str], spec: QuestionSpec, column: Column) -> list[str]:
        """Put the numbers first, by size."""
        sized = ((spelling.number_of(key), key) for key in keys)
        return [key for _, key in sorted((math.inf if math.isnan(n) else n, k) for n, k in sized)]

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Choose the bands."""
        words = answers.keeping(is_word := np.isnan(answers.numbers))
        edges = _edges(answers.numbers[~is_word], answers.counts[~is_word], most_levels)
        ranks = {f"\0{band}": band for band in range(len(edges) + 1)}
        return replace(super().scale(spec, words, column, most_levels), edges=edges, ranks=ranks)

    def groups(self, scale: Scale, answers: Answers) -> list[str]:
        """Name each number's band."""
        bands = np.searchsorted(scale.edges, answers.numbers, side="right")
        words = zip(super().groups(scale, answers), np.isnan(answers.numbers), bands, strict=True)
        return [group if is_word else f"\0{band}" for group, is_word, band in words]

    def tally(self, scale: Scale, answers: Answers) -> dict[str, tuple[str, int]]:
        """Return nothing, as a later wave need not repeat any number."""
        return {}

    def odd(self, spec: QuestionSpec, scale: Scale, answers: Answers) -> Iterator[tuple[int, str]]:
        """Yield the answers that are no numbers, where the user declared a number."""
        for answer in np.flatnonzero(np.isnan(answers.numbers)).tolist() if spec.kind else ():
            yield answer, "is not a number"


def _edges(values: Floats, counts: Ints, most_levels: int) -> tuple[float, ...]:
    """Band ascending values evenly by count. A very common value, such as 0, is a band alone."""
    wanted = int(np.clip(2 * np.log2(counts.sum() / 60 + 1), LEAST_BANDS, MOST_BANDS))
    bands = min(wanted, most_levels)
    if len(values) <= bands:
        return tuple(values[1:].tolist())
    heavy = counts > counts.sum() / bands
    light = np.where(heavy, 0, counts)
    band = (light.cumsum() - light / 2) * (bands - heavy.sum()) // light.sum()
    starts = (np.diff(band) > 0) | heavy[1:] | heavy[:-1]
    return tuple(values[1:][starts].tolist())

"""A single choice among answers that have an order."""

from dataclasses import replace

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.survey import words
from jaccal.survey.answers import Answers
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.scale import Scale
from jaccal.survey.table import Column


class Ordinal(Choice):
    """The scale is the declared levels, or the numbers. "Don't know" beside those has no rank."""

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Rank the answers, which are in their order already."""
        declared = set(column.keys_named(spec.levels))
        keys = np.array(answers.keys, object)
        on_scale = np.array([key in declared for key in keys], bool)
        on_scale = on_scale if on_scale.any() else np.isfinite(answers.numbers)
        if spec.off_scale is None:
            said = (column.value_labels.get(text.strip(), text) for text in answers.texts)
            on_scale &= ~np.array([words.is_off_scale(text) for text in said], bool)
        on_scale &= ~np.isin(keys, column.keys_named(spec.off_scale))
        ranks = {key: rank for rank, key in enumerate(keys[on_scale])}
        return replace(super().scale(spec, answers, column, most_levels), ranks=ranks)

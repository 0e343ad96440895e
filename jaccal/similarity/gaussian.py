"""The Gaussian model of a survey's 1-of-c bits, as probabilities for each question's levels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jaccal.runtime.arrays import Floats, Ints
from jaccal.similarity.completion import AXES, STEPS, BitModel
from jaccal.survey.responses import Layout, Responses

GAUSSIAN_CELLS = 2**24  # Rows times bits to learn from. Covariances settle long before.
RARITY_POWER = 0.35  # Scales a rare level's bit up, short of the 0.5 that standardises.
LEAST_SHARE = 0.05  # Of a level's overall share: a linear model can go below zero.


@dataclass(frozen=True)
class GaussianModel:
    """The conditional mean of a question's bits, given the respondent's other answers."""

    layout: Layout
    bits: BitModel

    @classmethod
    def of(
        cls, responses: Responses, weights: Floats, axes: int = AXES, steps: int = STEPS
    ) -> Self:
        """Learn from the first rows, which come in no meaningful order."""
        layout = responses.layout
        mean = layout.shares(responses.levels, weights)
        rows = slice(max(5000, GAUSSIAN_CELLS // len(mean)))
        levels = responses.levels[rows]
        ones, observed = layout.one_hot(levels), layout.spread(levels >= 0)
        scale = mean**-RARITY_POWER
        bits = BitModel.fit(ones, observed, weights[rows], mean, scale, axes, steps)
        return cls(layout, bits)

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        means = self.bits.means(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return self.layout.normalised(np.maximum(means, LEAST_SHARE * self.bits.mean))

    def coordinates(self, levels: Ints) -> Floats:
        """Place rows, with their gaps completed, along the model's principal axes."""
        scores = self.bits.scores(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return np.asarray(scores * np.linalg.norm(self.bits.axes, axis=0))

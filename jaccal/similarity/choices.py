"""The Gaussian model of a survey's 1-of-c bits, as probabilities for each question's levels."""

from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Floats, Ints
from jaccal.similarity.completion import BitModel
from jaccal.similarity.responses import Layout, Responses

MOST_CELLS = 2**24  # Rows times bits to learn from. Covariances settle long before.
RARITY_POWER = 0.35  # A rare level's bit is scaled up, short of the 0.5 that would standardise it.
LEAST_SHARE = 0.05  # A linear model can go below zero: keep this much of a level's overall share.


@dataclass(frozen=True)
class GaussianModel:
    """The conditional mean of a question's bits, given the respondent's other answers."""

    layout: Layout
    bits: BitModel

    @classmethod
    def fit(cls, responses: Responses, weights: Floats) -> "GaussianModel":
        """Learn from the first rows, which come in no meaningful order."""
        layout = responses.layout
        mean = layout.shares(responses.levels, weights)
        rows = slice(max(5000, MOST_CELLS // len(mean)))
        levels = responses.levels[rows]
        ones, observed = layout.one_hot(levels), layout.spread(levels >= 0)
        return cls(layout, BitModel.fit(ones, observed, weights[rows], mean, mean**-RARITY_POWER))

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        means = self.bits.means(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return self.layout.normalised(np.maximum(means, LEAST_SHARE * self.bits.mean))

    def coordinates(self, levels: Ints, count: int) -> Floats:
        """Place rows, with their gaps completed, along the first few principal axes."""
        scores = self.bits.scores(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return np.asarray(scores[:, :count] * np.linalg.norm(self.bits.axes[:, :count], axis=0))

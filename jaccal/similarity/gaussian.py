"""The Gaussian model of a survey's 1-of-c bits, as probabilities for each question's levels."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from jaccal.similarity.completion import BitModel
from jaccal.similarity.constants import Constants
from jaccal.similarity.responses import Layout, Responses
from jaccal.system.arrays import Floats, Ints


@dataclass(frozen=True)
class GaussianModel:
    """The conditional mean of a question's bits, given the respondent's other answers."""

    layout: Annotated[Layout, "layout"]
    bits: Annotated[BitModel, "bits"]
    least_share: Annotated[float, "least_share"]

    @classmethod
    def of(cls, responses: Responses, weights: Floats, constants: Constants) -> Self:
        """Learn from the first rows, which come in no meaningful order."""
        layout = responses.layout
        mean = layout.shares(responses.levels, weights)
        rows = slice(max(5000, constants.gaussian_cells // len(mean)))
        levels = responses.levels[rows]
        ones, observed = layout.one_hot(levels), layout.spread(levels >= 0)
        scale = mean**-constants.rarity_power
        bits = BitModel.fit(ones, observed, weights[rows], mean, scale, constants)
        return cls(layout, bits, constants.least_share)

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        means = self.bits.means(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return self.layout.normalised(np.maximum(means, self.least_share * self.bits.mean))

    def coordinates(self, levels: Ints, count: int) -> Floats:
        """Place rows, with their gaps completed, along the first few principal axes."""
        scores = self.bits.scores(self.layout.one_hot(levels), self.layout.spread(levels >= 0))
        return np.asarray(scores[:, :count] * np.linalg.norm(self.bits.axes[:, :count], axis=0))

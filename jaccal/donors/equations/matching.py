"""From a regression's score to chances, through the donors who have like scores.

So nothing is assumed of the answers' distribution.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import isotonic_regression

from jaccal.similarity.constants import Constants
from jaccal.system.arrays import Bools, Floats, Ints, nearest


@dataclass(frozen=True)
class Possible:
    """Codes that each row might have, and their chances. Both are by row and possibility."""

    codes: Ints
    chances: Floats
    expected: Floats  # By row: the mean size, if the answer has one.

    def where(self, rows: Bools, otherwise: "Possible") -> "Possible":
        """Return these in some rows, and the others in the rest."""
        chances = self.chances * rows[:, None], otherwise.chances * ~rows[:, None]
        expected = np.where(rows, self.expected, otherwise.expected)
        return Possible(np.hstack([self.codes, otherwise.codes]), np.hstack(chances), expected)


@dataclass(frozen=True)
class Link:
    """The share of donors who stop at a part, as a rising function of their score."""

    scores: Annotated[Floats, "scores"]
    shares: Annotated[Floats, "shares"]

    @classmethod
    def of(cls, scores: Floats, stops: Floats, weights: Floats) -> "Link":
        """Fit it by isotonic regression. Donors with equal scores count together."""
        distinct, place = np.unique(scores.round(9), return_inverse=True)
        totals = np.bincount(place, weights)
        found = isotonic_regression(np.bincount(place, weights * stops) / totals, weights=totals)
        ends = np.column_stack([found.blocks[:-1], found.blocks[1:] - 1]).ravel()
        return cls(distinct[ends], found.x[ends])

    def tilted(self, scores: Floats, stops: Floats, share: float) -> "Link":
        """Give it the donors' covariance with the score, which an isotonic fit overstates.

        This is one step of a logistic regression, so a share of 0 or 1 stays as it is.
        """
        fitted = np.interp(scores, self.scores, self.shares)
        give = fitted * (1 - fitted)
        centre = give @ scores / (give.sum() + 1e-12)
        slope = (stops - fitted) @ (scores - centre) / (give @ (scores - centre) ** 2 + 1e-12)
        change = share * slope * (self.scores - centre) * self.shares * (1 - self.shares)
        return Link(self.scores, (self.shares + change).clip(0, 1))


@dataclass(frozen=True)
class Stretch:
    """A range of numbers, and donors in it, dealt into hands that each span all the scores."""

    slopes: Annotated[Floats, "slopes"]
    noise: Annotated[float, "residual_deviation"]
    centre: Annotated[Floats, "centre"]
    mean: Annotated[float, "mean"]
    inputs: Annotated[Floats, "donors_inputs"]  # By input, hand and donor.
    codes: Annotated[Ints, "donors_codes"]  # By hand and donor.
    weights: Annotated[Floats, "donors_weights"]

    @classmethod
    def of(
        cls, x: Floats, y: Floats, slopes: Floats, codes: Ints, weights: Floats, fixed: Constants
    ) -> "Stretch":
        """Keep the donors, or a sample that spans their residuals."""
        scores, centre = slopes @ x, x.mean(axis=1)
        hands = int(np.clip(np.sqrt(len(y)), 1, fixed.matches))
        count = min(len(y), fixed.matched_donors) // hands * hands
        evenly = (np.arange(count) * 2 + 1) * len(y) // (2 * count)
        # Rows are in a shuffled order, so in that order equal scores fall at random.
        kept = np.sort(np.argsort(y - scores, kind="stable")[evenly])
        dealt = kept[np.argsort(scores[kept], kind="stable")].reshape(-1, hands).T
        inputs = np.ascontiguousarray(x[:, dealt] - centre[:, None, None], np.float32)
        noise = float(np.std(y - scores))
        return cls(slopes, noise, centre, float(y.mean()), inputs, codes[dealt], weights[dealt])

    def possible(self, x: Floats, slopes: Floats, sizes: Floats, fixed: Constants) -> Possible:
        """Take each hand's donor of the nearest score, moved by the difference in scores.

        Each row has its own slopes, and donors are scored by those: that is, on what it answered.
        """
        scores, (hands, each) = np.einsum("ij,ij->i", x - self.centre, slopes), self.codes.shape
        gaps = slopes.astype(np.float32) @ self.inputs.reshape(len(self.slopes), hands * each)
        gaps -= scores[:, None].astype(np.float32)
        place = np.abs(gaps).reshape(len(x), hands, each).argmin(axis=2) + each * np.arange(hands)
        shifts, codes = -np.take_along_axis(gaps, place, axis=1), self.codes.take(place)
        chances = self.weights.take(place)
        chances /= chances.sum(axis=1, keepdims=True)
        moved, (low, high) = sizes[codes] + shifts, (self.codes.min(), self.codes.max())
        far = np.abs(shifts) > fixed.same_score * self.noise
        codes[far] = low + nearest(sizes[low : high + 1], moved[far])
        line = (self.mean + scores).clip(sizes[low], sizes[high])
        local = (sizes[codes] * chances).sum(axis=1)
        return Possible(codes, chances, line + fixed.local_pull * (local - line))

"""Keep a skewed amount in proportion to the respondent's size, as costs are to turnover.

The very large and the very small have no donor of a like size. They get a donor's ratio instead.
"""

from dataclasses import dataclass

import numpy as np

from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey.responses import Responses

LEAST_ROWS, MOST_ROWS, MOST_AMOUNTS, MOST_SIZES = 12, 5000, 200, 3
SKEWED = np.log(2.5)  # The least spread of an amount's logarithm, between its quartiles,
TIGHT = 0.6  # and the most that a ratio's may be of that.
LEAST_MARGIN = np.log(2)


@dataclass(frozen=True)
class Proportion:
    """How one amount stands to another, in logarithms of their ratio."""

    size: int  # The other question.
    usual: tuple[float, float]  # The quartiles.
    low: float
    high: float

    def allows(self, amounts: Floats, sizes: Floats) -> Bools:
        """Whether amounts are in proportion. Zero always is, as is any of no known size."""
        ratios = logs(amounts) - logs(sizes)
        return np.asarray(~((ratios < self.low) | (ratios > self.high)))


def logs(amounts: Floats) -> Floats:
    """Return the logarithms, or NaN."""
    return np.asarray(np.log(np.where(amounts > 0, amounts, np.nan)))


def find(donors: Responses) -> dict[int, tuple[Proportion, ...]]:
    """Return each amount's proportions, the tightest first."""
    skewed = dict[int, Floats]()
    for question in donors.layout.numbers.tolist():
        amounts = np.asarray(donors.amounts_of(question))[:MOST_ROWS]
        is_amount = (amounts > 0).sum() >= max(LEAST_ROWS, 20 * (amounts < 0).sum())
        if is_amount and len(skewed) < MOST_AMOUNTS and _spread(logs(amounts)) > SKEWED:
            skewed[question] = logs(amounts)
    return {question: own for question in skewed if (own := _tightest(question, skewed))}


def _tightest(question: int, skewed: dict[int, Floats]) -> tuple[Proportion, ...]:
    """Return the proportions that vary least, from the logarithms of the skewed amounts."""
    own, tight = skewed[question], []
    for size, theirs in skewed.items():
        both = np.isfinite(ratios := own - theirs)
        if size != question and both.sum() >= LEAST_ROWS:
            looseness = _spread(ratios) / max(_spread(own[both]), 1e-9)
            if looseness < TIGHT:
                tight.append((looseness, size, ratios[both]))
    return tuple(_proportion(size, ratios) for _, size, ratios in sorted(tight)[:MOST_SIZES])


def _spread(values: Floats) -> float:
    return float(np.ptp(np.nanquantile(values, [0.25, 0.75])))


def _proportion(size: int, ratios: Floats) -> Proportion:
    """Allow well beyond the range of all but a few ratios, which may be errors."""
    tail = float(np.clip(4 / len(ratios), 0.005, 0.125))
    low, first, third, high = np.quantile(ratios, [tail, 0.25, 0.75, 1 - tail]).tolist()
    margin = max(LEAST_MARGIN, (high - low) / 2)
    return Proportion(size, (first, third), low - margin, high + margin)

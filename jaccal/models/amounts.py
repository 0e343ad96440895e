"""A number's predictive distribution, and the ranking of donors by nearness to a draw from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaccal.runtime.arrays import Bools, Floats, Ints

SLICES = 5  # Of a band, where a method knows no more than the band.
COVERED = 0.9  # By the interval that explains a number.
LAST_RESORT = 1e-6
STEEPNESS = 8  # How fast a last resort's chance falls with its distance from the expectation.
TAIL, FENCE = 0.02, 2  # An outlier counts as if it lay twice the others' range beyond them.
FAR = 1e7  # So that no closeness makes up for an amount's being farther from the wanted one.


@dataclass(frozen=True)
class NumberDistribution:
    """Each row's predictive distribution. The matrices are by row and possible answer."""

    levels: Ints
    amounts: Floats  # NaN for an answer that is no number.
    chances: Floats
    expected: Floats  # By row: the mean, if the answer is a number.

    @classmethod
    def of_bands(cls, chances: Floats, slices: Floats) -> "NumberDistribution":
        """Spread each band's chance over its `band_slices`."""
        shape = len(chances), slices.size
        bands = np.broadcast_to(np.arange(slices.size) // SLICES, shape)
        amounts, spread = np.broadcast_to(slices.ravel(), shape), chances.repeat(SLICES, 1) / SLICES
        return cls(bands, amounts, spread, mean(amounts, spread))

    @classmethod
    def mixture(cls, parts: Sequence[tuple["NumberDistribution", float]]) -> "NumberDistribution":
        """Mix some, each with its weight."""
        total = sum(weight for _, weight in parts)
        each = [(p.levels, p.amounts, p.chances * (w / total)) for p, w in parts]
        expected = np.sum([p.expected * (w / total) for p, w in parts], axis=0)
        levels, amounts, chances = map(np.hstack, zip(*each, strict=True))
        return cls(levels, amounts, chances, expected)

    def by_level(self, width: int) -> Floats:
        """Return the chance of each level."""
        cells = self.levels + width * np.arange(len(self.levels))[:, None]
        totals = np.bincount(cells.ravel(), self.chances.ravel(), len(cells) * width)
        return totals.reshape(len(cells), width).astype(np.float32)

    def within(self, allowed: Bools, otherwise: "NumberDistribution") -> "NumberDistribution":
        """Keep to the levels that each row may have. If none was foreseen, take the nearest."""
        kept = self.chances * np.take_along_axis(allowed, self.levels, axis=1)
        apart = np.abs(otherwise.amounts - self.expected[:, None]) + 1e-100
        least = np.fmin.reduce(np.where(otherwise.chances > 0, apart, np.inf), 1, keepdims=True)
        resort = otherwise.chances * np.fmin(least / apart, 1) ** STEEPNESS
        chances = np.hstack([kept, LAST_RESORT * resort])
        chances /= chances.sum(axis=1, keepdims=True)
        levels = np.hstack([self.levels, otherwise.levels])
        amounts = np.hstack([self.amounts, otherwise.amounts])
        moved = mean(amounts, chances) - mean(self.amounts, self.chances)
        moved *= (kept < self.chances).any(axis=1)
        return NumberDistribution(levels, amounts, chances, self.expected + moved)

    def between(self, low: Floats, high: Floats) -> "NumberDistribution":
        """Keep to each row's range. What lay beyond it is a last resort, at the nearer end."""
        amounts = self.amounts.clip(low[:, None], high[:, None])
        is_beyond = (amounts != self.amounts) & ~np.isnan(amounts)
        chances = self.chances * np.where(is_beyond, LAST_RESORT, 1)
        chances /= chances.sum(axis=1, keepdims=True)
        moved = (mean(amounts, chances) - mean(self.amounts, self.chances)) * is_beyond.any(axis=1)
        return NumberDistribution(self.levels, amounts, chances, self.expected + moved)

    def at(self, levels: Ints) -> "NumberDistribution":
        """Keep to one level for each row."""
        return replace(self, chances=self.chances * (self.levels == levels[:, None]))

    @property
    def is_number(self) -> Bools:
        """Whether a number is likelier than any word, such as "not sure"."""
        sized = np.isfinite(self.amounts)
        words = replace(self, chances=self.chances * ~sized).by_level(self.levels.max() + 1)
        return np.asarray((self.chances * sized).sum(axis=1) > words.max(axis=1))

    @property
    def likeliest(self) -> Floats:
        """Each row's expectation or, if one amount such as 0 is nearly sure, that amount."""
        mode = np.take_along_axis(self.amounts, self.chances.argmax(axis=1)[:, None], axis=1)
        is_sure = (self.chances * (self.amounts == mode)).sum(axis=1) > COVERED
        return np.where(is_sure, mode[:, 0], self.expected)

    @property
    def deviation(self) -> Floats:
        """Each row's mean distance from its expectation."""
        return mean(np.abs(self.amounts - self.expected[:, None]), self.chances)

    @property
    def interval(self) -> Floats:
        """The ends of a central interval, by end and row."""
        order = np.argsort(self.amounts, axis=1)
        amounts, chances = (np.take_along_axis(a, order, 1) for a in (self.amounts, self.chances))
        below = (chances * np.isfinite(amounts)).cumsum(axis=1)
        tails = (1 - COVERED) / 2, (1 + COVERED) / 2
        ends = [(below >= tail * below[:, -1:]).argmax(axis=1) for tail in tails]
        return np.asarray(amounts[np.arange(len(amounts)), ends])


def fenced(amounts: Floats) -> Floats:
    """Winsorise outliers, so that a typing error cannot decide a slope or a mean."""
    if len(values := np.unique(amounts[np.isfinite(amounts)])) <= 5:
        return amounts
    tail = int(np.ceil(TAIL * len(values)))
    low, high = values[tail], values[-1 - tail]
    return amounts.clip(low - FENCE * (high - low), high + FENCE * (high - low))


def band_slices(levels: Ints, amounts: Floats, width: int) -> Floats:
    """Cut each band's amounts into equal slices. Return their means, by level and slice."""
    slices, amounts = np.full((width, SLICES), np.nan), fenced(amounts)
    for level in np.unique(levels[np.isfinite(amounts)]):
        ordered = np.sort(amounts[levels == level]).repeat(SLICES)
        slices[level] = ordered.reshape(SLICES, -1).mean(axis=1)
    return slices


def mean(amounts: Floats, chances: Floats) -> Floats:
    """Return the mean along the last axis, of those amounts that are numbers."""
    sized = np.isfinite(amounts)
    chances = (chances.astype(np.float64) + 1e-30) * sized
    total = (np.where(sized, amounts, 0) * chances).sum(axis=-1)
    return np.asarray(total / np.maximum(chances.sum(axis=-1), 1e-300))


def preference(closeness: Floats, amounts: Floats, wanted: Floats, window: Floats) -> Floats:
    """Rank the donors within `window` of each wanted amount by closeness, and the rest after."""
    values, place = np.unique(amounts, return_inverse=True)
    beyond = np.fmax(np.abs(values - wanted[:, None]) - window[:, None], 0)
    steps = np.diff(values[np.isfinite(values)])
    # By the logarithm, even an outlier ranks above a donor who is barred.
    far = FAR * np.log1p(beyond / max(float(np.median(steps)) if len(steps) else 1, 1e-100))
    ranks = far.take(place, axis=1)
    return np.asarray(np.subtract(closeness, ranks, out=ranks))

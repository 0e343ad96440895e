"""Partly filled rows as rules see them, and the distinct answers that donors offer."""

from dataclasses import dataclass

import numpy as np

from jaccal.codebook.formula import sized
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey.responses import GAP


@dataclass(frozen=True)
class RowState:
    """Every array is by row and question."""

    given: Ints  # Levels, as answered or filled.
    levels: Ints  # The same after routing.
    # An answer's value twice, or the range that is left for a gap. NaN if it will get no number.
    low: Floats
    high: Floats
    pins: Floats  # The value that a gap must take, from the same person's other rows; or NaN.

    def __len__(self) -> int:
        """Count the rows."""
        return len(self.levels)

    def take(self, rows: Ints | Bools) -> "RowState":
        """Return a copy of some rows."""
        return RowState(*(array[rows] for array in vars(self).values()))

    def restore(self, rows: Ints, earlier: "RowState") -> None:
        """Put some rows back as they were."""
        for name, array in vars(self).items():
            array[rows] = vars(earlier)[name][rows]

    def values(self, question: int) -> Floats:
        """Return a question's values, with NaN where it has none."""
        return np.where(self.levels[:, question] >= 0, self.low[:, question], np.nan)

    def ranges(self, questions: Ints, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Return the ranges of the numbers that are there or to come, and NaN for the rest."""
        counts = self.levels[rows][:, questions] >= GAP
        low, high = (ends[rows][:, questions] for ends in (self.low, self.high))
        counts &= np.isinf(low) | ~np.isnan(sized(low))
        return np.where(counts, low, np.nan), np.where(counts, high, np.nan)


@dataclass(frozen=True)
class Offers:
    """The answers to one question that rules can tell apart."""

    values: Floats  # NaN if only levels matter.
    levels: Ints
    by_donor: Ints  # Each donor's offer, or -1.

    @classmethod
    def of(cls, levels: Ints, values: Floats | None) -> "Offers":
        """Gather the donors' answers, in the order of their values."""
        gave, by_donor = levels >= 0, np.full(len(levels), -1)
        pairs = (0 if values is None else values[gave]) + 1j * levels[gave]
        distinct, by_donor[gave] = np.unique(pairs, return_inverse=True)
        own = np.full(len(distinct), np.nan) if values is None else distinct.real
        return cls(own, distinct.imag.astype(int), by_donor)

    def among(self, donors: Bools) -> "Offers":
        """Return the offers of some donors, with `by_donor` as their places among these."""
        kept = np.unique(self.by_donor[donors & (self.by_donor >= 0)])
        return Offers(self.values[kept], self.levels[kept], kept)

    def spread(self, by_offer: Bools) -> Bools:
        """Turn a mask by row and offer into one by row and donor."""
        return np.pad(by_offer, ((0, 0), (0, 1)))[:, self.by_donor]

"""Find the columns that are the mean of a run of others, as a scale's score is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.codebook.formula import decimals_of, rounded
from jaccal.codebook.parsing import quoted
from jaccal.inference.rules import sums
from jaccal.runtime.arrays import Floats

MOST_DECIMALS = 9


@dataclass(frozen=True)
class Mean:
    """One column, and the columns that it is the mean of."""

    column: int
    parts: range
    decimals: int

    def rule(self, names: list[str]) -> str:
        """Write it as SQL."""
        total = " + ".join(quoted(names[part]) for part in self.parts)
        mean = f"round(({total}) / {len(self.parts)}, {self.decimals})"
        return f"{mean} = {quoted(names[self.column])}"


def find(numbers: Floats) -> Iterator[Mean]:
    """Search a table of numbers, with NaN for gaps."""
    head = numbers[: sums.SEARCHED_ROWS]
    head = head[np.argsort(np.isnan(head).sum(axis=1), kind="stable")][: sums.FIRST_ROWS]
    decimals = decimals_of(np.nan_to_num(numbers[: sums.SEARCHED_ROWS])).max(axis=0, initial=0)
    decimals = decimals.clip(max=MOST_DECIMALS)
    left = np.flatnonzero(decimals > 0)
    for start in range(numbers.shape[1] - 1):
        run = head[:, start : start + sums.LONGEST_RUN]
        averages = run.cumsum(axis=1) / np.arange(1, run.shape[1] + 1)
        ends, columns = (own.ravel() for own in np.meshgrid(np.arange(1, run.shape[1]), left))
        kept, tested = (columns < start) | (columns > start + ends), np.zeros(len(ends), int)
        for average, row in zip(averages, head, strict=True):  # Few pass the first rows.
            ends, columns, tested = ends[kept], columns[kept], tested[kept]
            off = np.abs(average[ends] - row[columns]) * 10.0 ** decimals[columns]
            kept, tested = ~(off > 0.51), tested + ~np.isnan(off)
        kept &= tested > 2
        for end, column in zip(ends[kept].tolist(), columns[kept].tolist(), strict=True):
            tried = Mean(column, range(start, start + end + 1), int(decimals[column]))
            if column in left and _holds(tried, numbers):
                left = left[left != column]
                yield tried


def _holds(tried: Mean, numbers: Floats) -> bool:
    own = numbers[:, [*tried.parts, tried.column]]
    own = own[~np.isnan(own).any(axis=1)]
    real, by_chance = (
        np.abs(rounded(table[:, :-1].mean(axis=1), tried.decimals) - table[:, -1]) < 1e-9
        for table in (own, sums.shuffled(own))
    )
    return bool(real.all() and sums.is_beyond_chance(by_chance))

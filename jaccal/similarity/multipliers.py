"""The dual variables: one multiplier for each entry that presses on a bound.

For multipliers `Y`, the primal point is `W = project(start + Y)`. A positive multiplier holds its
entry up at the lower bound, and a negative one holds it down at the upper. Few entries need one,
so they are kept as vectors over a sorted list of positions in the upper triangle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaccal.runtime.arrays import Floats, Ints, chunks
from jaccal.similarity.blas import matmul, squared_norm
from jaccal.similarity.problem import ROWS_AT_ONCE, Problem


@dataclass(frozen=True)
class Point:
    """Multipliers, and `W` at every entry that has one or is out of bounds."""

    positions: Ints  # row * n + column
    weights: Floats  # 2 off the diagonal, for the mirrored entry
    multipliers: Floats
    values: Floats
    lower: Floats
    upper: Floats
    moved: float  # The squared distance from the start to W.

    def dot(self, a: Floats, b: Floats) -> float:
        """Return the inner product of the two symmetric matrices that `a` and `b` stand for."""
        return float((a * b * self.weights).sum(dtype=np.float64))

    @cached_property
    def excess(self) -> Floats:
        """How far `W` lies outside the bounds."""
        return self.values - np.clip(self.values, self.lower, self.upper)

    @cached_property
    def gradient(self) -> Floats:
        """The negated dual's least subgradient: `W` less the bound that holds each entry."""
        held_at = np.where(self.multipliers > 0, self.lower, self.upper)
        return np.where(self.multipliers == 0, self.excess, self.values - held_at)

    @cached_property
    def dual_value(self) -> float:
        """A lower bound on how much nearer to any feasible matrix `W` is than the start."""
        return self.moved - 2 * self.dot(self.multipliers, self.gradient)


def evaluate(problem: Problem, factor: Floats, positions: Ints, multipliers: Floats) -> Point:
    """Form `W = factor @ factor.T` a strip at a time, keeping the entries that matter."""
    n = len(factor)
    moved, entries = 0.0, []
    for rows in chunks(n, ROWS_AT_ONCE):
        first, height = rows.start, rows.stop - rows.start
        strip = matmul(factor[rows], factor[first:].T)
        lower, upper = problem.lower[rows, first:], problem.upper[rows, first:]
        keep = (strip < lower) | (strip > upper)
        keep[:, :height] = np.triu(keep[:, :height])
        begin, end = np.searchsorted(positions, [first * n, rows.stop * n])
        i, j = np.divmod(positions[begin:end], n)
        keep[i - first, j - first] = True
        i, j = np.divmod(np.flatnonzero(keep), n - first)
        entries.append(((i + first) * n + j + first, strip[i, j], lower[i, j], upper[i, j]))
        strip -= problem.start[rows, first:]
        moved += 2 * squared_norm(strip) - squared_norm(strip[:, :height])
    kept, values, lowers, uppers = (np.concatenate(part) for part in zip(*entries, strict=True))
    spread = np.zeros_like(values)
    spread[np.searchsorted(kept, positions)] = multipliers
    weights = np.where(kept % (n + 1) == 0, 1, 2).astype(values.dtype)
    lowers, uppers = lowers.astype(values.dtype), uppers.astype(values.dtype)
    return Point(kept, weights, spread, values, lowers, uppers, moved)

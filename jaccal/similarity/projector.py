"""Evaluation of the dual, by the cheapest projection onto the cone that will do."""

from contextlib import suppress

import numpy as np
import scipy.linalg

from jaccal.runtime.arrays import Floats, Ints
from jaccal.similarity import cone, multipliers
from jaccal.similarity.multipliers import Point
from jaccal.similarity.problem import Problem
from jaccal.similarity.subspace import Subspace, TooWide

LEAST_ROWS_TO_FOLLOW = 700  # Below this, a full decomposition is as quick.
HIGH_RANK = 0.6  # A quarter-size sample with this share of rank foretells too wide a subspace.
MOST_REFINEMENTS = 3


class Projector:
    """Follows a subspace while that is narrow, and otherwise decomposes in full."""

    def __init__(self, problem: Problem, dtype: type[np.float32 | np.float64]) -> None:
        self.problem, self.dtype = problem, dtype
        self.rounding = float(np.finfo(dtype).eps) * problem.norm
        self.factor: Floats = np.empty((0, 0))
        self._matrix: Floats = problem.start.astype(dtype, order="C")
        self._applied: Ints = np.arange(0)
        self._subspace: Subspace | None = None

    def first_point(self) -> Point:
        """Start from the uniform shift of the diagonal that leaves the trace in bounds."""
        n, trace = len(self._matrix), self.problem.most_trace
        diagonal = np.arange(n) * (n + 1)
        if self._worth_following():
            with suppress(TooWide):
                self._subspace, shift = _first_subspace(self._matrix, trace)
                return self.at(diagonal, np.full(n, -shift, self.dtype), np.inf)
        values, vectors = cone.decompose(self._matrix)
        shift = _shift(values, trace) if np.isfinite(self.problem.upper.diagonal()).all() else 0
        self.factor = cone.factor_of(values - shift, vectors)
        shifts = np.full(n, -shift, self.dtype)
        return multipliers.evaluate(self.problem, self.factor, diagonal, shifts)

    def at(self, positions: Ints, values: Floats, accuracy: float) -> Point:
        """Evaluate the dual, with a projection whose error is about `accuracy` or less."""
        self._set(self._applied, np.zeros(1))
        self._set(positions, values)
        self._applied = positions
        if self._subspace:
            try:
                self.factor = _follow(self._subspace, accuracy)
            except TooWide:
                self._subspace = None
        if not self._subspace:
            self.factor = cone.project(self._matrix)
        return multipliers.evaluate(self.problem, self.factor, positions, values)

    def prove(self, accuracy: float, most_doubt: float) -> float | None:
        """Check the last projection. Return by how much the dual value may be too high.

        The answer is None if that cannot be shown to be at most `most_doubt`, or if the
        projection's error exceeds `accuracy`.
        """
        if not self._subspace:
            return 0.0
        trace = self.problem.most_trace
        slack = float(min(accuracy / np.sqrt(len(self._subspace.values)), most_doubt / trace / 2))
        if self._subspace.error() <= accuracy and self._subspace.is_complete(slack):
            return 2 * slack * trace
        return None

    def look_harder(self, *, in_full: bool) -> None:
        """After a failed proof, search for missed eigenvectors, or give up the subspace."""
        if self._subspace and not in_full:
            with suppress(TooWide):
                self._subspace.add_guard()
                self._subspace.refine(degree=3)
                return
        self._subspace = None

    def _set(self, positions: Ints, values: Floats) -> None:
        """Set the matrix to `start + Y` at the positions, and at their mirror images."""
        i, j = np.divmod(positions, len(self._matrix))
        self._matrix[i, j] = self._matrix[j, i] = self.problem.start[i, j] + values

    def _worth_following(self) -> bool:
        n, trace = len(self._matrix), self.problem.most_trace
        if self.dtype is np.float64 or n < LEAST_ROWS_TO_FOLLOW or not 0 < trace < np.inf:
            return False
        values = scipy.linalg.eigvalsh(self._matrix[::4, ::4], check_finite=False)[::-1]
        return bool(np.mean(values > _shift(values, trace / 4)) < HIGH_RANK)


def _shift(values: Floats, trace: float) -> float:
    """Return the least `s >= 0` at which descending `values` exceed `s` by `trace` in all."""
    sums = values.cumsum(dtype=np.float64)
    return max(0.0, float(np.max((sums - trace) / np.arange(1, len(values) + 1))))


def _first_subspace(matrix: Floats, trace: float) -> tuple[Subspace, float]:
    subspace = Subspace(matrix)
    while True:
        subspace.refine()
        shift = _shift(subspace.values, trace)
        if not subspace.resize(int((subspace.values > shift).sum())):
            return subspace, shift


def _follow(subspace: Subspace, accuracy: float) -> Floats:
    refinements = 0
    while True:
        subspace.refine()
        if subspace.resize(int((subspace.values > 0).sum())):
            continue
        refinements += 1
        if subspace.error() <= accuracy or refinements == MOST_REFINEMENTS:
            return subspace.factor()

"""The initial Jaccard estimate of partly observed sets, and the bounds on the true index."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaccal.errors import InputError
from jaccal.runtime.arrays import Floats, chunks
from jaccal.similarity.problem import ROWS_AT_ONCE
from jaccal.similarity.sets import checked_sets, inner

MOST_ROWS_IN_DOUBLE = 4096  # Three such matrices take 400 MB.
LARGEST_SINGLE_COUNT = 2**24


@dataclass(frozen=True)
class Estimate:
    """An initial estimate with its bounds, each of shape (n, n) with a diagonal of 1.

    Attributes
    ----------
    similarity : ndarray
        The Jaccard index over the bits that both rows have observed.
    lower, upper : ndarray
        The least and the greatest index over all ways to complete the two rows.
    undefined_pairs : int
        Pairs of different rows whose estimate is 0/0. Every 0/0 counts as 0: sets with no known
        member in common are not called alike.
    """

    similarity: Floats
    lower: Floats
    upper: Floats
    undefined_pairs: int


def ratio(top: Floats, bottom: Floats, out: Floats | None = None) -> Floats:
    """Divide counts, with 0/0 as 0."""
    return np.divide(top, np.maximum(bottom, np.finfo(bottom.dtype).tiny, out=out), out=out)


def with_unit_diagonal(similarity: Floats, lower: Floats, upper: Floats, empty: int) -> Estimate:
    """Finish an estimate: every set is itself. `empty` counts 0/0 on both sides of the diagonal."""
    for matrix in (similarity, lower, upper):
        np.fill_diagonal(matrix, 1)
    return Estimate(similarity, lower, upper, int(empty) // 2)


def estimate_jaccard(
    bits: Any, observed: Any = None, *, dtype: DTypeLike | None = None
) -> Estimate:
    """Estimate the Jaccard index of every pair of rows, and bound it.

    Parameters
    ----------
    bits : array or sparse matrix of shape (n, d)
        0 or 1 where observed; anything elsewhere. A sparse matrix is never made dense.
    observed : boolean array or sparse matrix of shape (n, d), or Gaps, optional
        True where a bit is known. By default every bit is.
    dtype : {float32, float64}, optional
        By default double precision up to 4,096 rows, and single beyond.

    Examples
    --------
    >>> est = estimate_jaccard([[1, 1, 0], [1, 0, 0]], [[True, True, True], [True, True, False]])
    >>> [round(float(m[0, 1]), 2) for m in (est.lower, est.similarity, est.upper)]
    [0.33, 0.5, 0.5]
    """
    sets = checked_sets(bits, observed)
    n, d = sets.ones.shape
    if dtype is None:
        dtype = np.float64 if n <= MOST_ROWS_IN_DOUBLE else np.float32
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InputError(f"`dtype` must be float32 or float64, not {dtype}.")
    exact = np.float64 if d >= LARGEST_SINGLE_COUNT else dtype
    shared = inner(sets.ones, sets.ones, exact)
    ones_marked = inner(sets.ones_by_group(), sets.mask, exact)
    both_marked = sets.both_marked(exact)
    ones, marked = shared.diagonal().copy(), both_marked.diagonal().copy()

    upper, empty = np.empty_like(shared), -int((ones == 0).sum())
    for rows in chunks(n, ROWS_AT_ONCE):
        # The paper's counts: n11, n10 + n01 (`differ`), n00 and n??.
        n11, all_ones = shared[rows], ones[rows, None] + ones
        seen = ones_marked[rows] + ones_marked[:, rows].T
        known = both_marked[rows]
        unknown = d - marked[rows, None] - marked + known
        if not sets.marks_observed:
            seen, known, unknown = all_ones - seen, unknown, known
        differ = seen - 2 * n11
        n00 = known - n11 - differ
        most_shared = n11 + (all_ones - seen) + unknown
        empty += int((seen == 0).sum())
        upper[rows] = ratio(most_shared, most_shared + differ)
        both_marked[rows] = ratio(n11, d - n00)
        shared[rows] = ratio(n11, n11 + differ)
    similarity, lower, upper = (m.astype(dtype, copy=False) for m in (shared, both_marked, upper))
    return with_unit_diagonal(similarity, lower, upper, empty)

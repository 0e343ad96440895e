"""Partly observed sets, dense or sparse, as callers hand them in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_array, issparse

from jaccal.errors import InputError
from jaccal.runtime.arrays import Floats, Ints, chunks

CELLS_AT_ONCE = 2**25

Matrix = Any
"""A NumPy array or a SciPy sparse array, which share no useful static type."""


@dataclass(frozen=True)
class Gaps:
    """A compact mask, for sets with too many features for a dense one.

    Parameters
    ----------
    unknown : array or sparse matrix of shape (n, d), or (n, g) with `groups`
        True where a bit, or a whole group of bits, was not observed.
    groups : integer array of shape (d,), optional
        For each feature, the column of `unknown` that speaks for it.

    Examples
    --------
    Six features in two groups, the second of which the first row lacks:

    >>> mask = Gaps([[False, True], [False, False]], groups=[0, 0, 0, 1, 1, 1])
    """

    unknown: Any
    groups: ArrayLike | None = None


@dataclass(frozen=True)
class PartialSets:
    """The bits known to be 1, and a mask that marks either the observed groups or the others."""

    ones: Matrix
    mask: Matrix
    marks_observed: bool
    groups: Ints | None

    def observed_columns(self, features: Ints) -> Matrix:
        """Return the dense mask of a few features."""
        marked = self.mask[:, features if self.groups is None else self.groups[features]]
        return dense(marked) == self.marks_observed

    def both_marked(self, dtype: DTypeLike) -> Floats:
        """Count, for each pair of rows, the features that the mask marks in both."""
        if self.groups is None:
            return inner(self.mask, self.mask, dtype)
        sizes = np.bincount(self.groups, minlength=self.mask.shape[1])
        return inner(self.mask * sizes, self.mask, dtype)

    def ones_by_group(self) -> Matrix:
        """Count each row's ones under each column of the mask."""
        if self.groups is None:
            return self.ones
        rows, features = self.ones.nonzero()
        counts = (np.ones(len(rows)), (rows, self.groups[features]))
        return csr_array(counts, shape=self.mask.shape)


def is_sparse(matrix: Matrix) -> bool:
    """Call SciPy's test, without its narrowing of the type to a class that has no methods."""
    return issparse(matrix)


def dense(matrix: Matrix) -> Matrix:
    """Return a NumPy array."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def inner(a: Matrix, b: Matrix, dtype: DTypeLike) -> Floats:
    """Return the dense `a @ b.T`, converting a dense operand a few columns at a time."""
    n, d = a.shape
    if is_sparse(a) and is_sparse(b):
        return np.asarray(dense(a.astype(dtype) @ b.astype(dtype).T))
    a, b = (m.tocsc() if is_sparse(m) else m for m in (a, b))
    total = np.zeros((n, n), dtype)
    for columns in chunks(d, max(1, CELLS_AT_ONCE // n)):
        total += a[:, columns].astype(dtype) @ b[:, columns].astype(dtype).T
    return total


def checked_sets(bits: Any, observed: Any) -> PartialSets:
    """Validate a caller's bits and mask, and blank out whatever the unobserved bits hold."""
    bits = _matrix(bits, "bits")
    n, d = bits.shape
    if observed is None:
        observed = Gaps(np.zeros((n, 1), bool), np.zeros(d, np.int8))
    marks_gaps, groups = isinstance(observed, Gaps), None
    mask = _matrix(observed.unknown if marks_gaps else observed, "observed")
    _refuse_unless_binary(mask.data if is_sparse(mask) else mask, "The mask")
    mask = mask.astype(bool, copy=False)
    if marks_gaps and observed.groups is not None:
        groups = np.asarray(observed.groups)
        fits = groups.shape == (d,) and groups.dtype.kind in "iu"
        if not fits or groups.min() < 0 or groups.max() >= mask.shape[1]:
            raise InputError(f"`groups` must hold {d} integers, each a column of `unknown`.")
    if mask.shape[0] != n or (groups is None and mask.shape[1] != d):
        raise InputError(f"The mask has shape {mask.shape}, but `bits` has shape {bits.shape}.")
    return PartialSets(_known_ones(bits, mask, groups, marks_gaps), mask, not marks_gaps, groups)


def _known_ones(bits: Matrix, mask: Matrix, groups: Ints | None, marks_gaps: bool) -> Matrix:
    """Return the observed bits that are 1, sparse if `bits` is."""
    if is_sparse(bits):
        entries = bits.tocoo()
        columns = entries.col if groups is None else groups[entries.col]
        seen = dense(mask[entries.row, columns]) != marks_gaps if entries.nnz else np.zeros(0, bool)
        _refuse_unless_binary(entries.data[seen], "`bits`")
        kept = seen & (entries.data == 1)
        at = (entries.row[kept], entries.col[kept])
        return csr_array((np.ones(kept.sum(), bool), at), shape=bits.shape)
    seen = dense(mask if groups is None else mask[:, groups]) != marks_gaps
    _refuse_unless_binary(bits[seen], "`bits`")
    return seen & (bits == 1)


def _matrix(values: Any, name: str) -> Matrix:
    matrix: Matrix = values if is_sparse(values) else np.asarray(values)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"`{name}` must have rows and columns, but has shape {matrix.shape}.")
    if is_sparse(matrix):
        matrix = csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    return matrix


def _refuse_unless_binary(values: Matrix, name: str) -> None:
    wrong: Matrix = () if values.dtype == bool else values[(values != 0) & (values != 1)]
    if len(wrong):
        raise InputError(
            f"{name} must hold only 0 and 1, but holds {wrong[0]}. Threshold the values, and mark "
            "unknown bits as unobserved."
        )

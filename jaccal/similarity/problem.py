"""The calibration problem, checked, and what a solver returns for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from jaccal.errors import InputError
from jaccal.runtime.arrays import Bools, Floats, chunks
from jaccal.similarity.blas import squared_norm

ROWS_AT_ONCE = 256  # A strip of a large matrix that stays in cache.

OnIteration = Callable[[int, float], None]
"""Told the iteration's number and the estimated distance left, on the scale of `tol`."""


@dataclass(frozen=True)
class Calibration:
    """A calibrated matrix.

    Attributes
    ----------
    matrix : ndarray of shape (n, n)
        Symmetric, exactly inside the bounds, and positive semidefinite to `tol`.
    converged : bool
        Whether the solver's checks found it within `tol` of the exact projection.
    iterations : int
        Projections onto the semidefinite cone; 0 if the input was already valid.
    guaranteed_gain : float
        For every semidefinite `T` inside the bounds, the unknown truth among them,
        `sum((input - T)**2) - sum((matrix - T)**2)` is at least this.
    """

    matrix: Floats
    converged: bool
    iterations: int
    guaranteed_gain: float


@dataclass(frozen=True)
class Solution:
    """A calibrated matrix in factored form: `clip(factor @ factor.T, lower, upper)`."""

    factor: Floats
    converged: bool
    iterations: int
    guaranteed_gain: float


@dataclass(frozen=True)
class Problem:
    """Find the semidefinite matrix between `lower` and `upper` that is nearest to `start`."""

    start: Floats
    lower: Floats
    upper: Floats

    @cached_property
    def norm(self) -> float:
        """The Frobenius norm of `start`."""
        return float(np.sqrt(squared_norm(self.start)))

    @cached_property
    def most_trace(self) -> float:
        """The largest trace of a feasible matrix, which bounds each of its norms."""
        return float(self.upper.diagonal().sum(dtype=np.float64))

    def refuse_if_unbounded(self, dual_value: float) -> None:
        """Raise if a dual value exceeds the squared distance to any possible feasible matrix."""
        if dual_value > (self.norm + self.most_trace) ** 2 * 1.001:
            raise InputError(
                "The bounds are infeasible: no positive semidefinite matrix lies between "
                "`lower` and `upper`. Widen them."
            )


def checked_problem(similarity: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Problem:
    """Build a problem from a caller's arrays or scalars, or say what is wrong with them."""
    start = _numbers(similarity, "similarity")
    if start.ndim != 2 or start.shape[0] != start.shape[1] or not start.size:
        raise InputError(f"`similarity` must be a square matrix, but has shape {start.shape}.")
    given = {"lower": _numbers(lower, "lower"), "upper": _numbers(upper, "upper")}
    for name, bound in given.items():
        if bound.shape not in ((), start.shape):
            raise InputError(
                f"`{name}` must be a scalar or have shape {start.shape}, not {bound.shape}."
            )
    low, high = (
        np.broadcast_to(bound if bound.ndim else bound.astype(start.dtype), start.shape)
        for bound in given.values()
    )
    problem = Problem(start, low, high)
    for rows in chunks(len(start), ROWS_AT_ONCE):
        _check_strip(problem, rows)
    return problem


def _numbers(values: ArrayLike, name: str) -> Floats:
    if scipy.sparse.issparse(values):
        raise InputError(f"`{name}` must be dense: call `.toarray()` on it.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"`{name}` must hold real numbers, not {array.dtype}.")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _check_strip(problem: Problem, rows: slice) -> None:
    def refuse(faults: Bools, message: str) -> None:
        if faults.any():
            i, j = np.argwhere(faults)[0]
            raise InputError(message.format(at=f"[{rows.start + i}, {j}]"))

    start, lower, upper = problem.start[rows], problem.lower[rows], problem.upper[rows]
    refuse(~np.isfinite(start), "`similarity` is not finite at {at}. Put an estimate there.")
    refuse(~(lower < np.inf), "`lower` is NaN or +inf at {at}. Use -inf for no bound.")
    refuse(~(upper > -np.inf), "`upper` is NaN or -inf at {at}. Use inf for no bound.")
    refuse(lower > upper, "The bounds cross: `lower` exceeds `upper` at {at}.")
    matrices = {"similarity": problem.start, "lower": problem.lower, "upper": problem.upper}
    for name, whole in matrices.items():
        strip, mirror = whole[rows, : rows.stop], whole[: rows.stop, rows].T
        if not np.array_equal(strip, mirror):
            rounding = 100 * float(np.finfo(whole.dtype).eps)
            refuse(
                ~np.isclose(strip, mirror, rtol=rounding, atol=rounding),
                f"`{name}` is not symmetric at {{at}}. Average it with its transpose.",
            )
    # In a semidefinite matrix no diagonal entry is negative, and x_ij**2 <= x_ii * x_jj.
    diagonal = problem.upper.diagonal()
    roots = np.sqrt(np.clip(diagonal, 0, np.sqrt(np.finfo(diagonal.dtype).max)))
    refuse(
        np.maximum(lower, -upper) > 1.000001 * roots[rows, None] * roots,
        "The bounds are infeasible at {at}: no positive semidefinite matrix has such an entry "
        "and a diagonal within `upper`. Widen them.",
    )

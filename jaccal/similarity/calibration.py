"""Calibration: the nearest matrix that could be a matrix of Jaccard indices."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from jaccal.errors import ConvergenceWarning, InputError
from jaccal.runtime.arrays import Floats, chunks
from jaccal.similarity import cone, dual, dykstra
from jaccal.similarity.blas import matmul
from jaccal.similarity.problem import (
    ROWS_AT_ONCE,
    Calibration,
    OnIteration,
    Problem,
    Solution,
    checked_problem,
)

Solver = Literal["auto", "dykstra"]
MOST_ITERATIONS = {"auto": 500, "dykstra": 5000}


def calibrate(
    similarity: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    tol: float = 1e-2,
    solver: Solver = "auto",
    *,
    max_iter: int | None = None,
) -> Calibration:
    """Project a symmetric matrix onto the positive semidefinite matrices within bounds.

    The true Jaccard matrix is one of those, so the projection is never farther from it than the
    input is (Li, "Estimating Jaccard Index with Missing Observations: A Matrix Calibration
    Approach", NeurIPS 2015, Theorem 2).

    Parameters
    ----------
    similarity : array of shape (n, n)
        Symmetric and finite. The result is single precision only if every array given is.
    lower, upper : array of shape (n, n), or scalar
        Bounds on each entry. They may be infinite.
    tol : float
        The distance to the exact projection to aim for, as a share of the distance from the input
        to that projection.
    solver : {"auto", "dykstra"}
        The fast solver, or the paper's Algorithm 1. Both have the same limit.
    max_iter : int, optional
        Stop here, with a `ConvergenceWarning`. By default 500, or 5,000 for "dykstra".

    Examples
    --------
    >>> fit = calibrate([[1, 1, 0], [1, 1, 1], [0, 1, 1]], 2 * np.eye(3) - 1, 1, tol=1e-6)
    >>> fit.matrix[0].round(4).tolist(), fit.converged
    ([1.0, 0.7607, 0.1573], True)
    """
    return _calibrate(checked_problem(similarity, lower, upper), tol, solver, max_iter)


def calibrate_blocks(
    similarity: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    tol: float = 1e-2,
    solver: Solver = "auto",
    *,
    block_size: int = 1000,
) -> Calibration:
    """Calibrate consecutive diagonal blocks alone: the paper's divide and conquer.

    Each block of the truth is semidefinite too, so the result is never worse than the input and
    the blocks' guaranteed gains add up. Entries between blocks are only clipped to their bounds,
    and the whole is in general not semidefinite. The other parameters are those of `calibrate`;
    `iterations` is the most that a block took.
    """
    if block_size < 1:
        raise InputError(f"`block_size` must be at least 1, not {block_size}.")
    problem = checked_problem(similarity, lower, upper)
    matrix = np.clip(problem.start, problem.lower, problem.upper)
    fits = []
    for rows in chunks(len(matrix), block_size):
        at = rows, rows
        block = Problem(problem.start[at], problem.lower[at], problem.upper[at])
        fits.append(_calibrate(block, tol, solver, None))
        matrix[at] = fits[-1].matrix
    return Calibration(
        _mirrored_within(matrix, problem),
        all(fit.converged for fit in fits),
        max(fit.iterations for fit in fits),
        sum(fit.guaranteed_gain for fit in fits),
    )


def calibrate_factored(problem: Problem, tol: float, on_iteration: OnIteration) -> Solution:
    """Calibrate a problem known to be well formed, and leave the result as a factor."""
    if _is_valid(problem):
        return Solution(cone.project(problem.start), True, 0, 0.0)
    return dual.solve(problem, tol, MOST_ITERATIONS["auto"], on_iteration)


def _calibrate(problem: Problem, tol: float, solver: Solver, max_iter: int | None) -> Calibration:
    if solver not in MOST_ITERATIONS:
        raise InputError(f"`solver` must be 'auto' or 'dykstra', not {solver!r}.")
    if not 0 < tol < 1:
        raise InputError(f"`tol` must lie between 0 and 1, not {tol}.")
    if max_iter is not None and max_iter < 1:
        raise InputError(f"`max_iter` must be at least 1, not {max_iter}.")
    most = max_iter or MOST_ITERATIONS[solver]
    if _is_valid(problem):
        fit = Calibration(problem.start.copy(), True, 0, 0.0)
    elif solver == "dykstra":
        fit = dykstra.solve(problem, tol, most)
    else:
        solved = dual.solve(problem, tol, most, lambda *_: None)
        product = matmul(solved.factor, solved.factor.T)
        fit = Calibration(product, solved.converged, solved.iterations, solved.guaranteed_gain)
    if not fit.converged:
        warnings.warn(
            f"Calibration stopped after {fit.iterations} iterations, short of tol={tol}. Raise "
            "`max_iter` or `tol`, or check that the bounds leave room for a semidefinite matrix.",
            ConvergenceWarning,
            stacklevel=3,
        )
    dtype = np.result_type(problem.start, problem.lower, problem.upper)
    matrix = _mirrored_within(fit.matrix.astype(dtype, copy=False), problem)
    return replace(fit, matrix=matrix, guaranteed_gain=float(fit.guaranteed_gain))


def _is_valid(problem: Problem) -> bool:
    """Whether the start is inside the bounds and, to rounding, semidefinite."""
    start = problem.start
    shift = 4 * float(np.finfo(start.dtype).eps) * problem.norm + np.finfo(np.float64).tiny
    corner = slice(2 * ROWS_AT_ONCE)  # Most invalid matrices show it at a fraction of the cost.
    return (
        cone.is_definite(start[corner, corner].astype(np.float64), shift)
        and bool((start >= problem.lower).all() and (start <= problem.upper).all())
        and cone.is_definite(start.astype(np.float64, order="C"), shift)
    )


def _mirrored_within(matrix: Floats, problem: Problem) -> Floats:
    """Make `matrix` exactly symmetric and exactly within the bounds, in place."""
    for rows in chunks(len(matrix), ROWS_AT_ONCE):
        square = matrix[rows, rows]
        matrix[rows, rows] = (square + square.T) / 2
        matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
    return np.clip(matrix, problem.lower, problem.upper, out=matrix)

"""Algorithm 1 of Li (2015): Dykstra's alternating projections, in double precision."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity import cone
from jaccal.similarity.blas import matmul, squared_norm
from jaccal.similarity.problem import Calibration, Problem

SLOWEST_RATE = 0.9995  # Past this, rounding hides how fast the steps shrink.


@dataclass(frozen=True)
class Iterate:
    """The paper's `J_S`, `J_T` and `I_T` after one pass."""

    in_cone: Floats
    in_box: Floats
    box_increment: Floats


def iterates(problem: Problem) -> Iterator[Iterate]:
    """Run the algorithm for ever."""
    in_box = problem.start.astype(np.float64)
    cone_increment = box_increment = np.zeros_like(in_box)
    while True:
        shifted = in_box - cone_increment
        factor = cone.project(shifted)
        in_cone = matmul(factor, factor.T)
        cone_increment = in_cone - shifted
        shifted = in_cone - box_increment
        in_box = np.clip(shifted, problem.lower, problem.upper)
        box_increment = in_box - shifted
        yield Iterate(in_cone, in_box, box_increment)


def solve(problem: Problem, tol: float, max_iter: int) -> Calibration:
    """Iterate until the estimated distance to the limit is within `tol`.

    The paper stops at the first feasible iterate, which need not be the nearest one. Here the two
    iterates must have met, and the steps still to come, summed as a geometric series, be small.
    """
    previous, previous_step = problem.start, 0.0
    for count, now in enumerate(iterates(problem), 1):
        moved = squared_norm(now.in_box - problem.start)
        apart = np.sqrt(squared_norm(now.in_box - now.in_cone))
        step = np.sqrt(squared_norm(now.in_cone - previous))
        rate = min(step / previous_step, SLOWEST_RATE) if previous_step else SLOWEST_RATE
        # The steps shrink ever more slowly, so the series at today's rate falls short: double it.
        left = max(apart, 2 * step * rate / (1 - rate)) / max(np.sqrt(moved), np.finfo(float).tiny)
        # in_box = start + cone_increment + box_increment, the first semidefinite and the second
        # pressing on bounds that in_box touches. That makes this a value of the dual problem.
        cone_increment = now.in_box - problem.start - now.box_increment
        gain = moved - 2 * float(np.einsum("ij,ij->", now.in_box, cone_increment))
        problem.refuse_if_unbounded(gain)
        if left <= tol or count == max_iter:
            break
        previous, previous_step = now.in_cone, step
    return Calibration(now.in_box, bool(left <= tol), count, gain)

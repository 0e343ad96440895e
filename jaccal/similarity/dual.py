"""The fast solver: quasi-Newton ascent on the dual problem.

Dykstra's algorithm is gradient ascent on this dual with a step of 1, which is far too short: the
right step grows with the ratio of the matrix's size to its rank. Every dual point also bounds the
gain from below, so the guarantee holds wherever the solver stops.
"""

from contextlib import suppress

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity.lbfgs import Curvature
from jaccal.similarity.multipliers import Point
from jaccal.similarity.problem import OnIteration, Problem, Solution
from jaccal.similarity.projector import Projector

LEAST_ROWS_FOR_SINGLE = 200  # Below this, double precision costs nothing that anyone notices.
ROUNDING_MARGIN = 30  # How many times the rounding error the tolerance must be.
MOST_FAILED_PROOFS = 4
MOST_TRIALS = 4
LEAST_RATE = 0.45  # Gains shrink ever more slowly, so a sharp fall is not trusted to last.
LEAST_DOUBT = 0.03  # The share of the guaranteed gain that a quick proof may give up.


class _TooCoarse(Exception):
    """Single precision cannot resolve the tolerance."""


def solve(problem: Problem, tol: float, max_iter: int, on_iteration: OnIteration) -> Solution:
    """Calibrate in single precision if that can reach `tol`, and otherwise in double."""
    if len(problem.start) >= LEAST_ROWS_FOR_SINGLE and 1e-3 < problem.norm < 1e6:
        with suppress(_TooCoarse):
            return _ascend(Projector(problem, np.float32), tol, max_iter, on_iteration)
    return _ascend(Projector(problem, np.float64), tol, max_iter, on_iteration)


def _ascend(projector: Projector, tol: float, max_iter: int, on_iteration: OnIteration) -> Solution:
    problem = projector.problem
    gain_rounding = 4 * projector.rounding * problem.norm
    point, count, failed_proofs, doubt = projector.first_point(), 1, 0, None
    curvature = Curvature(len(problem.start) / (1 + 3 * projector.factor.shape[1]))
    gains: list[float] = []
    while True:
        problem.refuse_if_unbounded(point.dual_value)
        distance = np.sqrt(point.moved + point.dot(point.excess, point.excess))
        allowed = max(tol * distance, ROUNDING_MARGIN * projector.rounding)
        blurred = allowed > tol * distance or gain_rounding > distance**2 / 10
        if blurred and projector.dtype is np.float32:
            raise _TooCoarse
        residual = np.sqrt(point.dot(point.gradient, point.gradient))
        left = _distance_left(gains, residual) if residual > projector.rounding else 0
        on_iteration(count, left / max(distance, projector.rounding))
        if left <= allowed:
            doubt = projector.prove(allowed / 2, max(LEAST_DOUBT, tol / 2) * distance**2)
            if doubt is not None:
                break
            failed_proofs += 1
            projector.look_harder(in_full=failed_proofs > MOST_FAILED_PROOFS)
            trial = projector.at(point.positions, point.multipliers, allowed / 4)
        elif count >= max_iter:
            projector.look_harder(in_full=True)  # The guarantee needs a proven projection.
            point = projector.at(point.positions, point.multipliers, 0)
            break
        else:
            step = curvature.step(point)
            trial, gain, used = _line_search(projector, point, step, allowed, max_iter - count)
            gains.append(gain)
            count += used
        curvature.learn(point, trial)
        point = trial
    # Clipping W to the bounds gains at least the square of the distance that it moves.
    gain = point.dual_value + point.dot(point.excess, point.excess) - gain_rounding - (doubt or 0)
    return Solution(projector.factor, doubt is not None, count, float(gain))


def _line_search(
    projector: Projector, point: Point, step: Floats, allowed: float, most: int
) -> tuple[Point, float, int]:
    """Take the step, shortened while it overshoots. Return the point, its gain and the trials."""
    free = (point.multipliers != 0) | (step != 0)
    positions, slope = point.positions[free], point.dot(step, point.gradient)
    accuracy = max(np.sqrt(abs(slope)), allowed) / 2
    length, used = 1.0, 0
    while True:
        trial = projector.at(positions, (point.multipliers + length * step)[free], accuracy)
        used += 1
        # Slopes judge the step, since near the optimum rounding swamps a difference of values.
        change = np.zeros_like(step)
        change[free] = trial.values[np.searchsorted(trial.positions, positions)]
        bend = point.dot(step, change - point.values * free)
        gain = -length * (2 * slope + bend)
        if gain >= 0 or used >= min(most, MOST_TRIALS):
            return trial, abs(gain), used
        length *= max(-slope / bend, 0.1)


def _distance_left(gains: list[float], residual: float) -> float:
    """Estimate the distance to the exact projection.

    It is at least about the residual, and its square is at most the dual gain still to come. That
    is taken as a geometric series, at the rate between the last two stretches of steps.
    """
    span = max(1, len(gains) // 3)
    recent, earlier = sum(gains[-span:]), sum(gains[-2 * span : -span])
    if recent >= earlier:
        return np.inf
    rate = max(recent / earlier, LEAST_RATE)
    return max(residual, float(np.sqrt(recent * rate / (1 - rate))))

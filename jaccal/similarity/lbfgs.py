"""Quasi-Newton steps on the multipliers: L-BFGS, kept to the side of zero that each one is on."""

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity.multipliers import Point

MEMORY = 6


class Curvature:
    """The last few steps and their changes of gradient, over the current point's positions."""

    def __init__(self, first_scale: float) -> None:
        self._pairs: list[tuple[Floats, Floats]] = []
        self._scale = max(first_scale, 1.0)  # 1 is a pass of Dykstra's algorithm: always safe.

    def learn(self, old: Point, new: Point) -> None:
        """Move what is known to the new point's positions, and record the step, if any."""
        place = np.searchsorted(new.positions, old.positions).clip(max=len(new.positions) - 1)
        stays = new.positions[place] == old.positions
        place = place[stays]

        def carried(vector: Floats, elsewhere: Floats | None = None) -> Floats:
            moved = np.zeros_like(new.values) if elsewhere is None else elsewhere.copy()
            moved[place] = vector[stays]
            return moved

        step = new.multipliers - carried(old.multipliers)
        change = new.values - carried(old.values, new.values - new.excess)
        self._pairs = [(carried(s), carried(y)) for s, y in self._pairs[1 - MEMORY :]]
        if step.any():
            self._pairs.append((step, change))

    def step(self, point: Point) -> Floats:
        """Return the change of multipliers that the model expects to reach the optimum."""
        step = self._modelled_step(point)
        if point.dot(step, point.gradient) < 0:
            return step
        self._pairs, self._scale = [], 1.0
        return self._modelled_step(point)

    def _modelled_step(self, point: Point) -> Floats:
        free = (point.multipliers != 0) | (point.gradient != 0)
        pairs = [(s * free, y * free) for s, y in self._pairs]
        curved = [(s, y, sy) for s, y in pairs if (sy := point.dot(s, y)) > 1e-8 * point.dot(s, s)]
        if curved:
            _, y, sy = curved[-1]
            self._scale = max(1.0, sy / point.dot(y, y))
        elif pairs:
            self._scale *= 4  # The dual is flat here, as when the bounds are infeasible.
        direction, shares = -point.gradient, []
        for s, y, sy in reversed(curved):
            shares.append(point.dot(s, direction) / sy)
            direction -= shares[-1] * y
        direction *= self._scale
        for s, y, sy in curved:
            direction += (shares.pop() - point.dot(y, direction) / sy) * s
        # The dual has a kink where a multiplier changes sign, unless its two bounds are one.
        side = np.where(point.multipliers != 0, point.multipliers, -point.gradient)
        crosses = ((point.multipliers + direction) * side < 0) & (point.lower < point.upper)
        return np.where(crosses, -point.multipliers, direction)

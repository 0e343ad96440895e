"""A network with one hidden layer, trained to restore answers that are hidden from it.

It learns interactions. In a small table the neighbours know as much, and it is left out.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy.sparse

from jaccal.models.conditional import RowModel
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import Layout

MEMBERS, WIDTH = 2, 256  # So many networks are pooled, of so many units.
BATCH, HIDDEN = 512, 0.25  # The latter is the share of answers that a step hides.
PASSES, MOST_STEPS = 14, 2000
RATE = 0.03  # Divided by the fourth root of the steps.
DECAY = 0.08
SIDE_TASK = 0.1  # The weight of questions that are not to be filled.
AVERAGED = 100  # About this many steps go into the average.


@dataclass(frozen=True)
class Network(RowModel):
    """Bits in, a softmax for each question out."""

    name = "network"
    prior = 0.6
    least_rows = 5000
    is_costly = True

    layout: Layout
    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Train a few networks side by side, and pool their units."""
        members = list(in_parallel(partial(cls._trained, training), range(MEMBERS)))
        return replace(
            members[0],
            inner=np.hstack([member.inner for member in members]),
            inner_bias=np.hstack([member.inner_bias for member in members]),
            outer=np.vstack([member.outer for member in members]) / len(members),
            outer_bias=np.mean([member.outer_bias for member in members], axis=0),
        )

    def continued(self, training: Training) -> Self:
        """Stay as it is. In so large a table, the holdout's answers are few."""
        return self

    def predict_bits(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        shown = np.where(self.layout.compared[:, None], levels.T, -1)
        return np.ascontiguousarray(self._forward(self._ones(shown))[1].T)

    @classmethod
    def _trained(cls, training: Training, number: int) -> Self:
        """Train one by Adam, and return the average of the second half's parameters."""
        layout, levels = training.responses.layout, training.responses.levels
        shares, random = training.shares, training.random(f"network {number}")
        inner = random.standard_normal((len(shares), WIDTH), np.float32)
        inner /= 2 * len(layout.widths) ** 0.5
        outer = np.zeros_like(inner.T, order="C")
        parameters = [inner, np.zeros_like(inner[0]), outer, np.log(shares)]
        network = cls(layout, *parameters)  # The optimiser changes them in place.
        steps = min(PASSES * len(levels) // BATCH, MOST_STEPS)
        optimiser = _Adam(parameters, RATE / steps**0.25)
        importance = np.where(training.targets, 1, SIDE_TASK).astype(np.float32)
        # A label is never known when it is wanted, and so is never shown.
        hide = np.where(layout.compared, HIDDEN, 1)[:, None]
        chances = training.weights / training.weights.sum(dtype=float)
        batches = random.choice(len(levels), (steps, BATCH), p=chances)
        kept = range(steps - 1, steps // 2 - 1, -max(steps // (2 * AVERAGED), 1))
        averages = [np.zeros_like(parameter) for parameter in parameters]
        for step, rows in enumerate(batches):
            columns = np.ascontiguousarray(levels.take(rows, axis=0).T)
            hidden = random.random(columns.shape, np.float32) < hide
            optimiser.step(network._gradients(columns, hidden, importance[:, None]))
            if step in kept:
                for average, parameter in zip(averages, parameters, strict=True):
                    average += parameter
        return cls(layout, *(average / len(kept) for average in averages))

    # From here on, arrays have a column for each respondent: a question's bits are then whole rows.

    def _ones(self, columns: Ints) -> Floats:
        return np.asarray(columns[self.layout.owners] == self._level_by_bit, np.float32)

    def _forward(self, inputs: Floats) -> tuple[Floats, Floats]:
        units = self.inner.T @ inputs
        units += self.inner_bias[:, None]
        odds = self.outer.T @ np.maximum(units, 0, out=units)
        odds += self.outer_bias[:, None]
        np.exp(odds.clip(-30, 30, out=odds), out=odds)
        odds /= (self._bits_by_question @ odds)[self.layout.owners]
        return units, odds

    def _gradients(self, columns: Ints, hidden: Bools, importance: Floats) -> list[Floats]:
        ones, given, owners = self._ones(columns), columns >= 0, self.layout.owners
        inputs = ones * (~hidden).astype(np.float32)[owners]
        units, error = self._forward(inputs)
        error -= ones
        error *= ((given & hidden) * importance)[owners]
        back = self.outer @ error
        back *= units > 0
        return [inputs @ back.T, back.sum(axis=1), units @ error.T, error.sum(axis=1)]

    @cached_property
    def _level_by_bit(self) -> Ints:
        owners = self.layout.owners
        return (np.arange(len(owners)) - self.layout.starts[owners]).astype(np.int16)[:, None]

    @cached_property
    def _bits_by_question(self) -> scipy.sparse.csr_array:
        owners = self.layout.owners
        marks = np.ones_like(self.outer_bias)
        return scipy.sparse.csr_array((marks, (owners, np.arange(len(owners)))))


class _Adam:
    """Adam, with decoupled decay of the matrices' weights."""

    def __init__(self, parameters: list[Floats], rate: float) -> None:
        self._parameters, self._rate, self._count = parameters, rate, 0
        self._moments = [np.zeros((2, *own.shape), own.dtype) for own in parameters]

    def step(self, gradients: list[Floats]) -> None:
        self._count += 1
        rate = self._rate * (1 - 0.98**self._count) ** 0.5 / (1 - 0.9**self._count)
        each = zip(self._parameters, self._moments, gradients, strict=True)
        for parameter, (mean, square), gradient in each:
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            if parameter.ndim == 2:
                parameter *= 1 - self._rate * DECAY
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)

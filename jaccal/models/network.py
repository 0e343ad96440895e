"""A network with one hidden layer, trained to restore answers that are hidden from it.

It learns interactions, and is the part that gains most from a large table.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from jaccal.models.conditional import RowModel
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import Layout

LARGE, MEMBERS = 20_000, 2  # From so many rows, so many networks are pooled.
# Of each pair, the second is for such a table. HIDDEN is the share of answers that a step hides.
WIDTHS, BATCHES, HIDDEN = (96, 256), (256, 512), (0.33, 0.25)
PASSES, STEPS = 14, (100, 8000)  # Over the rows, but at least and at most so many steps.
FURTHER_STEPS, RATE = 150, 0.01  # The former once the holdout's answers are given back.
DECAY, LEAST_DECAY = 300, 0.08  # Divided by the answers to a question: a prior's pull fades.
SIDE_TASK = 0.1  # The weight of questions that are not to be filled.
AVERAGED = 100  # About this many steps go into the average.


@dataclass(frozen=True)
class Network(RowModel):
    """Bits in, a softmax for each question out."""

    name = "network"
    prior = 0.2
    large_prior = 1.0

    layout: Layout
    centre: Floats
    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Train one network or, for a large table, a few side by side whose units are pooled."""
        rows = len(training.responses)
        is_large = rows >= LARGE
        steps = int(np.clip(PASSES * rows // BATCHES[is_large], *STEPS))

        def member(number: int) -> Any:
            random = training.random(f"network {number}")
            start = cls._untrained(training, WIDTHS[is_large], random)
            return start._trained(training, steps, random)

        members: list[Self] = list(in_parallel(member, range(MEMBERS if is_large else 1)))
        return replace(
            members[0],
            inner=np.hstack([member.inner for member in members]),
            inner_bias=np.hstack([member.inner_bias for member in members]),
            outer=np.vstack([member.outer for member in members]) / len(members),
            outer_bias=np.mean([member.outer_bias for member in members], axis=0),
        )

    def continued(self, training: Training) -> Self:
        """Take some more steps, unless the table is so large that a holdout is nothing to it."""
        if len(training.responses) >= LARGE:
            return self
        return self._trained(training, FURTHER_STEPS, training.random("more network"))

    def predict_bits(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        layout, columns = self.layout, levels.T
        inputs = self._ones(columns) - self.centre[:, None]
        inputs *= ((columns >= 0) & layout.compared[:, None])[layout.owners]
        return np.ascontiguousarray(self._forward(inputs)[1].T)

    @classmethod
    def _untrained(cls, training: Training, width: int, random: np.random.Generator) -> Self:
        layout = training.responses.layout
        shares = layout.shares(training.responses.levels, training.weights)
        inner = random.standard_normal((len(shares), width), np.float32)
        inner /= 2 * len(layout.widths) ** 0.5
        outer = np.zeros_like(inner.T, order="C")
        # A large table has a step size for each weight, which does better on uncentred bits.
        centre = shares * (len(training.responses) < LARGE)
        return cls(layout, centre, inner, np.zeros_like(inner[0]), outer, np.log(shares))

    def _trained(self, training: Training, steps: int, random: np.random.Generator) -> Self:
        """Train by Adam, and keep the average of the second half's parameters."""
        layout, levels = self.layout, training.responses.levels
        is_large = len(levels) >= LARGE
        parameters = [p.copy() for p in (self.inner, self.inner_bias, self.outer, self.outer_bias)]
        network = type(self)(layout, self.centre, *parameters)
        rate = RATE * min(STEPS[0] / steps, 1) ** 0.25
        steps = min(steps, 2 * len(levels))  # A tiny table is learnt by heart long before.
        answers = max(np.count_nonzero(levels >= 0) / levels.shape[1], 10)
        decay = max(DECAY / answers, LEAST_DECAY)
        optimiser = _Adam(parameters, rate, decay, by_weight=is_large)
        importance = np.where(training.targets, 1, SIDE_TASK).astype(np.float32)
        # A label is never known when it is wanted, and so is never shown.
        hide = np.where(layout.compared, HIDDEN[is_large], 1)[:, None]
        chances = training.weights / training.weights.sum(dtype=float)
        batches = random.choice(len(levels), (steps, BATCHES[is_large]), p=chances)
        kept = range(steps - 1, steps // 2 - 1, -max(steps // (2 * AVERAGED), 1))
        averages = [np.zeros_like(parameter) for parameter in parameters]
        for step, rows in enumerate(batches):
            columns = np.ascontiguousarray(levels.take(rows, axis=0).T)
            hidden = random.random(columns.shape, np.float32) < hide
            optimiser.step(network._gradients(columns, hidden, importance[:, None]))
            if step in kept:
                for average, parameter in zip(averages, parameters, strict=True):
                    average += parameter
        return type(self)(layout, self.centre, *(average / len(kept) for average in averages))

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
        inputs = ones - self.centre[:, None]
        inputs *= (given & ~hidden).astype(np.float32)[owners]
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
        return scipy.sparse.csr_array((np.ones_like(self.centre), (owners, np.arange(len(owners)))))


class _Adam:
    """Adam with decoupled weight decay, and one step size for each matrix or each of its weights.

    In a small table a rare level's gradients are mostly noise, and it must not move as fast as the
    common ones.
    """

    def __init__(
        self, parameters: list[Floats], rate: float, decay: float, by_weight: bool
    ) -> None:
        self._parameters, self._rate, self._decay, self._count = parameters, rate, decay, 0
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares: list[Floats | float] = [0.0 for _ in parameters]
        self._by_weight = by_weight

    def step(self, gradients: list[Floats]) -> None:
        self._count += 1
        rate = self._rate * (1 - 0.98**self._count) ** 0.5 / (1 - 0.9**self._count)
        for i, (parameter, gradient) in enumerate(zip(self._parameters, gradients, strict=True)):
            is_matrix = parameter.ndim == 2
            pooled = is_matrix and not self._by_weight
            square = np.vdot(gradient, gradient) / gradient.size if pooled else gradient**2
            self._squares[i] = 0.98 * self._squares[i] + 0.02 * square
            self._means[i] *= 0.9
            self._means[i] += gradient
            if is_matrix:
                parameter *= 1 - self._rate * self._decay
            size = 0.1 * rate / (np.sqrt(self._squares[i]) + 1e-8)
            parameter -= np.multiply(self._means[i], size, out=gradient)

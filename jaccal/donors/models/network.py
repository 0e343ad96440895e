"""A network with one hidden layer, trained to restore answers that are hidden from it.

It learns interactions that the Gaussian model cannot, and is the part that gains most from a
large table.
"""

from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Bools, Floats, Ints
from jaccal.similarity.responses import Layout, Responses

BATCH = 128
LEAST_STEPS, MOST_STEPS, ROWS_PER_STEP = 300, 24_000, 8
SMALL_WIDTH, LARGE_WIDTH, LARGE_TABLE = 128, 256, 20_000
HIDDEN_SHARE = 0.25
RATE = 0.01
DECAY = 300  # Divided by the answers to a question: a prior's pull fades as the data grow.
SIDE_TASK = 0.1  # The weight of questions that are not to be filled, which still teach structure.


@dataclass(frozen=True)
class Network:
    """Centred bits in, a softmax for each question out."""

    layout: Layout
    shares: Floats
    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    @classmethod
    def fit(
        cls, responses: Responses, weights: Floats, random: np.random.Generator, targets: Bools
    ) -> "Network":
        """Train by Adam, and keep the average of the second half's parameters."""
        layout, levels = responses.layout, responses.levels
        shares = layout.shares(levels, weights)
        width = LARGE_WIDTH if len(levels) >= LARGE_TABLE else SMALL_WIDTH
        inner = random.standard_normal((len(shares), width), np.float32)
        inner /= 2 * len(layout.widths) ** 0.5
        parameters = [inner, np.zeros_like(inner[0]), np.zeros_like(inner.T, order="C")]
        parameters.append(np.log(shares))
        network = cls(layout, shares, *parameters)

        steps = int(np.clip(len(levels) // ROWS_PER_STEP, LEAST_STEPS, MOST_STEPS))
        rate = RATE * (LEAST_STEPS / steps) ** 0.25
        steps = min(steps, 2 * len(levels))  # A tiny table is learnt by heart long before.
        answers = max(np.count_nonzero(levels >= 0) / levels.shape[1], 10)
        optimiser = _Adam(parameters, rate, DECAY / answers)
        importance = np.where(targets, 1, SIDE_TASK).astype(np.float32)
        # A label is never known when it is wanted, and so is never shown.
        hide = np.where(layout.compared, HIDDEN_SHARE, 1)
        batches = random.choice(len(levels), (steps, BATCH), p=weights / weights.sum(dtype=float))
        averages = [np.zeros_like(parameter) for parameter in parameters]
        for step, rows in enumerate(batches):
            hidden = random.random((BATCH, levels.shape[1])) < hide
            optimiser.step(network._gradients(levels[rows], hidden, importance))
            if step >= steps // 2:
                for average, parameter in zip(averages, parameters, strict=True):
                    average += parameter
        return cls(layout, shares, *(average / (steps - steps // 2) for average in averages))

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        shown = self.layout.spread((levels >= 0) & self.layout.compared)
        return self._forward((self.layout.one_hot(levels) - self.shares) * shown)[1]

    def _forward(self, inputs: Floats) -> tuple[Floats, Floats]:
        units = np.maximum(inputs @ self.inner + self.inner_bias, 0)
        logits = (units @ self.outer + self.outer_bias).clip(-30, 30)
        return units, self.layout.normalised(np.exp(logits))

    def _gradients(self, levels: Ints, hidden: Bools, importance: Floats) -> list[Floats]:
        ones, given = self.layout.one_hot(levels), levels >= 0
        inputs = (ones - self.shares) * self.layout.spread((given & ~hidden) / (1 - HIDDEN_SHARE))
        units, probabilities = self._forward(inputs)
        error = (probabilities - ones) * self.layout.spread((given & hidden) * importance)
        back = error @ self.outer.T * (units > 0)
        return [inputs.T @ back, back.sum(axis=0), units.T @ error, error.sum(axis=0)]


class _Adam:
    """Adam with decoupled weight decay, and one step size for each matrix.

    A step size for each weight would let the rare levels, whose gradients are mostly noise, move
    as fast as the common ones.
    """

    def __init__(self, parameters: list[Floats], rate: float, decay: float) -> None:
        self._parameters, self._rate, self._decay, self._count = parameters, rate, decay, 0
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares: list[Floats | float] = [0.0 for _ in parameters]

    def step(self, gradients: list[Floats]) -> None:
        self._count += 1
        rate = self._rate * (1 - 0.98**self._count) ** 0.5 / (1 - 0.9**self._count)
        for i, (parameter, gradient) in enumerate(zip(self._parameters, gradients, strict=True)):
            is_matrix = parameter.ndim == 2
            square = np.vdot(gradient, gradient) / gradient.size if is_matrix else gradient**2
            self._squares[i] = 0.98 * self._squares[i] + 0.02 * square
            self._means[i] *= 0.9
            self._means[i] += gradient
            if is_matrix:
                parameter *= 1 - self._rate * self._decay
            parameter -= 0.1 * rate / (np.sqrt(self._squares[i]) + 1e-8) * self._means[i]

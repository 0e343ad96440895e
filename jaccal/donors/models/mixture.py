"""Latent classes, fitted by EM: the paper's mixture baseline, for 1-of-c bits."""

from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Floats, Ints
from jaccal.similarity.responses import Layout, Responses

CLASSES, RESTARTS, EM_STEPS = 48, 6, 18
MOST_ROWS = 20_000
PRIOR_ANSWERS = 1.0  # Each class starts with this many answers, spread by the overall shares.


@dataclass(frozen=True)
class Mixture:
    """Several restarts of one mixture. Their average is far better than the best of them."""

    layout: Layout
    profiles: Floats  # By restart and class together, and bit.
    sizes: Floats  # By restart, and class.

    @classmethod
    def fit(cls, responses: Responses, weights: Floats, random: np.random.Generator) -> "Mixture":
        """Start each class at a random respondent, and run all restarts in the same products."""
        layout = responses.layout
        shares = layout.shares(responses.levels, weights)
        ones, weights = layout.one_hot(responses.levels[:MOST_ROWS]), weights[:MOST_ROWS]
        founders = ones[random.integers(len(ones), size=RESTARTS * CLASSES)]
        sizes = np.ones((RESTARTS, CLASSES), np.float32)
        model = cls(layout, layout.normalised(founders / 2 + shares), sizes)
        for _ in range(EM_STEPS):
            members = model._memberships(ones) * weights
            profiles = layout.normalised(members @ ones + PRIOR_ANSWERS * shares)
            model = cls(layout, profiles, members.sum(axis=1).reshape(sizes.shape) + 1)
        return model

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""
        members = self._memberships(self.layout.one_hot(levels))
        return members.T @ self.profiles / len(self.sizes)

    def _memberships(self, ones: Floats) -> Floats:
        logs = (np.log(self.profiles) @ ones.T).reshape(*self.sizes.shape, len(ones))
        logs += np.log(self.sizes)[:, :, None]
        logs -= logs.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logs, -40, out=logs), out=logs)  # Subnormal numbers are slow.
        odds /= odds.sum(axis=1, keepdims=True)
        return odds.reshape(self.sizes.size, len(ones))

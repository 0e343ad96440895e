"""Latent classes, fitted by EM: the paper's mixture baseline, for 1-of-c bits."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np

from jaccal.donors.holdout import Training
from jaccal.similarity.responses import Layout
from jaccal.system.arrays import Floats, Ints


@dataclass(frozen=True)
class LatentClasses:
    """Several restarts of one mixture. Their average is far better than the best of them."""

    name: ClassVar[str] = "latent classes"
    prior: ClassVar[float] = 0.25
    guesses_gaps: ClassVar[bool] = True

    layout: Annotated[Layout, "layout"]
    profiles: Annotated[Floats, "profiles"]  # By restart and class together, and bit.
    sizes: Annotated[Floats, "sizes"]  # By restart, and class.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Start each class at a random respondent, and run all restarts in the same products."""
        layout, levels, fixed = (
            training.responses.layout,
            training.responses.levels,
            training.constants,
        )
        shares, rows = layout.shares(levels, training.weights), slice(fixed.latent_rows)
        ones, weights = layout.one_hot(levels[rows]), training.weights[rows]
        sizes = np.ones((fixed.latent_restarts, fixed.latent_classes), np.float32)
        founders = ones[training.random("mixture").integers(len(ones), size=sizes.size)]
        model = cls(layout, layout.normalised(founders / 2 + shares), sizes)
        for _ in range(fixed.latent_steps):
            members = model._memberships(ones) * weights
            profiles = layout.normalised(members @ ones + fixed.latent_prior * shares)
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

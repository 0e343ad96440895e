"""Models' predictions for a block's recipients, kept up to date as their gaps are drawn."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from jaccal.arrays import Floats, Ints
from jaccal.donors.block import Request
from jaccal.similarity.responses import Responses


class Model(Protocol):
    """Anything that completes rows."""

    def predict(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""


class Forecast:
    """Predicts a row once, and again only when more is known of it."""

    def __init__(self, models: Sequence[Model], recipients: Responses) -> None:
        self._models = models
        self._levels = recipients.levels.copy()
        self._predictions = np.stack([model.predict(self._levels) for model in models])

    def __call__(self, request: Request, bits: Ints | slice) -> Floats:
        """Return probabilities by model, row of the request, and bit."""
        changed = (self._levels[request.rows] != request.levels).any(axis=1)
        if changed.any():
            rows, levels = request.rows[changed], request.levels[changed]
            self._levels[rows] = levels
            self._predictions[:, rows] = [model.predict(levels) for model in self._models]
        return self._predictions[:, :, bits][:, request.rows]

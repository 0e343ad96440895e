"""Latent classes, fitted by EM: the paper's mixture baseline, for 1-of-c bits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse

from jaccal.models.conditional import RowModel
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import Layout, is_open

CLASSES, RESTARTS, STEPS, ROWS = 72, 10, 8, 20_000
PRIOR = 0.1  # The answers that each class starts with, by the overall shares.
TEMPERING = 0.85  # Answers are not independent in a class, so each is damped.
# The share of an answer on a scale that counts for the levels near it; how near, as a share of it.
BLUR, REACH = 0.6, 0.15


@dataclass(frozen=True)
class LatentClasses(RowModel):
    """Several restarts of one mixture. Their average is far better than the best of them."""

    name = "latent classes"
    prior = 0.35

    layout: Layout
    profiles: Floats  # By restart and class together, and bit.
    sizes: Floats  # By restart, and class.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Start each class at a random respondent, and run all restarts in the same products."""
        layout, shares = training.responses.layout, training.shares
        ones, weights = layout.one_hot(training.responses.levels[:ROWS]), training.weights[:ROWS]
        sizes = np.ones((RESTARTS, CLASSES), np.float32)
        rows = training.random("mixture").integers(len(ones), size=sizes.size)
        model = cls(layout, layout.normalised(ones[rows] / 2 + shares), sizes)
        weighted = np.column_stack([ones @ _blur(layout, shares) * weights[:, None], weights])
        for _ in range(STEPS):
            totals = model._memberships(ones) @ weighted
            profiles = layout.normalised(totals[:, :-1] + PRIOR * shares)
            model = cls(layout, profiles, totals[:, -1].reshape(sizes.shape) + 1)
        return model

    def predict_bits(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row, the same in whichever batch."""
        members = self._memberships(self.layout.one_hot(levels).astype(np.float64))
        return np.asarray(members.T @ self.profiles / len(self.sizes), np.float32)

    def thinned(self) -> Self:
        """Keep a few restarts, which complete a row as well as all do."""
        sizes = self.sizes[: RESTARTS // 3]
        return replace(self, profiles=self.profiles[: sizes.size], sizes=sizes)

    def completed(self, levels: Ints) -> Floats:
        """Code rows 1-of-c, with the chance of each level in their gaps."""
        gaps = is_open(levels)[:, self.layout.owners]
        return np.where(gaps, self.predict_bits(levels), self.layout.one_hot(levels))

    def leaving_out(self, levels: Ints) -> Callable[[int, Ints], Floats]:
        """Prepare to complete some bits of a table, as if one question had not been asked."""
        ones, gaps = self.layout.one_hot(levels), is_open(levels)
        members, inverses = self._memberships(ones), self.profiles**-TEMPERING

        def completed(question: int, bits: Ints) -> Floats:
            own = np.c_[np.ones_like(inverses[:, 0]), inverses[:, self.layout.bits(question)]]
            odds = own.take(levels[:, question].clip(-1) + 1, axis=1)
            odds *= members
            guesses = self._normalised(odds).T @ (self.profiles[:, bits] / len(self.sizes))
            return np.where(gaps[:, self.layout.owners[bits]], guesses, ones[:, bits])

        return completed

    def _normalised(self, odds: Floats) -> Floats:
        by_restart = odds.reshape(*self.sizes.shape, odds.shape[-1])
        by_restart /= by_restart.sum(axis=1, keepdims=True)
        return by_restart.reshape(self.sizes.size, odds.shape[-1])

    def _memberships(self, ones: Floats) -> Floats:
        logs = TEMPERING * np.log(self.profiles) @ ones.T
        logs = logs.reshape(*self.sizes.shape, len(ones))
        logs += np.log(self.sizes)[:, :, None]
        logs -= logs.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logs, -40, out=logs), out=logs)  # Subnormal numbers are slow.
        return self._normalised(odds)


def _blur(layout: Layout, shares: Floats) -> scipy.sparse.csr_array:
    """Return, by bit and bit, how an answer on a scale counts for the levels around it too."""
    blocks = []
    for bits in map(layout.bits, range(len(layout.widths))):
        ranks, same = layout.ranks[bits], np.eye(bits.stop - bits.start)
        apart = (ranks[:, None] - ranks) / (REACH * (np.isfinite(ranks).sum() or 1))
        near = np.where(np.isnan(apart), same, np.exp(-(apart**2) / 2)) * shares[bits]
        blocks.append((1 - BLUR) * same + BLUR * near / near.sum(axis=1, keepdims=True))
    return scipy.sparse.csr_array(scipy.sparse.block_diag(blocks, dtype=np.float32))

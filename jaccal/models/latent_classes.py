"""Latent classes, fitted by EM: the paper's mixture baseline, for 1-of-c bits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse

from jaccal.models.conditional import RowModel
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import Layout, is_open

CLASSES, STEPS, LAST_STEPS, ROWS = 72, 7, 2, 8000
BATCHES, RESTARTS = 2, 3  # So many batches, of so many restarts.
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
        """Start each class at a random respondent."""
        layout, levels = training.responses.layout, training.first_rows.levels[:ROWS]
        rows = training.random("mixture").integers(len(levels), size=BATCHES * RESTARTS * CLASSES)
        profiles = layout.normalised(layout.one_hot(levels[rows]) / 2 + training.shares)
        sizes = np.ones((BATCHES * RESTARTS, CLASSES), np.float32)
        return cls(layout, profiles, sizes)._after(STEPS, training)

    def continued(self, training: Training) -> Self:
        """Take the last steps."""
        return training.fitted(type(self), partial(self._after, LAST_STEPS))

    def _after(self, steps: int, training: Training) -> Self:
        """Take some steps of EM. A few restarts share each product, and each batch has a thread."""
        layout, shares = self.layout, training.shares
        ones = layout.one_hot(training.first_rows.levels[:ROWS])
        weights = training.weights[: len(ones), None]
        weighted = np.hstack([ones @ _blur(layout, shares) * weights, weights])

        def fitted(model: LatentClasses) -> LatentClasses:
            for _ in range(steps):
                totals = model._memberships(ones) @ weighted
                profiles = layout.normalised(totals[:, :-1] + PRIOR * shares)
                model = replace(
                    model, profiles=profiles, sizes=totals[:, -1].reshape(-1, CLASSES) + 1
                )
            return model

        batches = zip(np.split(self.profiles, BATCHES), np.split(self.sizes, BATCHES), strict=True)
        fits = list(in_parallel(fitted, [LatentClasses(layout, *own) for own in batches]))
        profiles, sizes = (
            np.vstack([getattr(own, n) for own in fits]) for n in ("profiles", "sizes")
        )
        return replace(self, profiles=profiles, sizes=sizes)

    def predict_bits(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row, the same in whichever batch."""
        members = self._memberships(self.layout.one_hot(levels).astype(np.float64))
        return np.asarray(members.T @ self.profiles / len(self.sizes), np.float32)

    def thinned(self, restarts: int) -> Self:
        """Keep a few restarts, which complete a row as well as all do."""
        sizes = self.sizes[:restarts]
        return replace(self, profiles=self.profiles[: sizes.size], sizes=sizes)

    def completed(self, levels: Ints) -> Floats:
        """Code rows 1-of-c, with the chance of each level in their gaps."""
        gaps = is_open(levels)[:, self.layout.owners]
        return np.where(gaps, self.predict_bits(levels), self.layout.one_hot(levels))

    def leaving_out(
        self, levels: Ints, mapped: Callable[[Floats], Floats]
    ) -> Callable[[int, Ints, Ints], Floats]:
        """Prepare to complete some rows and bits of a table, as if one question had not been asked.

        The result is `mapped`, by a function that is linear within each question's bits.
        """
        ones, gaps = self.layout.one_hot(levels), is_open(levels)
        members, inverses = self._memberships(ones).T.copy(), self.profiles.T**-TEMPERING
        given, profiles = mapped(ones).T.copy(), mapped(self.profiles / len(self.sizes)).T.copy()
        gaps = gaps.T.copy()

        def completed(question: int, rows: Ints, bits: Ints) -> Floats:
            values = given[bits].take(rows, axis=1)
            is_gap = gaps[self.layout.owners[bits]].take(rows, axis=1)
            lacking = np.flatnonzero(is_gap.any(axis=0))
            own = np.vstack([np.ones_like(inverses[0]), inverses[self.layout.bits(question)]])
            odds = own.take(levels[rows[lacking], question].clip(-1) + 1, axis=0)
            odds *= members.take(rows[lacking], axis=0)
            by_restart = odds.reshape(len(odds), *self.sizes.shape)
            by_restart *= 1 / (by_restart @ np.ones((CLASSES, 1), np.float32))
            values = values.T.copy()
            values[lacking] += odds @ profiles[bits].T * is_gap.T[lacking]
            return values

        return completed

    def _normalised(self, odds: Floats) -> Floats:
        by_restart = odds.reshape(*self.sizes.shape, odds.shape[-1])
        by_restart *= 1 / by_restart.sum(axis=1, keepdims=True)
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

"""`knn` and `hamming`: a vote of the K nearest donors, with K chosen by the least error."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaccal.hotdeck import votes
from jaccal.hotdeck.block import Block, Predict, Prediction, Request
from jaccal.hotdeck.holdout import Holdout, HoldoutGuesses
from jaccal.hotdeck.methods.method import Method
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats

KS = (1, 3, 8, 20, 50, 120, 300)
SAME_VOTE = 0.05


@dataclass(frozen=True)
class Vote(Method):
    """A subclass says how near a donor is, and how the votes count."""

    k: int

    @classmethod
    @abstractmethod
    def count(
        cls, block: Block, asked: Request, ks: tuple[int, ...]
    ) -> tuple[Floats, list[Floats]]:
        """Return the donors' closeness, and their vote for each K."""

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Choose K, unless it is given."""
        holdout, ks = Holdout(training), (training.k,) if training.k else KS
        tallies = holdout.collect(lambda asked: cls.count(holdout.block, asked, ks)[1], len(ks))
        right = tallies.argmax(axis=2) == holdout.truth
        truth = np.arange(tallies.shape[2]) == holdout.truth[:, None]
        brier = ((tallies - truth) ** 2).sum(axis=2)
        # More donors who change no vote would only drown a respondent's earlier draws.
        changes = np.abs(np.diff(tallies, axis=0)).max(axis=(1, 2), initial=0)
        is_needless = np.r_[False, changes < SAME_VOTE]

        def choose(cells: Bools) -> int:
            """Take the least error, and among equals the least Brier score."""
            scores = brier[:, cells].sum(axis=1), -right[:, cells].sum(axis=1)
            return int(np.lexsort((*scores, is_needless))[0])

        best, held_out = holdout.tune(choose, lambda i: (tallies[i], holdout.expected(tallies[i])))
        return cls(ks[best]), held_out

    def predictor(self, block: Block) -> Predict:
        """Prepare to answer requests about one block."""

        def predict(asked: Request) -> Prediction:
            closeness, (shares,) = self.count(block, asked, (self.k,))
            return Prediction(shares, closeness)

        return predict

    @property
    def voters(self) -> int:
        """How many donors vote."""
        return self.k


class Knn(Vote):
    """Donors of higher Jaccard similarity count for more."""

    name = "knn"

    @staticmethod
    def similarity(block: Block) -> Floats:
        """Return how near each recipient is to each donor."""
        return block.similarity

    @classmethod
    def count(
        cls, block: Block, asked: Request, ks: tuple[int, ...]
    ) -> tuple[Floats, list[Floats]]:
        """Rank by the block's similarity, and by agreement with what was drawn since."""
        closeness, levels = cls.similarity(block)[asked.rows], asked.known.levels
        drawn = (levels >= 0) & (block.recipients.levels[asked.rows] < 0)
        if drawn.any():
            # Each drawn answer counts as one more question, so a row's draws hang together.
            bits = block.donors.layout.one_hot(np.where(drawn, levels, -1))
            bits /= np.maximum((levels >= 0).sum(axis=1, keepdims=True), 1)
            closeness += bits @ block.donor_bits.T
        closeness = closeness + asked.barred
        return closeness, votes.steep(closeness, block.votes(asked.question), ks)


class WaryKnn(Knn):
    """The vote within `auto`."""

    @staticmethod
    def similarity(block: Block) -> Floats:
        """Count a similarity for less if it rests on few answers."""
        return block.pairs.trusted


class Hamming(Vote):
    """An equal vote of the donors whose bits differ least, in the questions that were answered."""

    name = "hamming"

    @classmethod
    def count(
        cls, block: Block, asked: Request, ks: tuple[int, ...]
    ) -> tuple[Floats, list[Floats]]:
        """Rank by the negated count of differing bits: 2 for another answer, 1 for none."""
        layout, levels = block.donors.layout, asked.known.levels
        answered = (levels >= 0) & layout.compared
        signs = (2 * layout.one_hot(levels) - 1) * layout.spread(answered)
        counts = answered.sum(axis=1, keepdims=True, dtype=np.float32)
        closeness = signs @ block.donor_bits.T - counts + asked.barred
        return closeness, votes.equal(closeness, block.votes(asked.question), ks)

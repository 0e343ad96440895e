"""What `knn` and `hamming` share: a vote of the K nearest, with K chosen by the least error."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaccal.arrays import Bools, Floats
from jaccal.donors.block import Ballot, Block, Request
from jaccal.donors.rehearsal import HeldOut, Rehearsal, Training

KS = (1, 3, 8, 20, 50, 120, 300)


@dataclass(frozen=True)
class NeighbourVote(ABC):
    """A subclass says how near a donor is, and how the votes count."""

    k: int

    @staticmethod
    @abstractmethod
    def closeness(block: Block) -> Callable[[Request], Floats]:
        """Prepare to rank the block's donors."""

    @staticmethod
    @abstractmethod
    def vote(closeness: Floats, offers: Floats, ks: tuple[int, ...]) -> list[Floats]:
        """Count the votes for each K."""

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HeldOut]:
        """Choose K, unless it is given."""
        rehearsal, ks = Rehearsal(training), (training.k,) if training.k else KS
        block = rehearsal.block
        near = cls.closeness(block)
        tallies = rehearsal.collect(
            lambda asked: cls.vote(near(asked) + asked.barred, block.votes(asked.question), ks),
            len(ks),
        )
        right = tallies.argmax(axis=2) == rehearsal.truth
        truth = np.arange(tallies.shape[2]) == rehearsal.truth[:, None]
        brier = ((tallies - truth) ** 2).sum(axis=2)

        def choose(cells: Bools) -> int:
            """Take the least error, and among equals the truest probabilities."""
            return int(np.lexsort((brier[:, cells].sum(axis=1), -right[:, cells].sum(axis=1)))[0])

        best, held_out = rehearsal.tune(choose, lambda index: tallies[index])
        return cls(ks[best]), held_out

    def refit(self, training: Training) -> Self:
        """There is no model: the donors' weights come with the block."""
        return self

    def poll(self, block: Block) -> Callable[[Request], Ballot]:
        """Prepare to answer requests about one block."""
        near = self.closeness(block)

        def ballot(request: Request) -> Ballot:
            closeness = near(request) + request.barred
            (shares,) = self.vote(closeness, block.votes(request.question), (self.k,))
            return Ballot(shares, closeness)

        return ballot

    @property
    def blend(self) -> dict[str, float]:
        """The vote stands alone."""
        return {}

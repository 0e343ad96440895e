"""`hamming`: an equal vote of the K donors whose 1-of-c bits differ least from the recipient's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Floats
from jaccal.donors import votes
from jaccal.donors.block import Block, Request
from jaccal.donors.methods.neighbours import NeighbourVote


@dataclass(frozen=True)
class Hamming(NeighbourVote):
    """Only the recipient's answered questions count, and a donor's gap there is a difference."""

    vote = staticmethod(votes.equal)

    @staticmethod
    def closeness(block: Block) -> Callable[[Request], Floats]:
        """Rank by the negated count of differing bits: 2 for another answer, 1 for none."""
        layout = block.recipients.layout

        def near(request: Request) -> Floats:
            answered = (request.levels >= 0) & layout.compared
            signs = (2 * layout.one_hot(request.levels) - 1) * layout.spread(answered)
            counts = answered.sum(axis=1, keepdims=True, dtype=np.float32)
            return np.asarray(signs @ block.donor_bits.T - counts)

        return near

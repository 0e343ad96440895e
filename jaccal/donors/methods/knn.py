"""`knn`: a vote of the K donors with the highest Jaccard similarity."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Floats
from jaccal.donors import votes
from jaccal.donors.block import Block, Request
from jaccal.donors.methods.neighbours import NeighbourVote


@dataclass(frozen=True)
class Knn(NeighbourVote):
    """Nearer donors count for more."""

    vote = staticmethod(votes.steep)

    @staticmethod
    def closeness(block: Block) -> Callable[[Request], Floats]:
        """Rank by the block's similarity, and by agreement with what was drawn since."""
        layout = block.recipients.layout

        def near(request: Request) -> Floats:
            similarity = block.similarity[request.rows]
            drawn = (request.levels >= 0) & (block.recipients.levels[request.rows] < 0)
            if drawn.any():
                # Each drawn answer counts as one more question, so a row's draws hang together.
                bits = layout.one_hot(np.where(drawn, request.levels, -1))
                bits /= np.maximum((request.levels >= 0).sum(axis=1, keepdims=True), 1)
                similarity += bits @ block.donor_bits.T
            return similarity

        return near

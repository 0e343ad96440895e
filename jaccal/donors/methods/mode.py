"""`mode`: the shares among all who may donate. The baseline that other methods must beat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaccal.arrays import Floats
from jaccal.donors.block import Ballot, Block, Request
from jaccal.donors.rehearsal import HeldOut, Rehearsal, Training


@dataclass(frozen=True)
class Mode:
    """Its ballot is empty, which leaves the filler to fall back on the class's shares."""

    @classmethod
    def fit(cls, training: Training) -> tuple["Mode", HeldOut]:
        """There is nothing to learn but the score."""
        rehearsal = Rehearsal(training)
        layout = training.responses.layout
        shares = layout.shares(rehearsal.responses.levels, training.weights)

        def overall(request: Request) -> Floats:
            return shares[None, layout.bits(request.question)]

        return cls(), rehearsal.score(overall)

    def refit(self, training: Training) -> "Mode":
        """There is no model: the donors' weights come with the block."""
        return self

    def poll(self, block: Block) -> Callable[[Request], Ballot]:
        """Prepare to answer requests about one block."""

        def ballot(request: Request) -> Ballot:
            width = block.recipients.layout.widths[request.question]
            nothing = np.zeros((len(request.rows), width), np.float32)
            return Ballot(nothing, block.similarity[request.rows] + request.barred)

        return ballot

    @property
    def k(self) -> None:
        """Every donor votes."""

    @property
    def blend(self) -> dict[str, float]:
        """The shares stand alone."""
        return {}

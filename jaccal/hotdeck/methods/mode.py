"""`mode`: the shares among all who may donate. The baseline that other methods must beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jaccal.hotdeck.block import Block, Predict, Prediction
from jaccal.hotdeck.holdout import Holdout, HoldoutGuesses
from jaccal.hotdeck.methods.method import Method
from jaccal.models.training import Training


@dataclass(frozen=True)
class Mode(Method):
    """It predicts nothing, which leaves each gap to the shares among its eligible donors."""

    name = "mode"

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """There is nothing to learn but the score."""
        holdout, layout = Holdout(training), training.responses.layout
        shares = layout.shares(holdout.responses.levels, training.weights)
        return cls(), holdout.score(lambda asked: shares[None, layout.bits(asked.question)])

    def predictor(self, block: Block) -> Predict:
        """Rank donors by the similarity alone."""
        return lambda asked: Prediction(
            np.zeros((len(asked.rows), block.donors.layout.widths[asked.question]), np.float32),
            block.similarity[asked.rows] + asked.barred,
        )

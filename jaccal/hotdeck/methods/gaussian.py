"""`gaussian`: the conditional mean of the gap's bits, under one Gaussian for all the bits."""

from dataclasses import dataclass
from typing import Self

from jaccal.hotdeck.block import Block, Predict, Prediction
from jaccal.hotdeck.holdout import Holdout, HoldoutGuesses
from jaccal.hotdeck.methods.method import Method
from jaccal.models.conditional import Forecast
from jaccal.models.training import Training
from jaccal.similarity.gaussian import GaussianModel


@dataclass(frozen=True)
class Gaussian(Method):
    """The model chooses the level. Donors only supply the value."""

    name = "gaussian"
    model: GaussianModel

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Fit the model, and score a twin that never saw the hidden cells."""
        holdout = Holdout(training)
        twin = cls(GaussianModel.of(holdout.responses, training.weights))
        predict = twin.predictor(holdout.block)
        return twin.refit(training), holdout.score(lambda asked: predict(asked).probabilities)

    def refit(self, training: Training) -> Self:
        """Fit the model under other weights."""
        return type(self)(GaussianModel.of(training.responses, training.weights))

    def predictor(self, block: Block) -> Predict:
        """Rank donors by the similarity alone."""
        forecast = Forecast(self.model.predict, block.recipients)
        return lambda asked: Prediction(
            forecast(asked.question, asked.rows, asked.known).chances,
            block.similarity[asked.rows] + asked.barred,
        )

"""The Gaussian model, as a predictor."""

from typing import ClassVar, Self

from jaccal.donors.holdout import Training
from jaccal.similarity.gaussian import GaussianModel


class Linear(GaussianModel):
    """A ridge regression of each bit on all that the respondent answered."""

    name: ClassVar[str] = "Gaussian model"
    prior: ClassVar[float] = 0.1
    guesses_gaps: ClassVar[bool] = False  # It is too slow to ask about every donor.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn from a table."""
        return cls.of(training.responses, training.weights, training.constants)

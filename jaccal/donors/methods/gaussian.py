"""`gaussian`: the conditional mean of the gap's bits, under one Gaussian for all the bits."""

from collections.abc import Callable
from dataclasses import dataclass

from jaccal.donors.block import Ballot, Block, Request
from jaccal.donors.models.forecast import Forecast
from jaccal.donors.rehearsal import HeldOut, Rehearsal, Training
from jaccal.similarity.choices import GaussianModel


@dataclass(frozen=True)
class Gaussian:
    """The model chooses the level. Donors only supply the value."""

    model: GaussianModel

    @classmethod
    def fit(cls, training: Training) -> tuple["Gaussian", HeldOut]:
        """Fit the model, and score a twin that never saw the hidden cells."""
        rehearsal = Rehearsal(training)
        twin = cls(GaussianModel.fit(rehearsal.responses, training.weights)).poll(rehearsal.block)
        held_out = rehearsal.score(lambda request: twin(request).probabilities)
        return cls(GaussianModel.fit(training.responses, training.weights)), held_out

    def refit(self, training: Training) -> "Gaussian":
        """Fit the model under other weights."""
        return Gaussian(GaussianModel.fit(training.responses, training.weights))

    def poll(self, block: Block) -> Callable[[Request], Ballot]:
        """Prepare to answer requests about one block."""
        forecast = Forecast([self.model], block.recipients)

        def ballot(request: Request) -> Ballot:
            (means,) = forecast(request, block.recipients.layout.bits(request.question))
            return Ballot(means, block.similarity[request.rows] + request.barred)

        return ballot

    @property
    def k(self) -> None:
        """No donor votes."""

    @property
    def blend(self) -> dict[str, float]:
        """The model stands alone."""
        return {}

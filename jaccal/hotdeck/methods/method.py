"""What every method offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from jaccal.hotdeck.block import Block, Predict
from jaccal.hotdeck.holdout import HoldoutGuesses
from jaccal.models.draws import Draw
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats
from jaccal.survey.responses import Responses


class Method(ABC):
    """A way to give a gap's levels their probabilities, and to rank the donors."""

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Learn from a table, and report how well its hidden answers were restored."""

    @abstractmethod
    def predictor(self, block: Block) -> Predict:
        """Prepare to answer requests about one block."""

    def for_draws(self, block: Block, draw: Draw | None) -> tuple[Responses, Predict]:
        """Prepare to draw. Also return the recipients, with any first `draw` to start from."""
        return block.recipients, self.predictor(block)

    def refit(self, training: Training) -> Self:
        """Learn again under other weights, keeping what `fit` chose. Donors bring their own."""
        return self

    @property
    def voters(self) -> int | None:
        """How many donors vote, if only some do."""
        return None

    @property
    def unsettled(self) -> list[int] | None:
        """The questions whose chained equations did not settle; None if it has no chain."""
        return None

    @property
    def trace(self) -> Floats | None:
        """The mean of the donors' drawn gaps, by turn and question; None if it has no chain."""
        return None

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List the questions, and the products of some, in a question's regression, if any."""
        return []

    def blend(self, *, is_drawn: bool) -> dict[str, float]:
        """Return the name and weight of each part of a prediction, if it has several."""
        return {}

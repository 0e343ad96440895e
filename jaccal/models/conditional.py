"""The one seam for models: a question's distribution, given the rest of the row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from jaccal.models.amounts import NumberDistribution
from jaccal.models.draws import Draw
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import Responses


@dataclass(frozen=True)
class Distribution:
    """The predictive distribution of one question, for some rows."""

    chances: Floats  # By row and level. A number's levels are its bands.
    numbers: NumberDistribution | None = None  # If the model knows more of a number than its band.


Ask = Callable[[int, Ints, Responses], Distribution | None]
"""Takes a question, some rows of a table, and what is known of those by now."""


class ConditionalModel(ABC):
    """A frozen dataclass of arrays and numbers, so that it can be stored."""

    name: ClassVar[str]  # In explanations.
    prior: ClassVar[float]  # Its weight in the blend of `best`, before the holdout has a say.
    least_rows: ClassVar[int] = 20  # A smaller table does without it.
    is_costly: ClassVar[bool] = False  # If so, a fit that is only for draws does without it.
    draw_weight: ClassVar[float] = 0.0  # Its weight in draws. It must not shrink associations.

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self:
        """Learn from a table."""

    def predict(self, question: int, known: Responses) -> Distribution | None:
        """Return some rows' distribution, if it has one. A model defines this, or else `asker`."""
        return self.asker(known)(question, np.arange(len(known)), known)

    def continued(self, training: Training) -> Self:
        """Learn from the whole table, once the holdout has scored this fit without its answers."""
        return training.fitted(type(self))

    def for_draws(self, training: Training) -> Self:
        """Learn under the survey's weights, and under one imputation's bootstrap."""
        return self.fit(training)

    def asker(self, recipients: Responses) -> Ask:
        """Prepare to be asked many times about one table's rows, which have no draws yet."""
        return lambda question, _, known: self.predict(question, known)

    def drawing(self, recipients: Responses, draw: Draw) -> tuple[Responses, Ask]:
        """Prepare likewise for draws. Also fill the gaps for the time being, if they need that."""
        return recipients, self.asker(recipients)

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List what it predicts a question from, if it chose: questions, and products of some."""
        return []

    @property
    def unsettled(self) -> list[int]:
        """The questions whose fit was still improving when it ended."""
        return []

    @property
    def trace(self) -> Floats | None:
        """If it fills the donors' gaps over and over: their mean, by turn and question."""
        return None


class RowModel(ConditionalModel):
    """A model that predicts all the questions at once, from their levels."""

    @abstractmethod
    def predict_bits(self, levels: Ints) -> Floats:
        """Return a probability for every bit of every row."""

    def asker(self, recipients: Responses) -> "Forecast":
        """Prepare to be asked many times about one table's rows."""
        return Forecast(self.predict_bits, recipients)


class Forecast:
    """Predicts a table's rows once, and a row again only when more is known of it."""

    def __init__(self, predict: Callable[[Ints], Floats], recipients: Responses) -> None:
        self._predict, self._levels = predict, recipients.levels.copy()
        self._predictions = predict(self._levels)

    def __call__(self, question: int, rows: Ints, known: Responses) -> Distribution:
        """Answer as an `Ask`."""
        return Distribution(self.of_bits(rows, known, known.layout.bits(question)))

    def of_bits(self, rows: Ints, known: Responses, bits: Ints | slice) -> Floats:
        """Return probabilities by row and bit."""
        if (changed := (self._levels[rows] != known.levels).any(axis=1)).any():
            self._levels[rows[changed]] = known.levels[changed]
            self._predictions[rows[changed]] = self._predict(known.levels[changed])
        return self._predictions.take(rows, axis=0)[:, bits]

"""What a model, or a method, is fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from jaccal.names import SimilarityName
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey.responses import Responses

MOST_ROWS = 4000  # They are each other's donors, as in one block.
MOST_CELLS, LEAST_ROWS = 2**23, 5000  # Rows times bits to learn from.
Model = TypeVar("Model")


@dataclass(frozen=True)
class Contrasts:
    """How one question enters a term of an analysis."""

    question: int
    text: str
    # From its numbers or ranks, and their counts, to columns. With none, each level has a column.
    function: Callable[[Floats, Floats], Floats] | None


@dataclass(frozen=True)
class Analysis:
    """A regression that will be run on the filled table."""

    outcome: Contrasts
    terms: tuple[tuple[Contrasts, ...], ...]  # Each is a product.
    is_additive: bool

    @property
    def predictors(self) -> list[int]:
        """The questions in its terms."""
        return sorted({own.question for term in self.terms for own in term})


@dataclass(frozen=True)
class Training:
    """A table, its weights, and the settings of a fit."""

    responses: Responses
    weights: Floats
    targets: Bools  # The questions that may be filled.
    similarity: SimilarityName = "calibrated"
    k: int | None = None
    seed: int = 0
    holdout_rows: int = MOST_ROWS  # How many rows the memory allows a holdout.
    classes: tuple[int, ...] = ()  # The questions on which donors must match.
    resampling: Floats | None = None  # For one of several imputations: the bootstrap in `weights`.
    computed: tuple[int, ...] = ()  # The questions that a rule gives from others.
    follow_ups: dict[int, tuple[int, ...]] = field(default_factory=dict)  # Of each filter question.
    analyses: tuple[Analysis, ...] = ()  # Each after those whose outcomes predict its own.
    is_rough: bool = False  # Whether it lacks so many answers that its fits will be made again.
    is_for_draws: bool = False  # Whether nobody will ask for the likeliest answers.
    room_for_rows: int = MOST_CELLS  # How many the memory allows a regression.
    _fits: dict[type, Any] = field(default_factory=dict, init=False)  # `replace` starts afresh.

    def fitted(self, kind: type[Model], fit: Callable[["Training"], Model] | None = None) -> Model:
        """Fit a model once, however many others build on it: in its own way, or by `fit`."""
        if kind not in self._fits:
            self._fits[kind] = (fit or cast(Any, kind).fit)(self)
        return cast(Model, self._fits[kind])

    @cached_property
    def shares(self) -> Floats:
        """Each level's share of its question's answers."""
        return self.responses.layout.shares(self.responses.levels, self.weights)

    @property
    def first_rows(self) -> Responses:
        """Those that regressions learn from. They come in no meaningful order."""
        bits = int(self.responses.layout.widths.sum())
        return self.responses.take(slice(learnt_rows(bits, self.room_for_rows)))

    def wanted_for(self, question: int) -> list[int]:
        """Return the questions that its model must have: the classes, and its analyses' others."""
        groups = ([own.outcome.question, *own.predictors] for own in self.analyses)
        return [*self.classes, *(other for group in groups if question in group for other in group)]

    def random(self, purpose: str) -> np.random.Generator:
        """Return a stream of its own for each purpose."""
        return np.random.default_rng([self.seed, *purpose.encode()])


def learnt_rows(bits: int, room: int) -> int:
    """Count the rows, of so many bits each, that a regression gains from and has room for."""
    return max(LEAST_ROWS, min(MOST_CELLS // max(bits, 1), room))

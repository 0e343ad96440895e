"""The three similarities between respondents, each defined for any two rows, seen or new."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from jaccal.names import SimilarityName
from jaccal.runtime.arrays import Floats, chunks
from jaccal.similarity import answers
from jaccal.similarity.answers import AnswerSets
from jaccal.similarity.calibration import calibrate_factored
from jaccal.similarity.estimate import Estimate, ratio
from jaccal.similarity.gaussian import GaussianModel
from jaccal.similarity.problem import OnIteration, Problem
from jaccal.survey.responses import NOT_APPLICABLE, Responses

PLACING_AXES = 256  # Kept when most rows are placed, as the cost grows with them.
PLACING_STEPS, PLACING_TOLERANCE = 10, 1e-6
LEAST_LENGTH = 0.5  # A shorter point is a row that the anchors know little of.
# Points are rounded to this grid. Their products are then exact in single precision, so that ties
# among donors fall the same way whichever rows share the batch.
GRID = 2.0**-11
LEAST_EIGENVALUE = 1e-4
Counts = tuple[Floats, Floats]  # The pairs' intersections and unions, if they are at hand.


@dataclass(frozen=True)
class Located:
    """Respondents, ready to be compared."""

    responses: Responses
    sets: AnswerSets
    points: Floats

    def take(self, rows: slice) -> "Located":
        """Return some of them."""
        return Located(self.responses.take(rows), self.sets.take(rows), self.points[rows])


@dataclass(frozen=True)
class Initial:
    """The index over the questions that both respondents answered."""

    name: ClassVar[SimilarityName] = "initial"

    def locate(self, responses: Responses) -> Located:
        """Prepare rows for `between`."""
        return Located(responses, AnswerSets.of(responses), np.empty((len(responses), 0)))

    def between(self, a: Located, b: Located, counts: Counts | None = None) -> Floats:
        """Compare every row of `a` with every row of `b`."""
        return ratio(*(counts or answers.counts(a.sets, b.sets)))


@dataclass(frozen=True)
class Expected:
    """Expected intersection over expected union, with gaps holding a model's probabilities."""

    name: ClassVar[SimilarityName] = "expected"
    model: GaussianModel
    level_ticks: Floats  # For each level's bit, the mean ticks of the answers at that level.

    @classmethod
    def fit(cls, responses: Responses) -> "Expected":
        """Fit the model to the compared questions."""
        layout = responses.layout
        model = GaussianModel.of(_compared(responses), np.ones(len(responses), np.float32))
        level_ticks = np.zeros((layout.widths.sum(), len(layout.tick_questions)), np.float32)
        for tick, question in enumerate(layout.tick_questions):
            given, width = responses.levels[:, question] >= 0, layout.widths[question]
            levels = responses.levels[given, question]
            ticked = np.bincount(levels, responses.ticks[given, tick], width)
            counts = np.bincount(levels, minlength=width).clip(min=1)
            level_ticks[layout.bits(question), tick] = ticked / counts
        return cls(model, level_ticks)

    def locate(self, responses: Responses) -> Located:
        """Prepare rows for `between`."""
        sets, layout = AnswerSets.of(responses), responses.layout
        guesses = self.model.predict(_compared(responses).levels) * layout.spread(sets.unknown)
        bits = np.hstack([guesses * layout.spread(sets.single), guesses @ self.level_ticks])
        return Located(responses, sets, sets.ones + bits)

    def between(self, a: Located, b: Located, counts: Counts | None = None) -> Floats:
        """Compare every row of `a` with every row of `b`."""
        weights = a.sets.bit_weights
        shared = (a.points * weights) @ b.points.T
        return ratio(shared, (a.points @ weights)[:, None] + b.points @ weights - shared)


@dataclass(frozen=True)
class Calibrated:
    """The calibrated index: the product of two rows' points, clipped to the pair's bounds.

    The anchors' matrix is calibrated exactly, and its factor gives their points. Any other row
    gets the point that calibration would give it if the anchors could not move: the one in the
    unit ball whose products with theirs are nearest to its initial estimates.
    """

    name: ClassVar[SimilarityName] = "calibrated"
    anchors: Responses
    factor: Floats
    exact: bool  # Whether every row of the fitted table is an anchor.
    converged: bool
    iterations: int
    guaranteed_gain: float
    undefined_pairs: int
    distances: Floats  # Left to go after each step, as estimated then. Infinite at first.

    @classmethod
    def fit(
        cls,
        anchors: Responses,
        estimate: Estimate,
        exact: bool,
        tol: float,
        on_iteration: OnIteration = lambda *_: None,
    ) -> "Calibrated":
        """Calibrate the anchors' estimate."""
        problem = Problem(estimate.similarity, estimate.lower, estimate.upper)
        distances = []

        def watch(count: int, left: float) -> None:
            distances.append(left)
            on_iteration(count, left)

        solved = calibrate_factored(problem, tol, watch)
        factor = solved.factor[:, (solved.factor**2).sum(axis=0) > LEAST_EIGENVALUE]
        # Row-major, as the store returns it: BLAS rounds the other order differently.
        factor = np.ascontiguousarray(factor, np.float32)
        outcome = solved.converged, solved.iterations, solved.guaranteed_gain
        return cls(anchors, factor, exact, *outcome, estimate.undefined_pairs, np.array(distances))

    def points(self, responses: Responses) -> Floats:
        """Place rows so that their products are their calibrated similarities."""
        points = np.empty((len(responses), self._axes.shape[1]))
        twins = np.array([self._anchor_of.get(key, -1) for key in _contents(responses)], int)
        points[twins >= 0] = self._axes[twins[twins >= 0]]
        others = np.flatnonzero(twins < 0)
        for part in chunks(len(others), 512):
            sets = AnswerSets.of(responses.take(others[part]))
            points[others[part]] = self._place(ratio(*answers.counts(sets, self._anchor_sets)))
        return points

    def locate(self, responses: Responses) -> Located:
        """Prepare rows for `between`. A loose tolerance leaves points off unit length: rescale."""
        points = self.points(responses)
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), LEAST_LENGTH)
        points = np.round(points / GRID) * GRID
        return Located(responses, AnswerSets.of(responses), points.astype(np.float32))

    def between(self, a: Located, b: Located, counts: Counts | None = None) -> Floats:
        """Compare every row of `a` with every row of `b`."""
        lower, upper = answers.bounds(a.sets, b.sets, *(counts or answers.counts(a.sets, b.sets)))
        return np.minimum(np.maximum(a.points @ b.points.T, lower, out=lower), upper, out=upper)

    def _place(self, initial: Floats) -> Floats:
        """Minimise `|axes @ z - initial|` over `|z| <= 1`, by Newton on the secular equation."""
        eigenvalues = (self._axes**2).sum(axis=0)
        pull, damping = initial.astype(np.float64) @ self._axes, np.zeros(len(initial))
        rows = np.arange(len(pull))
        for _ in range(PLACING_STEPS):
            inverse = 1 / (eigenvalues + damping[rows, None])
            squares = (pull[rows] * inverse) ** 2
            length, slope = squares.sum(axis=1), np.einsum("ij,ij->i", squares, inverse)
            outside = length > 1 + PLACING_TOLERANCE
            rows, length, slope = rows[outside], length[outside], slope[outside]
            damping[rows] += (np.sqrt(length) - 1) * length / slope
        return np.asarray(pull / (eigenvalues + damping[:, None]))

    @cached_property
    def _axes(self) -> Floats:
        return self.factor[:, : None if self.exact else PLACING_AXES].astype(np.float64)

    @cached_property
    def _anchor_sets(self) -> AnswerSets:
        return AnswerSets.of(self.anchors)

    @cached_property
    def _anchor_of(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(_contents(self.anchors))}


Measure = Initial | Expected | Calibrated
MEASURES = {kind.name: kind for kind in (Initial, Expected, Calibrated)}


def _compared(responses: Responses) -> Responses:
    levels = np.where(responses.layout.compared, responses.levels, NOT_APPLICABLE)
    return Responses(levels.astype(np.int16), responses.ticks, responses.layout)


def _contents(responses: Responses) -> list[bytes]:
    return [row.tobytes() for row in np.hstack([_compared(responses).levels, responses.ticks])]

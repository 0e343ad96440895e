"""Hide some known answers and try to restore them: how a method chooses its own settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from jaccal.hotdeck import masking
from jaccal.hotdeck.block import BARRED, Block, Request
from jaccal.models.amounts import band_slices, mean
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks, nearest
from jaccal.similarity import answers
from jaccal.similarity.measures import Calibrated, Expected, Initial, Measure
from jaccal.survey.responses import Responses

MOST_CELLS, LEAST_CELLS_A_QUESTION = 5000, 40
CELL_SHARE = 0.1  # Of the answers. More would make the holdout harder than the real thing.
ANCHORS = 600  # Enough to choose settings by, at a small part of the cost of the real calibration.
VOTING_TOL = 0.2
"""How nearly a vote's similarity is calibrated. At this distance 96% of the gain is in."""

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class HoldoutGuesses:
    """Hidden answers, and what a method tuned without them made of them."""

    questions: Ints
    truth: Ints
    guesses: Ints
    mode_guesses: Ints
    # How far off the prediction was, and the question's mean or shares: for a number in its own
    # units, and otherwise as the root of the Brier score. NaN for a word among numbers.
    errors: Floats
    mean_errors: Floats


class Holdout:
    """The training table with some cells hidden, before any estimate has seen them."""

    def __init__(self, training: Training) -> None:
        self._training = training
        levels = training.responses.levels
        # Rows with a target's answer come first: a label may be rare in a large table.
        self._sample = np.argsort(~(levels[:, training.targets] >= 0).any(axis=1), kind="stable")
        self._sample = self._sample[: training.holdout_rows]
        sample, targets = training.responses.take(self._sample), training.targets
        answered = (sample.levels >= 0) & targets
        # Where one question is the only target, hiding it takes nothing from the rest.
        share = masking.MOST_LOST if targets.sum() == 1 else CELL_SHARE
        most = max(MOST_CELLS, LEAST_CELLS_A_QUESTION * targets.sum())
        share = min(share, most / max(answered.sum(), 1))
        hidden = masking.like_its_gaps(sample, targets, share, training.random("hide"))
        self.questions, self.rows = np.nonzero((hidden & answered).T)
        self.truth = sample.levels[self.rows, self.questions]
        rows, questions = np.nonzero(hidden)
        self.responses = training.responses.hiding(self._sample[rows], questions)
        self.loss = len(self.rows) / max((levels[:, targets] >= 0).sum(), 1)  # Of those answers.
        self.sample = self.responses.take(self._sample)
        self.shape = len(self.rows), sample.layout.widths[targets].max(initial=1)
        self.amounts = np.full(len(self.rows), np.nan)
        for _, cells, numbers in self._numbers(sample):
            self.amounts[cells] = numbers[self.rows[cells]]

    @cached_property
    def block(self) -> Block:
        """The holdout's rows, as recipients and as donors."""
        weights = self._training.weights[self._sample]
        return Block(self.sample, self.sample, weights, self._measure(self.sample))

    def collect(self, ask: Callable[[Request], list[Floats]], count: int) -> Floats:
        """Gather `count` sets of probabilities for the hidden cells, by set, cell and level."""
        gathered = np.zeros((count, *self.shape), np.float32)
        for cells, request in self.requests():
            for into, probabilities in zip(gathered, ask(request), strict=True):
                into[cells, : probabilities.shape[1]] = probabilities
        return gathered

    def requests(self) -> Iterator[tuple[Ints, Request]]:
        """Yield the hidden cells a few at a time, each with the call for their probabilities."""
        for question in np.unique(self.questions):
            cells = np.flatnonzero(self.questions == question)
            barred = BARRED * (self.sample.levels[:, question] < 0)
            for part in chunks(len(cells), 500):
                rows = self.rows[cells[part]]
                yield cells[part], Request(int(question), rows, self.sample.take(rows), barred)

    def expected(self, probabilities: Floats) -> Floats:
        """Return each hidden number's expectation, from the probabilities of its bands."""
        return np.where(np.isnan(self.amounts), np.nan, mean(self._band_means, probabilities))

    def tune(
        self, choose: Callable[[Bools], Choice], predict: Callable[[Choice], tuple[Floats, Floats]]
    ) -> tuple[Choice, HoldoutGuesses]:
        """Choose on all the hidden cells. Score each half by the choice made on the other.

        A prediction is the cells' probabilities, and the expectations of those that are numbers.
        """
        even = np.arange(len(self.rows)) % 2 == 0
        first, first_numbers = predict(choose(~even))
        second, second_numbers = predict(choose(even))
        probabilities = np.where(even[:, None], first, second)
        scored = self._scored(probabilities, np.where(even, first_numbers, second_numbers))
        return choose(np.ones_like(even)), scored

    def score(self, ask: Callable[[Request], Floats]) -> HoldoutGuesses:
        """Score a method that has nothing to choose."""
        (probabilities,) = self.collect(lambda request: [ask(request)], 1)
        return self._scored(probabilities, self.expected(probabilities))

    def _scored(self, probabilities: Floats, expected: Floats) -> HoldoutGuesses:
        layout, levels = self.responses.layout, self.responses.levels
        shares, usual = layout.shares(levels, self._training.weights), np.zeros(self.shape)
        for question in np.unique(self.questions):
            own = shares[layout.bits(question)]
            usual[self.questions == question, : len(own)] = own
        target = np.arange(self.shape[1]) == self.truth[:, None]
        guesses = probabilities.argmax(axis=1)
        errors, usual_errors = (np.linalg.norm(p - target, axis=1) for p in (probabilities, usual))
        errors = errors.astype(np.float64)
        for question, cells, numbers in self._numbers(self.responses):
            values, first_rows = np.unique(numbers[np.isfinite(numbers)], return_index=True)
            errors[cells] = (expected - self.amounts)[cells]
            usual_errors[cells] = (np.nanmean(numbers) if len(values) else 0) - self.amounts[cells]
            if len(values):
                bands = levels[np.isfinite(numbers), question][first_rows]
                scored = cells[np.isfinite(errors[cells])]
                guesses[scored] = bands[nearest(values, expected[scored])]
        modes = usual.argmax(axis=1)
        return HoldoutGuesses(self.questions, self.truth, guesses, modes, errors, usual_errors)

    @cached_property
    def _band_means(self) -> Floats:
        """By hidden cell and level."""
        means = np.full(self.shape, np.nan)
        for question, cells, numbers in self._numbers(self.responses):
            slices = band_slices(self.responses.levels[:, question], numbers, self.shape[1])
            means[cells] = slices.mean(axis=1)
        return means

    def _numbers(self, responses: Responses) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each question that is a number, with its hidden cells and its column of a table."""
        for question in np.unique(self.questions):
            if (numbers := responses.amounts_of(question)) is not None:
                yield question, np.flatnonzero(self.questions == question), numbers

    def _measure(self, sample: Responses) -> Measure:
        if self._training.similarity == "initial":
            return Initial()
        if self._training.similarity == "expected":
            return Expected.fit(sample)
        anchors = sample.take(slice(ANCHORS))
        exact = len(sample) <= ANCHORS
        return Calibrated.fit(anchors, answers.estimate(anchors), exact, VOTING_TOL)

"""Hide some known answers and try to restore them: how a method chooses its own settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeVar

import numpy as np

from jaccal.donors.block import BARRED, Block, Request
from jaccal.names import SimilarityName
from jaccal.similarity import answers
from jaccal.similarity.constants import Constants
from jaccal.similarity.measures import Calibrated, Expected, Initial, Measure
from jaccal.similarity.responses import Responses
from jaccal.system.arrays import Bools, Floats, Ints, chunks

MOST_ROWS = 4000  # They are each other's donors, as in one block.
MOST_CELLS, LEAST_CELLS_A_QUESTION = 5000, 40
CELL_SHARE = 0.1  # Of the answers. More would make the holdout harder than the real thing.
LABEL_SHARE = 0.25  # Where one question is the only target, hiding it takes nothing from the rest.
ANCHORS = 600  # Enough to choose settings by, at a small part of the cost of the real calibration.
VOTING_TOL = 0.2
"""How nearly a vote's similarity is calibrated. At this distance 96% of the gain is in."""

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class HoldoutGuesses:
    """Hidden answers, and what a method tuned without them made of them."""

    questions: Annotated[Ints, "questions"]
    truth: Annotated[Ints, "truth"]
    guesses: Annotated[Ints, "guesses"]
    mode_guesses: Annotated[Ints, "mode_guesses"]


@dataclass(frozen=True)
class Training:
    """What a method is fitted to."""

    responses: Responses
    weights: Floats
    targets: Bools  # The questions that may be filled.
    constants: Constants
    similarity: SimilarityName = "calibrated"
    k: int | None = None
    seed: int = 0
    holdout_rows: int = MOST_ROWS  # How many rows the memory allows a holdout.

    def random(self, purpose: str) -> np.random.Generator:
        """Return a stream of its own for each purpose."""
        return np.random.default_rng([self.seed, *purpose.encode()])


class Holdout:
    """The training table with some cells hidden, before any estimate has seen them."""

    def __init__(self, training: Training) -> None:
        self._training = training
        levels = training.responses.levels
        # Rows with a target's answer come first: a label may be rare in a large table.
        self._sample = np.argsort(~(levels[:, training.targets] >= 0).any(axis=1), kind="stable")
        self._sample = self._sample[: training.holdout_rows]
        questions, rows = np.nonzero(((levels[self._sample] >= 0) & training.targets).T)
        targets = int(training.targets.sum())
        share = LABEL_SHARE if targets == 1 else CELL_SHARE
        count = min(int(share * len(rows)), max(MOST_CELLS, LEAST_CELLS_A_QUESTION * targets))
        chosen = np.sort(training.random("hide").choice(len(rows), count, replace=False))
        self.rows, self.questions = rows[chosen], questions[chosen]
        self.truth = levels[self._sample[self.rows], self.questions]
        self.weights = training.weights[self._sample[self.rows]]
        self.responses = training.responses.hiding(self._sample[self.rows], self.questions)

    @cached_property
    def block(self) -> Block:
        """The holdout's rows, as recipients and as donors."""
        sample = self.responses.take(self._sample)
        weights = self._training.weights[self._sample]
        return Block(sample, sample, weights, self._measure(sample), self._training.constants)

    def collect(self, ask: Callable[[Request], list[Floats]], count: int) -> Floats:
        """Gather `count` sets of probabilities for the hidden cells, by set, cell and level."""
        widest = self.responses.layout.widths[self._training.targets].max(initial=1)
        gathered = np.zeros((count, len(self.rows), widest), np.float32)
        for cells, request in self._requests():
            for into, probabilities in zip(gathered, ask(request), strict=True):
                into[cells, : probabilities.shape[1]] = probabilities
        return gathered

    def tune(
        self, choose: Callable[[Bools], Choice], predict: Callable[[Choice], Floats]
    ) -> tuple[Choice, HoldoutGuesses]:
        """Choose on all the hidden cells. Score each half by the choice made on the other."""
        even = np.arange(len(self.rows)) % 2 == 0
        guesses = np.where(
            even, predict(choose(~even)).argmax(axis=1), predict(choose(even)).argmax(axis=1)
        )
        layout = self.responses.layout
        shares = layout.shares(self.responses.levels, self._training.weights)
        modes = np.array([shares[layout.bits(q)].argmax() for q in range(len(layout.widths))])
        held_out = HoldoutGuesses(self.questions, self.truth, guesses, modes[self.questions])
        return choose(np.ones_like(even)), held_out

    def score(self, ask: Callable[[Request], Floats]) -> HoldoutGuesses:
        """Score a method that has nothing to choose."""
        (probabilities,) = self.collect(lambda request: [ask(request)], 1)
        return self.tune(lambda _: None, lambda _: probabilities)[1]

    def _requests(self) -> Iterator[tuple[Ints, Request]]:
        levels = self.responses.levels[self._sample]
        for question in np.unique(self.questions):
            cells = np.flatnonzero(self.questions == question)
            barred = BARRED * (levels[:, question] < 0)
            for part in chunks(len(cells), 500):
                rows = self.rows[cells[part]]
                yield cells[part], Request(int(question), rows, levels[rows], barred)

    def _measure(self, sample: Responses) -> Measure:
        if self._training.similarity == "initial":
            return Initial()
        if self._training.similarity == "expected":
            return Expected.fit(sample, self._training.constants)
        anchors = sample.take(slice(ANCHORS))
        exact = len(sample) <= ANCHORS
        return Calibrated.fit(
            anchors, answers.estimate(anchors), self._training.constants, exact, VOTING_TOL
        )

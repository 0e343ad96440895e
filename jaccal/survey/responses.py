"""A survey as arrays: one level or state for each cell, and its 1-of-c coding."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from jaccal.runtime.arrays import Bools, Floats, Ints

# A cell holds its level, counted from 0, or one of these.
GAP = -1
GATED = -2  # A gap behind an unanswered filter question: it may yet turn out not to apply.
NOT_APPLICABLE = -3
PSU_BITS = 32
LARGEST = 1e100  # Models see numbers clipped to this, so that their squares are finite.


def is_open(levels: Ints) -> Bools:
    """Return where a cell's content is unknown."""
    return np.asarray((levels == GAP) | (levels == GATED))


def went_on(levels: Ints) -> Bools:
    """Return where a respondent answered that question or a later one."""
    return np.logical_or.accumulate(levels[:, ::-1] >= 0, axis=1)[:, ::-1]


@dataclass(frozen=True)
class Layout:
    """Which bits belong to which question.

    Models see every question as one choice among its levels. The Jaccard index sees that too,
    except for multi-selects and flags, which it sees as their ticks.
    """

    widths: Annotated[Ints, "level_counts"]  # Levels of each question; at least 1.
    compared: Bools  # Whether each question counts in the similarity.
    tick_questions: Ints  # The question of each tick.
    tick_weights: Floats  # Multiples of 1/64, so that sums of them are exact.
    # The similarity does not use the remaining fields.
    level_ranks: Floats | None = None
    numbers: Annotated[Ints, "number_questions"] = field(default_factory=lambda: np.arange(0))

    @cached_property
    def ranks(self) -> Floats:
        """Each bit's place in an ordinal scale, or NaN."""
        return np.full(self.widths.sum(), np.nan) if self.level_ranks is None else self.level_ranks

    @cached_property
    def starts(self) -> Ints:
        """Each question's first bit."""
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def owners(self) -> Ints:
        """Each bit's question."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def bits(self, question: int) -> slice:
        """Return one question's bits."""
        return slice(self.starts[question], self.starts[question] + self.widths[question])

    def one_hot(self, levels: Ints) -> Floats:
        """Code levels 1-of-c. A cell with no answer is all zeros."""
        width = int(self.widths.sum())
        bits = np.zeros(len(levels) * width + 1, np.float32)  # The last stands for no answer.
        places = levels + self.starts + width * np.arange(len(levels))[:, None]
        bits[np.where(levels >= 0, places, -1)] = 1
        return bits[:-1].reshape(len(levels), width)

    def spread(self, by_question: Floats | Bools) -> Floats:
        """Repeat each question's value over its bits."""
        return by_question.astype(np.float32, copy=False).take(self.owners, axis=-1)

    def totals(self, by_bit: Floats) -> Floats:
        """Add up each question's bits."""
        return np.asarray(np.add.reduceat(by_bit, self.starts, axis=-1))

    def normalised(self, by_bit: Floats) -> Floats:
        """Scale each question's bits to add up to 1."""
        return by_bit / self.spread(self.totals(by_bit))

    def shares(self, levels: Ints, weights: Floats) -> Floats:
        """Return each level's share of its question's answers, with half an answer added."""
        counts = np.full(self.widths.sum(), 0.5, np.float32)
        for question, column in enumerate(levels.T):
            given = column >= 0
            given_counts = np.bincount(column[given], weights[given], self.widths[question])
            counts[self.bits(question)] += given_counts
        return self.normalised(counts)


@dataclass(frozen=True)
class Responses:
    """Respondents by questions, the ticks of their multi-selects and flags, and their numbers."""

    levels: Ints
    ticks: Bools
    layout: Layout
    # By row and each of the layout's `numbers`, and then each column of the design. NaN if none.
    amounts: Floats | None = None
    # By row: its cluster, with the cluster's stratum above the low PSU_BITS.
    units: Annotated[Ints | None, "design_units"] = None

    def __len__(self) -> int:
        """Count the respondents."""
        return len(self.levels)

    def amounts_of(self, question: int) -> Floats | None:
        """Return a question's numbers as a view, or None if it is of another kind."""
        (places,) = np.nonzero(self.layout.numbers == question)
        return self.amounts[:, places[0]] if self.amounts is not None and len(places) else None

    @property
    def design(self) -> Floats:
        """What the sample's design says of each respondent: the weight, if there is one."""
        if self.amounts is None:
            return np.empty((len(self), 0))
        return self.amounts[:, len(self.layout.numbers) :]

    def without_design(self) -> "Responses":
        """Return the responses without the design's columns."""
        count = len(self.layout.numbers)
        return self if self.amounts is None else replace(self, amounts=self.amounts[:, :count])

    def take(self, rows: Ints | slice) -> "Responses":
        """Return some of the respondents."""
        amounts = None if self.amounts is None else self.amounts[rows]
        units = None if self.units is None else self.units[rows]
        return Responses(self.levels[rows], self.ticks[rows], self.layout, amounts, units)

    def copy(self) -> "Responses":
        """Return a copy that may be changed."""
        return self.take(np.arange(len(self)))

    def put(self, rows: Ints, question: int, levels: Ints, amounts: Floats | None) -> None:
        """Answer a question in some rows. Their ticks are left as they are."""
        self.levels[rows, question] = levels
        if (own := self.amounts_of(question)) is not None:
            own[rows] = amounts

    def hiding(self, rows: Ints, questions: Ints) -> "Responses":
        """Return a copy in which the given cells are gaps."""
        hidden, skipped = self.copy(), self.levels[rows, questions] == NOT_APPLICABLE
        hidden.levels[rows, questions] = np.where(skipped, GATED, GAP)
        hidden.ticks[hidden.levels[:, self.layout.tick_questions] < 0] = False
        if hidden.amounts is not None:
            numbers = self.layout.numbers
            hidden.amounts[:, : len(numbers)][hidden.levels[:, numbers] < 0] = np.nan
        return hidden

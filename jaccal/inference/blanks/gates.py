"""Every simple test of another answer that might decide whether a question is asked.

A question's states are coded as unknown, skipped, and then its answers in order. A test is a range
of those codes or its opposite, so one count of the codes scores all tests at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey.answers import choices_of
from jaccal.survey.question import Question
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey

UNKNOWN, SKIPPED, FIRST = range(3)
MOST_LEVELS, MOST_OPTIONS = 100, 60
MOST_CUTS, LEAST_CUTS = 20_000, 40  # Thresholds on all the numbers together, and on any one.
# In nats: how much more a skip must explain than an answer. A threshold costs less.
SKIP_COST = 5.0
REMEMBERED = 8  # A search counts the same rows again and again.


@dataclass(frozen=True)
class Gate:
    """A question, or one option of a multi-select, as something to test."""

    question: int
    option: str | None
    code_of: Ints  # By answer, from 0.
    ordered: int = 0  # How many of the first codes have an order.

    def ranges(self) -> Iterator[tuple[int, int, float]]:
        """Yield each test's first code, the code after its last, and its cost."""
        count = int(self.code_of.max(initial=0)) + 1
        if self.option is not None:
            yield 1, 2, 0
        else:
            cost = min(np.log(self.ordered or 1), SKIP_COST - 1)
            singles = range(self.ordered if self.ordered > MOST_LEVELS else 0, count)
            for code in singles[:MOST_LEVELS]:
                yield code, code + 1, cost * (code < self.ordered)
            for cut in range(1, self.ordered):
                yield from ((0, cut, cost), (cut, self.ordered, cost))
        yield 0, max(count, 2), SKIP_COST


class Tests:
    """The tests, and each row's codes. Arrays are by test unless they say otherwise."""

    def __init__(self, survey: Survey, rows: Ints) -> None:
        numbers = sum(question.kind.is_quantity for question in survey.questions)
        cuts = max(MOST_CUTS // max(numbers, 1), LEAST_CUTS)
        self.gates = [
            gate
            for place, question in enumerate(survey.questions)
            if question.name != survey.label
            for gate in _gates(place, question, min(cuts, MOST_CUTS // 10))
        ]
        ranges = [(g, *test) for g, gate in enumerate(self.gates) for test in gate.ranges()]
        gate, low, high, cost = np.array(ranges * 2).reshape(-1, 4).T
        self.gate: Ints = gate.astype(int)
        self.cost: Floats = cost
        self.is_opposite, self._half = np.arange(len(gate)) >= len(ranges), slice(len(ranges))
        self._asked = np.array([gate.question for gate in self.gates], int)  # By gate.
        self.question = self._asked[self.gate]
        # How many tests a search pays for. A gate's close thresholds are nearly the same test.
        self.count = int(np.minimum(np.bincount(self.gate), 2 * LEAST_CUTS).sum())

        sizes = np.array([FIRST + max(g.code_of.max(initial=0) + 1, 2) for g in self.gates], int)
        self._starts, self._size = np.r_[0, sizes.cumsum()], int(sizes.sum())
        self._low = self._starts[self.gate] + FIRST + low.astype(int)
        self._high = self._starts[self.gate] + FIRST + high.astype(int)
        self._cells, routed = survey.cells[rows], survey.routed[rows]
        self._codes = np.empty((len(routed), len(self.gates)), np.int32)  # By row and gate.
        for place in range(len(survey.questions)):
            self.update(place, routed[:, place])

    def update(self, question: int, states: Ints) -> None:
        """Take note of where a question is answered, skipped or unknown."""
        answers, self._counted = self._cells[:, question].clip(0), dict[bytes, Ints]()
        self._columns = dict[int, Ints]()  # By gate: its codes, in one piece of memory.
        otherwise = np.where(states == NOT_APPLICABLE, SKIPPED, UNKNOWN)
        for place in np.flatnonzero(self._asked == question):
            codes = FIRST + np.r_[self.gates[place].code_of, 0][answers]
            self._codes[:, place] = self._starts[place] + np.where(states >= 0, codes, otherwise)

    def tally(self, rows: Ints, allowed: Bools) -> tuple[Ints, Ints]:
        """Count the rows for which each test holds, and fails. `allowed` is by question."""
        if (key := rows.tobytes()) not in self._counted:
            counts = np.bincount(self._codes.take(rows, axis=0).ravel(), minlength=self._size)
            self._counted = dict([*self._counted.items()][-REMEMBERED:]) | {key: counts}
        counts = self._counted[key] * np.repeat(allowed[self._asked], np.diff(self._starts))
        below = np.concatenate([[0], counts.cumsum()])
        known, half = below[self._starts[1:]] - below[self._starts[:-1] + SKIPPED], self._half
        inside = below.take(self._high[half]) - below.take(self._low[half])
        outside = known.take(self.gate[half]) - inside
        return np.concatenate([inside, outside]), np.concatenate([outside, inside])

    def outcome(self, test: int) -> tuple[Bools, Bools]:
        """Return the rows for which a test holds, and those for which it fails."""
        if (gate := int(self.gate[test])) not in self._columns:
            self._columns[gate] = self._codes[:, gate].copy()
        codes = self._columns[gate]
        known = codes != int(self._starts[gate])
        holds = known & self._holds(test, codes)
        return holds, known & ~holds

    def by_answer(self, test: int) -> Bools:
        """Return which of its question's answers pass a test."""
        gate = self.gate[test]
        return self._holds(test, self._starts[gate] + FIRST + self.gates[gate].code_of)

    def is_skip(self, test: int) -> bool:
        """Whether a test is that its question was not asked."""
        return bool(self.cost[test] == SKIP_COST and self.is_opposite[test])

    def span(self, test: int) -> tuple[int, int]:
        """Return the first and the last code of a test's range."""
        first = self._starts[self.gate[test]] + FIRST
        return int(self._low[test] - first), int(self._high[test] - first - 1)

    def _holds(self, test: int, codes: Ints) -> Bools:
        inside = (int(self._low[test]) <= codes) & (codes < int(self._high[test]))
        return np.asarray(inside != self.is_opposite[test])


def _gates(place: int, question: Question, cuts: int) -> Iterator[Gate]:
    answers, scale = question.answers, question.scale
    count = len(answers.keys)
    if scale.kind == "multi":
        by_option = scale.ticks(answers.keys).T
        for option, ticks in zip(scale.options[:MOST_OPTIONS], by_option, strict=False):
            yield Gate(place, option, ticks.astype(int))
        ticked = np.array([len(choices_of(key)) for key in answers.keys], int)
        yield Gate(place, None, ticked, int(ticked.max(initial=0)) + 1)
    elif scale.kind == "date":
        return
    elif question.kind.is_quantity:
        sized = int(np.isfinite(answers.numbers).sum())  # Numbers come first, by size.
        ordered, places = min(sized, cuts), np.arange(count)
        bands = places * ordered // max(sized, 1)
        yield Gate(place, None, np.where(places < sized, bands, places - sized + ordered), ordered)
    elif scale.kind == "ordinal" and count <= MOST_LEVELS:
        yield Gate(place, None, np.arange(count), count)
    else:
        rank = np.argsort(np.argsort(-answers.counts, kind="stable"))
        yield Gate(place, None, np.minimum(rank, MOST_LEVELS))

"""One question's equation: the chance of each answer, from whichever of its inputs are known.

The answers fall into parts, which are passed in order: each level, each heap, and each stretch of
numbers between heaps. A regression says whether the answer is in this part or a later one, and in
a stretch another says where.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from jaccal.models import amounts
from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Links, Possible, Stretch
from jaccal.models.equations.regression import FREE, Resampling, regress, regress_one
from jaccal.models.equations.terms import HEAP, Coding, Terms
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks

BATCHES, LEAST_BATCH = 6, 64  # Rows with like numbers of unknown inputs are solved together.
STAND_IN_RIDGE = 0.1  # Steadies the estimate of an unknown input from the known.
MAIN, CURVE = 10.0, 0.3  # The variances of the priors, in squared standard errors.
SHAKE = 0.8  # Of a step's error, as its link steepens that, and is resampled too.


@dataclass(frozen=True)
class Steps:
    """For each part but the last: whether the answer is in it, if it is in no earlier one."""

    coefficients: Floats  # By step: the constant, and then the slopes.
    doubts: Floats  # By step and input: its effect's variance over the residual's.
    links: Links


@dataclass(frozen=True)
class Equation:
    """Its inputs are centred, and `precision` is the inverse of their covariance."""

    inputs: Inputs
    centre: Floats
    precision: Floats
    firsts: Ints
    steps: Steps | None  # With one part, there are none.
    stretches: tuple[Stretch | None, ...]  # By part.
    unexplained: float  # The share of the answers' variance.

    @classmethod
    def fit(
        cls,
        coding: Coding,
        codes: Ints,
        rows: Ints,
        question: int,
        inputs: Inputs,
        scores: Floats,
        bootstrap: Resampling | None,
    ) -> "Equation":
        """Fit it to the `rows` that answered, whose other gaps are filled, and their `scores`."""
        terms = coding.questions[question]
        order, starts, firsts = _parts(terms, codes[question, rows])
        rows, edge = rows[order], np.zeros(len(order))
        # The constant comes first, and last a place for the score of the answer's size.
        x = np.vstack([edge + 1, *inputs.of(coding, codes, rows), scores[:, order], edge])
        centre = x[1:-1].mean(axis=1)
        x[1:-1] -= centre[:, None]
        widths = np.where(inputs.is_curve(coding), CURVE, MAIN)
        widths = np.concatenate([[FREE], widths, np.full(len(scores), MAIN), [FREE]])
        donors = _Donors(
            x, codes[question, rows], starts, widths, bootstrap and bootstrap.take(rows)
        )
        ridge = (STAND_IN_RIDGE * len(centre) / len(rows) + 1e-3) * np.eye(len(centre))
        precision = np.linalg.inv(donors.covariance + ridge)
        donors.score_sizes(terms.scaled)
        steps, stretches = donors.steps(), tuple(map(donors.stretch, range(len(firsts))))
        return cls(inputs, centre, precision, firsts, steps, stretches, donors.unexplained)

    def for_draws(self) -> "Equation":
        """Let its donors take turns. `best` must not depend on the rows beside one."""
        stretches = tuple(own and replace(own, takes_turns=True) for own in self.stretches)
        return replace(self, stretches=stretches)

    def linear(self) -> "Equation":
        """Return it with each score as the chance itself. That is blunter, and steadier."""
        straight = Links.straight(len(self.firsts) - 1)
        return replace(self, steps=self.steps and replace(self.steps, links=straight))

    def possible(self, coding: Coding, codes: Ints, question: int, scores: Floats) -> Possible:
        """Return some rows' predictive distribution, from whichever inputs each has."""
        unknown = np.vstack([self.inputs.unknown(coding, codes), np.isnan(scores)]).T
        x = np.vstack([*self.inputs.of(coding, codes), scores]).T
        x = np.where(unknown, 0, x - self.centre)
        wanted = [np.broadcast_to(part.slopes, x.shape) for part in self.stretches if part]
        expected, *stood_in = self._solve(unknown, np.stack([x @ self.precision, *wanted], axis=2))

        chances, edge = self._chances(x - expected, unknown), np.ones(len(x))
        sizes, parts = coding.questions[question].scaled, []
        if not wanted:
            firsts = np.broadcast_to(self.firsts, chances.T.shape)
            return Possible(firsts, chances.T, amounts.mean(sizes[self.firsts], chances.T))
        for first, stretch in zip(self.firsts, self.stretches, strict=True):
            if stretch:  # The known inputs take over the slopes of the unknown.
                slopes = np.where(unknown, 0, stretch.slopes - stood_in.pop(0) @ self.precision)
                parts.append(stretch.possible(x, slopes, sizes))
            else:
                own = np.full((len(x), 1), first)
                parts.append(Possible(own, edge[:, None], edge * sizes[first]))
        return Possible(
            np.hstack([part.codes for part in parts]),
            np.hstack([part.chances * c[:, None] for part, c in zip(parts, chances, strict=True)]),
            amounts.mean(np.array([part.expected for part in parts]).T, chances.T),
        )

    def _chances(self, x: Floats, unknown: Bools) -> Floats:
        """Return the chances by part and row, with each unknown input at its expectation.

        A score is a linear estimate of a step's chance, and stays one when inputs are unknown. The
        link is sharper, but holds only where little is unknown.
        """
        stops = np.ones((len(self.firsts), len(x)))
        if steps := self.steps:
            scores = steps.coefficients[:, :1] + steps.coefficients[:, 1:] @ x.T
            doubt = steps.doubts @ unknown.T
            stops[:-1] = (steps.links(scores) + doubt * scores.clip(0, 1)) / (1 + doubt)
        stops[1:] *= (1 - stops[:-1]).cumprod(axis=0)
        return stops

    def _solve(self, unknown: Bools, sides: Floats) -> Floats:
        """Solve by the precision's block of each row's unknown inputs. Return by side first."""
        (count, inputs), counts = unknown.shape, unknown.sum(axis=1)
        if not (most := counts.max(initial=0)):
            return np.zeros_like(sides).transpose(2, 0, 1)
        # A row with fewer unknowns than its batch has spare ones, which stand apart from all else.
        places = np.tile(np.arange(inputs, inputs + most), (count, 1))
        places[np.arange(most) < counts[:, None]] = np.nonzero(unknown)[1]
        precision = np.eye(inputs + most)
        precision[:inputs, :inputs] = self.precision
        solved = np.zeros((count, inputs + most, sides.shape[2]))
        solved[:, :inputs] = sides * unknown[:, :, None]
        order = np.argsort(counts, kind="stable")[np.sum(counts == 0) :]
        for part in chunks(len(order), max(len(order) // BATCHES, LEAST_BATCH)):
            rows = order[part, None]
            own = places[rows[:, 0], : counts[rows[-1, 0]]]
            block = precision.take(own[:, :, None] * len(precision) + own[:, None])
            solved[rows, own] = np.linalg.solve(block, solved[rows, own])
        return solved[:, :inputs].transpose(2, 0, 1)


class _Donors:
    """Those who answered a question, in the order of its parts."""

    def __init__(
        self, x: Floats, answers: Ints, starts: Ints, widths: Floats, bootstrap: Resampling | None
    ) -> None:
        self._x, self._answers, self._starts = x, answers, starts
        self._widths, self._bootstrap = widths, bootstrap
        self._weights = bootstrap.weights.astype(float) if bootstrap else np.ones(len(answers))
        self._grams = np.array([x[:, a:b] @ x[:, a:b].T for a, b in pairwise(starts)])  # By part.
        self.covariance = self._grams.sum(axis=0)[1:-1, 1:-1] / len(answers)
        self._shared: Floats = np.zeros((2, len(x)))
        # The share of variance: the size's if there is one, else the steps'.
        self.unexplained = 1.0

    def score_sizes(self, sizes: Floats) -> None:
        """Where answers have an order, fit one score for their size, which every part shares."""
        self._y = sizes[self._answers]
        self._first_sized = int(np.isnan(self._y).sum())
        sized = slice(self._first_sized, None)
        if len(y := self._y[sized]) and np.ptp(y):
            gram = self._grams[self._starts[:-1] >= self._first_sized].sum(axis=0)
            self._shared = self._regress(sized, gram)
            self._x[-1] = (slopes := self._shared[0]) @ self._x
            self._grams[:, -1] = self._grams[:, :, -1] = products = self._grams @ slopes
            self._grams[:, -1, -1] = products @ slopes
            self.unexplained = float(np.var(y - self._x[-1, sized]) / y.var())

    def steps(self) -> Steps | None:
        """Fit all the steps at once."""
        if not (count := len(self._starts) - 2):
            return None
        part = np.repeat(np.arange(count + 1), np.diff(self._starts))
        step = np.arange(count)[:, None]
        among, stops = part >= step, (part == step).astype(float)
        grams = self._grams[::-1].cumsum(axis=0)[:0:-1]  # Of each part and all the later ones.
        fitted = regress(self._x, grams, stops, among, self._widths, self._bootstrap)
        coefficients, errors = self._by_inputs(fitted)[:, :, :-1]
        steps, rows = np.nonzero(among)
        scores, stopped = (coefficients @ self._x[:-1])[among], stops[among]
        sizes, left = grams[:, 0, 0], np.bincount(steps, (stopped - scores) ** 2)
        if not self._shared.any():
            stopping = self._grams[:-1, 0, 0]
            self.unexplained = float(left.sum() / (stopping @ (1 - stopping / sizes)))
        doubts = (
            coefficients[:, 1:] ** 2 * self.covariance.diagonal() / (left / sizes + 1e-6)[:, None]
        )
        # The link's weights shake the share.
        errors[:, 0] -= (errors * grams[:, 0, :-1]).sum(axis=1) / sizes
        # A link that was fitted to the shaken scores would flatten them, and every slope with them.
        links = Links.of(steps, scores, stopped, self._weights[rows])
        return Steps(coefficients + SHAKE * errors, doubts, links)

    def stretch(self, number: int) -> Stretch | None:
        """Fit a part, if it has several answers."""
        start, end = self._starts[number : number + 2]
        if self._answers[start:end].min() == self._answers[start:end].max():
            return None
        part, is_whole = slice(start, end), end - start == len(self._y) - self._first_sized
        slopes = (self._shared if is_whole else self._regress(part, self._grams[number])).sum(
            axis=0
        )
        donors = self._answers[part], self._weights[part]
        return Stretch.of(self._x[1:-1, part], self._y[part], slopes[1:-1], *donors)

    def _regress(self, rows: slice, gram: Floats) -> Floats:
        bootstrap = self._bootstrap and self._bootstrap.take(rows)
        return self._by_inputs(
            regress_one(self._x[:, rows], gram, self._y[rows], self._widths, bootstrap)
        )

    def _by_inputs(self, coefficients: Floats) -> Floats:
        """Put those of the size's score in terms of the inputs."""
        return np.asarray(coefficients + coefficients[..., -1:] * self._shared[0])


def _parts(terms: Terms, answers: Ints) -> tuple[Ints, Ints, Ints]:
    """Return an order of the answers, and where each part starts in it, and at which code.

    Answers that have no size come first, from the commonest down.
    """
    codes, place, counts = np.unique(answers, return_inverse=True, return_counts=True)
    sizes = terms.sizes[codes]
    by_size = np.lexsort((np.where(np.isnan(sizes), -counts, sizes), np.isfinite(sizes)))
    alone = ((codes < terms.width) | (counts >= HEAP * len(answers)))[by_size]
    opens = np.r_[True, alone[1:] | alone[:-1]]
    part_of = np.empty(len(codes), np.int16)
    part_of[by_size] = opens.cumsum() - 1
    starts = np.r_[0, np.bincount(part_of, counts).cumsum()].astype(int)
    return np.argsort(part_of[place], kind="stable"), starts, codes[by_size][opens]

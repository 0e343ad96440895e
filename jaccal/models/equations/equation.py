"""One question's equation: the chance of each answer, from whichever of its inputs are known.

The answers fall into parts, which are passed in order: each level, each heap, and each stretch of
numbers between heaps. A regression says whether the answer is in this part or a later one, and in
a stretch another says where.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from jaccal.models import amounts
from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Link, Possible, Stretch
from jaccal.models.equations.regression import FREE, Resampling, regress
from jaccal.models.equations.terms import HEAP, Coding, Terms
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks

BATCHES, LEAST_BATCH = 6, 64  # Rows with like numbers of unknown inputs are solved together.
STAND_IN_RIDGE = 0.1  # Steadies the estimate of an unknown input from the known.
MAIN, CURVE = 10.0, 0.3  # The variances of the priors, in squared standard errors.
SHAKE = 0.8  # Of a step's error, as its link steepens that, and is resampled too.


@dataclass(frozen=True)
class Step:
    """Whether the answer is in one part, given that it is in no earlier one."""

    coefficients: Floats  # The constant, and then the slopes.
    doubts: Floats  # By input: its effect's variance over the residual's.
    link: Link


@dataclass(frozen=True)
class Equation:
    """Its inputs are centred, and `precision` is the inverse of their covariance."""

    inputs: Inputs
    centre: Floats
    precision: Floats
    firsts: Ints
    steps: tuple[Step, ...]  # By part but the last.
    stretches: tuple[Stretch | None, ...]  # By part.
    unexplained: float  # The share of the answers' variance.

    @classmethod
    def fit(
        cls,
        coding: Coding,
        codes: Ints,
        question: int,
        inputs: Inputs,
        scores: Floats,
        bootstrap: Resampling | None,
    ) -> "Equation":
        """Fit it to donors who answered, and whose other gaps are filled, and their `scores`."""
        terms = coding.questions[question]
        order, starts, firsts = _parts(terms, codes[question])
        x = np.vstack([inputs.of(coding, codes[:, order]), scores[:, order]])
        centre = x.mean(axis=1)
        widths = np.r_[np.where(inputs.is_curve(coding), CURVE, MAIN), np.full(len(scores), MAIN)]
        bootstrap = bootstrap and bootstrap.take(order)
        donors = _Donors(x - centre[:, None], codes[question, order], widths, bootstrap)
        ridge = (STAND_IN_RIDGE * len(x) / len(order) + 1e-3) * np.eye(len(x))
        precision = np.linalg.inv(donors.covariance + ridge)
        donors.score_sizes(terms.scaled)
        steps, stretches = zip(*(donors.take(*part) for part in pairwise(starts)), strict=True)
        return cls(inputs, centre, precision, firsts, steps[:-1], stretches, donors.unexplained)

    def steady(self, inputs: Inputs) -> "Equation":
        """Return it for `best`, which must not depend on chance or on the rows beside one."""
        stretches = tuple(own and replace(own, reach=0) for own in self.stretches)
        return replace(self, inputs=inputs, stretches=stretches)

    def linear(self) -> "Equation":
        """Return it with each score as the chance itself. That is blunter, and steadier."""
        straight = Link(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
        return replace(self, steps=tuple(replace(step, link=straight) for step in self.steps))

    def possible(self, coding: Coding, codes: Ints, question: int, scores: Floats) -> Possible:
        """Return some rows' predictive distribution, from whichever inputs each has."""
        unknown = np.hstack([self.inputs.unknown(coding, codes).T, np.isnan(scores.T)])
        x = np.hstack([self.inputs.of(coding, codes).T, scores.T])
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
        stops = np.ones((len(self.steps) + 1, len(x)))
        if self.steps:
            coefficients = np.array([step.coefficients for step in self.steps])
            scores = coefficients[:, :1] + coefficients[:, 1:] @ x.T
            doubt = np.array([step.doubts for step in self.steps]) @ unknown.T
            links = (step.link for step in self.steps)
            linked = [np.interp(s, k.scores, k.shares) for s, k in zip(scores, links, strict=True)]
            stops[:-1] = (linked + doubt * scores.clip(0, 1)) / (1 + doubt)
        stops[1:] *= (1 - stops[:-1]).cumprod(axis=0)
        return stops

    def _solve(self, unknown: Bools, sides: Floats) -> Floats:
        """Solve by the precision's block of each row's unknown inputs. Return by side first."""
        (count, inputs), counts = unknown.shape, unknown.sum(axis=1)
        most = counts.max(initial=0)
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
    """Those who answered a question, in the order of its parts, which are taken one by one."""

    def __init__(self, x: Floats, answers: Ints, widths: Floats, bootstrap: Resampling | None):
        self._answers, self._bootstrap = answers, bootstrap
        self._weights = bootstrap.weights if bootstrap else np.ones(len(answers))
        # The constant comes first, and last a place for the score of the answer's size.
        self._x = np.vstack([np.ones(len(answers)), x, np.zeros(len(answers))])
        self._widths = np.r_[FREE, widths, FREE]
        self._gram = self._x @ self._x.T  # Of the parts that are not yet taken.
        self.covariance = self._gram[1:-1, 1:-1] / len(answers)
        self._errors: list[tuple[Any, Any]] = [(1e-9, 1e-9)]  # Of residuals, and of answers.
        self._shared: Floats = np.zeros((2, len(self._x)))

    @property
    def unexplained(self) -> float:
        """The share of variance that is left: the size's if there is one, else the steps'."""
        left, total = self._errors[1] if self._shared.any() else np.sum(self._errors, axis=0)
        return float(left / total)

    def score_sizes(self, sizes: Floats) -> None:
        """Where answers have an order, fit one score for their size, which every part shares."""
        self._y = sizes[self._answers]
        self._first_sized = np.isnan(self._y).sum()
        unsized, sized = slice(self._first_sized), slice(self._first_sized, None)
        if len(y := self._y[sized]) and np.ptp(y):
            gram = self._gram - self._x[:, unsized] @ self._x[:, unsized].T
            self._shared = self._regress(sized, gram, y)
            self._x[-1] = self._shared[0] @ self._x
            self._gram[-1] = self._gram[:, -1] = self._x @ self._x[-1]
            self._errors.append((np.var(y - self._x[-1, sized]), y.var()))

    def take(self, start: int, end: int) -> tuple[Step | None, Stretch | None]:
        """Fit the next part."""
        part, count = slice(start, end), len(self._answers)
        own, step, stretch = self._x[:, part] @ self._x[:, part].T, None, None
        if end < count:
            step = self._step(slice(start, count), (np.arange(start, count) < end).astype(float))
        if np.ptp(self._answers[part]):
            whole = end - start == count - self._first_sized
            slopes = (self._shared if whole else self._regress(part, own, self._y[part])).sum(0)
            donors = self._answers[part], self._weights[part]
            stretch = Stretch.of(self._x[1:-1, part], self._y[part], slopes[1:-1], *donors)
        self._gram -= own
        return step, stretch

    def _step(self, rows: slice, stops: Floats) -> Step:
        coefficients, error = self._regress(rows, self._gram, stops)[:, :-1]
        scores = coefficients @ self._x[:-1, rows]
        left, share = stops - scores, stops.sum() / len(stops)
        noise = left @ left / len(left)  # The constant is free, so their mean is about 0.
        self._errors.append((noise * len(stops), share * (1 - share) * len(stops)))
        doubts = coefficients[1:] ** 2 * self.covariance.diagonal() / (noise + 1e-6)
        error[0] -= error @ self._gram[0, :-1] / len(stops)  # The link's weights shake the share.
        # A link that was fitted to the shaken scores would flatten them, and every slope with them.
        link = Link.of(scores, stops, self._weights[rows])
        return Step(coefficients + SHAKE * error, doubts, link)

    def _regress(self, rows: slice, gram: Floats, y: Floats) -> Floats:
        """Regress on the inputs and the size's score, and put the result in terms of the inputs."""
        bootstrap = self._bootstrap and self._bootstrap.take(rows)
        coefficients = regress(self._x[:, rows], gram, y, self._widths, bootstrap)
        return np.asarray(coefficients + coefficients[:, -1:] * self._shared[0])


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

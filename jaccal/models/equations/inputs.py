"""Which terms, and which products of two, each question is regressed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from scipy.special import chdtri

from jaccal.models.equations import clusters
from jaccal.models.equations.terms import Coding
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks
from jaccal.survey.responses import PSU_BITS

MOST_TERMS, ROWS_A_TERM = 48, 3
BY_CHANCE = 24  # Of all the terms, about this many would pass the test for entry by chance.
COPY = 0.5  # The share of variance from which a term is a near-copy of a question.
STEADY = 0.01  # Added to every variance, as the terms of one question are collinear.
MOST_PRODUCTS, SCREENED, PRODUCT_RISK = 6, 12, 0.1
PRODUCT_ROWS = 10_000
MOST_CLUSTERED = 24


@dataclass(frozen=True)
class Inputs:
    """One equation's inputs."""

    terms: Ints
    pairs: Ints = field(default_factory=lambda: np.zeros((2, 0), int))
    # By each of the question's own terms, and cluster. Regressions weigh them like any input.
    intercepts: Floats | None = None

    def of(self, coding: Coding, codes: Ints) -> Floats:
        """Return their values, by input and row."""
        terms = coding.terms(codes, self.terms)
        own = [] if self.intercepts is None else [self.intercepts[:, codes[-1]]]
        return np.vstack([terms, terms[self.pairs[0]] * terms[self.pairs[1]], *own])

    def is_curve(self, coding: Coding) -> Bools:
        """Return which are no main effects."""
        products, own = np.ones(self.pairs.shape[1], bool), np.zeros(self._clustered, bool)
        return np.concatenate([coding.is_curve[self.terms], products, own])

    def unknown(self, coding: Coding, codes: Ints) -> Bools:
        """Return which are unknown, by input and row."""
        unknown = codes[coding.owners[self.terms]] < 0
        own = np.tile(codes[-1] < 0, (self._clustered, 1))
        return np.vstack([unknown, unknown[self.pairs[0]] | unknown[self.pairs[1]], own])

    def in_clusters(
        self, coding: Coding, codes: Ints, question: int, random: np.random.Generator
    ) -> tuple["Inputs", "Inputs"]:
        """Add what clusters explain beyond these: as expected, and as drawn.

        Donors take part in their own cluster's intercept. Only a drawn one leaves their residuals
        as large as a recipient's, so it is the one to fit to.
        """
        if coding.units is None or not len(targets := coding.targets(question)[:MOST_CLUSTERED]):
            return self, self
        x = np.vstack([replace(self, intercepts=None).of(coding, codes), np.ones(codes.shape[1])])
        y = coding.terms(codes, targets)
        left = y - np.linalg.solve(x @ x.T + np.eye(len(x)), x @ y.T).T @ x
        _, strata = np.unique(coding.units >> PSU_BITS, return_inverse=True)
        effects = np.array([clusters.intercepts(own, codes[-1], strata, random) for own in left])
        effects /= effects[:, 1:, codes[-1]].std(axis=2, keepdims=True) + 1e-9
        return replace(self, intercepts=effects[:, 0]), replace(self, intercepts=effects[:, 1])

    @property
    def _clustered(self) -> int:
        return 0 if self.intercepts is None else len(self.intercepts)


class Completed:
    """The donors, with their gaps filled for the time being."""

    def __init__(self, coding: Coding, given: Ints, completed: Ints, compared: Bools) -> None:
        self._coding, self._given, self._completed = coding, given, completed
        self._is_design = coding.owners >= len(compared)
        self._allowed = self._is_design | np.isin(coding.owners, np.flatnonzero(compared))
        self._covariance = np.zeros((len(coding.owners),) * 2, np.float32)
        for rows in chunks(given.shape[1], 1024):
            terms = coding.terms(completed[:, rows], np.arange(len(coding.owners)))
            terms = terms.astype(np.float32)
            self._covariance += terms @ terms.T / given.shape[1]

    def inputs(
        self, question: int, wanted: Sequence[int], barred: Ints, with_products: bool
    ) -> Inputs | None:
        """Choose a question's inputs, unless nobody answered it."""
        if not len(rows := self._coding.answered(self._given, question)):
            return None
        terms = self._terms(question, wanted, barred, len(rows))
        if not with_products:
            return Inputs(terms)
        codes = self._completed[:, rows[:PRODUCT_ROWS]]
        return Inputs(terms, _products(self._coding, codes, question, terms))

    def _terms(self, question: int, wanted: Sequence[int], barred: Ints, rows: int) -> Ints:
        """Take every term if there is room; else the design, those wanted and those that tell most.

        Some places go to stand-ins, for those who lack the question's near-copies and follow-ups.
        """
        coding, covariance = self._coding, self._covariance
        targets = np.flatnonzero((coding.owners == question) & ~coding.is_skip)
        free = np.flatnonzero(self._allowed & ~np.isin(coding.owners, [question, *barred]))
        room = min(MOST_TERMS, rows // ROWS_A_TERM)
        if len(free) <= room or not len(targets):
            return free[:room]
        least = float(chdtri(len(targets), min(BY_CHANCE / len(free), 1))) / rows
        is_copy = (covariance[np.ix_(free, targets)] ** 2).sum(axis=1) > COPY
        others = free[~is_copy & ~coding.is_skip[free]]
        taken = set(islice(_forward_steps(covariance, others, targets, least), room // 4))
        for term in _forward_steps(covariance, free, targets, least):
            if len(taken) == room:
                break
            taken.add(term)
        asked_for = free[(self._is_design | np.isin(coding.owners, wanted))[free]]
        return np.array(sorted(taken.union(asked_for[-room:] if room else ())), int)


def _forward_steps(covariance: Floats, free: Ints, targets: Ints, least: float) -> Iterator[int]:
    """Yield terms by forward selection, which here is a pivoted Cholesky factorisation."""
    shared = covariance[np.ix_(free, targets)].astype(np.float64)
    left, unexplained = (covariance.diagonal()[at] + np.float64(STEADY) for at in (free, targets))
    factor = np.zeros((min(MOST_TERMS, len(free)), len(free)))
    for step in range(len(factor)):
        gains = shared**2 @ (1 / unexplained) / left
        if gains[best := int(gains.argmax())] <= least:
            return
        yield int(free[best])
        length = np.sqrt(left[best])
        factor[step] = (covariance[free[best], free] - factor[:step, best] @ factor[:step]) / length
        unexplained -= (shared[best] / length) ** 2
        shared -= np.outer(factor[step], shared[best] / length)
        left -= factor[step] ** 2
        left[best] = np.inf


def _products(coding: Coding, codes: Ints, question: int, terms: Ints) -> Ints:
    """Return the pairs whose products explain what the terms leave, beyond chance."""
    mains = np.flatnonzero(~coding.is_curve[terms])
    targets = coding.targets(question)
    if not len(mains) or not len(targets):
        return np.zeros((2, 0), int)
    x = np.vstack([coding.terms(codes, terms), np.ones(codes.shape[1])])
    project = np.linalg.solve(x @ x.T + np.eye(len(x)), x)
    y = coding.terms(codes, targets)
    left = y - y @ project.T @ x
    # Of several targets, follow the one that the terms explain best.
    left = left[np.argmin(left.var(axis=1) / (y.var(axis=1) + 1e-9) + (y.var(axis=1) < 0.01))]
    x_mains, squares = x[mains], x[mains] ** 2
    screen = _strength((x_mains * left) @ x_mains.T, (squares * left**2) @ squares.T)
    first, second = np.triu_indices(len(mains))
    top = np.argsort(-screen[first, second], kind="stable")[:SCREENED]
    pairs = mains[np.array([first[top], second[top]])]
    products = x[pairs[0]] * x[pairs[1]]
    products -= products @ project.T @ x
    least, taken = chdtri(1, PRODUCT_RISK / len(first)), []
    for _ in range(MOST_PRODUCTS):
        noise = np.maximum(products**2 @ left**2, (products**2).sum(axis=1) * left.var())
        strengths = _strength(products @ left, noise + left.var())
        if strengths[best := int(strengths.argmax())] < least:
            break
        taken.append(best)
        unit = products[best] / np.linalg.norm(products[best])
        left, products = left - unit * (unit @ left), products - np.outer(products @ unit, unit)
    return np.ascontiguousarray(pairs[:, taken])


def _strength(sums: Floats, variances: Floats) -> Floats:
    """Return the score test's statistic."""
    return sums**2 / (variances + 1e-12)

"""Which terms, and which products of two, each question is regressed on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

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
LEAST_SEEN = 0.1  # Of those who skip an input and are asked the question: the share that answer.
# Questions times terms. Searches go side by side, as far as the cache holds them.
MOST_AT_ONCE = 8000


@dataclass(frozen=True)
class Inputs:
    """One equation's inputs."""

    terms: Ints
    pairs: Ints = field(default_factory=lambda: np.zeros((2, 0), int))
    # By each of the question's own terms, and cluster. Regressions weigh them like any input.
    intercepts: Floats | None = None
    unseen_skips: Bools | None = None  # By term: whether a skip of its question counts as unknown.

    def of(self, coding: Coding, codes: Ints, rows: Ints | None = None) -> list[Floats]:
        """Return their values, in some parts that are each by input and row."""
        terms = coding.terms(codes, self.terms, rows)
        units = codes[-1, slice(None) if rows is None else rows]
        own = [] if self.intercepts is None else [self.intercepts[:, units]]
        return [terms, terms[self.pairs[0]] * terms[self.pairs[1]], *own]

    def is_curve(self, coding: Coding) -> Bools:
        """Return which are no main effects."""
        products, own = np.ones(self.pairs.shape[1], bool), np.zeros(self._clustered, bool)
        return np.concatenate([coding.is_curve[self.terms], products, own])

    def with_unseen_skips(self, coding: Coding, codes: Ints, rows: Ints, question: int) -> "Inputs":
        """Note which terms' questions are skipped by next to none of the `rows` that answered.

        The equation cannot learn what such a skip means. It would take it for an average answer,
        and be as sure as if it had one.
        """
        owners, places = np.unique(coding.owners[self.terms], return_inverse=True)
        skips, answered = coding.skipped(codes, owners), np.zeros(codes.shape[1], bool)
        answered[rows] = True
        groups = np.packbits([answered, ~coding.skipped(codes, np.array([question]))[0]], axis=1)
        seen, asked = np.bitwise_count(np.packbits(skips, axis=1) & groups[:, None]).sum(axis=2)
        return replace(self, unseen_skips=(seen <= LEAST_SEEN * asked)[places])

    def unknown(self, coding: Coding, codes: Ints) -> Bools:
        """Return which are unknown, by input and row."""
        owners = coding.owners[self.terms]
        unknown = codes[owners] < 0
        if self.unseen_skips is not None:
            unknown |= coding.skipped(codes, owners) & self.unseen_skips[:, None]
        own = np.tile(codes[-1] < 0, (self._clustered, 1))
        return np.vstack([unknown, unknown[self.pairs[0]] | unknown[self.pairs[1]], own])

    def in_clusters(
        self, coding: Coding, codes: Ints, rows: Ints, question: int, random: np.random.Generator
    ) -> tuple["Inputs", "Inputs"]:
        """Add what clusters explain beyond these: as expected, and as drawn.

        Donors take part in their own cluster's intercept. Only a drawn one leaves their residuals
        as large as a recipient's, so it is the one to fit to.
        """
        if coding.units is None or not len(targets := coding.targets(question)[:MOST_CLUSTERED]):
            return self, self
        codes = codes[:, rows]
        x = np.vstack([*replace(self, intercepts=None).of(coding, codes), np.ones(len(rows))])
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

    def terms(self, wanted: Mapping[int, Sequence[int]], barred: Sequence[Ints]) -> dict[int, Ints]:
        """Choose the terms of each of some questions, given those that it wants and may not have.

        That is every term if there is room; else the design, those wanted and the most telling.
        Some places go to stand-ins, for those who lack the question's near-copies and follow-ups.
        """
        coding, chosen = self._coding, dict[int, Ints]()
        searches = defaultdict[int, list[_Search]](list)  # By the number of targets.
        for question in wanted:
            if not (rows := len(coding.answered(self._given, question))):
                continue
            is_own = coding.owners == question
            free = self._allowed & ~is_own
            free &= ~np.isin(coding.owners, barred[question]) if barred else True
            targets = np.flatnonzero(is_own & ~coding.is_skip)
            room = min(MOST_TERMS, rows // ROWS_A_TERM)
            if free.sum() <= room or not len(targets):
                chosen[question] = np.flatnonzero(free)[:room]
            else:
                least = float(chdtri(len(targets), min(BY_CHANCE / free.sum(), 1))) / rows
                searches[len(targets)].append(_Search(question, targets, free, least, room))
        at_once = MOST_AT_ONCE // (len(coding.owners) + 1) + 1
        for batch in (own[part] for own in searches.values() for part in chunks(len(own), at_once)):
            for search, taken in zip(batch, self._searched(batch), strict=True):
                is_asked_for = self._is_design | np.isin(coding.owners, wanted[search.question])
                asked_for = np.flatnonzero(search.free & is_asked_for)[::-1][: search.room]
                chosen[search.question] = np.union1d(taken, asked_for)
        return chosen

    def _searched(self, batch: list["_Search"]) -> Iterator[Ints]:
        _, targets, free, least, rooms = map(np.array, zip(*batch, strict=True))
        is_copy = (self._covariance[targets] ** 2).sum(axis=1) > COPY
        others = free & ~is_copy & ~self._coding.is_skip
        # With no near-copy or skip to do without, the stand-ins are the first of the best.
        differ, most = (others != free).any(axis=1), rooms.max()
        best = _forward_steps(self._covariance, free, targets, least, most)
        stand_ins = best[:, : most // 4].copy()
        if differ.any():
            searched = others[differ], targets[differ], least[differ]
            stand_ins[differ] = _forward_steps(self._covariance, *searched, most // 4)
        for first, then, room in zip(stand_ins.tolist(), best.tolist(), rooms, strict=True):
            taken = dict.fromkeys(term for term in (*first[: room // 4], *then) if term >= 0)
            yield np.array([*taken][:room], int)

    def with_products(self, question: int, terms: Ints) -> Inputs:
        """Add the products that explain what some terms leave of a question."""
        coding, rows = self._coding, self._coding.answered(self._given, question)[:PRODUCT_ROWS]
        x, y = (
            coding.terms(self._completed, own, rows) for own in (terms, coding.targets(question))
        )
        mains = np.flatnonzero(~coding.is_curve[terms])
        return Inputs(terms, _products(x.astype(np.float32), y.astype(np.float32), mains))


class _Search(NamedTuple):
    question: int
    targets: Ints
    free: Bools  # By term.
    least: float  # The share of variance that a term must explain.
    room: int


def _forward_steps(
    covariance: Floats, free: Bools, targets: Ints, least: Floats, most: int
) -> Ints:
    """Return several searches' terms, and then -1. Forward selection is a pivoted Cholesky here."""
    shared = covariance[targets]
    each = np.arange(len(free))
    variances = covariance.diagonal() + STEADY
    left, weights = np.where(free, variances, np.inf), variances[targets]
    factor = np.zeros((len(free), most, len(covariance)), np.float32)
    taken, goes_on = np.full((len(free), most), -1), np.ones(len(free), bool)
    for step in range(most):
        gains = (1 / weights[:, None] @ shared**2)[:, 0] / left
        best = gains.argmax(axis=1)
        if not (goes_on := goes_on & (gains[each, best] > least)).any():
            break
        taken[goes_on, step], scale = best[goes_on], left[each, best, None] ** -0.5
        earlier = factor[each, None, :step, best] @ factor[:, :step]
        factor[:, step] = (covariance[best] - earlier[:, 0]) * scale
        pull = shared[each, :, best] * scale
        shared -= pull[:, :, None] * factor[:, step, None]
        weights, left = weights - pull**2, left - factor[:, step] ** 2
        left[each, best] = np.inf
    return taken


def _products(x: Floats, y: Floats, mains: Ints) -> Ints:
    """Return the pairs of some terms whose products explain what `x` leaves, beyond chance."""
    if not len(mains) or not len(y):
        return np.zeros((2, 0), int)
    x = np.vstack([x, np.ones_like(y[0])])
    inverse = np.linalg.inv(x @ x.T + np.eye(len(x))).astype(np.float32)
    left = y - y @ x.T @ inverse @ x
    # Of several targets, follow the one that the terms explain best.
    left = left[np.argmin(left.var(axis=1) / (y.var(axis=1) + 1e-9) + (y.var(axis=1) < 0.01))]
    x_mains, squares = x[mains], x[mains] ** 2
    screen = _strength((x_mains * left) @ x_mains.T, (squares * left**2) @ squares.T)
    first, second = np.triu_indices(len(mains))
    top = np.argsort(-screen[first, second], kind="stable")[:SCREENED]
    pairs = mains[np.array([first[top], second[top]])]
    products = x[pairs[0]] * x[pairs[1]]
    products -= products @ x.T @ inverse @ x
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

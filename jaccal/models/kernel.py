"""Kernel ridge regression: what a respondent's near neighbours say of each question.

Rows are near if they agree on the questions that matter to this one. Latent classes complete their
gaps first, so the kernel is the Gaussian of a true distance, and is semidefinite as it stands.
A few landmarks span it, as in Nyström's method, which keeps the cost linear in the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.linalg

from jaccal.models.amounts import fenced
from jaccal.models.conditional import Ask, ConditionalModel, Distribution, Forecast
from jaccal.models.latent_classes import LatentClasses
from jaccal.models.relevance import relevance
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import Layout, Responses, is_open

FOLDS, LEAST_ANSWERS = 6, 50
LANDMARKS, MOST_LANDMARKS, ROUGH_LANDMARKS = 4, 128, 40  # The first is times the root of the rows.
RESTARTS, ROUGH_RESTARTS = 3, 1  # Of the latent classes, which complete the rows.
SAMPLE = 2000  # Rows that are enough for a variance, or a test.
ROUNDING = 1e-5  # Added to a Gram matrix's diagonal, as a share of it.
ORDER = 0.7  # How far a scale's levels are alike by their order, rather than all apart.
BANDWIDTH = 4  # In variances of the rows' positions.
PENALTIES = np.geomspace(0.03, 100, 13)
CAUTION = 1.4  # Cross-validation charges so much for a degree of freedom, after Kim and Gu (2004).
FEW, FAR_MORE = 0.02, 0.1  # A share of the donors, and of the relevance.
MOST_SCORES, LEAST_SCORE = 12, 0.05  # The latter is a share of the first one's variance.
Scorer = Callable[[int, Ints], Floats]  # From a question and some rows, to scores by row.


@dataclass(frozen=True)
class Regression:
    """One question's. Its outputs are the levels and then, for a number, its size."""

    bits: Ints  # Of the questions that matter to it.
    scales: Floats  # Of the axis that each stands for.
    landmarks: Floats
    penalty: float
    coefficients: Floats
    offsets: Floats
    means: Floats
    components: Floats  # By output and score: the principal ones of its predictions.
    unseen: Floats  # By score and donor, from a fit that did not see that donor's answer.

    def predict(self, positions: Floats) -> Floats:
        """Return, by row and output, how far each is expected to lie from its mean."""
        return _gaussian(positions * self.scales, self.landmarks) @ self.coefficients - self.offsets


@dataclass(frozen=True)
class Kernel(ConditionalModel):
    """A regression for each question that is to be filled, and has enough answers."""

    name = "neighbours"
    prior = 0.5

    classes: LatentClasses
    axes: tuple[Floats, ...]  # By question: each level's position.
    regressions: tuple[Regression | None, ...]
    relevance: Floats  # By question: the weights of the others.
    most_lacking: Floats  # By question: how much of that weight its donors lack, but for a few.
    is_rough: bool

    @classmethod
    def fit(cls, training: Training, sketch: Sequence[Regression | None] = ()) -> Self:
        """Learn each question from the others, completed as if its own answer were unknown."""
        classes, table = training.fitted(LatentClasses), training.first_rows
        classes = classes.thinned(ROUGH_RESTARTS if training.is_rough else RESTARTS)
        layout = table.layout
        shares, weights = training.shares, relevance(table, training.follow_ups)
        axes = tuple(
            _axes(layout.ranks[at], shares[at]) for at in map(layout.bits, range(len(weights)))
        )
        without = classes.leaving_out(table.levels, partial(_positions, layout, axes))

        def fitted(question: int) -> Regression | None:
            rows = np.flatnonzero(table.levels[:, question] >= 0)
            bits = np.flatnonzero(weights[question, layout.owners])
            if not training.targets[question] or len(rows) < LEAST_ANSWERS or not len(bits):
                return None
            scales = weights[question, layout.owners[bits]] ** 0.5
            # Those who answered come first. Whoever was not asked needs no score.
            scored = np.concatenate([rows, np.flatnonzero(is_open(table.levels[:, question]))])
            positions, earlier = without(question, scored, bits), sketch and sketch[question]
            own = _regression(bits, scales, positions, rows, training, question, earlier or None)
            unseen = np.zeros((len(own.unseen), len(table)), np.float32)
            unseen[:, scored] = own.unseen
            return replace(own, unseen=unseen)

        lacking = np.where(table.levels >= 0, is_open(table.levels) @ weights.T, 0)
        most = 1 - FEW * (table.levels >= 0).mean(axis=0)
        most_lacking = np.array([*map(np.quantile, lacking.T, most)])
        return cls(
            classes,
            axes,
            tuple(in_parallel(fitted, range(len(weights)))),
            weights,
            most_lacking,
            training.is_rough,
        )

    def continued(self, training: Training) -> Self:
        """Fit it again with the same penalties, if this was only a sketch."""
        refit = partial(self.fit, sketch=self.regressions)
        return training.fitted(type(self), refit) if self.is_rough else self

    def asker(self, recipients: Responses) -> Ask:
        """Complete a table's rows once, and a row again only when more is known of it."""
        completed = Forecast(self._placed, recipients)

        def ask(question: int, rows: Ints, known: Responses) -> Distribution | None:
            if not (own := self.regressions[question]):
                return None
            chances = own.means + own.predict(completed.of_bits(rows, known, own.bits))
            chances = np.maximum(chances, own.means / 20 + 1e-9)[:, : known.layout.widths[question]]
            return Distribution(chances / chances.sum(axis=1, keepdims=True))

        return ask

    def scorer(self, recipients: Responses | None = None) -> Scorer:
        """Prepare to sum up what the neighbours say of some recipients, or else of the donors.

        A score is unknown where a row lacks far more than donors do, as when a whole page is blank.
        An equation would lean on it as it did for them, and so heed the row's draws too little.
        """
        if recipients is None:
            return lambda q, rows: (
                own.unseen[:, rows] if (own := self.regressions[q]) else _none(rows)
            )
        completed, is_gap = self._placed(recipients.levels), is_open(recipients.levels)
        known = dict[int, tuple[Bools, Floats]]()  # By question: the rows that are scored so far.

        def scores(question: int, rows: Ints) -> Floats:
            if not (own := self.regressions[question]):
                return _none(rows)
            empty = (
                np.zeros(len(is_gap), bool),
                np.empty((len(own.unseen), len(is_gap)), np.float32),
            )
            is_done, values = known.setdefault(question, empty)
            if len(new := rows[~is_done[rows]]):
                is_lacking = (
                    is_gap[new] @ self.relevance[question] > self.most_lacking[question] + FAR_MORE
                )
                predicted = (
                    own.predict(completed.take(new, axis=0).take(own.bits, axis=1)) @ own.components
                )
                values[:, new], is_done[new] = np.where(is_lacking, np.nan, predicted.T), True
            return values[:, rows]

        return scores

    def _placed(self, levels: Ints) -> Floats:
        return _positions(self.classes.layout, self.axes, self.classes.completed(levels))


def _positions(layout: Layout, axes: tuple[Floats, ...], chances: Floats) -> Floats:
    """Turn the chances of each question's levels into a position on its axes."""
    return np.hstack([chances[:, layout.bits(question)] @ own for question, own in enumerate(axes)])


def _none(rows: Ints) -> Floats:
    return np.zeros((0, len(rows)))


def _axes(ranks: Floats, shares: Floats) -> Floats:
    """Place a question's levels around their mean, at a variance of about 1."""
    same, span = np.eye(len(ranks)), np.fmax.reduce(ranks) - np.fmin.reduce(ranks)
    near = 1 - np.abs(ranks[:, None] - ranks) / (span or 1)
    axes = np.linalg.cholesky((1 - ORDER) * same + ORDER * np.where(np.isnan(near), same, near))
    axes -= shares @ axes
    return np.asarray(axes / np.sqrt(shares @ (axes**2).sum(axis=1) + 0.05), np.float32)


def _outputs(donors: Responses, rows: Ints, question: int) -> Floats:
    levels = np.eye(donors.layout.widths[question], dtype=np.float32)[donors.levels[rows, question]]
    amounts = donors.amounts_of(question)
    if amounts is None or np.isnan(amounts[rows]).all():
        return np.asarray(levels)
    sizes = fenced(amounts[rows])
    sizes = (sizes - np.nanmean(sizes)) / (2 * np.nanstd(sizes) or 1)  # As wide as an even bit.
    return np.asarray(np.c_[levels, np.nan_to_num(sizes)], np.float32)


def _gaussian(points: Floats, landmarks: Floats) -> Floats:
    """Return exp(-distance²), by point and landmark. The lengths go into the one product."""
    ours, theirs = (np.einsum("ij,ij->i", own, own)[:, None] for own in (points, landmarks))
    logs = (
        np.hstack([points, ours, ours * 0 + 1])
        @ np.hstack([2 * landmarks, theirs * 0 - 1, -theirs]).T
    )
    return np.asarray(np.exp(np.maximum(logs, -40, out=logs), out=logs))


def _regression(
    bits: Ints,
    scales: Floats,
    positions: Floats,
    answered: Ints,
    training: Training,
    question: int,
    sketch: Regression | None,
) -> Regression:
    """Fit it to the rows that answered, whose `positions` come first.

    Their own scores come from folds. Were one row left out at a time, its score would differ from
    its twins' by nothing but its own answer, and an equation would learn to read that.
    """
    table, most = training.responses, ROUGH_LANDMARKS if training.is_rough else MOST_LANDMARKS
    y, rows = _outputs(table, answered, question), slice(len(answered))
    scales = scales / (np.sqrt(BANDWIDTH * positions[rows][:SAMPLE].var(axis=0) @ scales**2) + 1e-3)
    points, count = positions * scales, min(int(LANDMARKS * len(y) ** 0.5), most, len(y))
    landmarks, y, means = points[:count].copy(), y - y.mean(axis=0), y.mean(axis=0)
    kernel = _gaussian(points, landmarks)
    prior = kernel[:count] + np.float32(0.003) * np.eye(len(landmarks), dtype=np.float32)
    # Once centred, the kernel is well enough conditioned for single precision.
    centre = kernel[rows].mean(axis=0)
    kernel -= centre
    folds = [slice(fold, len(y), FOLDS) for fold in range(FOLDS)]
    parts = [kernel[fold] for fold in folds]
    grams = np.array([part.T @ part for part in parts])
    moments = np.array([part.T @ y[fold] for fold, part in zip(folds, parts, strict=True)])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    penalty = sketch.penalty if sketch else _penalty(gram, prior, moment, y)
    gram += prior * penalty
    np.einsum("ii->i", gram)[:] *= 1 + ROUNDING
    coefficients = _solved(gram, moment)
    unseen = kernel @ coefficients
    for fold, part, own_gram, own_moment in zip(folds, parts, grams, moments, strict=True):
        unseen[fold] = part @ _solved(gram - own_gram, moment - own_moment)
    variances, directions = np.linalg.eigh(unseen[rows].T @ unseen[rows] / len(y))
    leading = np.flatnonzero(variances > LEAST_SCORE * variances[-1] + 1e-6)[-MOST_SCORES:]
    components = directions[:, leading] / np.sqrt(variances[leading])
    # A score that goes against its answers tells only of its fold. For a number, whose matches
    # would then all come from one fold, that is tested beside a straight line too.
    scores, answers = unseen[rows] @ components, y @ components
    is_sound = (scores * answers).sum(axis=0) > 0
    if question in table.layout.numbers:
        is_sound &= ~_is_backwards(scores[:SAMPLE], answers[:SAMPLE], points[rows][:SAMPLE])
    components = components[:, is_sound]
    kept = coefficients, centre @ coefficients, means, components, components.T @ unseen.T
    return Regression(bits, scales, landmarks, penalty, *kept)


def _is_backwards(scores: Floats, y: Floats, points: Floats) -> Bools:
    """Whether, beside a straight line, each score goes against its answers, as its fold does."""
    x, both = np.c_[points, np.ones(len(y))], np.hstack([scores, y])
    both -= x @ np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ both)
    products = np.multiply(*np.hsplit(both, 2))
    return np.asarray(products.sum(axis=0) < -2 * np.linalg.norm(products, axis=0))


def _solved(gram: Floats, moment: Floats) -> Floats:
    _, solution, failure = scipy.linalg.lapack.sposv(gram.T, moment)
    return np.asarray(np.linalg.lstsq(gram, moment)[0] if failure else solution, order="C")


def _penalty(gram: Floats, prior: Floats, moment: Floats, y: Floats) -> float:
    """Choose it by generalised cross-validation."""
    values, vectors = scipy.linalg.eigh(gram, prior, check_finite=False)
    inverses = 1 / (values.clip(min=0) + PENALTIES[:, None])
    taken = values * inverses
    left = (y**2).sum() - ((2 - taken) * inverses) @ ((vectors.T @ moment) ** 2).sum(axis=1)
    freedom = (len(y) - CAUTION * taken.sum(axis=1)).clip(min=1e-3)
    return float(PENALTIES[np.argmin(left / freedom**2)])

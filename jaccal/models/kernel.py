"""Kernel ridge regression: what a respondent's near neighbours say of each question.

Rows are near if they agree on the questions that matter to this one. Latent classes complete their
gaps first, so the kernel is the Gaussian of a true distance, and is semidefinite as it stands.
A few landmarks span it, as in Nyström's method, which keeps the cost linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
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
from jaccal.survey.responses import Responses, is_open

LANDMARKS, FOLDS, LEAST_ANSWERS = 128, 8, 50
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
    axes: Floats  # By those bits, and axis.
    landmarks: Floats
    coefficients: Floats
    means: Floats
    components: Floats  # By output and score: the principal ones of its predictions.
    unseen: Floats  # By score and donor, from a fit that did not see that donor's answer.

    def predict(self, completed: Floats) -> Floats:
        """Return, by row and output, how far each is expected to lie from its mean."""
        return _gaussian(completed @ self.axes, self.landmarks) @ self.coefficients


@dataclass(frozen=True)
class Kernel(ConditionalModel):
    """A regression for each question that is to be filled, and has enough answers."""

    name = "neighbours"
    prior = 0.5

    classes: LatentClasses
    regressions: tuple[Regression | None, ...]
    relevance: Floats  # By question: the weights of the others.
    most_lacking: Floats  # By question: how much of that weight its donors lack, but for a few.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn each question from the others, completed as if its own answer were unknown."""
        classes, table = training.fitted(LatentClasses).thinned(), training.first_rows
        layout, without = table.layout, classes.leaving_out(table.levels)
        shares, weights = training.shares, relevance(table, training.follow_ups)
        axes = [_axes(layout.ranks[at], shares[at]) for at in map(layout.bits, range(len(weights)))]

        def fitted(question: int) -> Regression | None:
            rows = np.flatnonzero(table.levels[:, question] >= 0)
            related = np.flatnonzero(weights[question])
            if not training.targets[question] or len(rows) < LEAST_ANSWERS or not len(related):
                return None
            bits = np.flatnonzero(np.isin(layout.owners, related))
            own = scipy.linalg.block_diag(*(axes[q] * weights[question, q] ** 0.5 for q in related))
            return _regression(bits, own, without(question, bits), rows, table, question)

        lacking = np.where(table.levels >= 0, is_open(table.levels) @ weights.T, 0)
        most = 1 - FEW * (table.levels >= 0).mean(axis=0)
        most_lacking = np.array([*map(np.quantile, lacking.T, most)])
        return cls(classes, tuple(in_parallel(fitted, range(len(weights)))), weights, most_lacking)

    def asker(self, recipients: Responses) -> Ask:
        """Complete a table's rows once, and a row again only when more is known of it."""
        completed = Forecast(self.classes.completed, recipients)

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
        completed = None if recipients is None else self.classes.completed(recipients.levels)

        def scores(question: int, rows: Ints) -> Floats:
            if not (own := self.regressions[question]):
                return np.zeros((0, len(rows)))
            if recipients is None or completed is None:
                return own.unseen[:, rows]
            lacking = is_open(recipients.levels[rows]) @ self.relevance[question]
            known = own.predict(completed[rows][:, own.bits]) @ own.components
            return np.where(lacking > self.most_lacking[question] + FAR_MORE, np.nan, known.T)

        return scores


def _axes(ranks: Floats, shares: Floats) -> Floats:
    """Place a question's levels around their mean, at a variance of about 1."""
    same, span = np.eye(len(ranks)), np.fmax.reduce(ranks) - np.fmin.reduce(ranks)
    near = 1 - np.abs(ranks[:, None] - ranks) / (span or 1)
    axes = np.linalg.cholesky((1 - ORDER) * same + ORDER * np.where(np.isnan(near), same, near))
    axes -= shares @ axes
    return np.asarray(axes / np.sqrt(shares @ (axes**2).sum(axis=1) + 0.05), np.float32)


def _outputs(donors: Responses, question: int) -> Floats:
    levels = np.eye(donors.layout.widths[question])[donors.levels[:, question]]
    amounts = donors.amounts_of(question)
    if amounts is None or np.isnan(amounts).all():
        return levels
    sizes = fenced(amounts)
    sizes = (sizes - np.nanmean(sizes)) / (2 * np.nanstd(sizes) or 1)  # As wide as an even bit.
    return np.asarray(np.c_[levels, np.nan_to_num(sizes)])


def _gaussian(points: Floats, landmarks: Floats) -> Floats:
    logs = points @ (2 * landmarks.T)
    logs -= (points**2).sum(axis=1, keepdims=True)
    logs -= (landmarks**2).sum(axis=1)
    return np.asarray(np.exp(logs.clip(min=-40, out=logs), out=logs))


def _regression(
    bits: Ints, axes: Floats, completed: Floats, rows: Ints, table: Responses, question: int
) -> Regression:
    """Fit it to the rows that answered.

    Their own scores come from folds. Were one row left out at a time, its score would differ from
    its twins' by nothing but its own answer, and an equation would learn to read that.
    """
    points, y = completed @ axes, _outputs(table.take(rows), question)
    unit = np.sqrt(BANDWIDTH * points[rows].var(axis=0).sum()) + 1e-3
    landmarks, y, means = points[rows[:LANDMARKS]] / unit, y - y.mean(axis=0), y.mean(axis=0)
    kernel = _gaussian(points / unit, landmarks)
    prior = kernel[rows[:LANDMARKS]] + 0.003 * np.eye(len(landmarks))
    folds = [rows[fold::FOLDS] for fold in range(FOLDS)]
    parts = [kernel[fold].astype(np.float64) for fold in folds]
    grams = np.array([part.T @ part for part in parts])
    moments = np.array([part.T @ y[fold::FOLDS] for fold, part in enumerate(parts)])
    moment = moments.sum(axis=0)
    gram = grams.sum(axis=0) + prior * _penalty(grams.sum(axis=0), prior, moment, y)
    coefficients = np.linalg.solve(gram, moment).astype(np.float32)
    unseen = kernel @ coefficients
    for fold, own_gram, own_moment in zip(folds, grams, moments, strict=True):
        unseen[fold] = kernel[fold] @ np.linalg.solve(gram - own_gram, moment - own_moment)
    variances, directions = np.linalg.eigh(unseen[rows].T @ unseen[rows] / len(rows))
    leading = np.flatnonzero(variances > LEAST_SCORE * variances[-1] + 1e-6)[-MOST_SCORES:]
    components = directions[:, leading] / np.sqrt(variances[leading])
    # A score that goes against its answers tells only of its fold. For a number, whose matches
    # would then all come from one fold, that is tested beside a straight line too.
    scores, answers = unseen[rows] @ components, y @ components
    is_sound = (scores * answers).sum(axis=0) > 0
    if question in table.layout.numbers:
        is_sound &= ~_is_backwards(scores, answers, points[rows])
    components = components[:, is_sound]
    kept = coefficients, means.astype(np.float32), components, components.T @ unseen.T
    return Regression(bits, axes / unit, landmarks, *kept)


def _is_backwards(scores: Floats, y: Floats, points: Floats) -> Bools:
    """Whether, beside a straight line, each score goes against its answers, as its fold does."""
    x, both = np.c_[points, np.ones(len(y))], np.hstack([scores, y])
    both -= x @ np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ both)
    products = np.multiply(*np.hsplit(both, 2))
    return np.asarray(products.sum(axis=0) < -2 * np.linalg.norm(products, axis=0))


def _penalty(gram: Floats, prior: Floats, moment: Floats, y: Floats) -> float:
    """Choose it by generalised cross-validation."""
    values, vectors = scipy.linalg.eigh(gram, prior)
    inverses = 1 / (values.clip(min=0) + PENALTIES[:, None])
    taken = values * inverses
    left = (y**2).sum() - ((2 - taken) * inverses) @ ((vectors.T @ moment) ** 2).sum(axis=1)
    freedom = (len(y) - CAUTION * taken.sum(axis=1)).clip(min=1e-3)
    return float(PENALTIES[np.argmin(left / freedom**2)])

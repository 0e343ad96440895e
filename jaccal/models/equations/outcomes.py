"""Draws that are compatible with the analyst's model, after Bartlett and others (2015).

A regression of x on y and z flattens an interaction of x and z in y. So x is drawn from

    p(x | y, z)  ∝  p(x | z) p(y | x, z),

where the second factor has the analyst's terms. Both are fitted to those who answered x, which
leaves their product right if the gaps in x depend on y or z.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import log_softmax

from jaccal.models import amounts
from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Possible, Stretch
from jaccal.models.equations.regression import FREE, Resampling, regress_one
from jaccal.models.equations.terms import Coding, Terms
from jaccal.models.training import Analysis, Contrasts
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks

LEAST_ROWS = 10
LOGISTIC_PRIOR = 0.1  # The variance of a standardised coefficient that is not the analyst's.
MOST_CELLS = 2**16  # Rows times possible answers, that are scored at once.
Table = tuple[int, Floats]  # A question, and by its code some columns. NaN where there are none.


@dataclass(frozen=True)
class Predictors:
    """The analyst's terms, and then whatever else the outcome's own equation has."""

    terms: tuple[tuple[Table, ...], ...]
    others: Inputs

    def of(self, coding: Coding, codes: Ints) -> tuple[Floats, Floats]:
        """Return the two groups, by column and row."""
        declared = [
            reduce(_products, (table[codes[question].clip(-1)].T for question, table in term))
            for term in self.terms
        ]
        return np.vstack(declared), np.vstack(self.others.of(coding, codes))


@dataclass(frozen=True)
class Outcome:
    """A linear model of an outcome that has a size, or else a multinomial logistic one."""

    question: int
    predictors: Predictors
    coefficients: Floats  # By score and column. The constant is first.
    values: Floats  # By the outcome's code: its size, or the place of its score. NaN if neither.
    stretch: Stretch | None  # Of a linear model.

    @classmethod
    def fit(
        cls,
        coding: Coding,
        codes: Ints,
        analysis: Analysis,
        others: Inputs,
        bootstrap: Resampling | None,
    ) -> "Outcome | None":
        """Fit it to some donors, whose gaps are filled, unless too few of them have every term."""
        tables = (tuple(_table(coding, codes, own) for own in term) for term in analysis.terms)
        predictors, question = Predictors(tuple(tables), others), analysis.outcome.question
        declared, rest = predictors.of(coding, codes)
        x = np.vstack([np.ones(codes.shape[1]), declared, rest])
        _, table = _table(coding, codes, analysis.outcome)
        is_whole = np.isfinite(x).all(axis=0) & np.isfinite(table[codes[question].clip(-1)]).all(1)
        x, answers = x[:, is_whole], codes[question, is_whole]
        if len(answers) < LEAST_ROWS or not np.ptp(answers):
            return None
        bootstrap = bootstrap and bootstrap.take(np.flatnonzero(is_whole))
        # The analyst's coefficients are not shrunk. The rest are, as in any equation.
        widths = np.r_[np.full(1 + len(declared), FREE), np.ones(len(rest))]
        sizes = table[:, 0]
        is_rising = (np.diff(sizes[answers.min() : answers.max() + 1]) >= 0).all()
        if not (analysis.outcome.function and is_rising):
            return cls(
                question, predictors, *_logistic(x, answers, len(table), widths, bootstrap), None
            )
        weights = bootstrap.weights if bootstrap else np.ones(len(answers))
        slopes = regress_one(x, x @ x.T, sizes[answers], widths, bootstrap).sum(axis=0)
        stretch = Stretch.of(x[1:], sizes[answers], slopes[1:], answers, weights)
        stretch = replace(stretch, takes_turns=True)
        return cls(question, predictors, slopes[None], sizes, stretch)

    def redrawn(self, coding: Coding, codes: Ints, usual: Possible) -> Possible:
        """Return the outcome's distribution. A word such as "not sure" keeps its usual chance."""
        x, is_known = self._inputs(coding, codes)
        if self.stretch:
            slopes = np.broadcast_to(self.stretch.slopes, x[1:].T.shape)
            own = self.stretch.possible(x[1:].T, slopes, self.values)
        else:
            (answers,), chances = np.isfinite(self.values).nonzero(), np.exp(self._logs(x))
            own = Possible(np.broadcast_to(answers, chances.shape), chances, usual.expected)
        is_kept = np.isnan(self.values[usual.codes]) | ~is_known[:, None]
        share = (usual.chances * ~is_kept).sum(axis=1, keepdims=True)
        chances = np.hstack([usual.chances * is_kept, own.chances * share])
        return _possible(
            coding.questions[self.question], np.hstack([usual.codes, own.codes]), chances
        )

    def heeded(self, coding: Coding, codes: Ints, question: int, prior: Possible) -> Possible:
        """Weigh each possible answer to a predictor by the likelihood of the row's outcome."""
        count, logs = prior.codes.shape[1], np.empty(prior.codes.shape)
        for rows in chunks(len(logs), max(MOST_CELLS // count, 1)):
            tried = codes[:, rows].repeat(count, axis=1)
            tried[question] = prior.codes[rows].ravel()
            logs[rows] = self._likelihoods(coding, tried).reshape(-1, count)
        # An answer that the model has no term for, such as "not sure", keeps its chance.
        is_judged = np.isfinite(logs) & (prior.chances > 0)
        logs = np.where(is_judged, logs, -1e300)
        weights = prior.chances * is_judged * np.exp(logs - logs.max(axis=1, keepdims=True))
        share = (prior.chances * is_judged).sum(axis=1, keepdims=True)
        weights *= share / weights.sum(axis=1, keepdims=True).clip(min=1e-300)
        chances = np.where(is_judged, weights, prior.chances)
        return _possible(coding.questions[question], prior.codes, chances)

    def judges(self, coding: Coding, codes: Ints, question: int, answer: int) -> Bools:
        """Return the rows that would have the outcome and every term, given one more answer."""
        tried = codes.copy()
        tried[question] = answer
        return np.isfinite(self._likelihoods(coding, tried))

    def _likelihoods(self, coding: Coding, codes: Ints) -> Floats:
        """Return each row's log-likelihood, but for a constant. NaN if something is unknown."""
        x, is_known = self._inputs(coding, codes)
        values = np.where(is_known, self.values[codes[self.question].clip(-1)], np.nan)
        if self.stretch:
            residuals = values - self.coefficients[0] @ x
            return np.asarray(-((residuals / (self.stretch.noise + 1e-9)) ** 2) / 2)
        places = np.nan_to_num(values).astype(int)
        return np.asarray(self._logs(x)[np.arange(len(places)), places] + 0 * values)

    def _inputs(self, coding: Coding, codes: Ints) -> tuple[Floats, Bools]:
        x = np.vstack([np.ones(codes.shape[1]), *self.predictors.of(coding, codes)])
        return np.nan_to_num(x), np.asarray(np.isfinite(x).all(axis=0))

    def _logs(self, x: Floats) -> Floats:
        return np.asarray(log_softmax(x.T @ self.coefficients.T, axis=1))


def _table(coding: Coding, codes: Ints, contrasts: Contrasts) -> Table:
    """Standardise a question's columns. The last row is for a gap."""
    terms, answers = coding.questions[contrasts.question], codes[contrasts.question]
    count = len(terms.sizes) + 1
    if contrasts.function and (is_sized := np.isfinite(terms.sizes)).any():
        is_sized[: terms.width] &= not len(terms.values)  # A number's bands are no answers.
        # An outlier is brought in, as it is for the equations.
        counts = np.bincount(answers[answers >= 0], minlength=len(is_sized)) + 1e-9
        columns = contrasts.function(amounts.fenced(terms.sizes[is_sized]), counts[is_sized])
        table = np.full((count, columns.shape[1]), np.nan)
        table[:-1][is_sized] = columns
    else:
        table = np.full((count, max(terms.width - 1, 1)), np.nan)
        table[: terms.width] = np.eye(terms.width)[:, -table.shape[1] :]
    if len(held := (own := table[answers.clip(-1)])[np.isfinite(own).all(axis=1)]):
        table = (table - held.mean(axis=0)) / (held.std(axis=0) + 1e-9) * (held.std(axis=0) > 0)
    return contrasts.question, table


def _products(first: Floats, second: Floats) -> Floats:
    return np.asarray((first[:, None] * second).reshape(-1, first.shape[1]))


def _logistic(
    x: Floats, answers: Ints, codes: int, widths: Floats, bootstrap: Resampling | None
) -> tuple[Floats, Floats]:
    """Return the coefficients by answer, and each code's place among the answers."""
    from sklearn.linear_model import LogisticRegression  # It takes a second to import.

    scales = np.sqrt(widths[1:] * LOGISTIC_PRIOR)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-6)
    model.fit(x[1:].T * scales, answers, bootstrap.untempered if bootstrap else None)
    coefficients = np.c_[model.intercept_, model.coef_ * scales]
    if len(coefficients) == 1:
        coefficients = np.vstack([0 * coefficients, coefficients])
    places = np.full(codes, np.nan)
    places[model.classes_] = np.arange(len(model.classes_))
    return coefficients, places


def _possible(terms: Terms, codes: Ints, chances: Floats) -> Possible:
    return Possible(codes, chances, amounts.mean(terms.scaled[codes], chances))

"""The calibrated similarity as a kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from jaccal.codebook.codebook import Kind
from jaccal.encoding import evidence
from jaccal.encoding.waves import encode_wave
from jaccal.errors import InputError
from jaccal.estimators.base import SurveyEstimator
from jaccal.imputation.fit import calibrate, estimate
from jaccal.names import DEFAULT_MEMORY, SkipsName
from jaccal.runtime.arrays import Floats
from jaccal.survey.survey import Survey


class CalibratedJaccard(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SurveyEstimator):  # type: ignore[misc]
    """Compare rows with the fitted ones, for `SVC(kernel="precomputed")`, clustering or UMAP.

    `fit_transform` gives a matrix that is positive semidefinite to rounding, with a diagonal of 1.
    In exchange it is inside the bounds only to `tol`; `calibrate` makes the opposite trade.

    Parameters
    ----------
    tol : float
        As in `calibrate`.
    codebook, kind, memory
        As in `JaccardImputer`. For plain sets of 0s and 1s, pass `kind="flag"`.

    Examples
    --------
    >>> rows = [["a", "x", "p"], ["a", "x", "q"], ["b", "y", "q"]]
    >>> CalibratedJaccard().fit_transform(rows)[1].round(2).tolist()
    [0.5, 1.0, 0.2]
    """

    def __init__(
        self,
        *,
        tol: float = 1e-2,
        codebook: Any = None,
        questionnaire: Any = None,
        skips: SkipsName = "fill",
        kind: Kind | None = None,
        memory: str = DEFAULT_MEMORY,
    ) -> None:
        self.tol = tol
        self.codebook = codebook
        self.questionnaire = questionnaire
        self.skips = skips
        self.kind = kind
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        """Calibrate the similarities among the rows of `X`."""
        if not (isinstance(self.tol, float | np.floating) and 0 < self.tol < 1):
            raise InputError(f"`tol` must lie between 0 and 1, not {self.tol}.")
        self._survey = survey = self._encode(self._table(X, fitting=True))
        settings = self._settings().for_fit().for_similarity()
        self._measure = calibrate(survey, settings, estimate(survey, settings), self.tol)
        self._fitted_points, self._n_features_out = self._points(survey), len(survey)
        self.converged_ = self._measure.converged
        return self

    def transform(self, X: Any) -> Floats:
        """Return the similarity of each row of `X` to each fitted row."""
        wave = encode_wave(self._table(X, fitting=False), self._survey, strict=False)
        return self._points(wave) @ self._fitted_points.T

    def _points(self, survey: Survey) -> Floats:
        """Return points of length 1, in the table's order. A zero row goes on an extra axis."""
        points = self._measure.points(evidence.responses(survey))[np.argsort(survey.file_rows)]
        points = np.column_stack([points, ~points.any(axis=1)])
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))

"""The classifier."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from jaccal.codebook.codebook import Kind
from jaccal.encoding.encode import MOST_LABELS
from jaccal.encoding.waves import encode_wave
from jaccal.errors import InputError
from jaccal.estimators.base import SurveyEstimator
from jaccal.formats import frames
from jaccal.imputation.fill import fill
from jaccal.imputation.fit import fit
from jaccal.names import DEFAULT_MEMORY, MethodName, SimilarityName, SkipsName
from jaccal.runtime.arrays import Floats


class JaccardClassifier(ClassifierMixin, SurveyEstimator):  # type: ignore[misc]
    """Predict a label from answers that have gaps. The label never enters the similarity.

    The parameters and attributes are those of `JaccardImputer`, without `fill` and with `classes_`.

    Examples
    --------
    >>> people = [["city", "tram"], ["city", None], ["farm", "car"], [None, "car"]]
    >>> model = JaccardClassifier().fit(people, ["rents", "rents", "owns", "owns"])
    >>> model.predict([["farm", None]]).tolist()
    ['owns']
    """

    def __init__(
        self,
        method: MethodName = "auto",
        *,
        similarity: SimilarityName = "calibrated",
        k: int | None = None,
        codebook: Any = None,
        questionnaire: Any = None,
        skips: SkipsName = "fill",
        kind: Kind | None = None,
        memory: str = DEFAULT_MEMORY,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.similarity = similarity
        self.k = k
        self.codebook = codebook
        self.questionnaire = questionnaire
        self.skips = skips
        self.kind = kind
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Take the rows of `X`, with their labels `y`, as the donors."""
        settings, table = self._settings(), self._table(X, fitting=True)
        with frames.as_bad_input():
            labels = column_or_1d(y, warn=True)
            labels = check_array(labels, dtype=None, ensure_2d=False, input_name="y")
            check_consistent_length(table.lines, labels)
            check_classification_targets(labels)
            self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) > MOST_LABELS:
            raise InputError(
                f"`y` has {len(self.classes_):,} classes, and the limit is {MOST_LABELS:,}."
            )
        self._shares = np.bincount(numbers) / len(numbers)
        labelled = table.with_columns({"label": pl.Series(numbers)})
        survey = self._encode(labelled, labelled.columns[-1].name)
        self._adopt(fit(survey, settings.for_fit()), settings)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability of each of `classes_`."""
        wave = encode_wave(self._table(X, fitting=False), self._model.survey, strict=False)
        fills = fill(self._model, wave, self._fitted_settings.for_fill(), self._workers(wave))
        # A row that the codebook leaves without donors gets the overall shares.
        probabilities = np.tile(self._shares, (len(wave), 1))
        rows, chances = fills.chances(wave.numbers[str(wave.label)])
        probabilities[wave.file_rows[rows]] = chances
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

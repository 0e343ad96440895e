"""The imputer."""

from typing import Any, Self

import polars as pl
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaccal.donors.fills import Fills
from jaccal.estimators.base import SurveyEstimator
from jaccal.formats import frames
from jaccal.names import DEFAULT_MEMORY, FillName, MethodName, SimilarityName
from jaccal.pipeline.blocks import Filled, Filling
from jaccal.pipeline.completed import flags_table, with_fills, written_cells
from jaccal.pipeline.fit import fit
from jaccal.pipeline.settings import Settings, checked
from jaccal.survey.codebook import Kind
from jaccal.survey.encode import encode_wave
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


class JaccardImputer(OneToOneFeatureMixin, TransformerMixin, SurveyEstimator):  # type: ignore[misc]
    """Fill gaps with answers that similar respondents gave.

    A Polars frame, a pandas frame or a NumPy array comes back as the same, with its columns and
    types. After `fit`, a row's probabilities and its likeliest answers do not depend on the rows
    beside it; draws and a cap on donors do.

    Parameters
    ----------
    method : {"auto", "knn", "hamming", "gaussian", "mode"}
    similarity : {"calibrated", "initial", "expected"}
    k : int, optional
        How many donors vote. By default it is chosen on hidden answers.
    fill : {"best", "draw"}
        The likeliest answer, or a draw that keeps shares and cross-tabs.
    codebook : path or dict, optional
        A codebook's file, or its keys. Whatever it leaves open is guessed.
    kind : {"nominal", "ordinal", "flag", "numeric"}, optional
        The kind of every column that the codebook does not name, in place of a guess.
    memory : str
        The memory to plan for, which decides between exact and blocked calibration.
    random_state : int, RandomState or None

    Attributes
    ----------
    codebook_ : dict
        The codebook, with every guess filled in.
    k_ : int or None
        How many donors vote.

    Examples
    --------
    >>> people = pl.DataFrame({"area": ["city", "city", "farm", "farm", "farm"],
    ...                        "travel": ["tram", "tram", "car", "car", None]})
    >>> JaccardImputer().fit_transform(people)["travel"].to_list()
    ['tram', 'tram', 'car', 'car', 'car']
    """

    def __init__(
        self,
        method: MethodName = "auto",
        *,
        similarity: SimilarityName = "calibrated",
        k: int | None = None,
        fill: FillName = "best",
        codebook: Any = None,
        kind: Kind | None = None,
        memory: str = DEFAULT_MEMORY,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.similarity = similarity
        self.k = k
        self.fill = fill
        self.codebook = codebook
        self.kind = kind
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take `X` as the donors, and learn how to choose among them."""
        self._fitted_settings, data = self._settings(), frames.as_frame(X)
        table = self._table(data, fitting=True)
        self._fit = fit(self._encode(table), self._fitted_settings)
        self.k_ = self._fit.tuned.method.k
        # Each spelling's own object, so that a fill has the type that the donor's cell had.
        self._objects = {}
        for name, spec in self._fit.survey.codebook.questions.items():
            for column in spec.members(name) if spec.kind != "ignore" else ():
                values = frames.values_of(data, table.positions[column])
                self._objects[column] = dict(zip(table.text(column), values, strict=True))
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its gaps filled. An answer that `fit` never saw is kept."""
        return self._completed(X, None)[0]

    def impute_many(self, X: Any, imputations: int) -> list[Any]:
        """Return several completed copies of `X`, drawn properly for multiple imputation."""
        check_is_fitted(self)
        chosen = self._fitted_settings.model_dump() | {"fill": "draw", "imputations": imputations}
        return self._completed(X, checked(Settings, chosen))

    def flags(self, X: Any) -> pl.DataFrame:
        """List the gaps of `X`: `row`, `question`, and the `value`, `status` and `probability`."""
        _, wave, filled = self._filled(X, None)
        flags = flags_table(wave, self._fit.survey, filled, long=False).named_frame()
        return flags.select((pl.col("id").cast(pl.Int64) - 1).alias("row"), pl.exclude("id"))

    def _filled(self, X: Any, settings: Settings | None) -> tuple[Table, Survey, Filled]:
        table = self._table(X, fitting=False)
        wave = encode_wave(table, self._fit.survey, identified=False)
        return table, wave, Filling(self._fit, wave, settings or self._fitted_settings).run()

    def _completed(self, X: Any, settings: Settings | None) -> list[Any]:
        data = frames.as_frame(X)
        table, wave, filled = self._filled(data, settings)
        return [self._with(data, table, wave, fills) for fills in filled.imputations]

    def _with(self, data: Any, table: Table, wave: Survey, fills: Fills) -> Any:
        if isinstance(data, pl.DataFrame):
            frame = with_fills(table, wave, self._fit.survey, fills).frame
            return frame.rename(dict(zip(frame.columns, data.columns, strict=True)))
        changes = {
            table.positions[name]: (rows, [self._objects[name][text] for text in texts])
            for name, rows, texts in written_cells(wave, self._fit.survey, fills)
        }
        return frames.with_changes(data, changes)

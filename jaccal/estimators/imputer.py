"""The imputer."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaccal.codebook.codebook import Kind
from jaccal.diagnostics.summary import summarise, table_warnings
from jaccal.encoding import analyses
from jaccal.encoding.waves import encode_wave
from jaccal.errors import InputError
from jaccal.estimators.base import SETTINGS, SurveyEstimator
from jaccal.formats import files, frames
from jaccal.handover import completed
from jaccal.imputation import file
from jaccal.imputation.fill import fill
from jaccal.imputation.fills import Fills
from jaccal.imputation.fit import fit, ready_for
from jaccal.imputation.model import Model
from jaccal.imputation.returning import count_returning
from jaccal.names import DEFAULT_MEMORY, FillName, MethodName, SimilarityName, SkipsName
from jaccal.pipeline.settings import Settings, checked
from jaccal.places.addresses import place
from jaccal.places.privacy import Readers
from jaccal.publishing import publish
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


class JaccardImputer(OneToOneFeatureMixin, TransformerMixin, SurveyEstimator):  # type: ignore[misc]
    """Fill gaps with answers that similar respondents gave.

    A Polars frame, a pandas frame or a NumPy array comes back as the same, with its columns and
    types. After `fit`, a row's probabilities and its likeliest answers do not depend on the rows
    beside it; draws and a cap on donors do. It gives the values and the warnings of the command,
    with each `transform` as a wave that follows the fitted table.

    Parameters
    ----------
    method : {"auto", "knn", "hamming", "gaussian", "mode"}
    similarity : {"calibrated", "initial", "expected"}
    k : int, optional
        How many donors vote. By default it is chosen on hidden answers.
    fill : {"best", "draw"}
        The likeliest answer, or a draw that keeps shares and cross-tabs.
    shift : str or list of str
        Assume that those who did not answer differ, as in `"income=500"` or `"smokes:yes=0.7"`.
    codebook : path or dict, optional
        A codebook's file, or its keys. Whatever it leaves open is guessed.
    questionnaire : path, optional
        An XLSForm, a REDCap data dictionary or a Qualtrics `.qsf`. A codebook beside it wins.
    skips : {"fill", "leave"}
        Blanks that may be no gaps are filled, with a warning, as the next step of a pipeline
        may take no nulls. The commands leave them.
    blank_respondents : {"fill", "leave"}
        Likewise for those who answered nothing.
    min_answered : float, optional
        Leave the gaps of respondents who answered less than this share of what applied to them.
    kind : {"nominal", "ordinal", "flag", "numeric"}, optional
        The kind of every column that the codebook does not name, in place of a guess.
    memory : str
        The memory to plan for, which bounds the calibration and the pools of donors.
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
        shift: Any = (),
        codebook: Any = None,
        questionnaire: Any = None,
        skips: SkipsName = "fill",
        blank_respondents: SkipsName = "fill",
        min_answered: float | None = None,
        kind: Kind | None = None,
        memory: str = DEFAULT_MEMORY,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.similarity = similarity
        self.k = k
        self.fill = fill
        self.shift = shift
        self.codebook = codebook
        self.questionnaire = questionnaire
        self.skips = skips
        self.blank_respondents = blank_respondents
        self.min_answered = min_answered
        self.kind = kind
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take `X` as the donors, and learn how to choose among them."""
        settings, data = self._settings(), frames.as_frame(X)
        table = self._table(data, fitting=True)
        self._adopt(fit(self._encode(table), settings.for_fit()), settings)
        self._objects = frames.objects_by_text(data, table, self._model.survey.columns_of_questions)
        self._warn([*table_warnings(self._model.survey, self._model.survey).values()])
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` with its gaps filled. An answer that `fit` never saw is kept."""
        return self._completed(X, None)[0]

    def impute_many(self, X: Any, imputations: int) -> list[Any]:
        """Return several completed copies of `X`, drawn properly for multiple imputation."""
        return self._completed(X, checked(Settings, {"imputations": imputations}).imputations)

    def flags(self, X: Any) -> Any:
        """List the gaps of `X`: `row`, `question`, and the `value`, `status` and `probability`.

        For a pandas frame it is one too, in which each gap has the index of its row.
        """
        _, wave, fills = self._filled(X, None)
        flags = completed.flags(wave, self._model.survey, fills).named_frame()
        rows = pl.Series("row", wave.file_rows).gather(fills.gaps["respondent"])
        return frames.like(X, flags.select(rows, pl.exclude("id")), rows.to_numpy())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that later versions, and `--model`, can read.

        The file holds the donors' ids and answers, and so only its owner may read it.
        """
        check_is_fitted(self)
        writers = {place(path): partial(file.write, self._remembering())}
        files.check_not_a_table(place(path))
        publish.check_writable(list(writers), [])
        publish.publish(writers, Readers(everyone=False))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return a fitted imputer, from a file that `save` or `--save-model` wrote."""
        model = file.read(place(path))
        if model.survey.label:
            raise InputError(f"{path} was fitted for `jaccal classify`. Use that.")
        settings = Settings(memory=model.tuned.settings.memory).following(model)
        chosen = {name: getattr(settings, name) for name in SETTINGS}
        if "fill" not in settings.model_fields_set:
            chosen["fill"] = "best"
        book = model.survey.declared.model_dump(mode="json", exclude_unset=True)
        book.pop("instrument", None)
        chosen["skips"] = book.pop("skips", "leave")
        chosen["blank_respondents"] = book.pop("blank_respondents", "leave")
        imputer = cls(**chosen, codebook=book, random_state=settings.seed)
        imputer._names = list(model.survey.columns)
        imputer.n_features_in_, imputer._objects, imputer._warned = len(imputer._names), {}, set()
        if imputer._names != [f"x{place}" for place in range(imputer.n_features_in_)]:
            imputer.feature_names_in_ = np.array(imputer._names, object)
        imputer._adopt(
            ready_for(model, chosen["fill"]), settings.model_copy(update={"fill": chosen["fill"]})
        )
        return imputer

    def _remembering(self) -> Model:
        """Return the model as it stands once its own table is filled, as a command leaves it."""
        if not self._with_own_fills:
            model, settings = self._model, self._fitted_settings.for_fill()
            if model.last_fills is None:
                workers = self._workers(model.survey)
                own = fill(model, model.survey, settings, workers, explained=True)
                model = model.after(model.survey, own)
            self._with_own_fills.append(model)
        return self._with_own_fills[0]

    def _adopt(self, model: Model, settings: Settings) -> None:
        super()._adopt(model, settings)
        self._with_own_fills: list[Model] = []  # Made when first needed.

    def _filled(self, X: Any, imputations: int | None) -> tuple[Table, Survey, Fills]:
        table, model = self._table(X, fitting=False), self._model
        wave = encode_wave(table, model.survey, strict=False)
        settings = self._fitted_settings.for_fill()
        returning = 0 if imputations else count_returning(wave, model.survey)
        # With few returning rows, it is quicker to redo their likeliest answers than everyone's.
        least = 1 if settings.fill == "draw" else len(model.survey) / 2
        if wave.policy.max_donor_uses or returning >= least:
            model = self._remembering()
        if imputations:
            settings = replace(settings, fill="draw", imputations=imputations)
        if settings.fill == "draw":
            analyses.check_method(model.survey, model.tuned.settings.method)
        fills = fill(model, wave, settings, self._workers(wave, imputations))
        self._warn(summarise(model, wave, fills).warnings, remember=False)
        return table, wave, fills

    def _completed(self, X: Any, imputations: int | None) -> list[Any]:
        data = frames.as_frame(X)
        table, wave, fills = self._filled(data, imputations)
        donors = self._model.survey
        copies = (completed.cells(wave, donors, fills, number) for number in fills.settings.numbers)
        return [frames.with_cells(data, table, cells, self._objects) for cells in copies]

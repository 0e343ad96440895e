"""What the estimators share: reading frames, and turning parameters into settings."""

import numbers
import os
import re
import warnings
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.strict import overlaid
from jaccal.codebook.toml_file import TomlFile
from jaccal.encoding.encode import encode
from jaccal.formats import frames
from jaccal.imputation.budget import Budget
from jaccal.imputation.model import Model
from jaccal.pipeline.settings import Settings, checked
from jaccal.runtime.workers import Workers
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

SETTINGS = ("method", "similarity", "k", "fill", "shift", "memory")
FIGURES = re.compile(r"[-\d.,% ]+")  # What differs in one warning between folds.
CLONES = WeakKeyDictionary[object, set[str]]()  # By estimator: what its clones have warned of.
OPTIONS = {
    r"pass --missing": "add to the codebook's `missing`:",
    r"--(id|missing)\b": r"the codebook's `\1`",
    r"--imputations": "`impute_many`",
    r"--blank-respondents": "--blank_respondents",
    r"--min-answered": "`min_answered`",
    r"--(\w+) (leave|fill|draw|best)\b": r'\1="\2"',
}


class SurveyEstimator(BaseEstimator):  # type: ignore[misc]
    """Takes strings, categoricals, numbers and nulls from Polars, pandas or NumPy."""

    codebook: Any
    kind: Any
    skips: Any

    def __sklearn_tags__(self) -> Tags:
        """Declare that gaps and text are welcome."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy. The copies of one estimator, as for folds, warn only once."""
        copy = super().__sklearn_clone__()
        shared = vars(self).get("_among_clones")
        copy._among_clones = CLONES.setdefault(self, set()) if shared is None else shared
        return cast(Self, copy)

    def _table(self, data: Any, *, fitting: bool) -> Table:
        if not fitting:
            check_is_fitted(self)
        data = frames.as_frame(data)
        with frames.as_bad_input():
            validate_data(self, data, reset=fitting, skip_check_array=True)
        table = frames.table_of(data, None if fitting else self._names)
        if fitting:
            self._names: list[str] = list(table.positions)
        return table

    @frames.as_bad_input()
    def _settings(self) -> Settings:
        parameters = self.get_params()
        state = parameters.get("random_state", 0)
        is_seed = isinstance(state, numbers.Integral)
        seed = state if is_seed else check_random_state(state).randint(np.iinfo(np.int32).max)
        chosen = {name: parameters[name] for name in SETTINGS if name in parameters}
        return checked(Settings, {"fill": "best", **chosen, "seed": int(seed)})

    def _encode(self, table: Table, label: str | None = None) -> Survey:
        book, origin = self._codebook()
        claimed = {column for name, spec in book.questions.items() for column in spec.members(name)}
        claimed |= {*(book.id or ()), *book.design.values()}
        kinds = {name: self.kind for name in table.positions if self.kind and name not in claimed}
        kinds |= {label: "nominal"} if label else {}
        specs = {name: checked(QuestionSpec, {"kind": kind}) for name, kind in kinds.items()}
        book = book.model_copy(update={"questions": specs | book.questions})
        survey = encode(table, book, label, origin)
        self._warned: set[str] = set()
        self._warn([*survey.warnings, *(finding.describe() for finding in survey.findings)])
        self.codebook_ = survey.codebook.model_dump(mode="json", exclude_defaults=True)
        return survey

    def _adopt(self, model: Model, settings: Settings) -> None:
        self._model, self._fitted_settings, self.k_ = model, settings, model.tuned.method.voters
        self.codebook_ = model.survey.codebook.model_dump(mode="json", exclude_defaults=True)

    def _workers(self, wave: Survey, imputations: int | None = None) -> Workers:
        settings = self._fitted_settings
        return Budget.of(wave, settings.memory, settings.method, imputations or 1).workers

    def _warn(self, messages: list[str], *, remember: bool = True) -> None:
        """Give each warning, unless `fit` or another clone of the same estimator already has."""
        among_clones = vars(self).get("_among_clones")
        for message in (message for message in messages if message not in self._warned):
            gist = FIGURES.sub("", message)
            if among_clones is None or gist not in among_clones:
                warnings.warn(in_parameters(message), stacklevel=4)
            if among_clones is not None:
                among_clones.add(gist)
        if remember:
            self._warned.update(messages)

    def _codebook(self) -> tuple[Codebook, TomlFile | None]:
        given = {name: self.get_params().get(name) for name in ("questionnaire", "min_answered")}
        is_file = isinstance(self.codebook, str | os.PathLike)
        settings = checked(Settings, given | {"codebook": self.codebook if is_file else None})
        book, origin = settings.read_codebook()
        if not is_file and self.codebook is not None:
            book = overlaid(checked(Codebook, self.codebook), book)
        # The defaults give way to a codebook that asks to leave blanks.
        skips = book.skips if book.skips and self.skips == "fill" else self.skips
        nobody = self.get_params().get("blank_respondents", "fill")
        nobody = book.blank_respondents if book.blank_respondents and nobody == "fill" else nobody
        chosen = checked(Codebook, {"skips": skips, "blank_respondents": nobody})
        return overlaid(book, chosen), origin


def in_parameters(message: str) -> str:
    """Name an estimator's parameters where a message names the command's options."""
    for option, parameter in OPTIONS.items():
        message = re.sub(option, parameter, message)
    return message

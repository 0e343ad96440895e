"""What a panel holds constant, as far as any table or earlier fill knows it for each person."""

from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.constraints.compiling import Compiler
from jaccal.constraints.edits import Values
from jaccal.imputation.fills import Fills, FillSettings
from jaccal.imputation.model import Model
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import Status
from jaccal.survey.survey import Survey

Carried = tuple[Values, dict[int, Ints]]


class Persons:
    """An answer in any of a person's rows comes first, and then a fill that was published."""

    def __init__(self, model: Model, compiler: Compiler, settings: FillSettings) -> None:
        self._model, self._compiler, self._wave = model, compiler, compiler.survey
        last = model.last_fills
        self._last = last if last and settings.is_like(last.settings) else None
        self._answered = {place: np.full(len(self._wave), np.nan) for place in compiler.constants}
        for survey in reversed(compiler.surveys) if compiler.constants else ():
            values = compiler.values(survey)
            for place, known in self._answered.items():
                answered = self._by_person(survey, values[place])
                self._answered[place] = np.where(np.isnan(answered), known, answered)

    def carried(self, inherited: Fills, imputation: int) -> Carried:
        """Return each row's value of each constant, and the status of a gap that takes it."""
        values, statuses = dict(self._answered), {}
        last = [(self._last, self._model.last_wave or self._model.survey)] if self._last else []
        for fills, before in [(inherited, self._wave), *last] if values else ():
            for place, filled in self._filled(fills, before, imputation).items():
                published = self._by_person(before, filled)
                values[place] = np.where(np.isnan(values[place]), published, values[place])
        for place, answered in self._answered.items():
            statuses[place] = np.where(np.isnan(answered), Status.IMPUTED, Status.DEDUCED)
        return values, statuses

    def still_true(self, inherited: Fills) -> Fills:
        """Drop the returning rows in which a constant's fill has since been answered otherwise."""
        outdated = np.zeros(len(self._wave), bool)
        for imputation in inherited.settings.numbers if self._answered else ():
            for place, filled in self._filled(inherited, self._wave, imputation).items():
                outdated |= np.abs(filled - self._answered[place]) > 0
        gaps = inherited.gaps.filter(~outdated[inherited.gaps["respondent"]])
        return replace(inherited, gaps=gaps)

    @property
    def undecided(self) -> Bools:
        """The rows whose person has a constant still to be filled."""
        unknown = (np.isnan(answered) for answered in self._answered.values())
        return np.asarray(np.any([np.zeros(len(self._wave), bool), *unknown], axis=0))

    def _filled(self, fills: Fills, wave: Survey, imputation: int) -> Values:
        filled = {}
        for place, rows, question, answers in fills.answers(wave, self._model.survey, imputation):
            if place in self._answered:
                filled[place] = np.full(len(wave), np.nan)
                values = self._compiler.value_of([*question.answers.keys], place)
                filled[place][rows] = values[answers]
        return filled

    def _by_person(self, survey: Survey, values: Floats) -> Floats:
        """Give each row of the wave the commonest of its person's values in a survey."""
        assert survey.panel_rows is not None
        assert self._wave.panel_rows is not None
        given = survey.panel_rows.with_columns(value=values).filter(~np.isnan(values))
        usual = given.group_by("person").agg(pl.col("value").mode().min())
        joined = self._wave.panel_rows.join(usual, "person", "left", maintain_order="left")
        return joined["value"].to_numpy()

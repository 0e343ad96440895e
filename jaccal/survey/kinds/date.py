"""A day, such as that of the interview. Conditions may test it, and it is never filled."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from jaccal.codebook.codebook import QuestionSpec
from jaccal.errors import InputError
from jaccal.runtime.arrays import Floats
from jaccal.survey import spelling
from jaccal.survey.answers import Answers, Reading, Spelling
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.scale import Scale
from jaccal.survey.table import Column


class Date(Choice):
    """All days are one level, until a condition tells them apart."""

    is_asked = False

    def read(
        self,
        name: str,
        spec: QuestionSpec,
        spellings: list[Spelling],
        codes: tuple[list[str], list[str]],
        decimal_comma: bool,
    ) -> list[Reading]:
        """Read each cell as its day. One that is no date is unknown."""
        days = spelling.days(pl.Series([cell for cell, *_ in spellings], dtype=pl.String))
        if days is None:
            raise InputError(
                f"The dates in {name!r} may have the day or the month first. Write them with the "
                "year first, as in 2024-04-01."
            )
        return [Reading(day or "", day or "", False, not day) for day in days.cast(pl.String)]

    def sizes(self, answers: Answers) -> Floats:
        """Count the days."""
        return np.array([date.fromisoformat(key).toordinal() for key in answers.keys], float)

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Give no day a level of its own."""
        return replace(super().scale(spec, answers, column, 0), lumps=True)

    def groups(self, scale: Scale, answers: Answers) -> list[str]:
        """Put them all in one group."""
        return ["day"] * len(answers.keys)

"""Rows that break declared rules, and the fewest of their answers that would have to change.

Among equally few, the least probable are taken, given the rest of the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.constraints import localising
from jaccal.encoding import evidence
from jaccal.errors import some
from jaccal.models.latent_classes import LatentClasses
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats, Ints, chunks
from jaccal.screening import outliers
from jaccal.screening.findings import Suspicion
from jaccal.screening.outliers import Expectation
from jaccal.survey.survey import Survey

LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class Mend:
    """What one row breaks, and which of its answers are to change."""

    row: int
    rules: list[str]
    questions: tuple[int, ...]
    surprise: Floats  # By question: minus the logarithm of its answer's chance.


def mends(survey: Survey, expected: dict[int, Expectation] | None = None) -> Iterator[Mend]:
    """Yield one for each row that breaks a rule, or a range or a list of the codebook's."""
    if not (broken := localising.broken_by_row(survey)):
        return
    expected = outliers.expectations(survey) if expected is None else expected
    table = evidence.own_responses(survey)
    classes = LatentClasses.fit(Training(table, np.ones(len(table), np.float32), survey.fillable))
    mending, rows = localising.Mending(survey, table.levels), np.array([*broken])
    for part in (rows[own] for own in chunks(len(rows), 1024)):
        for row, surprise in zip(
            part.tolist(), _surprises(survey, part, classes, expected), strict=True
        ):
            questions = mending.least_probable(row, [own for _, own in broken[row]], surprise)
            yield Mend(row, [*dict.fromkeys(text for text, _ in broken[row])], questions, surprise)


def suspicions(survey: Survey, expected: dict[int, Expectation]) -> Iterator[Suspicion]:
    """Name each answer that is to change."""
    for mend in mends(survey, expected):
        for place in mend.questions:
            question = survey.questions[place]
            others = some(repr(survey.questions[q].name) for q in mend.questions if q != place)
            change = f"this answer and {others}" if mend.questions[1:] else "this answer"
            reason = f"{' '.join(mend.rules)} The least that mends the row is to change {change}."
            text = question.answers.texts[survey.cells[mend.row, place]]
            yield Suspicion(
                survey.ids[mend.row], "rule", mend.surprise[place], reason, question.name, text
            )


def _surprises(
    survey: Survey, rows: Ints, classes: LatentClasses, expected: dict[int, Expectation]
) -> Floats:
    """To the models, an answer that breaks a rule is a gap, so they predict it from the rest."""
    table, given = evidence.own_responses(survey), survey.given[rows]
    layout, chances = table.layout, classes.predict_bits(table.levels[rows])
    own = np.take_along_axis(chances, layout.starts + given.clip(0, layout.widths - 1), axis=1)
    surprises = -np.log(np.where(given < layout.widths, own, 0) + LEAST_CHANCE)
    for place, numbers in expected.items():
        distances = numbers.distances(numbers.numbers[rows], rows)
        by_band = surprises[:, place]
        surprises[:, place] = np.where(np.isnan(distances), by_band, 1 + distances**2 / 2)
    return np.asarray(surprises)

"""Complete beside incomplete cases, on what each answered, as reporting guidelines ask."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from jaccal.diagnostics.associations import MOST_CELLS, MOST_COLUMNS, measured
from jaccal.diagnostics.questions import Spread
from jaccal.encoding import evidence
from jaccal.imputation.shifts import positions
from jaccal.survey.survey import Survey

MOST_SHOWN = 15


@dataclass(frozen=True)
class Contrast:
    """A weighted mean, or a level's share, among those with no gap and among the rest."""

    name: str
    is_share: bool
    complete: float
    incomplete: float
    difference: float  # Standardised by the root of the two groups' mean variance.


def compare(wave: Survey) -> list[Contrast]:
    """Return the questions on which they differ most."""
    columns = list(islice(measured(wave), MOST_COLUMNS))
    rows = slice(MOST_CELLS // max(len(columns), 1))  # Rows come in a shuffled order.
    responses, has_gap = evidence.own_responses(wave).take(rows), wave.gaps[rows].any(axis=1)
    contrasts = []
    for column in columns:
        question = wave.questions[column.question]
        is_share = column.name != question.name
        on_scale = column if is_share else replace(column, by_level=positions(question))
        values = on_scale.of(responses)
        whole, part = (
            Spread.of(values[own], wave.weights[rows][own]) for own in (~has_gap, has_gap)
        )
        if whole and part and (spread := np.hypot(whole.deviation, part.deviation) / 2**0.5):
            difference = float((part.mean - whole.mean) / spread)
            contrasts.append(Contrast(column.name, is_share, whole.mean, part.mean, difference))
    return sorted(contrasts, key=lambda own: -abs(own.difference))[:MOST_SHOWN]

"""How far a table's shares, cross-tabs and numbers are from the true ones."""

import numpy as np

from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import Layout, Responses


def table_errors(layout: Layout, truth: Ints, levels: Ints, weights: Floats) -> tuple[float, float]:
    """Return the mean total variation, in points, of the one-way and of the two-way tables.

    Each table is made from whoever has its cells in `levels`, among those whose truth is known.
    A table that nobody is left in is left out; if all are, the error is NaN.
    """
    true, had = _tables(layout, np.where(truth >= 0, truth, -1), weights)
    estimated, has = _tables(layout, np.where(truth >= 0, levels, -1), weights)
    distances = 50 * layout.totals(layout.totals(np.abs(true - estimated)).T)
    usable, one_way = (had > 0) & (has > 0), np.eye(len(had), dtype=bool)
    shares, crosstabs = distances[usable & one_way], distances[usable & ~one_way]
    return _mean(shares), _mean(crosstabs)


def squared_errors(truth: Responses, filled: Responses) -> Floats:
    """Return each number's squared error, over its question's variance. Any other cell gets NaN."""
    squares = np.full(truth.levels.shape, np.nan)
    for question in truth.layout.numbers:
        true, guessed = truth.amounts_of(question), filled.amounts_of(question)
        assert true is not None
        assert guessed is not None
        if np.isfinite(true).any() and (variance := np.nanvar(true)):
            squares[:, question] = (guessed - true) ** 2 / variance
    return squares


def _tables(layout: Layout, levels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return every two-way table as shares, with the one-way tables on the diagonal; and totals."""
    ones = layout.one_hot(levels)
    counts = (ones * weights[:, None]).T @ ones
    totals = layout.totals(layout.totals(counts).T)
    return counts / layout.spread(layout.spread(np.maximum(totals, 1e-30)).T), totals


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan

"""How far a table's shares, cross-tabs and numbers are from the true ones."""

import numpy as np

from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import Layout, Responses


def table_errors(layout: Layout, truth: Ints, levels: Ints, weights: Floats) -> tuple[float, float]:
    """Return the mean total variation, in points, of the one-way and of the two-way tables.

    Each table is made from whoever has its cells in `levels`, among those whose truth is known.
    A table that nobody is left in is left out; if all are, the error is NaN.
    """
    (true, had), (found, has) = (
        _tables(layout, np.where(truth >= 0, table, -1), weights) for table in (truth, levels)
    )
    distances = 50 * layout.totals(layout.totals(np.abs(true - found)).T)
    usable, one_way = (had > 0) & (has > 0), np.eye(len(had), dtype=bool)
    shares, crosstabs = distances[usable & one_way], distances[usable & ~one_way]
    return _mean(shares), _mean(crosstabs)


def squared_errors(truth: Responses, filled: Responses) -> Floats:
    """Return each number's, in its question's variances. Any other cell gets NaN."""
    squares = np.full(truth.levels.shape, np.nan)
    for question in truth.layout.numbers:
        true, found = truth.amounts_of(question), filled.amounts_of(question)
        assert true is not None
        assert found is not None
        if np.isfinite(true).any() and (variance := np.nanvar(true)):
            squares[:, question] = (found - true) ** 2 / variance
    return squares


def _tables(layout: Layout, levels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return every two-way table as shares, with the one-way tables on the diagonal; and totals."""
    ones = layout.one_hot(levels)
    counts = (ones * weights[:, None]).T @ ones
    totals = layout.totals(layout.totals(counts).T)
    return counts / layout.spread(layout.spread(np.maximum(totals, 1e-30)).T), totals


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan

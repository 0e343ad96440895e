"""How far a table's shares and cross-tabs are from the true ones."""

import numpy as np

from jaccal.similarity.responses import Layout
from jaccal.system.arrays import Floats, Ints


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


def _tables(layout: Layout, levels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return every two-way table as shares, with the one-way tables on the diagonal; and totals."""
    ones = layout.one_hot(levels)
    counts = (ones * weights[:, None]).T @ ones
    totals = layout.totals(layout.totals(counts).T)
    return counts / layout.spread(layout.spread(np.maximum(totals, 1e-30)).T), totals


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan

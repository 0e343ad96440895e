"""Test whether two columns of a banner differ."""

import numpy as np
import polars as pl
from scipy.special import stdtr

from jaccal.analysis.copies import Each
from jaccal.runtime.arrays import Floats, Ints

LEVEL = 0.05  # Of each test, by itself. A client expects no correction for their number.
SMALL_BASE, LEAST_BASE = 100, 30  # Effective bases: one is marked, and the other is not tested.
FEW = 5  # Effective respondents, on either side of a share.
ROUNDING = 1e-9  # Estimates this near each other, as a share of their size, are the same.


def compared(each: Each, first: Ints, second: Ints, *, are_shares: bool) -> pl.DataFrame:
    """Return the differences between some pairs of domains, with a `p_value` unless one is tiny.

    A share that rests on a handful has a standard error near 0, and would seem to differ from any
    other. There the test adds one respondent to each side of both shares (Agresti and Caffo 2000).
    """
    pooled, values = each.differences(first, second, 1 - LEVEL), each.mean("values")
    bases = each.mean("effective_bases")[:, None] + 0 * values
    gap, error, freedom = (
        pooled[name].to_numpy() for name in ("estimate", "standard_error", "degrees_of_freedom")
    )
    variance = error**2
    if are_shares:
        counts = np.minimum(values, 1 - values) * bases
        is_few = (np.minimum(counts[first], counts[second]) < FEW).ravel()
        eased = (values * bases + 1) / (bases + 2)
        added = (_binomial(eased, bases + 2) - _binomial(values, bases)).clip(0)
        gap = np.where(is_few, (eased[first] - eased[second]).ravel(), gap)
        gap = np.where(gap * pooled["estimate"].to_numpy() > 0, gap, 0)
        variance = variance + is_few * (added[first] + added[second]).ravel()
    least = ROUNDING * (np.abs(values[first]) + np.abs(values[second])).ravel() + 1e-300
    chance = 2 * stdtr(freedom, -np.abs(gap) / np.maximum(np.sqrt(variance), least))
    is_tested = (np.minimum(bases[first], bases[second]).round() >= LEAST_BASE).ravel()
    return pooled.with_columns(
        p_value=pl.Series(np.where(is_tested, chance, np.nan)).fill_nan(None)
    )


def letter(number: int) -> str:
    """Name a column, from 0, as a spreadsheet does."""
    return (letter(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def _binomial(shares: Floats, bases: Floats) -> Floats:
    return np.asarray(shares * (1 - shares) / np.maximum(bases, 1))

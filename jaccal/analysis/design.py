"""A weighted mean and its variance under a stratified cluster design, by Taylor linearisation.

PSUs are taken as drawn with replacement, as R's `survey` does when it has no population sizes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from jaccal.runtime.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class SampleDesign:
    """One copy's design. Every stratum has at least two PSUs, unless the copy has one row."""

    weights: Floats  # By row.
    psus: Ints  # By row.
    strata: Ints  # By PSU.

    def means(self, rows: Ints, values: Floats) -> tuple[Floats, Floats, int]:
        """Return the means of a domain's columns, their variances and the degrees of freedom.

        A PSU with nobody in the domain still counts in its stratum, with a total of 0.
        """
        if not (weight := self.weights[rows].sum()) > 0:
            return np.full(values.shape[1], np.nan), np.full(values.shape[1], np.nan), 0
        parts = self.weights[rows] / weight
        means = parts @ values
        psus, totals = _totals(self.psus[rows], parts[:, None] * (values - means))
        stratum_of_psu = self.strata[psus]
        strata, sums = _totals(stratum_of_psu, totals)
        counts = np.bincount(self.strata)
        centres = sums / counts[strata, None]
        deviations = totals - centres[np.searchsorted(strata, stratum_of_psu)]
        _, squares = _totals(stratum_of_psu, deviations**2)
        absent = counts[strata] - np.bincount(stratum_of_psu)[strata]
        scale = counts[strata] / np.maximum(counts[strata] - 1, 1)
        return means, scale @ (squares + absent[:, None] * centres**2), len(psus) - len(strata)

    def difference(self, rows: Ints, values: Floats, is_first: Bools) -> tuple[Floats, Floats, int]:
        """Do the same for the means of some of those rows, less those of the rest."""
        weights = self.weights[rows]
        shares = np.array([weights @ is_first, weights @ ~is_first]) / max(weights.sum(), 1e-300)
        if not shares.all():
            return self.means(rows[:0], values[:0])
        first, second = (np.average(values[own], 0, weights[own]) for own in (is_first, ~is_first))
        # The difference varies as the mean of these linearised values does.
        linear = np.where(
            is_first[:, None], (values - first) / shares[0], (second - values) / shares[1]
        )
        return first - second, *self.means(rows, linear)[1:]


def _totals(groups: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Return the groups that occur, and each one's column totals."""
    distinct, place = np.unique(groups, return_inverse=True)
    return distinct, csr_array((np.ones(len(place)), (place, np.arange(len(place))))) @ values

"""Weighted means and totals under a stratified cluster design, by Taylor linearisation.

PSUs are taken as drawn with replacement, as R's `survey` does when it has no population sizes.
Under raked weights, only what the margins do not explain varies from sample to sample. So the
linearised values give way to their residuals on the margins, as they do after `survey::rake`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from jaccal.runtime.arrays import Bools, Floats, Ints, chunks

CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Estimates:
    """Some columns' estimates in some domains, which may overlap."""

    values: Floats  # By domain and column. A mean of nobody is NaN.
    covariances: Floats  # By domain, domain and column.
    freedom: Floats  # By domain and domain: the PSUs that either has, less the strata.
    bases: Floats  # By domain: its respondents,
    effective_bases: Floats  # and Kish's count of them.


@dataclass(frozen=True)
class SampleDesign:
    """One copy's design. Every stratum has at least two PSUs, unless the copy has one row."""

    weights: Floats  # By row.
    psus: Ints  # By row.
    strata: Ints  # By PSU.
    margins: csr_array | None = None  # By row, 0 or 1 for each level that the weights are raked to.

    def estimate(self, domains: Bools, values: Floats, *, as_totals: bool = False) -> Estimates:
        """Estimate in each of the `domains`. Both arguments are by row.

        A PSU with nobody in a domain still counts in its stratum, with a total of 0.
        """
        domains = domains & (self.weights > 0)[:, None]
        weights = domains * self.weights[:, None]
        sizes = weights.sum(axis=0)
        scale = np.ones(len(sizes)) if as_totals else 1 / np.where(sizes > 0, sizes, np.inf)
        estimates = (weights.T @ values) * scale[:, None]
        centres, covariances = 0 * estimates if as_totals else estimates, []
        for own in chunks(values.shape[1], max(1, CELLS_AT_ONCE // domains.size)):
            linear = values[:, own, None] - centres[:, own].T  # By row, column and domain.
            linear *= (domains * scale)[:, None]
            parts = self._deviations(linear.reshape(len(linear), -1))
            parts = parts.reshape(len(parts), -1, len(sizes)).transpose(1, 0, 2)
            covariances.append(parts.transpose(0, 2, 1) @ parts)
        psus = (self._by_psu @ domains > 0).astype(float)
        strata = (self._by_stratum @ psus > 0).astype(float)
        return Estimates(
            np.where(as_totals or sizes[:, None] > 0, estimates, np.nan),
            np.concatenate(covariances).transpose(1, 2, 0),
            _unions(psus) - _unions(strata),
            domains.sum(axis=0),
            sizes**2 / np.maximum(self.weights @ weights, 1e-300),
        )

    def _deviations(self, linear: Floats) -> Floats:
        """Return a row for each PSU, such that a column's sum of squares is its variance."""
        if self.margins is not None:
            linear -= self.margins @ (self._inverse @ (self.margins.T @ linear))
        totals, counts = self._by_psu @ linear, np.bincount(self.strata)
        totals -= (self._by_stratum @ totals / counts.clip(1)[:, None])[self.strata]
        totals *= np.sqrt(counts / (counts - 1).clip(1))[self.strata, None]
        return np.asarray(totals)

    @cached_property
    def _by_psu(self) -> csr_array:
        return csr_array((self.weights, (self.psus, np.arange(len(self.psus)))))

    @cached_property
    def _by_stratum(self) -> csr_array:
        return csr_array((np.ones(len(self.strata)), (self.strata, np.arange(len(self.strata)))))

    @cached_property
    def _inverse(self) -> Floats:
        """Each margin's levels add up to 1, so their products have no plain inverse."""
        assert self.margins is not None
        return np.linalg.pinv((self.margins.T @ self.margins).toarray(), 1e-11, hermitian=True)


def _unions(has: Floats) -> Floats:
    """Count, for each pair of columns, the rows in which either has a 1."""
    both = has.T @ has
    return np.asarray(both.diagonal() + both.diagonal()[:, None] - both)

"""Least squares with a heavy-tailed prior: chance effects shrink, and real ones keep their size.

Each coefficient has a prior variance of its own, learnt as in Tipping's relevance vector machine
(2001) and held near the coefficient's squared standard error by one pseudo-observation.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from jaccal.runtime.arrays import Bools, Floats, Ints

FREE = 100.0  # A prior this wide, in squared standard errors, leaves a coefficient alone.
PRIOR_STEPS, LEAST_NOISE = 3, 1e-9
CONSTANT = 1e-6  # A term with less variance than this differs only by rounding.
RIDGES = (1e-10, 1e-6, 1e-2)  # Rounding can take collinear terms past the edge of definiteness.
# The power of the bootstrap's weights in matching. At 1 they would count again the uncertainty
# that the bootstrapped regressions already carry.
MATCHING_POWER = 0.6


@dataclass(frozen=True)
class Resampling:
    """One imputation's bootstrap, by donor.

    All its equations share it. Were y on x and x on y resampled apart, their errors would partly
    cancel, and the imputations would agree too well about the slope.
    """

    untempered: Floats  # The Bayesian bootstrap's weights.
    signs: Floats  # The wild bootstrap's, for regressions.
    random: np.random.Generator

    @property
    def weights(self) -> Floats:
        """The weights for matching."""
        return np.asarray(self.untempered**MATCHING_POWER)

    def take(self, rows: Ints | slice) -> "Resampling":
        """Return some donors' bootstrap."""
        return Resampling(self.untempered[rows], self.signs[rows], self.random)


def regress(
    x: Floats, grams: Floats, y: Floats, among: Bools, widths: Floats, bootstrap: Resampling | None
) -> Floats:
    """Return some regressions' coefficients, and then a draw of their error: 0 with no bootstrap.

    `x` is by term and row, and its first term is the constant. Each regression has its own `y`,
    which is 0 outside the rows that it is fitted `among`, and the Gram matrix of those rows.
    `widths` are the priors' variances, in squared standard errors. The error comes from a wild
    bootstrap of the residuals, so it allows for heteroscedastic noise.
    """
    moments, totals, counts = y @ x.T, np.einsum("ij,ij->i", y, y)[:, None], grams[:, 0, :1]
    spreads = grams.diagonal(0, 1, 2) - grams[:, 0] ** 2 / counts
    # A term that never varies here, such as a group of which nobody answered, has no standard
    # error. Its effect is held at 0, as one that was drawn from a wide prior would be absurd.
    usual = widths / np.where(spreads > CONSTANT * counts, np.maximum(spreads, 1), counts**2)
    # Wide priors start free, or two inputs that are alike would never earn their width.
    penalties = np.where(widths > 1, 1 / FREE, 1) / usual
    penalties[:, 0] = 0
    for _ in range(PRIOR_STEPS):
        roots = _factors(grams, penalties)
        for root in roots:
            lapack.dtrtri(root.T, overwrite_c=True)
        beta: Floats = ((roots @ moments[:, :, None]).transpose(0, 2, 1) @ roots)[:, 0]
        decided = 1 - penalties * np.einsum("sij,sij->sj", roots, roots)  # By the data: 0 to 1.
        freedom = np.maximum(counts - decided.sum(axis=1, keepdims=True), 1)
        explained = (beta * (moments + penalties * beta)).sum(axis=1, keepdims=True)
        noise = np.maximum((totals - explained) / freedom, LEAST_NOISE)
        penalties = (1 + decided) / (usual + beta**2 / noise) + LEAST_NOISE * counts
        penalties[:, 0] = 0
    roots = _factors(grams, penalties)
    beta = _solved(roots, moments)
    if not bootstrap:
        return np.array([beta, 0 * beta])
    left = (y - beta @ x) * among
    noise = np.maximum(np.einsum("ij,ij->i", left, left)[:, None] / freedom, LEAST_NOISE)
    shaken = (left * bootstrap.signs) @ x.T * np.sqrt(counts / freedom)
    shaken += np.sqrt(noise * penalties) * bootstrap.random.standard_normal(beta.shape)
    return np.array([beta, _solved(roots, shaken)])


def regress_one(
    x: Floats, gram: Floats, y: Floats, widths: Floats, bootstrap: Resampling | None
) -> Floats:
    """Do the same for one outcome, which every row has."""
    return regress(x, gram[None], y[None], np.ones((1, 1), bool), widths, bootstrap)[:, 0]


def _factors(grams: Floats, penalties: Floats) -> Floats:
    """Return the lower Cholesky factor of each penalised Gram matrix."""
    factors = grams.copy()
    np.einsum("sii->si", factors)[:] += penalties
    for factor, gram, own in zip(factors, grams, penalties, strict=True):
        ridges = iter(RIDGES)
        # LAPACK works in place on the transpose, which is in its own order.
        while lapack.dpotrf(factor.T, overwrite_a=True)[1] or not math.isfinite(factor[-1, -1]):
            if not (ridge := next(ridges, 0)):
                raise np.linalg.LinAlgError("A regression's matrix is not positive definite.")
            factor[:] = gram + np.diag(own + ridge * (gram.diagonal() + own + 1))
    return factors


def _solved(factors: Floats, sides: Floats) -> Floats:
    return np.array(
        [lapack.dpotrs(own.T, side)[0] for own, side in zip(factors, sides, strict=True)]
    )

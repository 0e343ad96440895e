"""Least squares with a heavy-tailed prior: chance effects shrink, and real ones keep their size.

Each coefficient has a prior variance of its own, learnt as in Tipping's relevance vector machine
(2001) and held near the coefficient's squared standard error by one pseudo-observation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from jaccal.runtime.arrays import Floats, Ints

FREE = 100.0  # A prior this wide, in squared standard errors, leaves a coefficient alone.
PRIOR_STEPS, LEAST_NOISE = 4, 1e-9
RIDGES = (0, 1e-10, 1e-6, 1e-2)  # Rounding can take collinear terms past the edge of definiteness.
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
    x: Floats, gram: Floats, y: Floats, widths: Floats, bootstrap: Resampling | None
) -> Floats:
    """Return the coefficients and, as a second row, a draw of their error: 0 without a bootstrap.

    `x` is by term and row, and its first term is the constant. `widths` are the priors' variances,
    in squared standard errors. The error comes from a wild bootstrap of the residuals, so it allows
    for heteroscedastic noise.
    """
    moments, total, count = x @ y, y @ y, len(y)
    usual = widths / np.maximum(gram.diagonal() - gram[0] ** 2 / count, 1)
    # Wide priors start free, or two inputs that are alike would never earn their width.
    learnt = np.where(widths > 1, 1 / FREE, 1) / usual
    for _ in range(PRIOR_STEPS):
        penalties = learnt
        penalties[0] = 0
        root = _inverse_root(gram + np.diag(penalties))
        beta = root.T @ (root @ moments)
        decided = 1 - penalties * np.einsum("ij,ij->j", root, root)  # By the data, from 0 to 1.
        freedom = max(count - float(decided.sum()), 1)
        noise = max(float(total - beta @ (2 * moments - gram @ beta)) / freedom, LEAST_NOISE)
        learnt = (1 + decided) / (usual + beta**2 / noise) + LEAST_NOISE * count
    if not bootstrap:
        return np.array([beta, 0 * beta])
    shaken = x @ ((y - beta @ x) * bootstrap.signs) * np.sqrt(count / freedom)
    shaken += np.sqrt(noise * penalties) * bootstrap.random.standard_normal(len(beta))
    return np.array([beta, root.T @ (root @ shaken)])


def _inverse_root(matrix: Floats) -> Floats:
    """Return the inverse of a positive definite matrix's lower Cholesky factor."""
    for ridge in RIDGES:
        steadied = matrix + np.diag(ridge * (matrix.diagonal() + 1)) if ridge else matrix
        factor, failure = lapack.dpotrf(steadied, lower=True)
        if not failure and np.isfinite(factor.diagonal()).all():
            return np.asarray(lapack.dtrtri(factor, lower=True)[0])
    raise np.linalg.LinAlgError("A regression's matrix is not positive definite.")

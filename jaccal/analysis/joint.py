"""The pooled Wald test that several coefficients are all 0 (Li, Raghunathan and Rubin 1991)."""

import math

import numpy as np
from scipy.special import fdtrc

from jaccal.errors import InputError
from jaccal.runtime.arrays import Floats

INFINITE = 1e12  # Degrees of freedom.


def wald(estimates: Floats, covariances: Floats, freedom: float) -> dict[str, float]:
    """Test estimates by imputation and term, from a model with `freedom` on a complete table."""
    m, k = estimates.shape
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    errors = np.sqrt(within.diagonal().clip(min=1e-300))
    if (
        not np.isfinite(within).all()
        or np.linalg.matrix_rank(within / np.outer(errors, errors)) < k
    ):
        raise InputError("The terms cannot be tested together: some follow from the others.")
    between = np.cov(estimates.T).reshape(k, k)
    increase = float((1 + 1 / m) * np.trace(np.linalg.solve(within, between)) / k)
    statistic = float(mean @ np.linalg.solve(within, mean) / (k * (1 + increase)))
    denominator = _freedom(k, m, increase, freedom)
    return {
        "statistic": statistic,
        "numerator_degrees_of_freedom": k,
        "degrees_of_freedom": denominator,
        "relative_increase_in_variance": increase,
        "p_value": float(fdtrc(k, min(denominator, INFINITE), statistic)),
    }


def _freedom(k: int, m: int, increase: float, complete: float) -> float:
    """Return the denominator's degrees of freedom. Reiter's (2007) allow for a small sample."""
    t, inverse = k * (m - 1), 1 / increase if increase > 1 / INFINITE else math.inf
    if t <= 4:
        return min(t * (1 + 1 / k) * (1 + inverse) ** 2 / 2, complete)
    a, adjusted = increase * t / (t - 2), complete * (complete + 1) / (complete + 3)
    c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
    if not c2 > 0:  # His formula needs a finite number, and not a tiny one.
        return min(4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2, complete)
    terms = (
        c1 / ((1 + a) ** 2 * c2),
        8 * c1 / ((1 + a) * c2**2),
        4 / ((1 + a) * c2),
        4 / (c1 * c2),
        16 * c1 / c2**3,
        8 / c2**2,
    )
    return 4 + 1 / (1 / c2 + a**2 * sum(terms) / (t - 4))

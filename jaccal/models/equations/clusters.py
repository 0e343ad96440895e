"""What a sample's strata and clusters add to a question, as random intercepts.

Draws that ignored them would make a cluster's members less alike than they are, and a design's
intervals too short.
"""

import numpy as np

from jaccal.runtime.arrays import Floats, Ints

LEAST_NOISE = 1e-9


def intercepts(
    residuals: Floats, units: Ints, strata: Ints, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each cluster's expected intercept, and a draw from its posterior.

    `units` has each residual's cluster, and `strata` each cluster's stratum, counted from 0.
    """
    counts = np.bincount(units, minlength=len(strata))
    means = np.bincount(units, residuals, len(strata)) / counts.clip(min=1)
    freedom = len(residuals) - np.count_nonzero(counts)
    within = ((residuals - means[units]) ** 2).sum() / freedom if freedom else residuals.var()
    precisions = counts / max(within, LEAST_NOISE)

    of_clusters = _spread(means, precisions, strata, random)
    weights = precisions / (1 + precisions * of_clusters)
    totals = np.bincount(strata, weights).astype(float)
    centres = np.bincount(strata, weights * means) / totals.clip(min=1e-300)
    of_strata = _spread(centres, totals, np.zeros(len(totals), int), random)
    centres -= np.average(centres, weights=totals / (1 + totals * of_strata))
    means = means - np.average(means, weights=weights)

    def shrunk(observed: Floats, precision: Floats, spread: float, noise: float) -> Floats:
        """Return the posterior mean, plus `noise` times a draw of its error."""
        variance = spread / (1 + precision * spread)
        error = noise * np.sqrt(variance) * random.standard_normal(len(observed))
        return variance * precision * observed + error

    def both(noise: float) -> Floats:
        upper = shrunk(centres, totals, of_strata, noise)[strata]
        return upper + shrunk(means - upper, precisions, of_clusters, noise)

    return both(0), both(1)


def _spread(means: Floats, precisions: Floats, groups: Ints, random: np.random.Generator) -> float:
    """Draw the variance of true means within groups, around DerSimonian and Laird's estimate."""
    totals = np.bincount(groups, precisions).clip(min=1e-300)
    freedom = np.count_nonzero(precisions) - np.count_nonzero(np.bincount(groups, precisions))
    if freedom < 1:
        return 0.0
    centres = np.bincount(groups, precisions * means) / totals
    scatter = precisions @ (means - centres[groups]) ** 2
    scale = precisions.sum() - (np.bincount(groups, precisions**2) / totals).sum()
    # Two more degrees of freedom keep the draw finite where there are very few clusters.
    inflation = (freedom + 2) / random.chisquare(freedom + 2)
    return float(max(scatter * inflation - freedom, 0) / scale)

"""The expected Jaccard index: expected intersection over expected union, under a fitted model."""

from typing import Any

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity.completion import BitModel
from jaccal.similarity.estimate import ratio
from jaccal.similarity.sets import PartialSets, checked_sets, dense, inner

MOST_MODELLED = 2048  # Features, commonest first. The rarer have too few ones to learn from.


def expected_jaccard(bits: Any, observed: Any = None) -> Floats:
    """Estimate every pair's Jaccard index from a Gaussian model of the unknown bits.

    It is usually nearer the truth than the calibrated matrix, but nothing guarantees it, and it
    need not be semidefinite. Features that the model leaves out count by their observed ones,
    scaled up by the share that both rows observed. The parameters are `estimate_jaccard`'s.

    Examples
    --------
    >>> expected_jaccard([[1, 1, 0], [1, 0, 0]]).tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    sets = checked_sets(bits, observed)
    counts = np.asarray(sets.ones.sum(axis=0)).ravel()
    used = np.flatnonzero(counts)
    used = used[np.argsort(-counts[used], kind="stable")]
    common, rare = used[:MOST_MODELLED], used[MOST_MODELLED:]

    likely = _probabilities(dense(sets.ones[:, common]), sets.observed_columns(common))
    shared, sizes = likely @ likely.T, likely.sum(axis=1)
    if len(rare):
        ones = sets.ones[:, rare]
        scaled = inner(ones, ones, np.float32) / _shares_observed_by_both(sets)
        rare_sizes = scaled.diagonal()
        shared += np.minimum(scaled, np.minimum.outer(rare_sizes, rare_sizes))
        sizes += rare_sizes
    similarity = ratio(shared, sizes[:, None] + sizes - shared).clip(0, 1)
    np.fill_diagonal(similarity, 1)
    return np.asarray((similarity + similarity.T) / 2)


def _probabilities(known_ones: Floats, known: Floats) -> Floats:
    ones, observed = known_ones.astype(np.float32), known.astype(np.float32)
    if observed.all():
        return ones
    mean = ones.sum(axis=0) / observed.sum(axis=0)
    model = BitModel.fit(ones, observed, np.ones(len(ones)), mean, np.ones_like(mean))
    return np.where(known, ones, model.means(ones, observed).clip(0, 1))


def _shares_observed_by_both(sets: PartialSets) -> Floats:
    d, both = sets.ones.shape[1], sets.both_marked(np.float64)
    if not sets.marks_observed:
        both = d - both.diagonal()[:, None] - both.diagonal() + both
    return np.asarray(np.maximum(both, 1) / d, np.float32)

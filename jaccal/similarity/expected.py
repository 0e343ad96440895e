"""The expected Jaccard index: expected intersection over expected union, under a fitted model."""

from typing import Any

import numpy as np
import scipy.sparse

from jaccal.arrays import Floats
from jaccal.similarity.completion import BitModel
from jaccal.similarity.estimate import ratio
from jaccal.similarity.sets import PartialSets, checked_sets, dense

MOST_MODELLED = 2048  # Features, commonest first. The rarer have too few ones to learn from.


def expected_jaccard(bits: Any, observed: Any = None) -> Floats:
    """Estimate every pair's Jaccard index from a Gaussian model of the unknown bits.

    It is usually nearer the truth than the calibrated matrix, but nothing guarantees it, and it
    need not be semidefinite. Features that the model leaves out count by their observed ones,
    scaled up by each row's observed share. The parameters are those of `estimate_jaccard`.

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
        ones = scipy.sparse.csr_array(sets.ones[:, rare], dtype=np.float32)
        scaled = scipy.sparse.diags_array(1 / _observed_shares(sets)) @ ones
        rare_sizes: Floats = scaled.sum(axis=1)
        shared += np.minimum(dense(scaled @ scaled.T), np.minimum.outer(rare_sizes, rare_sizes))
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


def _observed_shares(sets: PartialSets) -> Floats:
    d = sets.ones.shape[1]
    sizes = sets.group_sizes()
    marked = (sets.mask if sets.groups is None else sets.mask * sizes).sum(axis=1)
    return np.asarray(np.maximum(marked if sets.marks_observed else d - marked, 1) / d, np.float32)

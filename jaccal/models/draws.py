"""Draws of one level for each recipient, from that recipient's probabilities."""

from collections.abc import Callable

import numpy as np

from jaccal.runtime.arrays import Floats, Ints

Draw = Callable[[Floats], Ints]
"""Takes chances by row and choice, and returns each row's choice."""


def independent(probabilities: Floats, random: np.random.Generator) -> Ints:
    """Draw for each recipient alone, as multiple imputation requires."""
    return _at(probabilities, random.random(len(probabilities)))


def stratified(probabilities: Floats, random: np.random.Generator) -> Ints:
    """Draw at evenly spread quantiles, dealt at random: as many go high as go low."""
    count = len(probabilities)
    return _at(probabilities, (random.permutation(count) + random.random(count)) / count)


def _at(probabilities: Floats, quantiles: Floats) -> Ints:
    cumulative = probabilities.cumsum(axis=1, dtype=np.float64)
    return np.asarray((cumulative > quantiles[:, None] * cumulative[:, -1:]).argmax(axis=1))


def balanced(probabilities: Floats, weights: Floats, random: np.random.Generator) -> Ints:
    """Draw so that each level's weighted total lands beside its expectation.

    Levels are assigned one at a time, each by systematic sampling among the recipients still left,
    in order of their chance of it. Every recipient keeps exactly their own probabilities.
    """
    chosen = np.zeros(len(probabilities), np.int64)
    waiting = random.permutation(len(probabilities))
    # Like weights sit together, so that a count balanced along the order balances their sum too.
    bands = np.round(np.log2(np.maximum(weights, 1e-9)))
    order = np.argsort(probabilities.sum(axis=0), kind="stable")
    ordered = probabilities[:, order].astype(np.float64)
    remaining = ordered[:, ::-1].cumsum(axis=1)[:, ::-1]
    for place, level in enumerate(order):
        chance = ordered[waiting, place] / remaining[waiting, place]
        by_chance = np.lexsort((chance, bands[waiting]))
        waiting, chance = waiting[by_chance], chance[by_chance]
        marks = np.floor(np.r_[0, chance.cumsum()] + random.random())
        hit = (np.diff(marks) > 0) | (chance >= 1)
        chosen[waiting[hit]] = level
        waiting = waiting[~hit]
    return chosen

"""Votes of the nearest donors.

A vote is counted from the closeness of the K-th donor rather than from a list of K donors, so that
donors who tie all count alike, whatever their order.
"""

from collections.abc import Sequence

import numpy as np

from jaccal.hotdeck.block import BARRED
from jaccal.runtime.arrays import Floats

TIE = 0.001  # A donor this much farther than the K-th still has a say.


def cutoffs(closeness: Floats, ks: Sequence[int]) -> Floats:
    """Return, by row and K, the K-th highest closeness, or the lowest that is not barred."""
    most = min(max(ks), closeness.shape[1])
    best = np.partition(closeness, -most, axis=1)[:, -most:]
    best = np.sort(best, axis=1)[:, ::-1]
    allowed = (best > BARRED / 2).sum(axis=1, keepdims=True)
    kth = np.take_along_axis(best, np.minimum(ks, allowed.clip(min=1)) - 1, axis=1)
    return np.asarray(np.where(allowed > 0, kth, 0), np.float32)


def equal(closeness: Floats, offers: Floats, ks: Sequence[int]) -> list[Floats]:
    """For each K, give the K nearest donors one vote each."""
    return [_shares((closeness >= cut[:, None]) @ offers) for cut in cutoffs(closeness, ks).T]


def steep(closeness: Floats, offers: Floats, ks: Sequence[int]) -> list[Floats]:
    """For each K, weigh the K nearest by the square of how much closer they are than the last."""
    shares = []
    for cut in cutoffs(closeness, ks).T:
        lead = closeness - (cut - TIE)[:, None]
        np.maximum(lead, 0, out=lead)
        shares.append(_shares(np.square(lead, out=lead) @ offers))
    return shares


def _shares(tally: Floats) -> Floats:
    return np.asarray(tally / np.maximum(tally.sum(axis=1, keepdims=True), 1e-30))

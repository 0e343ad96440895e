"""What stood behind the fills of one question, kept so that each can be explained."""

from typing import Any

import numpy as np

from jaccal.hotdeck.block import BARRED, Block, Prediction
from jaccal.runtime.arrays import Floats, Ints, chunks
from jaccal.statuses import NOBODY

Evidence = dict[str, Any]  # Arrays, by filled row.

NEIGHBOURS_SHOWN = 5


def gather(
    block: Block, question: int, rows: Ints, prediction: Prediction, closeness: Floats
) -> Evidence:
    """Return the chances, the nearest donors, and for a number its expectation and interval."""
    neighbours = _nearest(closeness)
    at, pairs = (rows[:, None], neighbours), block.pairs
    shares = {"initial": pairs.initial[at], "similarity": pairs.similarity[at]}
    shares |= {"parts": np.hstack(prediction.parts)} if prediction.parts else {}
    evidence = {
        "respondent": rows,
        "question": np.full(len(rows), question),
        "chances": prediction.probabilities.astype(np.float32),
        "neighbours": neighbours,
        "overlap": pairs.overlap[at],
        **{name: np.round(1000 * values).astype(np.int16) for name, values in shares.items()},
    }
    if (distribution := prediction.numbers) and np.isfinite(ends := distribution.interval).all():
        evidence |= {"expected": distribution.expected, "lower": ends[0], "upper": ends[1]}
    return evidence


def _nearest(closeness: Floats) -> Ints:
    """Return each row's nearest donors, and then NOBODY."""
    neighbours = np.empty((len(closeness), NEIGHBOURS_SHOWN), np.int32)
    for part in chunks(len(closeness), 256):
        rest = closeness[part].copy()
        for place in range(NEIGHBOURS_SHOWN):
            best = np.arange(len(rest)), rest.argmax(axis=1)
            neighbours[part, place] = np.where(rest[best] > BARRED / 2, best[1], NOBODY)
            rest[best] = BARRED
    return neighbours

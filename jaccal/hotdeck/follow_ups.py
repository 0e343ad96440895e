"""What the blanks of its follow-ups say of a filter question that is missing."""

import numpy as np

from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import GAP, GATED, NOT_APPLICABLE
from jaccal.survey.routing import Rules

LEAST_LIKELY = 1e-3


def silence(rules: Rules, question: int, donors: Ints, rows: Ints, width: int) -> Floats:
    """Return, by row and level, how likely that level leaves the row's follow-ups all blank.

    Those who answered one have had their filter settled, so the rest lean the other way. That holds
    only as far as people go on after a gap there, which the donors show.
    """
    behind, gate = rules.follow_ups(question), donors[:, question]
    answered = np.asarray((donors[:, behind] >= 0).any(axis=1))
    applies = (donors[:, behind] != NOT_APPLICABLE).any(axis=1)
    known = gate >= 0
    likelihood = np.ones((len(rows), width), np.float32)
    if not (answered & known).any():
        return likelihood
    counts = np.bincount(gate[known], minlength=width)
    opens = np.bincount(gate[known], applies[known], width) / counts.clip(min=1)
    answering = opens / opens.max() * answered[known].sum() / applies[known].sum()
    expected = answered[known].mean() * (gate == GAP).sum()
    going_on = (count := answered[gate == GAP].sum()) / max(expected, 1)
    going_on = 1 if count > max(expected - 2 * expected**0.5, 0) else going_on
    is_silent = (rows[:, behind] == GATED).any(axis=1) & ~(rows[:, behind] >= 0).any(axis=1)
    likelihood[is_silent] = np.maximum(1 - going_on * answering, LEAST_LIKELY)
    return likelihood

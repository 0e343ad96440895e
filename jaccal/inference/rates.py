"""How often blanks fall: whether that is more than chance, and more than non-response gives.

Evidence is a log likelihood ratio, in nats. Every argument may be a number or an array.
"""

from typing import Any

import numpy as np
from scipy.special import rel_entr, xlogy

from jaccal.runtime.arrays import Ints

CHANCE = 1e-3  # Of taking for a pattern the blanks that fell at random.
SURE = -np.log(CHANCE)
# A reluctant group may leave three in five blank. Only one that leaves three in four was not asked.
RELUCTANT, UNASKED, BEYOND_RELUCTANCE = 0.6, 0.75, 3.5
_TIMES_LOG = xlogy(*[np.arange(2**16)] * 2)


def excess(blanks: Any, answers: Any, rate: Any) -> Any:
    """Return the evidence that blanks are commoner than some rate."""
    total, rate = blanks + answers, np.clip(rate, 1e-3, 1 - 1e-3)
    evidence = rel_entr(blanks, total * rate) + rel_entr(answers, total * (1 - rate))
    return evidence * (blanks > total * rate)


def gain(blanks: Any, answers: Any, other_blanks: Any, other_answers: Any) -> Any:
    """Return the evidence for two blank rates against one, if the first is the higher."""

    def likelihood(blank: Any, answered: Any) -> Any:
        return _times_log(blank) + _times_log(answered) - _times_log(blank + answered)

    evidence = likelihood(blanks, answers) + likelihood(other_blanks, other_answers)
    evidence -= likelihood(blanks + other_blanks, answers + other_answers)
    return evidence * (blanks * other_answers > answers * other_blanks)


def _times_log(counts: Any) -> Any:
    """Return n log n. For a search's many counts, a table is quicker than the logarithm."""
    if np.ndim(counts) and np.size(counts) and 0 <= counts.min() <= counts.max() < len(_TIMES_LOG):
        return _TIMES_LOG[counts.astype(np.intp)]
    return xlogy(counts, counts)


def on_top(rate: float, usual: float) -> float:
    """Return the rate of blanks where ordinary gaps fall on the answers that some rate leaves."""
    return rate + usual * (1 - rate)


def is_unasked(blanks: Any, answers: Any, usual: float, questions: int = 1) -> Any:
    """Whether a group leaves some questions blank more often than reluctance explains."""
    is_beyond = questions * excess(blanks, answers, on_top(RELUCTANT, usual)) >= BEYOND_RELUCTANCE
    return is_beyond & (blanks >= on_top(UNASKED, usual) * (blanks + answers))


def usual(blanks: Ints, answers: Ints) -> float:
    """Return the rate of ordinary gaps in a table, from each question's counts.

    That is the rate which half of its questions share, as when gaps fall at random. Where the
    rates differ, the higher may all be skips, and so it is their lower quartile.
    """
    blanks, answers = blanks[answers > 0], answers[answers > 0]
    if not len(rates := blanks / (blanks + answers)):
        return 0.0
    middle = float(np.median(rates))
    apart = excess(blanks, answers, middle) + excess(answers, blanks, 1 - middle)
    is_alike = (apart < SURE) | (np.abs(rates - middle) < 0.05)
    is_shared = is_alike.sum() >= max(len(rates) / 2, 2)
    return middle if is_shared else float(np.quantile(rates, 0.25, method="lower"))

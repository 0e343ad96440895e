"""Count the respondents who stopped before the end."""

import numpy as np

from jaccal.survey.responses import GAP, went_on
from jaccal.survey.survey import Survey

LEAST_RUN, CHANCE = 3, 1e-3


def count(wave: Survey) -> int:
    """Go by the survey tool's mark, or else by a last run of gaps that chance cannot explain."""
    if wave.unfinished is not None:
        return wave.unfinished
    gaps, answered = wave.routed == GAP, wave.routed >= 0
    # A question's own rate is that among those who answered the one before.
    arrived = np.c_[np.ones(len(wave), bool), answered[:, :-1]]
    rates = ((gaps & arrived).sum(axis=0) + 1) / (((gaps | answered) & arrived).sum(axis=0) + 2)
    last_run = gaps & ~went_on(wave.routed)
    surprise = last_run.astype(np.float32) @ -np.log(rates, dtype=np.float32)
    stopped = (last_run.sum(axis=1) >= LEAST_RUN) & (surprise > -np.log(CHANCE))
    return int((stopped & ~wave.blank).sum())

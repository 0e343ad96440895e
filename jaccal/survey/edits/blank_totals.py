"""Tell the totals that were computed past a blank, as a spreadsheet's SUM and AVERAGE are.

Such a value says nothing of the answer that it lacks.
"""

import numpy as np

from jaccal.donors.edits.edit import Edit
from jaccal.donors.edits.edits import Values
from jaccal.donors.edits.formula import sized
from jaccal.similarity.responses import GAP
from jaccal.survey.blanks import rates
from jaccal.survey.survey import Survey

MOSTLY, LEAST_EVIDENCE = 0.5, 4.0


def ignores_blanks(survey: Survey, values: Values, edit: Edit, total: int) -> bool:
    """Whether a total, beside a gap, is what the answers alone make: more often than by chance."""
    sources = [question for question in edit.questions if question != total]
    given = np.array([values[question] for question in sources])
    is_gap = (survey.routed[:, sources] == GAP).T
    rows = is_gap.any(axis=0) & (is_gap == np.isnan(given)).all(axis=0) & ~np.isnan(values[total])
    random, count = np.random.default_rng(0), int(rows.sum())
    if not count or np.isnan(given).all(axis=1).any():
        return False

    def agreeing(instead: np.ndarray | float) -> int:
        own = dict(zip(sources, np.where(is_gap, instead, given)[:, rows], strict=True))
        return int((edit.test((own | {total: values[total][rows]}).__getitem__) == 1).sum())

    def at_random() -> np.ndarray:
        return np.array([random.choice(own[~np.isnan(own)], len(own)) for own in given])

    numbers = sized(given)
    means = np.nansum(numbers, axis=0) / np.isfinite(numbers).sum(axis=0).clip(min=1)
    by_chance = (sum(agreeing(at_random()) for _ in range(5)) + 1) / (5 * count + 2)
    as_zeros, as_means = agreeing(0.0), agreeing(means)
    # A true answer is often the mean of the others, and so that must hold nearly always.
    seen = max(as_zeros * (as_zeros > MOSTLY * count), as_means * (as_means > 0.9 * count))
    return bool(rates.excess(seen, count - seen, by_chance) > LEAST_EVIDENCE)

"""The order that the other answers show, whatever the language.

On a scale, the levels' mean scores on related questions rise in one order. Correspondence analysis
finds those scores. Beside them, a scale shows only a contrast of its ends with its middle, where
unordered levels differ in many ways.
"""

from collections.abc import Iterable

import numpy as np

from jaccal.runtime.arrays import Floats, Ints

LEAST_GIVEN = 10  # Answers, of each level.
MOST_ALIKE = 0.9  # If more give one answer, the others merely lie on one side of it.
RELATED = 4.0  # Standard deviations of chi-squared, above what chance gives.
APART = 1.5  # Standard errors between the scores of neighbouring levels.
LEAST_STRENGTH = 0.1  # Of the strongest relation, as a squared correlation.
BY_SCORES, BY_ENDS_TOO = 0.6, 0.9  # The shares of all the differences that a scale explains.


def order(pairs: Iterable[tuple[Ints, Ints]], count: int) -> list[int] | None:
    """Order `count` levels, from pairs of their column and another's. A gap is -1 in both."""
    signal, given, strongest = np.zeros((count, count)), np.zeros(count), 0.0
    for own, other in pairs:
        both, width = (own >= 0) & (other >= 0), int(other.max()) + 1
        table = np.bincount(own[both] * width + other[both], minlength=count * width)
        table = table.reshape(count, width)
        table = table[:, table.sum(axis=0) >= LEAST_GIVEN]
        if table.shape[1] > 1 and (totals := table.sum(axis=1)).min() >= LEAST_GIVEN:
            excess, freedom = _beyond_chance(table), (count - 1) * (table.shape[1] - 1)
            if excess.trace() > RELATED * (2 * freedom) ** 0.5:
                signal, given = signal + excess, given + totals
                strongest = max(strongest, np.linalg.eigvalsh(excess)[-1] / totals.sum())
    if strongest < LEAST_STRENGTH or given.max() > MOST_ALIKE * given.sum():
        return None
    sizes, axes = np.linalg.eigh(signal)
    roots = np.sqrt(given / given.sum())
    scores = axes[:, -1] / roots
    ends = np.linalg.qr(np.c_[roots, roots * scores, roots * scores**2])[0][:, 2]
    # Three levels always lie on a curve, so their scores must do it alone.
    explained = sizes[-1] + max(ends @ signal @ ends, 0) * (count > 3)
    places = np.argsort(scores)
    errors = np.hypot(1 / roots[places[1:]], 1 / roots[places[:-1]]) / sizes[-1] ** 0.5
    is_scale = sizes[-1] >= BY_SCORES * sizes.sum() and explained >= BY_ENDS_TOO * sizes.sum()
    if not is_scale or (np.diff(scores[places]) < APART * errors).any():
        return None
    return list((places if places[0] < places[-1] else places[::-1]).tolist())


def _beyond_chance(table: Ints) -> Floats:
    """Return the products of a table's Pearson residuals by row, less what chance would give."""
    shares = table.sum(axis=1) / table.sum()
    expected = np.outer(shares, table.sum(axis=0))
    residuals = (table - expected) / np.sqrt(expected)
    chance = np.eye(len(table)) - np.sqrt(np.outer(shares, shares))
    return np.asarray(residuals @ residuals.T - (table.shape[1] - 1) * chance)

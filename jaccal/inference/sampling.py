"""A random sample of a large table, with extra rows for the rare answers."""

import numpy as np

from jaccal.runtime.arrays import Floats, Ints

# Blanks are judged on about so many cells, and on so many of the people who gave each answer.
JUDGED_CELLS, LEAST_JUDGED_ROWS, JUDGED_OF_EACH = 2**20, 5000, 200
MOST_ADDED = 0.5  # As a share of the fair sample.


def judged_share(rows: int, columns: int) -> float:
    """Return the share of a table's rows that is enough to judge it by."""
    return min(max(LEAST_JUDGED_ROWS, JUDGED_CELLS // columns) / rows, 1.0)


def chances(rarity: Ints, share: float, wanted: float, least: float = 0) -> Floats:
    """Return each row's chance, so that a fair `share` also has some rows of each rare answer.

    `rarity` counts the rows that share a row's rarest answer. If the `wanted` number of each would
    add too many, fewer are taken, down to the `least`.
    """
    while True:
        by_row = np.clip(wanted / rarity, share, 1)
        if wanted <= least or by_row.mean() <= (1 + MOST_ADDED) * share:
            return np.asarray(by_row)
        wanted = max(0.8 * wanted, least)

"""Iterative proportional fitting (Deming and Stephan 1940), under a cap.

Each weight is `min(cap, its start times one factor for each margin)`. Of all the weights that meet
the totals within the cap, those are the nearest to the start in relative entropy (Deville and
Särndal 1992). Clipping after raking would not meet the totals.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import csr_array, eye_array, hstack

from jaccal.runtime.arrays import Floats, Ints

TOLERANCE = 1e-12  # Of each total, as a share of it.
PATIENCE, MOST_SWEEPS = 30, 10_000  # After the first, ask whether the totals can be met at all.


class Unreachable(ValueError):
    """No positive weights meet the totals. Some may under a `least_cap`, if there is one."""

    def __init__(self, least_cap: float | None = None) -> None:
        self.least_cap = least_cap


def raked(levels: Ints, start: Floats, totals: Sequence[Floats], cap: float = np.inf) -> Floats:
    """Return each row's weight, given its level in each margin, and each level's total.

    Every starting weight is positive, and so is the total of every level that has a row. The result
    does not depend on the order of the rows.
    """
    kinds, first, counts = _distinct(*levels.T, start)
    margins, free = levels[first].T, start[first].astype(float)
    free *= totals[0].sum() / (counts @ free)
    for sweep in range(MOST_SWEEPS):
        worst = 0.0
        for own, wanted in zip(margins, totals, strict=True):
            reached = np.bincount(own, counts * np.minimum(free, cap))
            factors = wanted[own] / reached[own]
            free *= factors
            worst = max(worst, np.abs(factors - 1).max())
        if worst < TOLERANCE:
            return np.asarray(np.minimum(free, cap)[kinds])
        if sweep == PATIENCE and (least := _least_cap(levels, totals)) > cap:
            raise Unreachable(least)
    raise Unreachable(cap if (free > cap).any() else None)


def indicators(levels: Ints) -> csr_array:
    """Return a 0/1 matrix with a column for each level of each margin. -1 is in no level."""
    rows, margins = np.nonzero(levels >= 0)
    starts = np.r_[0, (levels.max(axis=0, initial=-1) + 1).cumsum()]
    cells = rows, starts[margins] + levels[rows, margins]
    return csr_array((np.ones(len(rows)), cells), (len(levels), starts[-1]))


def _least_cap(levels: Ints, totals: Sequence[Floats]) -> float:
    """Minimise the greatest weight, by a linear programme over the shares of the margins' cells."""
    from scipy.optimize import linprog  # It takes longer to import than most raking does.

    _, first, counts = _distinct(*levels.T)
    whole, cells = totals[0].sum(), len(first)
    wanted = [own[: most + 1] / whole for own, most in zip(totals, levels.max(axis=0), strict=True)]
    solved = linprog(  # type: ignore[call-overload]
        np.r_[np.zeros(cells), 1],
        A_ub=hstack([eye_array(cells), csr_array(-counts[:, None] / len(levels))]),
        b_ub=np.zeros(cells),
        A_eq=hstack([indicators(levels[first]).T, csr_array((sum(map(len, wanted)), 1))]),
        b_eq=np.concatenate(wanted),
    )
    if not solved.success:
        raise Unreachable
    return float(solved.x[-1] * whole / len(levels))


def _distinct(*columns: Ints | Floats) -> tuple[Ints, Ints, Ints]:
    """Return each row's place among the sorted distinct rows, and an example and count of each."""
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    kinds = frame.to_struct().rank("dense").to_numpy().astype(np.int64) - 1
    counts = np.bincount(kinds)
    examples = np.empty(len(counts), np.int64)
    examples[kinds] = np.arange(len(kinds))
    return kinds, examples, counts

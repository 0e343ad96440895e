"""Where an equation has two unknowns, which to take from a donor, and which to solve for.

With the BMI given, a height is predicted better than a weight. Solving for the height would pass
the weight's error on to it.
"""

from collections.abc import Iterator

import numpy as np

from jaccal.constraints.edit import Edit
from jaccal.hotdeck.choosing import Chooser
from jaccal.hotdeck.state import FillState
from jaccal.runtime.arrays import Floats, Ints


def better_known(state: FillState, chooser: Chooser, question: int) -> Iterator[tuple[int, Ints]]:
    """Yield each question that should be filled before one, with the rows in which it should."""
    edits = state.how.edits
    for edit in edits.by_question.get(question, ()):
        if not edit.sides or edit.equality:  # A sum's parts are prorated.
            continue
        for other in sorted({*edit.questions} - {question, *edits.totals, *edits.constants}):
            rows = np.intersect1d(state.waiting(question), state.waiting(other))
            rows = rows[(state.rows.levels[rows][:, edit.questions] < 0).sum(axis=1) == 2]
            for unknown in question, other:
                rows = rows[chooser.options(unknown, rows).able] if len(rows) else rows
            if len(rows) and other not in edits.derived:
                own, theirs = _doubts(state, chooser, edit, rows, (question, other))
                yield other, rows[theirs < own]


def _doubts(
    state: FillState, chooser: Chooser, edit: Edit, rows: Ints, pair: tuple[int, int]
) -> Iterator[Floats]:
    """Yield how far apart the uncertainty of each unknown puts the equation's sides."""
    distributions = {q: chooser.numbers(q, chooser.options(q, rows)) for q in pair}
    usual = {q: state.rows.values(q)[rows] for q in edit.questions}
    usual |= {q: distribution.expected for q, distribution in distributions.items()}
    for question, distribution in distributions.items():
        spread = distribution.deviation * np.array([[-1], [1]])
        ends = usual | {question: distribution.expected + spread}
        left, right = (side(ends.__getitem__) for side in edit.sides)
        yield np.ptp(left - right, axis=0)

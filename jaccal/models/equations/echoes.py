"""Echoes: questions that nearly follow from others, as a total does from its items.

A drawn echo tells its sources nothing but the last draw of them, and so would hold a chain wherever
it started. Where an echo is a gap, the other questions are therefore drawn without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaccal.models.equations.equation import Equation
from jaccal.models.equations.terms import Coding
from jaccal.runtime.arrays import Ints
from jaccal.survey.responses import GAP

MOST_NEW = 0.2  # The share of an echo's variance that the questions before it leave unexplained.
ROWS_A_SOURCE, MOST_ROWS = 3, 2000


@dataclass(frozen=True)
class Plain:
    """A question's equation without echoes."""

    equation: Equation
    echoes: Ints  # Those in its whole equation.


def by_question(
    echoes: list[int], follow_ups: dict[int, tuple[int, ...]], count: int
) -> list[Ints]:
    """Return the echoes that may rest on each question. A filter's follow-ups echo it too."""
    later = (echoes[echoes.index(q) + 1 :] if q in echoes else echoes for q in range(count))
    return [np.array([*own, *follow_ups.get(q, ())], int) for q, own in enumerate(later)]


def find(coding: Coding, given: Ints, completed: Ints, computed: Sequence[int]) -> list[int]:
    """Return the echoes, each after those that it may rest on. `computed` are known to be some.

    Of questions that follow from each other, it is the one with most gaps, or else the last.
    """
    sized = [
        question
        for question, terms in enumerate(coding.questions)
        if np.isfinite(terms.sizes).any() and len(coding.targets(question))
    ]
    gaps = (given == GAP).sum(axis=1)
    order = sorted({*sized} - {*computed}, key=lambda question: (gaps[question], question))
    firsts = np.array([coding.targets(question)[0] for question in order], int)
    table = coding.terms(completed[:, :MOST_ROWS], firsts)
    rows, echoes = table.shape[1], list[int]()
    basis, count = np.zeros((min(len(order), rows // ROWS_A_SOURCE), rows)), 0
    for question, column in zip(order, table - table.mean(axis=1, keepdims=True), strict=True):
        left = column - (basis[:count] @ column) @ basis[:count]
        if left @ left / max(rows - 1 - count, 1) < MOST_NEW * column.var():
            echoes.append(question)
        elif count < len(basis) and left.any():
            basis[count], count = left / np.linalg.norm(left), count + 1
    return [*echoes, *computed]

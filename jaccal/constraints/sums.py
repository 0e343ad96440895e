"""Sums: what is left for their missing parts, and how to share that out exactly."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.codebook.formula import decimals_of, sized
from jaccal.constraints.edit import Edit
from jaccal.constraints.edits import Edits
from jaccal.constraints.rows import RowState
from jaccal.runtime.arrays import Bools, Floats, Ints

MILLION, LARGEST = 1e6, 9e12
USUAL = 0.9


@dataclass(frozen=True)
class Sum:
    """An equality in which several questions, its parts, have one coefficient."""

    edit: Edit
    parts: list[int]

    def remainder(self, rows: RowState, missing: Bools) -> Floats:
        """Return what each row's `missing` parts add up to, or NaN if something else is unknown."""
        terms = self.edit.equality or {}
        total = np.full(len(rows), terms.get(None, 0.0))
        for question in self.edit.questions:
            gone = missing[:, self.parts.index(question)] if question in self.parts else False
            total += terms[question] * np.where(gone, 0, sized(rows.values(question)))
        return np.asarray(np.round(-total / terms[self.parts[0]], 8))


def sums(edits: Edits, question: int, alone: Collection[int]) -> Iterator[Sum]:
    """Yield the sums that a question is part of. The questions `alone` are never prorated."""
    for edit in edits.by_question.get(question, ()) if question not in alone else ():
        if (terms := edit.equality) and terms[question]:
            parts = [q for q in edit.questions if terms[q] == terms[question] and q not in alone]
            if len(parts) > 1:
                yield Sum(edit, parts)


def usual_step(answers: Floats) -> int:
    """Return, in millionths, the largest round step that nearly all answers come in, such as 5."""
    whole = _millionths(answers[np.abs(answers) > 0])
    steps = (digit * 10**power for power in range(12, -1, -1) for digit in (5, 1))
    return int(next(step for step in steps if np.sum(whole % step == 0) >= USUAL * len(whole)))


def shared_out(remainder: Floats, proportions: Floats, usual: int) -> Floats:
    """Round shares to a step that divides their total, by the largest remainders."""
    step = np.gcd(usual, _millionths(remainder))
    steps = _millionths(remainder) // step
    exact = proportions * steps[:, None]
    counts = np.floor(exact)
    turn = np.argsort(np.argsort(counts - exact, axis=1, kind="stable"), axis=1)
    counts += turn < (steps - counts.sum(axis=1))[:, None]
    return np.asarray(counts * step[:, None] / MILLION + 0.0)


def _millionths(numbers: Floats) -> Ints:
    """Count in millionths, without floating point's noise. Numbers are clipped to LARGEST."""
    decimals = np.minimum(decimals_of(numbers), 6)
    whole = np.rint(numbers.clip(-LARGEST, LARGEST) * 10.0**decimals).astype(np.int64)
    return np.asarray(whole * 10 ** (6 - decimals))

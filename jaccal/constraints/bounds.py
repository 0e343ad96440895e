"""What linear rules leave of each question's range, given the ranges of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaccal.codebook.formula import slack
from jaccal.constraints.edit import Edit
from jaccal.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class System:
    """Inequalities, as their terms end to end. Ranges are by row and each of `questions`."""

    questions: Ints
    columns: Ints  # By term: its place among the questions.
    coefficients: Floats  # By term. 0 keeps a question whose blank would silence the rule.
    owners: Ints  # By term: its inequality.
    limits: Floats  # By inequality.
    leeway: Floats  # By inequality: 1, or -1 if it is strict.
    texts: tuple[str, ...]  # By inequality.

    @classmethod
    def of(cls, edits: Sequence[Edit]) -> "System | None":
        """Gather the linear parts of some edits, if they have any."""
        parts = [(edit, part) for edit in edits for part in edit.inequalities if part]
        if not parts:
            return None
        named = [question for edit, _ in parts for question in edit.questions]
        return cls(
            *np.unique(named, return_inverse=True),
            np.array([part.terms.get(q, 0.0) for edit, part in parts for q in edit.questions]),
            np.repeat(np.arange(len(parts)), [len(edit.questions) for edit, _ in parts]),
            np.array([-part.terms.get(None, 0.0) for _, part in parts]),
            np.array([-1.0 if part.is_strict else 1.0 for _, part in parts]),
            tuple(edit.text for edit, _ in parts),
        )

    def ends(self, low: Floats, high: Floats, terms: Ints) -> Floats:
        """Return the end that each term's inequality sets its question. NaN is none.

        It is an upper end where the coefficient is positive, and otherwise a lower one.
        """
        ends = np.where(self.coefficients < 0, high[:, self.columns], low[:, self.columns])
        is_endless = np.isinf(ends) & (self.coefficients != 0)
        least = np.where(np.isinf(ends), 0, ends) * self.coefficients
        total, size, endless = (
            np.add.reduceat(by_term, self._starts, axis=1, dtype=float)[:, self.owners[terms]]
            for by_term in (least, np.abs(least), is_endless)
        )
        limits, leeway = self.limits[self.owners[terms]], self.leeway[self.owners[terms]]
        room = limits - (total - least[:, terms]) + leeway * slack(size + np.abs(limits))
        return np.where(endless > is_endless[:, terms], np.nan, room / self.coefficients[terms])

    def terms_of(self, question: int) -> Ints:
        """Return the terms that bound a question."""
        return np.flatnonzero((self.questions[self.columns] == question) & (self.coefficients != 0))

    def narrowed(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return the ranges after one round. One that would be left empty stays as it was."""
        terms, starts, columns = self._by_question
        new_low, new_high = low.copy(), high.copy()
        if len(terms):
            ends, is_upper = self.ends(low, high, terms), self.coefficients[terms] > 0
            lower = np.fmax.reduceat(np.where(is_upper, np.nan, ends), starts, axis=1)
            upper = np.fmin.reduceat(np.where(is_upper, ends, np.nan), starts, axis=1)
            new_low[:, columns] = np.fmax(low[:, columns], lower)
            new_high[:, columns] = np.fmin(high[:, columns], upper)
        is_narrowed = (new_low <= new_high) & (low < high)
        return np.where(is_narrowed, new_low, low), np.where(is_narrowed, new_high, high)

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.owners, np.arange(len(self.limits)))

    @cached_property
    def _by_question(self) -> tuple[Ints, Ints, Ints]:
        terms = np.flatnonzero(self.coefficients)
        terms = terms[np.argsort(self.columns[terms], kind="stable")]
        columns, starts = np.unique(self.columns[terms], return_index=True)
        return terms, starts, columns

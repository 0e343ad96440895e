"""Donors brought into a pool from afar, so that a block can give whatever the whole table can."""

from functools import cache

import numpy as np

from jaccal.runtime.arrays import Ints
from jaccal.survey.responses import Responses
from jaccal.survey.routing import DonorPolicy

LEAST_DONORS = 20  # For each question and class, where the table has that many.


class FallbackDonors:
    """Finds, for a class, a donor of each level and enough donors of each question."""

    def __init__(self, responses: Responses, classes: Ints, policy: DonorPolicy, most: int) -> None:
        self._responses, self._classes, self._policy, self._most = responses, classes, policy, most
        self._enough = max(policy.min_donors, LEAST_DONORS)
        self._reserve = cache(self._find_reserve)

    def added_to(self, pool: Ints, served: Ints) -> Ints:
        """Add what a pool lacks for recipients of the `served` classes, and put it in order."""
        limit = len(pool) + self._most
        # The whole table, depth 0, serves deductions, which no class binds.
        depths = dict.fromkeys([*self._policy.depths, 0])
        keys = dict.fromkeys(tuple(values[:depth]) for depth in depths for values in served)
        for key in keys or [()]:
            examples, donors = self._reserve(key)
            inside = self._responses.levels[pool[self._in_class(key, pool)]]
            extra = examples[~self._responses.layout.one_hot(inside).any(axis=0)]
            short = np.flatnonzero((inside >= 0).sum(axis=0) < self._enough)
            extra = np.concatenate([extra[extra >= 0], *(donors[q] for q in short)])
            pool = np.union1d(pool, np.setdiff1d(extra, pool)[: max(limit - len(pool), 0)])
        return pool

    def _in_class(self, key: tuple[int, ...], rows: Ints | slice) -> Ints:
        return np.flatnonzero((self._classes[rows, : len(key)] == key).all(axis=1))

    def _find_reserve(self, key: tuple[int, ...]) -> tuple[Ints, list[Ints]]:
        """Return the class's first donor of each bit, or -1, and its first few of each question."""
        layout, members = self._responses.layout, self._in_class(key, slice(None))
        examples, donors = np.full(layout.widths.sum(), -1), []
        for question, start in enumerate(layout.starts):
            column = self._responses.levels[members, question]
            answered, column = members[column >= 0], column[column >= 0]
            levels, first = np.unique(column, return_index=True)
            examples[start + levels] = answered[first]
            donors.append(answered[: self._enough])
        return examples, donors

"""Find the regions in which next to nobody answers one question, where chance cannot explain that.

A region is where some tests all hold. It is worth the log likelihood that is gained by giving it a
blank rate of its own, less the cost of having searched so many tests for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaccal.inference import rates
from jaccal.inference.blanks.gates import Tests
from jaccal.runtime.arrays import Bools, Floats, Ints

Region = tuple[int, ...]

MOST_REGIONS, MOST_TESTS = 12, 10
LOOSE_CHANCE = 0.1  # Of narrowing by chance a region that is nearly all blank already.
NEARLY_ALL, WILLING = 0.9, 0.2
LEAST_BLANKS, LEAST_AROUND = 3, 8
SELDOM = 0.5, 0.9  # The blank rates of a group that seldom answers,
INSIDE = 0.8  # and how much of a region it must hold to explain it.
MOSTLY = 0.8  # The share of a block's absentees that a filter must explain, to be its filter.


@dataclass(frozen=True)
class RegionSearch:
    """The search for one question's regions. Arrays are by row, unless they say otherwise."""

    tests: Tests
    blank: Bools
    answered: Bools
    allowed: Bools  # By question.
    cost: Floats  # By test.
    size: int  # How many questions a blank stands for.
    usual: float  # The table's rate of gaps.
    usual_among: Callable[[Bools], float]  # Some rows' rate of gaps elsewhere.

    def regions(self) -> list[Region]:
        """Take the best region, and look for another among the rows that are outside it."""
        regions, rows = list[Region](), self.blank | self.answered
        while len(regions) < MOST_REGIONS and (region := self._best(rows)):
            regions.append(region)
            inside, outside = self.split(region)
            rows = rows & (outside | (self.answered & ~inside))
        for region in list(regions):
            others = [self.split(other)[0] for other in regions if other != region]
            if others and not (self.split(region)[0] & ~np.any(others, axis=0)).any():
                regions.remove(region)
        return regions

    def split(self, region: Region) -> tuple[Bools, Bools]:
        """Return the rows that are surely inside a region, and those surely outside."""
        holds, fails = zip(*map(self.tests.outcome, region), strict=True)
        return np.all(holds, axis=0), np.any(fails, axis=0)

    def has_willing_group(self, usual: float) -> bool:
        """Whether some answer as readily as is usual, so that the rest may just be reluctant."""
        blanks, answers, other_blanks, other_answers = self._tally(self.blank | self.answered)
        worth = rates.gain(other_blanks, other_answers, blanks, answers) - self.cost
        worth -= self._search_cost(rates.CHANCE)
        return bool(((worth > 0) & (blanks <= (usual + WILLING) * (blanks + answers))).any())

    def _best(self, rows: Bools) -> Region:
        if (rows & self.blank).sum() < LEAST_BLANKS:
            return ()
        counts = self._tally(rows)
        worth = self._fair_gains(counts, rows) - self.cost - self._search_cost(rates.CHANCE)
        if worth.max(initial=0) <= 0:
            return ()
        empty = np.flatnonzero(worth > 0)
        empty = empty[self._is_unasked((counts[0][empty], counts[1][empty]))]
        candidates: list[Region] = [(int(empty[worth[empty].argmax()]),)] if len(empty) else []
        narrowed = self._narrowed((int(worth.argmax()),), rows)
        if self._is_unasked(self._counts(narrowed, rows)):
            candidates.append(narrowed)
        candidates = [
            region
            for region in dict.fromkeys(candidates)
            if self._is_beyond_habit(region, rows) and not self._is_corner(region, rows, counts)
        ]
        return max(candidates, key=lambda region: self._worth(region, rows), default=())

    def _narrowed(self, region: Region, rows: Bools) -> Region:
        """Add tests that shut out answers, as long as one is worth it. Then drop the needless."""
        while len(region) < MOST_TESTS:
            inside = rows & self.split(region)[0]
            if not (inside & self.answered).any():
                break
            chance = LOOSE_CHANCE if self.blank[inside].mean() >= NEARLY_ALL else rates.CHANCE
            known = np.isin(self.tests.question, self.tests.question[list(region)])
            search = np.where(known, np.log(known.sum() / chance), np.inf)
            search = np.minimum(search, self._search_cost(chance))
            worth = self._fair_gains(self._tally(inside), inside) - self.cost - search
            if worth.max() <= 0:
                break
            region = (*region, int(worth.argmax()))
        for test in region:
            rest = tuple(other for other in region if other != test)
            if rest and self._counts(rest, rows)[1] == self._counts(region, rows)[1]:
                region = rest
        return region

    def _is_unasked(self, counts: tuple[Any, ...]) -> Any:
        return rates.is_unasked(counts[0], counts[1], self.usual, self.size)

    def _is_beyond_habit(self, region: Region, rows: Bools) -> bool:
        """Whether its people leave this blank more surely than they leave other questions."""
        usual = min(self.usual_among(rows & self.split(region)[0]), rates.RELUCTANT)
        evidence = self.size * rates.excess(*self._counts(region, rows)[:2], usual)
        return bool(evidence > self._search_cost(rates.CHANCE))

    def _is_corner(self, region: Region, rows: Bools, counts: tuple[Ints, ...]) -> bool:
        """Whether it may be just a corner of a larger group that seldom answers."""
        shared = self._tally(rows & self.split(region)[0])
        blanks, answers = self._counts(region, rows)[:2]
        around = counts[0] - shared[0], counts[1] - shared[1]
        rate = around[0] / np.maximum(around[0] + around[1], 1)
        groups = (shared[0] >= INSIDE * blanks) & (around[1] >= LEAST_AROUND)
        groups &= (rate > SELDOM[0]) & (rate < SELDOM[1])
        surprise = rates.gain(blanks, answers, around[0][groups], around[1][groups])
        return bool((surprise < self._search_cost(LOOSE_CHANCE) * len(region) ** 0.5).any())

    def _worth(self, region: Region, rows: Bools) -> float:
        questions = len(set(self.tests.question[list(region)]))
        cost = self.cost[list(region)].sum() + questions * self._search_cost(1)
        return float(self._fair_gain(self._counts(region, rows), rows) - cost)

    def _fair_gain(self, counts: tuple[Any, ...], rows: Bools) -> Any:
        """Return the gain with undecided rows left out or counted as outside, whichever is less.

        Without the first, a split ballot would look like routing. Without the second, a gate would
        win for having gaps where the question has them too.
        """
        rest = (rows & self.blank).sum() - counts[0], (rows & self.answered).sum() - counts[1]
        return np.minimum(rates.gain(*counts), rates.gain(counts[0], counts[1], *rest))

    def _fair_gains(self, counts: tuple[Ints, ...], rows: Bools) -> Floats:
        """Return that for every test. Only one that holds more than its share of blanks gains."""
        blanks, answers = (rows & self.blank).sum(), (rows & self.answered).sum()
        tests = np.flatnonzero(counts[0] * answers > counts[1] * blanks)
        gains = np.zeros(len(self.cost))
        gains[tests] = self._fair_gain(tuple(own.take(tests) for own in counts), rows)
        return gains

    def _search_cost(self, chance: float) -> float:
        return float(np.log(self.tests.count / chance))

    def _counts(self, region: Region, rows: Bools) -> tuple[Any, Any, Any, Any]:
        """Count blanks and answers inside a region, and then outside."""
        inside, outside = (rows & side for side in self.split(region))
        blanks, answers = ((inside & own).sum() for own in (self.blank, self.answered))
        return blanks, answers, (outside & self.blank).sum(), (outside & self.answered).sum()

    def _tally(self, rows: Bools) -> tuple[Ints, ...]:
        """Return those counts for every test."""
        blanks = self.tests.tally(np.flatnonzero(rows & self.blank), self.allowed)
        answers = self.tests.tally(np.flatnonzero(rows & self.answered), self.allowed)
        return blanks[0], answers[0], blanks[1], answers[1]


@dataclass(frozen=True)
class Filter:
    """Some regions, and by row whether it is surely in one, or surely in none."""

    regions: list[Region]
    inside: Bools
    outside: Bools

    @classmethod
    def of(cls, search: RegionSearch, regions: list[Region]) -> "Filter":
        """Work out which rows are inside some regions, and which outside them all."""
        inside, outside = np.zeros_like(search.blank), np.ones_like(search.blank)
        for within, without in map(search.split, regions):
            inside, outside = inside | within, outside & without
        return cls(regions, inside, outside)

    def explains(self, blank: Bools) -> bool:
        """Whether it holds most of some blanks, of those that it can place."""
        inside = (self.inside & blank).sum()
        return bool(inside and inside >= MOSTLY * (inside + (self.outside & blank).sum()))

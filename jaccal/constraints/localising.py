"""The fewest answers of a row that would have to change, by Fellegi and Holt's principle (1976)."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice

import numpy as np

from jaccal.codebook.findings import Finding
from jaccal.constraints.breaches import breaches
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.domains import edits_of
from jaccal.constraints.rows import Offers
from jaccal.constraints.search import Search
from jaccal.runtime.arrays import Ints
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

MOST_ROWS, MOST_WAYS_NAMED = 1000, 3
MOST_SETS, MOST_TRIED = 20_000, 100  # For one row and one size: sets of answers, and searches.


def fewest_changes(survey: Survey, table: Table, levels: Ints) -> Iterator[Finding]:
    """List the rows that break rules, grouped by the changes that would mend them.

    A change must be to one of the sound answers, whose `levels` are given by row and question.
    """
    broken = defaultdict[int, list[set[int]]](list)
    for breach in breaches(survey):
        for row in breach.rows.tolist() if breach.key[0] != "panel" else ():
            broken[int(survey.file_rows[row])].append(set(breach.questions))
    if not broken:
        return
    mending, rows, lines = _Mending(survey, levels), np.argsort(survey.file_rows), defaultdict(list)
    for count, in_file in enumerate(sorted(broken)):
        message = f"Only the first {MOST_ROWS:,} such rows were searched for the fewest changes."
        if count < MOST_ROWS:
            message = mending.describe(int(rows[in_file]), broken[in_file])
        lines[message].append(int(table.lines[in_file]))
    for message, numbers in lines.items():
        yield Finding(message, False, table.source, tuple(numbers))


class _Mending:
    def __init__(self, survey: Survey, levels: Ints) -> None:
        compiler = Compiler(survey)
        self._survey, self._edits = survey, edits_of(compiler)
        self._values, self._order = compiler.values(survey), self._edits.order(())
        self._offers = cache(lambda place: Offers.of(levels[:, place], self._values.get(place)))

    def describe(self, row: int, broken: list[set[int]]) -> str:
        """Try ever larger sets of answers. Changing one may force a change in its neighbour."""
        near = set[int]().union(*broken)
        for size in range(1, len(self._survey.questions) + 1):
            answered = [place for place in sorted(near) if self._survey.routed[row, place] >= 0]
            sets = list(islice(combinations(answered, size), MOST_SETS + 1))
            covering = [s for s in sets if all(own.intersection(s) for own in broken)]
            mending = (s for s in covering[:MOST_TRIED] if self._mends(row, s))
            if ways := list(islice(mending, MOST_WAYS_NAMED)):
                names = [repr(question.name) for question in self._survey.questions]
                named = (" and ".join(names[place] for place in way) for way in ways)
                return f"Changing {size} answer{'s' * (size > 1)} would do: {', or '.join(named)}."
            if not sets or len(sets) > MOST_SETS or len(covering) > MOST_TRIED:
                break
            edits = (edit for place in near for edit in self._edits.by_question.get(place, ()))
            near = near.union(*(e.questions for e in edits), *map(self._edits.rules.ties, near))
        return f"No change of fewer than {size} answers, to ones that others gave, would do."

    def _mends(self, row: int, changed: tuple[int, ...]) -> bool:
        given = self._survey.given[[row]]
        awaited = np.isin(np.arange(given.shape[1]), changed)[None]
        values = {place: own[[row]] for place, own in self._values.items()}
        state = self._edits.rows(np.where(awaited, GAP, given), values, awaited, {})
        search = Search(self._edits, self._offers)
        return bool(search.can_complete(state, [q for q in self._order if q in changed])[0])

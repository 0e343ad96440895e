"""The fewest answers of a row that would have to change, by Fellegi and Holt's principle (1976)."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice

import numpy as np

from jaccal.codebook.findings import Finding
from jaccal.constraints.breaches import BROKEN, breaches
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.domains import edits_of
from jaccal.constraints.rows import Offers
from jaccal.constraints.search import Search
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

MOST_ROWS, MOST_WAYS_NAMED = 1000, 3
MOST_SETS, MOST_TRIED = 20_000, 100  # For one row and one size: sets of answers, and searches.


Broken = tuple[str, set[int]]  # What is wrong, and the questions of which one must change.


def broken_by_row(survey: Survey) -> dict[int, list[Broken]]:
    """List what each row breaks: rules between its answers, and what is declared of one answer."""
    broken = defaultdict[int, list[Broken]](list)
    for breach in breaches(survey):
        said = breach.message.removeprefix(BROKEN).strip()
        for row in breach.rows.tolist() if breach.key[0] != "panel" else ():
            broken[row].append((said, set(breach.questions)))
    for place, question in enumerate(survey.questions):
        if not question.is_sound.all() and survey.declares(place):
            is_unsound = np.r_[~question.is_sound, False][survey.cells[:, place].clip(-1)]
            for row in np.flatnonzero(is_unsound & (survey.routed[:, place] >= 0)).tolist():
                broken[row].append(
                    (f"The codebook does not allow this {question.name!r}.", {place})
                )
    return {row: own for row, own in broken.items() if row not in survey.trials}


def fewest_changes(survey: Survey, table: Table, levels: Ints) -> Iterator[Finding]:
    """List the rows that break rules between answers, by the changes that would mend them."""
    breaking = {
        row for own in breaches(survey) if own.key[0] != "panel" for row in own.rows.tolist()
    }
    if not breaking:
        return
    mending, broken, lines = Mending(survey, levels), broken_by_row(survey), defaultdict(list)
    for count, row in enumerate(sorted(breaking & broken.keys(), key=survey.file_rows.item)):
        message = f"Only the first {MOST_ROWS:,} such rows were searched for the fewest changes."
        if count < MOST_ROWS:
            message = mending.describe(row, [questions for _, questions in broken[row]])
        lines[message].append(int(table.lines[survey.file_rows[row]]))
    for message, numbers in lines.items():
        yield Finding(message, False, table.source, tuple(numbers))


class Mending:
    """A change must be to a sound answer, or to what a rule gives."""

    def __init__(self, survey: Survey, levels: Ints) -> None:
        """`levels` has the sound answers, by row and question."""
        compiler = Compiler(survey)
        self._survey, self._edits = survey, edits_of(compiler)
        self._values, self._order = compiler.values(survey), self._edits.order(())
        self._offers = cache(lambda place: Offers.of(levels[:, place], self._values.get(place)))

    def describe(self, row: int, broken: list[set[int]]) -> str:
        """Name some of the smallest sets of answers that would do."""
        size, names = 1, [repr(question.name) for question in self._survey.questions]
        for size, covering in enumerate(self._covering(row, broken), 1):
            mending = (s for s in covering[:MOST_TRIED] if self._mends(row, s))
            if ways := list(islice(mending, MOST_WAYS_NAMED)):
                named = (" and ".join(names[place] for place in way) for way in ways)
                return f"Changing {size} answer{'s' * (size > 1)} would do: {', or '.join(named)}."
        return f"No change of fewer than {size} answers, to ones that others gave, would do."

    def least_probable(self, row: int, broken: list[set[int]], surprise: Floats) -> tuple[int, ...]:
        """Of the smallest sets that would do, return that whose answers surprise most.

        If the search finds none, all the answers that break a rule must go.
        """
        for covering in self._covering(row, broken):
            covering.sort(key=lambda changed: -surprise[list(changed)].sum())
            if way := next((s for s in covering[:MOST_TRIED] if self._mends(row, s)), None):
                return way
        return tuple(
            q for q in sorted(set[int]().union(*broken)) if self._survey.cells[row, q] >= 0
        )

    def _covering(self, row: int, broken: list[set[int]]) -> Iterator[list[tuple[int, ...]]]:
        """Yield ever larger sets that touch each broken rule. A change may force another."""
        near = set[int]().union(*broken)
        for size in range(1, len(self._survey.questions) + 1):
            answered = [place for place in sorted(near) if self._survey.routed[row, place] >= 0]
            sets = list(islice(combinations(answered, size), MOST_SETS + 1))
            yield (covering := [s for s in sets if all(own.intersection(s) for own in broken)])
            if not sets or len(sets) > MOST_SETS or len(covering) > MOST_TRIED:
                return
            edits = (edit for place in near for edit in self._edits.by_question.get(place, ()))
            near = near.union(*(e.questions for e in edits), *map(self._edits.rules.ties, near))

    def _mends(self, row: int, changed: tuple[int, ...]) -> bool:
        """Whether some answers can take valid values that leave the row's gaps some too."""
        survey, search = self._survey, Search(self._edits, self._offers)
        given = np.where(
            np.isin(np.arange(len(survey.questions)), changed), GAP, survey.given[[row]]
        )
        values = {place: own[[row]] for place, own in self._values.items()}
        awaited = (given == GAP) & survey.fillable
        awaited[:, changed] = True
        state = self._edits.rows(given, values, awaited, {})
        gaps = search.tied_to(state, changed, [q for q in self._order if awaited[0, q]])
        return bool(
            search.can_complete(state, [q for q in self._order if q in (*changed, *gaps)])[0]
        )

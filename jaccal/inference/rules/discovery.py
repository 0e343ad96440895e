"""Rules that a table's answers keep beyond chance. All but orderings are honoured unasked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from jaccal.codebook import parsing
from jaccal.codebook.codebook import MOST_RANKED, Codebook, Panel
from jaccal.codebook.parsing import quoted
from jaccal.errors import brief, some
from jaccal.inference.rules import means, recodes, sums
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.responses import LARGEST
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

LEAST_RANKED_ANSWERS, LEAST_SHARED = 3, 0.5  # Of a ranking's columns: answers, and those in common.
MOST_ORDERED, MOST_WAVES, LEAST_REPEATS = 200, 200, 20


@dataclass(frozen=True)
class Discovered:
    """The rankings and the exact relations of a survey, unless the user gave that key."""

    rankings: Sequence[tuple[str, ...]] = ()
    equations: Sequence[str] = ()
    recoded: Sequence[recodes.Recode] = ()

    @classmethod
    def of(cls, survey: Survey, user: Codebook) -> "Discovered":
        """Search for them. A classification needs none."""
        if survey.label:
            return cls()
        search = Discoveries(survey)
        rankings = search.rankings if user.rankings is None else ()
        if user.rules is not None:
            return cls(rankings)
        return cls(rankings, [*map(" = ".join, search.sums), *search.means], search.recodes)

    def honoured(self, survey: Survey) -> Survey:
        """Add them to its codebook."""
        book, rules = survey.codebook, (*self.equations, *(own.rule for own in self.recoded))
        update: dict[str, Any] = {"rankings": tuple(self.rankings)} if self.rankings else {}
        update |= {"rules": (*(book.rules or ()), *rules)} if rules else {}
        return replace(survey, codebook=book.model_copy(update=update)) if update else survey

    def notes(self, book: Codebook) -> Iterator[str]:
        """Name those that are still in force."""
        if self.rankings:
            listed = some((f"{brief(own[0])!r} to {brief(own[-1])!r}" for own in self.rankings), 3)
            yield f"No row repeats an answer in {listed}, and no fill will (`rankings`)."
        if kept := [brief(rule, 120) for rule in self.equations if rule in (book.rules or ())]:
            yield f"Every complete row has {some(kept, 3)}, and fills keep to that (`rules`)."
        if recoded := [own for own in self.recoded if own.rule in (book.rules or ())]:
            listed = some((f"{brief(own.name)!r} from {brief(own.source)!r}" for own in recoded), 3)
            yield f"These follow in every row, and so will their fills: {listed} (`rules`)."


class Discoveries:
    """What holds in one survey, and its codebook does not say."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._stated = [set(names) for _, names in survey.codebook.edits()]

    @cached_property
    def rankings(self) -> list[tuple[str, ...]]:
        """Runs of neighbouring questions with the same answers, of which no row repeats one."""
        rankings, random = [], np.random.default_rng(0)
        for run in self._runs_without_repeats():
            names, columns = zip(*run, strict=True)
            mixed = np.column_stack(columns)
            for column in mixed.T:  # Its blanks stay where they are.
                column[column >= 0] = random.permutation(column[column >= 0])
            mixed = np.sort(mixed[(mixed >= 0).sum(axis=1) > 1], axis=1)
            repeats = ((mixed[:, 1:] == mixed[:, :-1]) & (mixed[:, 1:] >= 0)).any(axis=1)
            if sums.is_beyond_chance(~repeats) and self._is_new(names):
                rankings.append(names)
        return rankings

    def _runs_without_repeats(self) -> list[list[tuple[str, Ints]]]:
        """Return the candidates for rankings: each question's name, and its answers by row."""
        runs, vocabulary = [list[tuple[str, Ints]]()], dict[str, int]()
        for place, question in enumerate(self._survey.questions):
            keys = question.answers.keys
            is_choice = question.scale.kind in ("nominal", "ordinal")
            if not is_choice or len(keys) < LEAST_RANKED_ANSWERS:
                runs.append([])
                continue
            shared = np.array([*(vocabulary.setdefault(key, len(vocabulary)) for key in keys), -1])
            own = shared[self._answers(place)]
            differs = (_never_same(own, column) for _, column in reversed(runs[-1]))
            if len(runs[-1]) == MOST_RANKED or not all(differs):
                runs.append([])
            runs[-1].append((question.name, own))
        return [run for run in runs if len(run) > 1]

    @cached_property
    def sums(self) -> list[tuple[str, str]]:
        """The two sides of each exact sum. Rankings are left out, as their ranks always add up."""
        names, numbers = self._numbers
        kept = [place for place, name in enumerate(names) if name not in self._ranked]
        names = [names[place] for place in kept]
        exact = sums.find(numbers[:, kept].clip(-LARGEST, LARGEST))
        return [own.sides(names) for own in exact if self._is_new([names[c] for c in own.columns])]

    @cached_property
    def means(self) -> list[str]:
        """The rule of each column that is the mean of a run of others, as far as it is rounded."""
        names, numbers = self._numbers
        return [
            own.rule(names)
            for own in means.find(numbers.clip(-LARGEST, LARGEST))
            if self._is_new([names[c] for c in (*own.parts, own.column)])
        ]

    @cached_property
    def recodes(self) -> list[recodes.Recode]:
        """The questions that follow from one other."""
        book, columns = self._survey.codebook, []
        for place, question in enumerate(self._survey.questions):
            kind, spec = question.scale.kind, book.questions[question.name]
            if kind in ("nominal", "ordinal", "numeric") and not spec.derived:
                cells, is_sized = self._answers(place), kind != "nominal"
                columns.append(
                    recodes.SoundAnswers(question.name, question.answers, cells, is_sized)
                )
        equations = [*map(" = ".join, self.sums), *self.means]
        related = [{*parsing.condition(rule).questions} for rule in equations]
        related += [self._ranked, *map(set, book.linked)]
        return [
            own
            for own in (recodes.find(columns) if columns else ())
            if self._is_new(pair := [own.name, own.source])
            and not any(group.issuperset(pair) for group in related)
        ]

    @cached_property
    def _ranked(self) -> set[str]:
        """The questions of every ranking, found or declared."""
        return set[str]().union(*self.rankings, *(self._survey.codebook.rankings or ()))

    def orderings(self) -> list[str]:
        """Return the pairs of numbers in which one is never larger, with no third between."""
        names, numbers = self._numbers
        kinds = [self._survey[name].scale.kind for name in names]
        places = [place for place, kind in enumerate(kinds) if kind != "nominal"][:MOST_ORDERED]
        below = np.zeros((len(names),) * 2, bool)
        for a, b in permutations(places, 2):
            if not (numbers[:100, a] > numbers[:100, b]).any():
                pair = numbers[:, [a, b]][~np.isnan(numbers[:, [a, b]]).any(axis=1)]
                holds = (pair[:, 0] <= pair[:, 1]).all() and (pair[:, 0] < pair[:, 1]).any()
                below[a, b] = holds and sums.is_beyond_chance(np.less_equal(*sums.shuffled(pair).T))
        direct = zip(*np.nonzero(below & ~(below @ below)), strict=True)
        pairs = ((names[a], names[b]) for a, b in direct)
        return [f"{quoted(a)} <= {quoted(b)}" for a, b in pairs if self._is_new([a, b])]

    def panel(self, table: Table) -> Panel | None:
        """Find a column of persons and one of waves, if some answers never vary within a person."""
        whole = {n: c for n in table.positions if not (c := table.text(n)).has_nulls()}
        counts, rows = {name: cells.n_unique() for name, cells in whole.items()}, len(self._survey)
        waves = [name for name in whole if 1 < counts[name] <= MOST_WAVES]
        for person in sorted(whole, key=lambda name: -counts[name]):
            if not max(rows / MOST_WAVES, LEAST_REPEATS) <= counts[person] <= rows - LEAST_REPEATS:
                continue
            for wave in sorted(waves, key=counts.__getitem__):
                is_possible = wave != person and rows <= counts[person] * counts[wave] <= 5 * rows
                if is_possible and (whole[person] + "\0" + whole[wave]).n_unique() == rows:
                    persons = spelling.keys(whole[person]).rank("dense").to_numpy()
                    constant = tuple(self._constants(persons[self._survey.file_rows], person))
                    return Panel(person=person, wave=wave, constant=constant) if constant else None
        return None

    def _constants(self, persons: Ints, person: str) -> Iterator[str]:
        order = np.argsort(persons, kind="stable")
        for place, question in enumerate(self._survey.questions):
            rows = order[self._answers(place)[order] >= 0]
            own, again = self._answers(place)[rows], np.diff(persons[rows]) == 0
            real, mixed = (np.diff(column)[again] == 0 for column in (own, sums.shuffled(own)))
            if question.name != person and real.all() and sums.is_beyond_chance(mixed):
                yield question.name

    @cached_property
    def _numbers(self) -> tuple[list[str], Floats]:
        """The questions that hold several numbers, and those by row."""
        columns = {}
        for place, question in enumerate(self._survey.questions):
            if question.scale.kind != "multi" and np.isfinite(question.answers.numbers).sum() > 1:
                columns[question.name] = np.r_[question.answers.numbers, np.nan][
                    self._answers(place)
                ]
        return list(columns), np.array([*columns.values()]).reshape(-1, len(self._survey)).T

    def _answers(self, place: int) -> Ints:
        """Return a question's sound answers where it applies, and -1 elsewhere."""
        levels, width = self._survey.routed[:, place], self._survey.questions[place].width
        return np.where((levels >= 0) & (levels < width), self._survey.cells[:, place], -1)

    def _is_new(self, names: Sequence[str]) -> bool:
        return not any(stated.issuperset(names) for stated in self._stated)


def _never_same(first: Ints, second: Ints) -> bool:
    both = (first >= 0) & (second >= 0)
    if not both.any() or (first == second)[both].any():
        return False
    ours, theirs = (set(np.unique(own[own >= 0]).tolist()) for own in (first, second))
    return len(ours & theirs) > LEAST_SHARED * len(ours | theirs)

"""Read one question's cells into distinct answers, gaps and skips."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from jaccal.similarity.responses import GAP, NOT_APPLICABLE
from jaccal.survey import lore, spelling
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.codes import gap_and_skip_codes
from jaccal.survey.table import Table
from jaccal.system.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from jaccal.survey.kinds.choice import Choice

JOINER = "\x1f"  # Between the options in the key of a multi-select answer.

Spelling = tuple[str | None, ...]  # One row's cells, in each column of a question.


class Reading(NamedTuple):
    """What a spelling means."""

    key: str
    text: str
    is_skip: bool
    is_gap: bool


@dataclass(frozen=True)
class Answers:
    """The distinct answers that a table gives to one question."""

    keys: Annotated[tuple[str, ...], "keys"]
    texts: Annotated[tuple[str, ...], "texts"]  # For flags and reports.
    cells: Annotated[
        tuple[tuple[str | None, ...], ...], "spellings"
    ]  # The commonest spelling, for each of its columns.
    counts: Annotated[Ints, "counts"]

    @cached_property
    def numbers(self) -> Floats:
        """Each answer as a quantity, or NaN."""
        return np.array([spelling.number_of(key) for key in self.keys], float)

    @property
    def held(self) -> "Answers":
        """Those that somebody still gives."""
        return self.keeping(self.counts > 0)

    def keeping(self, chosen: Bools) -> "Answers":
        """Return some of the answers."""
        if chosen.all():
            return self
        keys, texts = (tuple(compress(found, chosen)) for found in (self.keys, self.texts))
        return Answers(keys, texts, tuple(compress(self.cells, chosen)), self.counts[chosen])


def choices_of(key: str) -> frozenset[str]:
    """Return the options in a multi-select answer's key."""
    return frozenset(filter(None, key.split(JOINER)))


def option_names(name: str, spec: QuestionSpec) -> list[str]:
    """Name the options of a multi-select that has a column for each."""
    columns = spec.columns or ()
    if spec.levels and len(spec.levels) == len(columns):
        return list(spec.levels)
    marked = (re.search(r"(?s)\(choice=(.*)\)$", column) for column in columns)
    return [
        mark[1] if mark else c.removeprefix(name).lstrip("_./: [").removesuffix("]") or c
        for c, mark in zip(columns, marked, strict=True)
    ]


def read_answers(table: Table, name: str, book: Codebook, kind: "Choice") -> tuple[Answers, Ints]:
    """Return the answers, and for each row the number of its answer, GAP or NOT_APPLICABLE."""
    spec = book.questions[name]
    members = spec.members(name)
    spellings, by_row = _spellings(table, members)
    counts = np.bincount(by_row, minlength=len(spellings)).tolist()
    gaps, skips = (
        table.column(members[0]).with_labelled(c) for c in gap_and_skip_codes(spec, book)
    )
    nothing = {"", *(key for key in gaps if key in lore.PLACEHOLDERS)}
    blanks = [
        place
        for place, cells in enumerate(spellings if spec.blank else ())
        if nothing.issuperset(spelling.key_of(cell or "") for cell in cells)
    ]
    for place in blanks if spec.blank == "zero" else ():
        spellings[place] = ("0",)
    read = kind.read(name, spec, spellings, (gaps, skips), table.decimal_comma)
    for place in blanks if spec.blank == "skip" else ():
        read[place] = read[place]._replace(is_skip=True)

    def commonest_first(place: int) -> tuple[int, int, list[str]]:
        return -counts[place], len(read[place].text), [cell or "" for cell in spellings[place]]

    meanings = np.array([NOT_APPLICABLE if found.is_skip else GAP for found in read], np.int32)
    by_key = defaultdict[str, list[int]](list)
    for place in sorted(range(len(read)), key=commonest_first):
        if not (read[place].is_skip or read[place].is_gap):
            by_key[read[place].key].append(place)
    keys = kind.order(list(by_key), spec, table.column(name))
    for number, key in enumerate(keys):
        meanings[by_key[key]] = number
    answers = Answers(
        tuple(keys),
        tuple(read[by_key[key][0]].text for key in keys),
        tuple(spellings[by_key[key][0]] for key in keys),
        np.array([sum(counts[place] for place in by_key[key]) for key in keys], np.int64),
    )
    numbers = meanings[by_row]
    if isinstance(spec.write_in, str):  # Whoever wrote their own answer in has no gap.
        numbers[(numbers == GAP) & table.text(spec.write_in).is_not_null().to_numpy()] = (
            NOT_APPLICABLE
        )
    return answers, numbers


def _spellings(table: Table, columns: tuple[str, ...]) -> tuple[list[Spelling], Ints]:
    """Return the distinct rows of some columns, and the place of each row's among them."""
    distinct, by_row = spelling.factorised(table.text(columns[0]))
    found: list[Spelling] = [(cell,) for cell in distinct]
    for name in columns[1:]:
        distinct, own = spelling.factorised(table.text(name))
        pairs, by_row = np.unique(by_row * np.int64(len(distinct)) + own, return_inverse=True)
        found = [(*found[p // len(distinct)], distinct[p % len(distinct)]) for p in pairs.tolist()]
    return found, by_row

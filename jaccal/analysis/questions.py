"""Pool a file's questions, read as its codebook and the guesses say: for `jaccal pool`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis import estimates, rubin
from jaccal.analysis.copies import Columns, Copies, Groups, need
from jaccal.codebook import sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.errors import InputError, brief, some
from jaccal.formats import spss, stata
from jaccal.formats.variables import name_under
from jaccal.inference.guess import complete
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey import spelling, words
from jaccal.survey.answers import option_names
from jaccal.survey.kinds import KINDS
from jaccal.survey.matching import Matcher
from jaccal.survey.reading import read_answers
from jaccal.survey.table import Table

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Pooled:
    """The estimates, and what their reader should know."""

    estimates: pl.DataFrame
    imputations: int
    design: Columns
    warnings: list[str]


def pool_questions(
    table: Table, names: Sequence[str], book: Codebook, by: str | None, *, as_means: bool
) -> Pooled:
    """Give each number its mean, and each other question its levels' shares."""
    design = _design(table, book)
    copies = Copies(table, design)
    parts = []
    warnings: list[str] = []
    asked = {name: _Question(table, book, name) for name in [*names, *filter(None, [by])]}
    groups = Groups(list(asked[by].texts), asked[by].codes) if by else Groups.of(table, None)
    for name in dict.fromkeys(names):
        question = asked[name]
        if as_means or question.kind.is_quantity:
            numbers, left_out = question.numbers()
            own = estimates.means(copies, numbers, groups, CONFIDENCE)
            warnings += question.mean_warnings(name, left_out)
        else:
            own = estimates.shares(copies, question.codes, *question.levels(), groups, CONFIDENCE)
        parts.append(own.insert_column(0, pl.lit(name).alias("question")))
    pooled = pl.concat(parts)
    if pooled["estimate"].has_nulls():
        warnings.append("A group that is empty in some imputation has no estimate.")
    warnings += filter(None, [rubin.advice_on(pooled, len(copies.rows))])
    return Pooled(pooled, len(copies.rows), design, warnings)


def pool_one(table: Table, name: str, answer: str | None, book: Codebook, by: str | None) -> Pooled:
    """Pool a question's mean, or the share of an `answer`, by its key. With `by`, differences."""
    design, question = _design(table, book), _Question(table, book, name)
    copies, warnings = Copies(table, design), []
    if answer is None:
        numbers, left_out = question.numbers()
        warnings = list(question.mean_warnings(name, left_out))
    else:
        numbers = question.indicator(answer)
    if by:
        groups = _Question(table, book, by)
        pooled = copies.differences(numbers, Groups(list(groups.texts), groups.codes), CONFIDENCE)
    else:
        pooled = estimates.means(copies, numbers, Groups.of(table, None), CONFIDENCE).drop("level")
        pooled = pooled.with_columns(pl.col("lower", "upper").clip(0, 1)) if answer else pooled
    return Pooled(pooled, len(copies.rows), design, warnings)


def _design(table: Table, book: Codebook) -> Columns:
    return Columns(**{key: _column(table, book, name) for key, name in book.design.items()})


class _Question:
    """One question's answers in all the copies. A gap or a skip has a negative code."""

    def __init__(self, table: Table, book: Codebook, wanted: str) -> None:
        name = _column(table, book, wanted)
        spec = book.questions.get(wanted) or next(
            (s for s in book.questions.values() if s.name == name), QuestionSpec()
        )
        spec = sections.applied(book, wanted, spec, spec.members(wanted), ())
        own = {key: getattr(spec, key) for key in _READING if getattr(spec, key) is not None}
        own |= _coded_ticks(table, wanted, spec)
        members = [need(table, column) for column in QuestionSpec(**own).members(name)]
        lists = {key: getattr(book, key) for key in ("missing", "not_applicable")}
        lists = {key: codes for key, codes in lists.items() if codes}
        alone = Codebook(id=(), questions={name: QuestionSpec(**own, impute=True)}, **lists)
        part = table.rearranged(table.entry(column) for column in members)
        whole = complete(part, alone).codebook
        self._name, self._spec, self._column = name, whole.questions[name], table.column(members[0])
        if self._spec.kind == "ignore":
            raise InputError(f"{wanted!r} is no question: the codebook ignores it.")
        self.kind = KINDS[str(self._spec.kind)]
        self._answers, self.codes = read_answers(part, name, whole, self.kind)

    def mean_warnings(self, name: str, left_out: list[str]) -> Iterator[str]:
        """Say what a reader of its mean should know, under the name that they asked for."""
        if left_out:
            yield f"The mean of {name!r} leaves out {some(left_out)}."
        if scored := self.scored_levels:
            ends = f"1 for {brief(scored[0])!r} to {len(scored)} for {brief(scored[-1])!r}"
            yield f"The mean of {name!r} counts its levels from {ends}."
        is_nominal = self._spec.kind == "nominal" or self._column.measure == "nominal"
        if is_nominal and len(self._answers.keys) > 2:
            yield f"The numbers of {name!r} seem to be codes, whose mean says nothing."

    @property
    def scored_levels(self) -> tuple[str, ...]:
        """The levels of a scale that is written in words. They count from 1, as in a coded file."""
        is_worded = self._spec.kind == "ordinal" and np.isnan(self._answers.numbers).all()
        aside = self._spec.off_scale or [*filter(words.is_off_scale, self._spec.levels or ())]
        return tuple(level for level in self._spec.levels or () if is_worded and level not in aside)

    @property
    def texts(self) -> Iterator[str]:
        """Its answers, as their labels."""
        return (self._column.value_labels.get(text, text.strip()) for text in self._answers.texts)

    def levels(self) -> tuple[Bools, list[str]]:
        """Return which levels each answer counts in, and their names. A set counts in each tick."""
        keys = self._answers.keys
        if self._spec.kind != "multi":
            return np.eye(len(keys), dtype=bool), list(self.texts)
        shown = list(self._spec.levels or option_names(self._name, self._spec))
        shown = shown or sorted({part for key in keys for part in self.kind.parts(key)})
        options = spelling.keys_of(shown)
        ticked = [[option in self.kind.parts(key) for option in options] for key in keys]
        return np.array(ticked, bool).reshape(len(keys), len(shown)), shown

    def indicator(self, key: str) -> Floats:
        """Return 1 for each row that gave an answer, 0 for any other answer, and NaN for none."""
        return np.asarray(
            np.r_[[own == key for own in self._answers.keys], np.nan][self.codes.clip(-1)]
        )

    def numbers(self) -> tuple[Floats, list[str]]:
        """Return each row's number, and the answers that are words or codes."""
        answers, numbers = self._answers, self._answers.numbers
        if scores := {key: n for n, key in enumerate(spelling.keys_of(self.scored_levels), 1)}:
            numbers = np.array([scores.get(key, np.nan) for key in answers.keys])
        is_kept = Matcher(self.kind, answers, self._column).sound(self._name, self._spec)
        aside = spelling.keys_of(self._spec.off_scale or ())
        is_aside = [
            key in aside or (self._spec.off_scale is None and words.is_off_scale(text))
            for key, text in zip(answers.keys, self.texts, strict=True)
        ]
        is_kept &= ~np.isnan(numbers) & ~np.array(is_aside, bool)
        if not is_kept.any():
            raise InputError(
                f"{self._name!r} holds no numbers, so it has no mean. If it is a scale, give a "
                'codebook that has its `levels` in order, and kind = "ordinal".'
            )
        by_answer = np.r_[np.where(is_kept, numbers, np.nan), np.nan]
        left_out = [repr(brief(text)) for text in compress(self.texts, ~is_kept)]
        return by_answer[self.codes.clip(-1)], left_out


_READING = (
    "kind",
    "levels",
    "off_scale",
    "valid",
    "missing",
    "not_applicable",
    "separator",
    "columns",
    "unticked",
    "none_ticked",
)


def _coded_ticks(table: Table, name: str, spec: QuestionSpec) -> dict[str, Any]:
    """Say how to read a multi-select, if `--coded` has given each of its options a column."""
    options = tuple(spec.levels or option_names(name, spec))
    stem, book = spec.name or name, Codebook()
    columns = tuple(_column(table, book, f"{stem}_{n + 1}") for n in range(len(options)))
    has_own = set(spec.members(name)) <= set(table.positions)
    if spec.kind != "multi" or has_own or not columns or not set(columns) <= set(table.positions):
        return {}
    return {"levels": options, "columns": columns, "separator": None, "unticked": ("0",)}


def _column(table: Table, book: Codebook, name: str) -> str:
    """Return a question's column, which `--coded` or the file's format may have renamed."""
    own = [name, book.questions.get(name, QuestionSpec()).name or name]
    mended = [name_under(program.RULES, n) for program in (spss, stata) for n in own]
    return next((n for n in (*own, *mended) if n in table.positions), name)

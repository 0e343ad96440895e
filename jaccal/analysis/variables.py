"""One question in all the copies: the rows that it gives a table, and the groups that it makes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from jaccal.codebook.codebook import Nets, QuestionSpec
from jaccal.errors import InputError, brief, some
from jaccal.inference.scales import quantities
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import patterns, spelling, words
from jaccal.survey.answers import option_names
from jaccal.survey.question import Question
from jaccal.survey.table import Column
from jaccal.weighting import nets

MOST_PERIODS = 13  # A date is grouped by the shortest period that gives no more.


@dataclass(frozen=True)
class Groups:
    """Sets of respondents, which may overlap, or what is measured of each respondent."""

    labels: list[str | None]
    answers: Ints  # By row: the number of its answer, or a negative one.
    values: Bools | Floats  # By answer and label.

    @classmethod
    def distinct(cls, labels: list[str | None], answers: Ints) -> "Groups":
        """Make a group of each answer."""
        return cls(labels, answers, np.eye(len(labels), dtype=bool))

    def by_row(self, chosen: slice = slice(None)) -> Bools:
        """Return who is in some of the groups."""
        own = self.values[:, chosen] > 0
        return np.asarray(np.vstack([own, np.zeros(own.shape[1], bool)])[self.answers.clip(-1)])

    def held(self, rows: Bools | Ints | slice = slice(None)) -> "Groups":
        """Return the groups that some of the `rows` are in."""
        given = np.unique(self.answers[rows])
        is_held = np.asarray(self.values[given[given >= 0]].any(axis=0))
        return Groups(list(compress(self.labels, is_held)), self.answers, self.values[:, is_held])


@dataclass(frozen=True)
class Variable:
    """A question as a file has it. A gap, a skip and an answer against the routing are none."""

    question: Question
    spec: QuestionSpec
    columns: list[Column]
    answers: Ints  # By row of the file.
    nets: Nets
    targets: list[str]

    @property
    def name(self) -> str:
        """Its name in the codebook."""
        return self.question.name

    @cached_property
    def texts(self) -> list[str]:
        """Its answers, as their labels."""
        own = self.question
        return [own.value_labels.get(text, text.strip()) for text in own.answers.texts]

    def levels(self) -> Groups:
        """Return the ticked options, or else the answers and the listed levels that nobody gave."""
        question, spec = self.question, self.spec
        if spec.kind == "multi":
            parts = [question.kind.parts(key) for key in question.answers.keys]
            shown = list(spec.levels or option_names(self.name, spec))
            shown = shown or sorted(frozenset().union(*parts))
            ticked = [[option in own for option in spelling.keys_of(shown)] for own in parts]
            values = np.array(ticked, bool).reshape(len(parts), len(shown))
            return Groups([*self._option_labels(shown)], self.answers, values)
        codes = {spelling.key_of(label): code for code, label in question.value_labels.items()}
        listed = spelling.by_key([codes.get(spelling.key_of(t), t) for t in spec.levels or ()])
        labels = {key: question.value_labels.get(text, text) for key, text in listed.items()}
        labels |= zip(question.answers.keys, self.texts, strict=True)
        values = np.array(question.answers.keys, object)[:, None] == np.array([*labels], object)
        return Groups([*labels.values()], self.answers, values)

    def netted(self) -> Groups:
        """Return its nets."""
        nets.check(self.question, self.spec, self.nets)
        return Groups(
            [*self.nets], self.answers, nets.members(self.question, [*self.nets], self.nets)
        )

    def groups(self) -> Groups:
        """Return its groups for `by`: nets that take in every answer, bands, periods or levels."""
        netted, is_date = self.netted(), self.spec.kind == "date"
        is_number = self.question.kind.is_quantity
        is_whole = netted.values[self.question.is_sound].any(axis=1).all()
        if self.nets and (is_whole or is_number or is_date):
            return netted.held()
        if is_number and self.targets:
            bands = nets.members(self.question, self.targets, self.nets)
            return Groups([*self.targets], self.answers, bands).held()
        return (self._periods() if is_date else self.levels()).held()

    def mean(self) -> Groups:
        """Return each answer's number. Those that are words or codes count as no answer."""
        if np.isnan(self._numbers).all():
            raise InputError(
                f"{self.name!r} holds no numbers, so it has no mean. If it is a scale, give a "
                'codebook that has its `levels` in order, and kind = "ordinal".'
            )
        is_left_out = np.r_[np.isnan(self._numbers), True][self.answers.clip(-1)]
        numbers = np.nan_to_num(self._numbers)[:, None]
        return Groups([None], np.where(is_left_out, -1, self.answers), numbers)

    @property
    def has_mean(self) -> bool:
        """Whether it is a number, or a scale whose steps are not bands of some quantity."""
        on_scale = list(compress(self.texts, ~np.isnan(self._numbers)))
        if self.question.kind.is_quantity or not on_scale:
            return bool(on_scale)
        worded = [text for text in on_scale if np.isnan(spelling.number_of(text))]
        is_banded = worded == on_scale and quantities.of_labels([*map(words.folded, on_scale)])
        return self.spec.kind == "ordinal" and not is_banded

    def about_the_mean(self, subject: str) -> Iterator[str]:
        """Say what a reader of its mean should know."""
        if left_out := [
            repr(brief(text)) for text in compress(self.texts, np.isnan(self._numbers))
        ]:
            yield f"{subject} leaves out {some(left_out)}."
        if scored := self._scored_levels:
            ends = f"1 for {brief(scored[0])!r} to {len(scored)} for {brief(scored[-1])!r}"
            yield f"{subject} counts its levels from {ends}."
        is_nominal = self.spec.kind == "nominal" or self.columns[0].measure == "nominal"
        if is_nominal and len(self.texts) > 2 and not self.has_mean:
            yield f"The numbers of {self.name!r} seem to be codes, whose mean says nothing."

    def ticks(self) -> Groups | None:
        """Return who ticked it, if it is one box: it holds 1, or a 0 that means "no"."""
        keys, labels = self.question.answers.keys, self.question.value_labels
        is_unticked = spelling.key_of(labels.get("0", "0")) in patterns.UNTICKED
        if self.spec.kind in ("nominal", "flag") and {*keys} <= {"0", "1"} and is_unticked:
            label = self.question.wording or self.name
            return Groups([label], self.answers, np.array([key == "1" for key in keys])[:, None])
        return None

    @cached_property
    def _scored_levels(self) -> tuple[str, ...]:
        """The levels of a scale that is written in words. They count from 1, as in a coded file."""
        spec = self.spec
        is_worded = spec.kind == "ordinal" and np.isnan(self.question.answers.numbers).all()
        aside = spec.off_scale or [*filter(words.is_off_scale, spec.levels or ())]
        return tuple(level for level in spec.levels or () if is_worded and level not in aside)

    @cached_property
    def _numbers(self) -> Floats:
        """By answer, or NaN."""
        keys, numbers = self.question.answers.keys, self.question.answers.numbers
        if scores := {key: n for n, key in enumerate(spelling.keys_of(self._scored_levels), 1)}:
            numbers = np.array([scores.get(key, np.nan) for key in keys])
        aside = self.question.column.keys_named(self.spec.off_scale)
        is_aside = [
            key in aside or (self.spec.off_scale is None and words.is_off_scale(text))
            for key, text in zip(keys, self.texts, strict=True)
        ]
        return np.where(self.question.is_sound & ~np.array(is_aside, bool), numbers, np.nan)

    def _option_labels(self, shown: list[str]) -> list[str]:
        """Call boxes by their columns' labels, unless the codebook names the options."""
        labels = [column.label for column in self.columns]
        is_labelled = len({*labels} - {""}) == len(shown) == len(labels) and not self.spec.levels
        return told_apart(labels)[1] if is_labelled else shown

    def _periods(self) -> Groups:
        days = self.question.answers.keys
        quarters = [f"{day[:4]} Q{(int(day[5:7]) + 2) // 3}" for day in days]
        ways = [list(days), [day[:7] for day in days], quarters, [day[:4] for day in days]]
        own = next((way for way in ways if len({*way}) <= MOST_PERIODS), ways[-1])
        labels = sorted({*own})
        return Groups([*labels], self.answers, np.array(own)[:, None] == np.array(labels))


def told_apart(labels: list[str]) -> tuple[str, list[str]]:
    """Split labels such as "Pets: dog" and "Pets: cat" into what they share, and the rest."""
    for mark in (": ", " - ", "? ", " ["):
        for split, place in (str.rpartition, 0), (str.partition, 2):
            parts = [split(label, mark) for label in labels]
            shared = {part[place] for part in parts}
            if len(labels) > 1 and len(shared) == 1 and all(part[1] for part in parts):
                own = [part[2 - place].removesuffix("]" * ("[" in mark)) for part in parts]
                return shared.pop().removesuffix("]") + "?" * (mark == "? " and not place), own
    return "", labels

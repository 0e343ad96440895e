"""One question in all the copies: the rows that it gives a table, and the groups that it makes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from jaccal.codebook.codebook import Nets, QuestionSpec
from jaccal.errors import InputError, brief, some
from jaccal.inference.scales import labels as scale_labels
from jaccal.inference.scales import quantities
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import patterns, spelling, words
from jaccal.survey.answers import option_names
from jaccal.survey.question import Question
from jaccal.survey.table import Column
from jaccal.weighting import nets

MOST_PERIODS = 13  # A date is grouped by the shortest period that gives no more.
POINT = re.compile(r"[(\[]?([-−+]?\d+)(?![\d.,]|\W*(to )?\W*\d)")  # "0 - Never", but not "18-34".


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
    is_guessed: bool  # Whether its kind is.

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
        values = np.array(question.answers.keys, object)[:, None] == np.array(
            [*self._listed], object
        )
        return Groups([*self._listed.values()], self.answers, values)

    def netted(self) -> Groups:
        """Return its nets."""
        nets.check(self.question, self.spec, self.nets)
        return Groups(
            [*self.nets], self.answers, nets.members(self.question, [*self.nets], self.nets)
        )

    def bands(self) -> Groups:
        """Return the groups that have targets."""
        members = nets.members(self.question, self.targets, self.nets)
        return Groups([*self.targets], self.answers, members)

    def groups(self) -> Groups:
        """Return its groups for `by`: its nets if they will do, or bands, periods or levels."""
        netted, is_date = self.netted(), self.spec.kind == "date"
        is_number = self.question.kind.is_quantity
        is_whole = netted.values[self.question.is_sound].any(axis=1).all()
        if self.nets and (is_whole or is_date or (is_number and not self.targets)):
            return netted.held()
        if is_number and self.targets:
            return self.bands().held()
        return (self._periods() if is_date else self.levels()).held()

    def mean(self) -> Groups:
        """Return each answer's number or score. One that has neither counts as no answer."""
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
        """Whether it is a number or a rating: not bands, nor an order that only a guess gave."""
        points = [label for label, _ in self._scale.values()]
        if self.question.kind.is_quantity or not points:
            return self.question.kind.is_quantity and not np.isnan(self._numbers).all()
        if self._is_numbered:
            return self.spec.kind == "ordinal"
        is_rating = not self.is_guessed or scale_labels.ranked(points) is not None
        return is_rating and not quantities.of_labels([*map(words.folded, points)])

    def about_the_mean(self, subject: str) -> Iterator[str]:
        """Say what a reader of its mean should know."""
        left_out = [repr(brief(text)) for text in compress(self.texts, np.isnan(self._numbers))]
        if left_out:
            yield f"{subject} leaves out {some(left_out)}."
        points = list(self._scale.values())
        if any(label != f"{score:g}" for label, score in points):
            low, high = (
                f"{score:g} for {brief(label)!r}" for label, score in (points[0], points[-1])
            )
            is_coded = (
                np.isfinite(self.question.answers.numbers).any() and self.question.value_labels
            )
            yield f"{subject} counts its {'codes' if is_coded else 'levels'} from {low} to {high}."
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

    def _is_aside(self, key: str, label: str) -> bool:
        if self.spec.off_scale is None:
            return scale_labels.is_aside(label)
        return key in self.question.column.keys_named(self.spec.off_scale)

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The label of each level by its key: those that are listed, and then any other answer."""
        named = self.question.value_labels
        codes = {spelling.key_of(label): code for code, label in named.items()}
        listed = spelling.by_key([codes.get(spelling.key_of(t), t) for t in self.spec.levels or ()])
        labels = {key: named.get(text, text) for key, text in listed.items()}
        return labels | dict(zip(self.question.answers.keys, self.texts, strict=True))

    @cached_property
    def _points(self) -> dict[str, str]:
        """Those of them that are points of a scale."""
        unsound = {*compress(self.question.answers.keys, ~self.question.is_sound)}
        listed = self._listed.items() if self.spec.kind == "ordinal" else ()
        points = {
            k: label for k, label in listed if k not in unsound and not self._is_aside(k, label)
        }
        numbers = {k: label for k, label in points.items() if np.isfinite(spelling.number_of(k))}
        return points if self.spec.levels else numbers

    @cached_property
    def _stated(self) -> Floats:
        """The number that each point's label is, or starts with; else NaN."""
        labels = self._points.values()
        texts = (own[1] if (own := POINT.match(label)) else label for label in labels)
        return np.array([spelling.number_of(spelling.key_of(text)) for text in texts], float)

    @property
    def _is_numbered(self) -> bool:
        return bool(2 * np.isfinite(self._stated).sum() > len(self._stated))

    @cached_property
    def _scale(self) -> dict[str, tuple[str, float]]:
        """Each point's label and score: the number that it shows, its code, or its place from 1.

        Named ends, as in "Awful", 1, 2, "Superb", go on from the numbers between them.
        """
        places, stated = np.arange(len(self._points)) + 1.0, self._stated
        codes = np.array([*map(spelling.number_of, self._points)], float)
        is_shown = np.isfinite(stated)
        scores = codes if np.isfinite(codes).all() else places
        if len(offsets := np.unique((stated - places)[is_shown])) == 1:
            scores = places + offsets
        elif self._is_numbered and (scores != stated)[is_shown].any():
            scores = stated
        points = zip(self._points.items(), scores, strict=True)
        return {key: (label, score) for (key, label), score in points if np.isfinite(score)}

    @cached_property
    def _numbers(self) -> Floats:
        """By answer, or NaN."""
        answers = self.question.answers
        if self._scale:
            return np.array([self._scale.get(key, ("", np.nan))[1] for key in answers.keys], float)
        is_aside = np.array([*map(self._is_aside, answers.keys, self.texts)], bool)
        return np.where(self.question.is_sound & ~is_aside, answers.numbers, np.nan)

    def _option_labels(self, shown: list[str]) -> list[str]:
        """Call boxes by their columns' labels, unless the codebook names the options."""
        labels = [column.label for column in self.columns]
        is_labelled = len({*labels} - {""}) == len(shown) == len(labels) and not self.spec.levels
        named = [self.question.value_labels.get(option, option) for option in shown]
        return told_apart(labels)[1] if is_labelled else named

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

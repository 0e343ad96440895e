"""Read `--shift QUESTION=AMOUNT` and `--shift QUESTION:LEVEL=LOG_ODDS` against a survey."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from jaccal.errors import InputError, brief, some, suggest
from jaccal.hotdeck.shifts import Shift
from jaccal.runtime.arrays import Floats
from jaccal.survey import spelling
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey

MOST_LOG_ODDS = 20  # Beyond this, a level is certain or impossible anyway.


@dataclass(frozen=True)
class Assumption:
    """How those who did not answer a question differ."""

    question: str
    answer: int | None  # The one whose log-odds move. With none, the number or the scale moves.
    size: float

    @classmethod
    def read(cls, text: str, survey: Survey) -> "Assumption":
        """Refuse one that names no question or level of the survey."""
        target, size = split(text)
        # A name may hold a colon itself.
        names = [n for n in survey.numbers if target == n or target.startswith(f"{n}:")]
        name = max(names, key=len, default=target.partition(":")[0])
        level = None if target == name else target[len(name) + 1 :]
        return cls.of(survey, name, level, size)

    @classmethod
    def of(cls, survey: Survey, name: str, level: str | None, size: float) -> "Assumption":
        """Do the same with its parts."""
        if name not in survey.numbers:
            raise InputError(
                f"There is no question {name!r} to shift.{suggest(name, survey.numbers)}"
            )
        question = survey[name]
        if not question.fillable or survey.codebook.questions[name].derived:
            raise InputError(f"{name!r} is not imputed, so a shift would do nothing to it.")
        if question.scale.kind in ("multi", "date"):
            raise InputError(f"{name!r} is a multi-select or a date, which cannot be shifted.")
        if level is not None and question.kind.is_quantity:
            raise InputError(f"{name!r} is a number, so shift it by an amount and name no level.")
        if level is None and not question.kind.is_quantity and np.isnan(question.ranks).all():
            raise InputError(f"{name!r} is no number or scale, so name the level to shift.")
        return cls(name, None if level is None else _answer(survey, question, level), size)

    def in_words(self, survey: Survey) -> str:
        """Finish a sentence that begins "Those who did not answer were assumed to have"."""
        question, way = survey[self.question], "higher" if self.size >= 0 else "lower"
        if self.answer is not None:
            level, odds = (
                question.shown(self.answer),
                math.exp(min(self.size, MOST_LOG_ODDS)),
            )
            return f"{odds:.3g} times the odds of {level!r} in {self.question!r}"
        unit = " steps" if is_in_steps(question) else ""
        return f"{self.question!r} {way} by {abs(self.size):.15g}{unit}"


def split(text: str) -> tuple[str, float]:
    """Part what is to be shifted from by how much."""
    target, _, size = text.rpartition("=")
    with suppress(ValueError):
        if target.strip() and math.isfinite(float(size)):
            return target.strip(), float(size)
    raise InputError(
        f"A shift reads QUESTION=AMOUNT or QUESTION:LEVEL=LOG_ODDS, with a plain number such as "
        f"-1500.5, unlike {text!r}"
    )


def by_question(texts: Iterable[str], survey: Survey) -> dict[int, Shift]:
    """Return the adjustment of each question that is shifted."""
    assumptions = [Assumption.read(text, survey) for text in texts]
    if len({(own.question, own.answer) for own in assumptions}) < len(assumptions):
        raise InputError("Two shifts name the same question and level. Give one.")
    shifts: dict[int, Shift] = {}
    for own in filter(lambda own: own.size, assumptions):
        place, question = survey.numbers[own.question], survey[own.question]
        if question.kind.is_quantity:
            shifts[place] = Shift(own.size)
            continue
        moves, before = _moves(question, own), shifts.get(place, Shift()).moves
        shifts[place] = Shift(moves=moves if before is None else before @ moves)
    return shifts


def positions(question: Question) -> Floats:
    """Return each level's place on a scale: its number, or else its rank, counted from 1."""
    ranks = question.ranks
    return ranks - np.fmin.reduce(ranks) + 1 if is_in_steps(question) else _numbers(question)


def is_in_steps(question: Question) -> bool:
    """Whether it is a scale on which some level is a word, such as "None" or "4+"."""
    on_scale = np.isfinite(question.ranks)
    return not question.kind.is_quantity and bool(np.isnan(_numbers(question)[on_scale]).any())


def _numbers(question: Question) -> Floats:
    numbers = np.full(max(len(question.scale.levels), 1), np.nan)
    numbers[question.level_of] = question.answers.numbers
    return np.where(np.isnan(question.ranks), np.nan, numbers[: len(question.ranks)])


def _moves(question: Question, assumption: Assumption) -> Floats:
    moves = np.eye(max(question.width, 1))
    if assumption.answer is not None:
        level = question.level_of[assumption.answer]
        moves[level, level] = np.exp(np.clip(assumption.size, -MOST_LOG_ODDS, MOST_LOG_ODDS))
        return moves
    places = positions(question)
    on_scale = np.argsort(places)[: np.isfinite(places).sum()]
    for level in on_scale:  # A place between two levels is shared, so the mean moves as asked.
        moved = places[on_scale] + assumption.size
        moves[on_scale, level] = np.interp(moved, places[on_scale], on_scale == level)
    return moves


def _answer(survey: Survey, question: Question, level: str) -> int:
    answers, wanted = question.answers, spelling.key_of(level, survey.decimal_comma)
    for place, key in enumerate(answers.keys):
        label = spelling.key_of(question.shown(place))
        if wanted in (key, label) and question.level_of[place] < question.width:
            if np.count_nonzero(question.level_of == question.level_of[place]) > 1:
                raise InputError(
                    f"{level!r} shares a level of {question.name!r} with other answers."
                )
            return place
    known = some(repr(brief(name)) for name in question.level_names)
    raise InputError(f"{question.name!r} has no level {level!r}. It has {known}.")

"""Which of a question's answers a name stands for: a net, a level, or a band of numbers."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaccal.codebook import sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import Match
from jaccal.errors import InputError, suggest
from jaccal.runtime.arrays import Bools
from jaccal.survey import spelling
from jaccal.survey.matching import Matcher
from jaccal.survey.question import Question
from jaccal.weighting import bands


def declared(book: Codebook, name: str) -> dict[str, Match]:
    """Return a question's nets: its own, or else its section's."""
    spec = book.questions.get(name, QuestionSpec())
    return sections.applied(book, name, spec, spec.members(name), ()).nets or {}


def members(question: Question, names: Sequence[str], nets: Mapping[str, Match]) -> Bools:
    """Return, by answer and name, which answers each name stands for."""
    matcher = Matcher(question.kind, question.answers, question.column)
    # A labelled number is a code, whatever its size, and so is a number such as -99.
    is_coded = question.value_labels and not question.kind.is_quantity
    ranges = {} if is_coded else bands.read(name for name in names if name not in nets)
    marks = np.zeros((len(question.answers.keys), len(names)), bool)
    for place, name in enumerate(names):
        match = nets.get(name) or Match(levels=(name,))
        if name in ranges and not matcher(match).any():
            match = ranges[name]
        marks[:, place] = matcher(match) & (question.is_sound if match.is_range else True)
    return marks


def check(question: Question, spec: QuestionSpec, nets: Mapping[str, Match]) -> None:
    """Refuse a net that names a word which is no answer, as it would silently come out too low."""
    shown = [*question.answers.texts, *question.value_labels.values(), *(spec.levels or ())]
    known = {*spelling.keys_of(shown), *question.scale.options}
    known |= Matcher(question.kind, question.answers, question.column).declared(question.name, spec)
    for net, match in nets.items():
        for level in (level for part in match.walk() for level in part.levels):
            key = spelling.key_of(level)
            if key not in known and math.isnan(spelling.number_of(key)):
                raise InputError(
                    f"The net {net!r} has {level!r}, which is no answer to {question.name!r}."
                    f"{suggest(level, shown[:1000])} If nobody gave it, list it in `levels`.",
                    quotes=True,
                )

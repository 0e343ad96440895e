"""One question of an encoded survey: its answers, and their levels."""

from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.runtime.arrays import Bools, Floats, Ints, nearest
from jaccal.survey.answers import Answers
from jaccal.survey.kinds import KINDS
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.responses import GAP
from jaccal.survey.scale import UNSOUND, Scale
from jaccal.survey.table import Column


@dataclass(frozen=True)
class Question:
    """One question, as one table answers it."""

    name: str
    wording: str
    answers: Answers
    scale: Scale
    level_of: Annotated[Ints, "level_by_answer"]  # By answer.
    # The levels of the fitted table. Any beyond are unsound, or new in this wave.
    width: Annotated[int, "fitted_levels"]
    fillable: bool
    value_labels: dict[str, str] = field(default_factory=dict)

    @property
    def column(self) -> Column:
        """Its name and value labels, which is all that rules need of its column."""
        return Column(self.name, value_labels=self.value_labels)

    @property
    def is_sound(self) -> Bools:
        """Whether each answer is one that its codebook allows."""
        by_level = np.array([level.group != UNSOUND for level in self.scale.levels], bool)
        return by_level[self.level_of]

    def shown(self, answer: int) -> str:
        """Return an answer's label, or else its text."""
        return self.value_labels.get(text := self.answers.texts[answer], text)

    def with_answers(
        self, texts: list[str], wave: "Question", spec: QuestionSpec, decimal_comma: bool
    ) -> "Question":
        """Add answers that no donor gives. Each has the nearest one's level, or else is a gap."""
        spelt = (q.answers for q in (wave, self))
        known = {t: (k, c) for a in spelt for t, k, c in zip(a.texts, a.keys, a.cells, strict=True)}
        added = (
            known.get(text) or self.kind.written(self.name, spec, self.answers, text, decimal_comma)
            for text in texts
        )
        keys, cells = zip(*added, strict=True)
        old, counts = self.answers, np.r_[self.answers.counts, np.zeros(len(texts), int)]
        answers = Answers((*old.keys, *keys), (*old.texts, *texts), (*old.cells, *cells), counts)
        same = dict(zip(old.keys, self.level_of.tolist(), strict=True))
        levels = np.array([same.get(key, GAP) for key in keys])
        numbers = answers.numbers[len(old.keys) :]
        sized = np.flatnonzero(np.isfinite(old.numbers) & self.is_sound)
        if self.kind.is_quantity and len(sized):  # Its answers are in the order of their numbers.
            near = self.level_of[sized[nearest(old.numbers[sized], numbers)]]
            levels = np.where(np.isnan(numbers), levels, near)
        return replace(self, answers=answers, level_of=np.r_[self.level_of, levels])

    @property
    def kind(self) -> Choice:
        """How its answers are read and grouped."""
        return KINDS[self.scale.kind]

    @property
    def ranks(self) -> Floats:
        """Each fitted level's place in the question's scale, or NaN if it has none."""
        ranks = [self.scale.ranks.get(level.group, np.nan) for level in self.scale.levels]
        return np.array(ranks[: self.width] or [np.nan], float)

    @property
    def level_names(self) -> list[str]:
        """The names of the fitted levels."""
        return [level.name for level in self.scale.levels[: self.width]] or ["(no answer)"]

"""A single choice among answers. Every other kind of question says only where it differs."""

from collections.abc import Iterator

import numpy as np

from jaccal.survey import spelling
from jaccal.survey.answers import Answers, Reading, Spelling
from jaccal.survey.codebook import QuestionSpec
from jaccal.survey.scale import RARE, Scale
from jaccal.survey.table import Column
from jaccal.system.arrays import Floats, Ints


class Choice:
    """Each answer is a level, until there are so many that the rarest share one."""

    is_quantity = False  # Whether answers are amounts, of which any later wave has new ones.
    is_asked = True  # If not, its gaps are never filled.

    def read(
        self,
        name: str,
        spec: QuestionSpec,
        spellings: list[Spelling],
        codes: tuple[list[str], list[str]],
        decimal_comma: bool,
    ) -> list[Reading]:
        """Say what each distinct row of its cells means. `codes` are those of gaps and skips."""
        (gaps, skips), texts = codes, [cell or "" for cell, *_ in spellings]
        keyed = ((spelling.key_of(text, decimal_comma), text) for text in texts)
        return [
            Reading(key, text, bool(text) and key in skips, not text or key in gaps)
            for key, text in keyed
        ]

    def written(
        self, name: str, spec: QuestionSpec, others: Answers, text: str, decimal_comma: bool
    ) -> tuple[str, Spelling]:
        """Return the key and the cells of an answer that is known only by its text."""
        return spelling.key_of(text, decimal_comma), (text,)

    def order(self, keys: list[str], spec: QuestionSpec, column: Column) -> list[str]:
        """Put declared levels first, in their order, and the rest in natural order."""
        rank = {
            code: place
            for place, key in enumerate(spelling.keys_of(spec.levels or ()))
            for code in column.with_labelled([key])
        }
        return sorted(keys, key=lambda key: (rank.get(key, len(rank)), spelling.natural(key)))

    def parts(self, key: str) -> frozenset[str]:
        """Return what an answer is made of: that is what a codebook's levels and rules name."""
        return frozenset([key])

    def sizes(self, answers: Answers) -> Floats:
        """Return what a condition's range is compared with."""
        return answers.numbers

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Choose the answers that keep a level of their own."""
        commonest = np.argsort(-answers.counts, kind="stable")[:most_levels]
        own = tuple(answers.keys[answer] for answer in commonest)
        return Scale(str(spec.kind), own, len(answers.keys) > most_levels)

    def groups(self, scale: Scale, answers: Answers) -> list[str]:
        """Name the group of each answer. Those of one group share a level."""
        own = set(scale.own)
        return [RARE if scale.lumps and key not in own else key for key in answers.keys]

    def group_name(self, group: str, members: Ints, answers: Answers) -> str:
        """Name a level of several answers."""
        if group == RARE:
            return f"({len(members):,} rare answers)"
        return f"{answers.texts[members[0]].strip()} to {answers.texts[members[-1]].strip()}"

    def tally(self, scale: Scale, answers: Answers) -> dict[str, tuple[str, int]]:
        """Return the text and the count of whatever a later wave should still have, by its key."""
        counted = zip(answers.texts, answers.counts.tolist(), strict=True)
        return {} if scale.lumps else dict(zip(answers.keys, counted, strict=True))

    def odd(self, spec: QuestionSpec, scale: Scale, answers: Answers) -> Iterator[tuple[int, str]]:
        """Yield each answer that is usable, yet unlike what the user declared, with how it is."""
        yield from ()

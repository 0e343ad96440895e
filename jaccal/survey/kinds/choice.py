"""A single choice among answers. Every other kind of question says only where it differs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.errors import some
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.answers import Answers, Reading, Spelling
from jaccal.survey.scale import RARE, UNSOUND, Level, Scale
from jaccal.survey.table import Column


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
        gaps, skips = codes
        texts = [cell or "" for cell, *_ in spellings]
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

    def assign(
        self, scale: Scale, groups: list[str], marks: Bools, answers: Answers, column: Column
    ) -> tuple[Scale, Ints]:
        """Return the scale with any levels that this table adds, and each answer's level.

        Answers come with their groups, and their marks by test. Unsound levels come last.
        """
        places = {(level.group, level.marks): place for place, level in enumerate(scale.levels)}
        fitted, identities = len(places), list(zip(groups, map(tuple, marks.tolist()), strict=True))
        for identity in sorted(identities, key=lambda identity: identity[0] == UNSOUND):
            places.setdefault(identity, len(places))
        level_of = np.array([places[identity] for identity in identities], np.int64)
        added = []
        for (group, marked), place in list(places.items())[fitted:]:
            members = np.flatnonzero(level_of == place)
            name = answers.texts[members[0]].strip()
            if group == UNSOUND:
                name = f"({some((answers.texts[m].strip() for m in members), 3)})"
            elif len(members) > 1:
                name = self.group_name(group, members, answers)
            elif column.value_labels.get(name, name) not in ("", name):
                name = f"{name} ({column.value_labels[name]})"
            added.append(Level(group, marked, name))
        return replace(scale, levels=(*scale.levels, *added)), level_of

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
        """Yield each answer that is usable but unlike what the user declared, with the reason."""
        yield from ()

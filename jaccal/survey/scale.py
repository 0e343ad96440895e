"""From a question's answers to a bounded number of levels, and to its bits for the similarity.

Each kind of question groups its answers in its own way. A group is split wherever a rule tells its
answers apart, so rules need only know levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np

from jaccal.survey import spelling
from jaccal.survey.answers import Answers, choices_of, with_labelled
from jaccal.survey.codebook import Match
from jaccal.survey.table import Column
from jaccal.system.arrays import Bools, Ints

if TYPE_CHECKING:
    from jaccal.survey.kinds.choice import Choice

RARE = "\0rare"


@dataclass(frozen=True)
class Level:
    """Answers that models and rules treat alike."""

    group: Annotated[str, "group"]
    marks: Annotated[tuple[bool, ...], "marks"]  # Whether each of the rules' tests of it holds.
    name: Annotated[str, "name"]


@dataclass(frozen=True)
class Scale:
    """A question's coding. It is fitted to the first table and kept for later waves."""

    kind: Annotated[str, "kind"]
    own: Annotated[tuple[str, ...], "answers_with_a_level"]
    lumps: Annotated[bool, "rare_share_a_level"]
    edges: Annotated[tuple[float, ...], "band_edges"] = ()  # Where each band but the first starts.
    options: Annotated[tuple[str, ...], "options"] = ()  # The keys of the ticks.
    tick_weight: Annotated[float, "tick_weight"] = 0.0
    levels: Annotated[tuple[Level, ...], "levels"] = ()
    ranks: Annotated[dict[str, int], "ranks"] = field(default_factory=dict)  # By ordered group.

    def assign(
        self, kind: "Choice", answers: Answers, matches: list[Match], column: Column
    ) -> tuple["Scale", Ints]:
        """Return the scale with any levels that this table adds, and each answer's level."""
        places = {(level.group, level.marks): place for place, level in enumerate(self.levels)}
        fitted, marks = len(places), _marks(kind, answers, matches, column).tolist()
        identities = zip(kind.groups(self, answers), map(tuple, marks), strict=True)
        level_of = np.array([places.setdefault(key, len(places)) for key in identities], np.int64)
        added = []
        for (group, marked), place in list(places.items())[fitted:]:
            members = np.flatnonzero(level_of == place)
            name = answers.texts[members[0]].strip()
            if len(members) > 1:
                name = kind.group_name(group, members, answers)
            elif column.value_labels.get(name, name) not in ("", name):
                name = f"{name} ({column.value_labels[name]})"
            added.append(Level(group, marked, name))
        return replace(self, levels=(*self.levels, *added)), level_of

    def ticks(self, keys: Sequence[str]) -> Bools:
        """Return, by answer and option, what is ticked."""
        ticks = [[option in chosen for option in self.options] for chosen in map(choices_of, keys)]
        return np.array(ticks, bool).reshape(len(keys), len(self.options))


def _marks(kind: "Choice", answers: Answers, matches: list[Match], column: Column) -> Bools:
    """Return, by answer and match, whether the answer matches."""
    marks = np.zeros((len(answers.keys), len(matches)), bool)
    for place, match in enumerate(matches):
        named = set(with_labelled(column, spelling.keys_of(match.levels)))
        marks[:, place] = [bool(named & kind.parts(key)) for key in answers.keys]
        if match.is_range:
            low = -np.inf if match.min is None else match.min
            high = np.inf if match.max is None else match.max
            marks[:, place] |= (answers.numbers >= low) & (answers.numbers <= high)
    return marks

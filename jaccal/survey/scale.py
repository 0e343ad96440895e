"""From a question's answers to a bounded number of levels, and to its bits for the similarity.

Each kind of question groups its answers in its own way. A group is split wherever a rule tells its
answers apart, so rules need only know levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np

from jaccal.errors import some
from jaccal.survey.answers import Answers, choices_of
from jaccal.survey.table import Column
from jaccal.system.arrays import Bools, Ints

if TYPE_CHECKING:
    from jaccal.survey.kinds.choice import Choice

RARE = "\0rare"
UNSOUND = "\0unsound"  # Answers that stay where they stand, tell models nothing, and are not given.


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
        self, groups: list[str], marks: Bools, kind: "Choice", answers: Answers, column: Column
    ) -> tuple["Scale", Ints]:
        """Return the scale with any levels that this table adds, and each answer's level.

        Answers come with their groups, and their marks by test. Unsound levels come last.
        """
        places = {(level.group, level.marks): place for place, level in enumerate(self.levels)}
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
                name = kind.group_name(group, members, answers)
            elif column.value_labels.get(name, name) not in ("", name):
                name = f"{name} ({column.value_labels[name]})"
            added.append(Level(group, marked, name))
        return replace(self, levels=(*self.levels, *added)), level_of

    def ticks(self, keys: Sequence[str]) -> Bools:
        """Return, by answer and option, what is ticked."""
        ticks = [[option in chosen for option in self.options] for chosen in map(choices_of, keys)]
        return np.array(ticks, bool).reshape(len(keys), len(self.options))

"""From a question's answers to a bounded number of levels, and to its bits for the similarity.

Each kind of question groups its answers in its own way. A group is split wherever a rule tells its
answers apart, so rules need only know levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from jaccal.runtime.arrays import Bools
from jaccal.survey.answers import choices_of

RARE = "\0rare"
UNSOUND = "\0unsound"  # Answers that stay where they stand, tell models nothing, and are not given.


@dataclass(frozen=True)
class Level:
    """Answers that models and rules treat alike."""

    group: str
    marks: tuple[bool, ...]  # Whether each of the rules' tests of it holds.
    name: str


@dataclass(frozen=True)
class Scale:
    """A question's coding. It is fitted to the first table and kept for later waves."""

    kind: str
    own: Annotated[tuple[str, ...], "answers_with_a_level"]
    lumps: Annotated[bool, "rare_share_a_level"]
    edges: Annotated[tuple[float, ...], "band_edges"] = ()  # Where each band but the first starts.
    options: tuple[str, ...] = ()  # The keys of the ticks.
    tick_weight: float = 0.0
    levels: tuple[Level, ...] = ()
    ranks: dict[str, int] = field(default_factory=dict)  # By ordered group.

    def ticks(self, keys: Sequence[str]) -> Bools:
        """Return, by answer and option, what is ticked."""
        ticks = [[option in chosen for option in self.options] for chosen in map(choices_of, keys)]
        return np.array(ticks, bool).reshape(len(keys), len(self.options))

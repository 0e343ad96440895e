"""One column's distinct answers and how often each is given: what guesses go by."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaccal.inference import rates
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.table import Table


@dataclass(frozen=True)
class Tally:
    """The answers come in the order of their keys, each in its commonest spelling."""

    keys: list[str]
    texts: list[str]
    counts: Ints

    @classmethod
    def of(cls, table: Table, name: str, left_out: Collection[str]) -> "Tally":
        """Count a column's answers, but for some keys."""
        texts, counts = dict[str, str](), dict[str, int]()
        for text, count in sorted(table.tally(name).items(), key=lambda pair: pair[1]):
            if (key := spelling.key_of(text, table.decimal_comma)) not in left_out:
                texts[key], counts[key] = text, counts.get(key, 0) + count
        keys = sorted(texts)
        return cls(keys, [texts[key] for key in keys], np.array([counts[k] for k in keys], int))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def numbers(self) -> Floats:
        """Each answer as a quantity, or NaN."""
        return np.array([spelling.number_of(key) for key in self.keys], float)

    @property
    def total(self) -> int:
        """How many rows answered."""
        return int(self.counts.sum())

    def matching(self, pattern: str) -> Bools:
        """Return the answers whose keys hold a pattern."""
        return np.fromiter(map(bool, map(re.compile(pattern).search, self.keys)), bool, len(self))

    def share(self, chosen: Bools | str) -> float:
        """Return the share of the rows that gave some answers, or that match a pattern."""
        chosen = self.matching(chosen) if isinstance(chosen, str) else chosen
        return int(self.counts[chosen].sum()) / max(self.total, 1)

    def keeping(self, chosen: Bools) -> "Tally":
        """Return some of the answers."""
        places = np.flatnonzero(chosen)
        keys, texts = ([own[place] for place in places] for own in (self.keys, self.texts))
        return Tally(keys, texts, self.counts[places])


def is_sparse(table: Table, name: str) -> bool:
    """Whether a column has more blanks, beyond chance, than is usual in its table."""
    blanks, place = table.blanks, table.positions[name]
    answers = table.frame.height - blanks
    evidence = rates.excess(blanks[place], answers[place], rates.usual(blanks, answers))
    return bool(evidence > rates.SURE)

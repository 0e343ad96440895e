"""What became of each gap, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self, TypeVar

import numpy as np

from jaccal.arrays import Bools, Floats, Ints

NOBODY = -1


class Status(IntEnum):
    """Users see the lower-case names, and stores hold the numbers: neither may change."""

    IMPUTED = 0
    DEDUCED = 1
    NO_EVIDENCE = 2
    WIDER_CLASS = 3
    NOT_APPLICABLE = 4
    NO_DONOR = 5
    TOO_FEW_DONORS = 6
    DONORS_USED_UP = 7
    NO_VALID_VALUE = 8
    GATE_UNKNOWN = 9
    BLANK_RESPONDENT = 10
    NOT_IMPUTED = 11

    @property
    def label(self) -> str:
        """The name in flags and reports."""
        return self.name.lower()

    @property
    def is_filled(self) -> bool:
        """Whether the cell got a value."""
        return self <= Status.WIDER_CLASS


@dataclass(frozen=True)
class Fills:
    """One entry for each gap."""

    rows: Ints
    questions: Ints
    statuses: Ints
    donors: Ints  # NOBODY where the gap stays.
    probabilities: Floats  # Of the level filled in; NaN where the gap stays.

    @classmethod
    def none(cls) -> "Fills":
        """Return the fills of a table with no gap."""
        kinds: tuple[Any, ...] = (np.int32, np.int16, np.int8, np.int32, np.float32)
        return cls(*(np.empty(0, kind) for kind in kinds))

    def take(self, chosen: Ints | Bools) -> "Fills":
        """Return some of the entries."""
        return Fills(**{name: values[chosen] for name, values in vars(self).items()})

    def by_question(self) -> Iterator[tuple[int, "Fills"]]:
        """Yield the gaps that got a value, a question at a time."""
        filled = np.flatnonzero(self.donors != NOBODY)
        filled = filled[np.argsort(self.questions[filled], kind="stable")]
        questions, starts = np.unique(self.questions[filled], return_index=True)
        for question, part in zip(questions.tolist(), np.split(filled, starts[1:]), strict=False):
            yield question, self.take(part)

    def renumbered(self, recipients: Ints, donors: Ints) -> Self:
        """Turn positions in a block into rows of the whole tables."""
        return replace(self, rows=_whole(self.rows, recipients), donors=_whole(self.donors, donors))


@dataclass(frozen=True)
class Evidence:
    """What stood behind the fills of one question. Arrays are by filled row first."""

    question: int
    rows: Ints
    chances: Floats  # By level: the probabilities that the fill was chosen from.
    parts: Floats  # By part of the blend, and level.
    neighbours: Ints  # The nearest donors, then NOBODY. The next three are by neighbour.
    overlap: Floats
    initial: Floats
    similarity: Floats

    def renumbered(self, recipients: Ints, donors: Ints) -> Self:
        """Turn positions in a block into rows of the whole tables."""
        neighbours = _whole(self.neighbours, donors)
        return replace(self, rows=_whole(self.rows, recipients), neighbours=neighbours)


def _whole(positions: Ints, rows: Ints) -> Ints:
    return np.where(positions == NOBODY, NOBODY, rows[positions]).astype(np.int32)


Record = TypeVar("Record", Fills, Evidence)


def joined(records: Sequence[Record]) -> Record:
    """Concatenate the arrays of one or more records."""
    arrays: dict[str, Any] = {
        field.name: np.concatenate([getattr(record, field.name) for record in records])
        for field in fields(records[0])
        if isinstance(getattr(records[0], field.name), np.ndarray)
    }
    return replace(records[0], **arrays)

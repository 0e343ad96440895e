"""How a wave differs from the table that its donors come from."""

from dataclasses import dataclass
from typing import Literal

from jaccal.codebook.codebook import Codebook
from jaccal.runtime.arrays import Ints
from jaccal.survey.decisions import Decision

DriftKind = Literal[
    "new_question",
    "lost_question",
    "renamed_question",
    "new_level",
    "lost_level",
    "renamed_level",
    "gap_rate",
    "recoded_question",
    "rescaled_question",
    "empty_question",
    "most_questions_lost",
]


@dataclass(frozen=True)
class Drift:
    """One difference between a wave and the donors' table."""

    kind: DriftKind
    question: str
    message: str


@dataclass(frozen=True)
class Changes:
    """The differences of a whole wave. They apply to each of its pieces."""

    drift: tuple[Drift, ...] = ()
    broken: tuple[Drift, ...] = ()  # What stops a run, unless it is accepted.
    routing: Codebook | None = None  # The wave's own, with any routing that is new in it,
    decisions: tuple[Decision, ...] = ()  # and the evidence for that.
    # The donors' answers that it corrects: a row, a question, and what that cell should be.
    corrections: Ints | None = None
    needs_refit: bool = False  # Whether the corrections add a level that the fit lacks.

"""What was decided about a question's blanks, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from jaccal.codebook.codebook import Proof, QuestionSpec
from jaccal.codebook.conditions import Condition

Reason = Literal["gap", "not asked", "not shown", "unticked", "none"]
ROUTED: tuple[Reason, ...] = ("not asked", "not shown")


@dataclass(frozen=True)
class Decision:
    """One finding about a question. It may have several, each for some of its blanks."""

    question: str
    reason: Reason
    evidence: str  # A sentence, which calls the question "it".
    blanks: int  # How many it explained, in the rows that were judged.
    is_doubtful: Annotated[bool, "doubtful"] = False  # Whether the data might mean otherwise.


@dataclass(frozen=True)
class Verdict:
    """The decisions, and the codebook conditions that put them into effect."""

    decisions: tuple[Decision, ...] = ()
    skipped_if: dict[str, list[Condition]] | None = None
    proofs: dict[str, list[Proof]] | None = None

    def applied(self, name: str, spec: QuestionSpec) -> QuestionSpec:
        """Return a question's codebook entry with its conditions added."""
        added = {"likely_skipped_if": self.skipped_if, "likely_skipped_unless": self.proofs}
        own = {key: rules[name] for key, rules in added.items() if rules and rules.get(name)}
        return spec.model_copy(update={k: (*getattr(spec, k), *new) for k, new in own.items()})


def by_question(decisions: Sequence[Decision]) -> dict[str, list[Decision]]:
    """Group decisions by question, with those that explain most blanks first."""
    groups: dict[str, list[Decision]] = {decision.question: [] for decision in decisions}
    for decision in sorted(decisions, key=lambda decision: -decision.blanks):
        groups[decision.question].append(decision)
    return groups

"""What was decided about a question's blanks, and why."""

from dataclasses import dataclass
from typing import Annotated, Literal

Reason = Literal["gap", "not asked", "not shown", "unticked", "none"]
ROUTED: tuple[Reason, ...] = ("not asked", "not shown")


@dataclass(frozen=True)
class Decision:
    """One finding about a question. It may have several, each for some of its blanks."""

    question: Annotated[str, "question"]
    reason: Annotated[Reason, "reason"]
    evidence: Annotated[str, "evidence"]  # A sentence, which calls the question "it".
    blanks: Annotated[int, "blanks"]  # How many it explained, in the rows that were judged.
    is_doubtful: Annotated[bool, "doubtful"] = False  # Whether the data might mean otherwise.


def by_question(decisions: tuple[Decision, ...]) -> dict[str, list[Decision]]:
    """Group them, each question's weightiest first."""
    found: dict[str, list[Decision]] = {decision.question: [] for decision in decisions}
    for decision in sorted(decisions, key=lambda decision: -decision.blanks):
        found[decision.question].append(decision)
    return found

"""An account of the blanks that stay, by their reason; and the patterns in which gaps fall."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaccal.diagnostics import remarks
from jaccal.statuses import Status
from jaccal.survey.decisions import by_question
from jaccal.survey.patterns import PLACEHOLDERS
from jaccal.survey.question import Question
from jaccal.survey.responses import GAP, went_on
from jaccal.survey.survey import Survey

MOST_PATTERNS, LEAST_IN_PATTERN = 12, 3  # A pattern of one or two people would describe them.
LEAST_RUN, CHANCE = 3, 1e-3  # A break-off is a last run of so many gaps, and so unlikely.
NO_QUESTION, UNTICKED = "no question", "unticked"


@dataclass(frozen=True)
class Left:
    """The blanks that stay for one reason: a decision's, or else a status."""

    reason: str
    blanks: int
    questions: list[str]  # Those with most come first.
    example: str = ""  # The evidence for one of them.


@dataclass(frozen=True)
class Pattern:
    """Some questions, and how many respondents have gaps in just those."""

    respondents: int
    questions: list[str]


@dataclass(frozen=True)
class Patterns:
    """Which questions are missing together."""

    complete: float  # The share of respondents who have no gap.
    distinct: int
    commonest: list[Pattern]

    @classmethod
    def of(cls, survey: Survey) -> "Patterns":
        """Count the patterns of a survey's gaps."""
        gaps, names = survey.gaps, np.array([*survey.numbers], object)
        packed = np.ascontiguousarray(np.packbits(np.c_[gaps, np.zeros(len(gaps), bool)], axis=1))
        rows = packed.view(f"V{packed.shape[1]}")
        _, first, counts = np.unique(rows, return_index=True, return_counts=True)
        top = np.argsort(-counts, kind="stable")
        top = top[(counts[top] >= LEAST_IN_PATTERN) & gaps[first[top]].any(axis=1)][:MOST_PATTERNS]
        commonest = [Pattern(int(counts[at]), names[gaps[first[at]]].tolist()) for at in top]
        return cls(float((~gaps.any(axis=1)).mean()), len(counts), commonest)


def break_offs(wave: Survey) -> int:
    """Count those who stopped early: by the survey tool's mark, or else by a last run of gaps."""
    if wave.unfinished is not None:
        return wave.unfinished
    gaps, answered = wave.routed == GAP, wave.routed >= 0
    # A question's own rate is that among those who answered the one before.
    arrived = np.c_[np.ones(len(wave), bool), answered[:, :-1]]
    rates = ((gaps & arrived).sum(axis=0) + 1) / (((gaps | answered) & arrived).sum(axis=0) + 2)
    last_run = gaps & ~went_on(wave.routed)
    surprise = last_run.astype(np.float32) @ -np.log(rates, dtype=np.float32)
    stopped = (last_run.sum(axis=1) >= LEAST_RUN) & (surprise > -np.log(CHANCE))
    return int((stopped & ~wave.blank).sum())


def unticked(question: Question) -> int:
    """Count the blank boxes of those who answered a multi-select."""
    answers = question.answers
    if question.scale.kind != "multi":
        return 0
    blanks = [sum((cell or "na").lower() in PLACEHOLDERS for cell in own) for own in answers.cells]
    return int(answers.counts @ np.array(blanks, int))


def before_filling(survey: Survey) -> list[Left]:
    """Account for the blanks that no fill will be sought for."""
    nobody = survey.gaps & (survey.left == Status.BLANK_RESPONDENT)[:, None]
    skipped, unanswered = survey.likely_skipped.sum(axis=0), nobody.sum(axis=0)
    left = {
        question.name: {
            Status.LIKELY_SKIPPED.label: int(skipped[place]),
            Status.BLANK_RESPONDENT.label: int(unanswered[place]),
            UNTICKED: unticked(question),
        }
        for place, question in enumerate(survey.questions)
    }
    return account(survey, left, survey.passed_blanks)


def account(survey: Survey, left: Mapping[str, Mapping[str, int]], passed: int) -> list[Left]:
    """Add up counts by question and status. A likely skip goes by its question's main decision."""
    by_reason, decided = defaultdict[str, Counter[str]](Counter), {}
    for name, own in by_question(survey.decisions).items():
        decided[name] = next((decision for decision in own if decision.reason != "gap"), None)
    for name, counts in left.items():
        for status, count in counts.items():
            if status == Status.LIKELY_SKIPPED.label:
                status = decision.reason if (decision := decided.get(name)) else "not asked"
            by_reason[status] += Counter({name: count})
    accounts = []
    for reason, counts in by_reason.items():
        own = [d for name in counts if (d := decided.get(name)) and d.reason == reason]
        names = [name for name, _ in counts.most_common()]
        accounts.append(Left(reason, counts.total(), names, remarks.example(own) if own else ""))
    ignored = [name for name, spec in survey.codebook.questions.items() if spec.kind == "ignore"]
    accounts.append(Left(NO_QUESTION, passed, ignored))
    return sorted((own for own in accounts if own.blanks), key=lambda own: -own.blanks)

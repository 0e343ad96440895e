"""What a draft suggests for a question's blanks and codes, each with its evidence."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from jaccal.codebook import conditions
from jaccal.codebook.conditions import ALWAYS, NEVER, Match, Rule, TooTangled
from jaccal.drafting.toml_text import comment, suggested
from jaccal.inference.blanks.phrasing import simplest
from jaccal.survey.decisions import Decision
from jaccal.survey.matching import Matcher
from jaccal.survey.question import Question
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class Advice:
    """What to say of a question's blanks."""

    decisions: tuple[Decision, ...]
    lines: tuple[str, ...]
    rows: bytes  # Those whose blanks stay, as bits.

    @property
    def gist(self) -> Hashable:
        """A key that is equal for questions that can share one piece of advice."""
        is_sure = not any(own.is_doubtful for own in self.decisions)
        return self.lines, is_sure or (self.rows, *((d.reason, d.blanks) for d in self.decisions))

    def written(self, questions: int = 1) -> list[str]:
        """Give the evidence, and then the lines."""
        opening = "In the first of these, " if questions > 1 else ""
        evidence = []
        for own in self.decisions:
            fate = "are filled" if own.reason == "gap" else "stay"
            reason = f"{own.reason}, in doubt" if own.is_doubtful else own.reason
            evidence += comment(f"{opening}{own.blanks:,} blanks {fate} ({reason}). {own.evidence}")
        return [*evidence, *self.lines]


def on_blanks(survey: Survey, name: str, decisions: list[Decision]) -> Advice:
    """Suggest the rule that the blanks imply, and the line that overrides a doubtful decision."""
    spec, reasons = survey.codebook.questions[name], {own.reason for own in decisions}
    lines = suggested("asked_if", rule) if (rule := _asked_if(survey, name)) else []
    if reasons - {"gap"} and (not rule or any(own.is_doubtful for own in decisions)):
        lines.append('# blank = "gap"  # fills them')
        if "none" in reasons and spec.kind != "multi":
            lines[-1] += ', and "zero" writes 0'
    elif "gap" in reasons:
        lines.append('# blank = "skip"  # leaves them')
    rows = np.packbits(survey.likely_skipped[:, survey.numbers[name]]).tobytes()
    return Advice(tuple(decisions), tuple(lines), rows)


def on_codes(survey: Survey, question: Question) -> list[str]:
    """Suggest that the codes which were guessed be filled."""
    book, spec = survey.codebook, survey.codebook.questions[question.name]
    if not (codes := survey.guessed_codes(question.name)) or spec.kind == "multi":
        return []
    *lines, last = suggested("missing", [*(spec.missing or book.missing or ()), *codes])
    return [*lines, f"{last}  # fills what look like codes for no answer"]


def _asked_if(survey: Survey, name: str) -> Rule:
    """Join what was learnt to what is declared, as far as a condition can say it."""
    spec = survey.codebook.questions[name]
    proven = [
        tuple({gate: proof.test} for gate in proof.questions)
        for proof in spec.likely_skipped_unless
        if proof.test and proof.at_least == 1
    ]
    if not (spec.likely_skipped_if or proven):
        return NEVER
    try:
        not_skipped = conditions.opposite(spec.likely_skipped_if)
        rule = conditions.all_of([spec.conditions or ALWAYS, not_skipped, *proven])
        return conditions.any_of(
            ({q: _simplest(survey, q, m) for q, m in c.items()},) for c in rule
        )
    except TooTangled:
        return NEVER


def _simplest(survey: Survey, name: str, match: Match) -> Match:
    if name not in survey.numbers or survey[name].scale.kind in ("multi", "date"):
        return match
    question, states = survey[name], survey.routed[~survey.blank, survey.numbers[name]]
    passes = Matcher(question.kind, question.answers, question.column)(match)
    if_skipped = match.if_skipped if (states == NOT_APPLICABLE).any() else None
    return simplest(question, passes, if_skipped) or match

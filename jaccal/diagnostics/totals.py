"""Add up what was done in each piece of a large table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaccal.codebook.findings import Finding
from jaccal.diagnostics import blanks, questions
from jaccal.diagnostics.questions import QuestionSummary, Spread
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model
from jaccal.statuses import Status
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class Totals:
    """The counts of a filled table, for one imputation."""

    rows: int
    statuses: list[int]  # By status.
    questions: list[QuestionSummary]
    break_offs: int
    blocks: int
    findings: tuple[Finding, ...]
    passed_blanks: int
    refilled: int
    repaired: int

    @classmethod
    def of(cls, model: Model, wave: Survey, fills: Fills) -> "Totals":
        """Count a whole table, or one piece."""
        counts = np.bincount(fills.gaps.filter(imputation=1)["status"], minlength=len(Status))
        described, stopped = questions.describe(model, wave, fills), blanks.break_offs(wave)
        of_table = fills.blocks, wave.findings, wave.passed_blanks, fills.refilled
        repaired = wave.amendments.filter(amended="repaired").height
        return cls(len(wave), counts.tolist(), described, stopped, *of_table, repaired)

    def plus(self, others: Sequence["Totals"]) -> "Totals":
        """Add the other pieces. They are alike, so each counts by its size."""
        if not others:
            return self
        pieces = [self, *others]
        return Totals(
            sum(piece.rows for piece in pieces),
            np.sum([piece.statuses for piece in pieces], axis=0).tolist(),
            [_question(own) for own in zip(*(piece.questions for piece in pieces), strict=True)],
            sum(piece.break_offs for piece in pieces),
            sum(piece.blocks for piece in pieces),
            _findings(finding for piece in pieces for finding in piece.findings),
            sum(piece.passed_blanks for piece in pieces),
            sum(piece.refilled for piece in pieces),
            sum(piece.repaired for piece in pieces),
        )


def _question(pieces: Sequence[QuestionSummary]) -> QuestionSummary:
    given, added = Counter[str](), Counter[str]()
    for q in pieces:
        for level, before, among_fills in zip(q.levels, q.before, q.among_fills, strict=True):
            given[level] += q.answered * before  # type: ignore[assignment]
            added[level] += q.filled * among_fills  # type: ignore[assignment]
    answers, fills = (np.array(list(counts.values()), float) for counts in (given, added))
    return replace(
        pieces[0],
        answered=sum(q.answered for q in pieces),
        not_applicable=sum(q.not_applicable for q in pieces),
        gaps=sum(q.gaps for q in pieces),
        filled=sum(q.filled for q in pieces),
        outdated=sum(q.outdated for q in pieces),
        left=dict(sum((Counter(q.left) for q in pieces), Counter())),
        levels=list(given),
        given_numbers=_spread([(q.given_numbers, q.answered) for q in pieces]),
        filled_numbers=_spread([(q.filled_numbers, q.filled) for q in pieces]),
        **questions.shares(answers, fills),
    )


def _spread(pieces: list[tuple[Spread | None, int]]) -> Spread | None:
    if not (known := [(s.mean, s.deviation, count) for s, count in pieces if s]):
        return None
    means, deviations, counts = np.array(known).T
    mean = float(np.average(means, weights=counts))
    return Spread(mean, float(np.average(deviations**2 + (means - mean) ** 2, 0, counts)) ** 0.5)


def _findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    lines = defaultdict[Finding, list[int]](list)
    for finding in findings:
        lines[replace(finding, lines=())] += finding.lines
    return tuple(replace(finding, lines=tuple(sorted({*own}))) for finding, own in lines.items())

"""What a run did. It holds counts and shares, and no respondent's row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaccal.codebook.findings import Finding
from jaccal.diagnostics import associations, blanks, cases, questions, remarks
from jaccal.diagnostics.associations import Pair
from jaccal.diagnostics.blanks import Left
from jaccal.diagnostics.cases import Contrast
from jaccal.diagnostics.questions import QuestionSummary, Score
from jaccal.diagnostics.totals import Totals
from jaccal.encoding.validation import describe_unanswered
from jaccal.errors import brief, some
from jaccal.hotdeck.holdout import HoldoutGuesses
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model
from jaccal.imputation.shifts import Assumption
from jaccal.screening.overview import Overview
from jaccal.similarity.measures import Calibrated, Measure
from jaccal.statuses import Status
from jaccal.survey.changes import Drift
from jaccal.survey.decisions import Decision
from jaccal.survey.survey import Survey
from jaccal.weighting.overview import Weighting

NOTABLE_SHIFT = 1.0  # Points.
UNFILLABLE = ("no_donor", "too_few_donors", "donors_used_up", "no_valid_value")


@dataclass(frozen=True)
class CalibrationSummary:
    """How the similarity was calibrated."""

    mode: str  # exact or blocked
    anchors: int
    converged: bool
    iterations: int
    guaranteed_gain: float
    undefined_pairs: int
    guarantee: str

    @classmethod
    def of(cls, measure: Measure) -> "CalibrationSummary | None":
        """Describe a similarity; None if it is not calibrated."""
        if not isinstance(measure, Calibrated):
            return None
        rows = len(measure.anchors)
        guarantee = (
            "The similarities between respondents are, in all, no farther from the true ones than "
            "their first estimate."
            if measure.exact
            else f"Every similarity lies within its bounds. The gain is guaranteed among {rows:,} "
            "anchor rows, from which the others are placed."
        )
        mode = "exact" if measure.exact else "blocked"
        outcome = measure.converged, measure.iterations, measure.guaranteed_gain
        return cls(mode, rows, *outcome, measure.undefined_pairs, guarantee)


@dataclass(frozen=True)
class Summary:
    """What `--json` prints, and what a flow returns. Counts of gaps are for one imputation."""

    command: str
    input: str
    rows: int
    guessed: dict[str, str]
    notes: list[str]
    warnings: list[str]
    similarity: str = ""
    calibration: CalibrationSummary | None = None
    method: str = ""
    k: int | None = None
    blend: dict[str, float] = field(default_factory=dict)
    fill: str = ""
    imputations: int = 1
    gaps: int = 0
    filled: int = 0
    left: int = 0
    statuses: dict[str, int] = field(default_factory=dict)
    held_out: Score | None = None
    held_out_error: float | None = None
    confusion: dict[str, dict[str, int]] | None = None  # By true label, then by label given.
    questions: list[QuestionSummary] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    blocks: int = 0
    outputs: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # SHA-256, of those and the codebook.
    run: int | None = None
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    pairs: list[Pair] = field(default_factory=list)  # Those whose correlation moved most.
    unsettled: list[str] | None = None  # Questions whose equations did not settle, if any has one.
    break_offs: int = 0
    routing: dict[str, list[str]] = field(default_factory=dict)  # Each follow-up's gates.
    loading: str = ""  # The code that loads the output in the tool that it is laid out for.
    pieces: int = 1  # More, if the table was too large for the memory.
    left_because: list[Left] = field(default_factory=list)  # Every blank that stays, gap or not.
    decisions: list[Decision] = field(default_factory=list)
    warning_kinds: list[str] = field(default_factory=list)  # Safe to log: no answers in them.
    corrected: int = 0  # How many of the donors' answers this wave corrected.
    withdrawn: dict[str, list[str]] = field(default_factory=dict)  # Answers no donor now gives.
    assumed: list[str] = field(default_factory=list)  # Each shift, in words.
    terms: dict[str, list[str]] = field(default_factory=dict)  # Of each filled question's model.
    cases: list[Contrast] = field(default_factory=list)  # Complete beside incomplete ones.
    traces: dict[str, list[list[float]]] = field(default_factory=dict)  # By imputation, and turn.
    screening: Overview | None = None
    # How many answers were `replaced`, `blanked` and `repaired`, and how many rows `dropped`.
    amended: dict[str, int] = field(default_factory=dict)
    weighting: Weighting | None = None

    def warned(self, warnings: Sequence[tuple[str, str]]) -> "Summary":
        """Add warnings, each given as its kind and its text."""
        kinds = sorted({*self.warning_kinds, *(kind for kind, _ in warnings)})
        texts = [*self.warnings, *(text for _, text in warnings)]
        return replace(self, warnings=texts, warning_kinds=kinds)

    @property
    def sure_gaps(self) -> int:
        """The gaps, without the blanks that turned out to be none."""
        skips = (Status.LIKELY_SKIPPED, Status.NOT_APPLICABLE)
        return self.gaps - sum(self.statuses.get(status.label, 0) for status in skips)

    @property
    def share_shift(self) -> float:
        """The most that the fills moved any share, in points."""
        return max((question.shift for question in self.questions), default=0)

    @property
    def correlation_shift(self) -> float:
        """The most that they moved any correlation that enough answers support."""
        return max((abs(pair.after - pair.before) for pair in self.pairs), default=0)


def opening(
    command: str, survey: Survey, measure: Measure, findings: Sequence[Finding] = ()
) -> Summary:
    """Summarise what every command shares: the reading of the table, and the similarity."""
    calibration = CalibrationSummary.of(measure)
    warnings = [("reading", warning) for warning in survey.warnings]
    warnings += [("against_codebook", own.describe()) for own in findings or survey.findings]
    if calibration and not calibration.converged:
        steps = f"after {calibration.iterations} steps"
        warnings.append(("calibration", f"Calibration stopped short of its tolerance {steps}."))
    read = survey.source, len(survey), survey.guessed, list(survey.notes)
    return Summary(command, *read, [], measure.name, calibration).warned(warnings)


def table_warnings(wave: Survey, donors: Survey) -> dict[str, str]:
    """Warn, by kind, of gaps that should not be filled, and of those that cannot be."""
    kinds = {"routing_filled": remarks.unheeded(wave), "unanswered": describe_unanswered(donors)}
    return {kind: text for kind, texts in kinds.items() for text in texts}


def summarise(model: Model, wave: Survey, fills: Fills, later: Sequence[Totals] = ()) -> Summary:
    """Summarise a filled wave, which may be the first of several pieces."""
    totals = Totals.of(model, wave, fills).plus(later)
    summary = opening("classify" if wave.label else "impute", wave, model.measure, totals.findings)
    counts, described, method = totals.statuses, totals.questions, model.tuned.method
    got = sum(counts[status] for status in Status if status.is_filled)
    score = questions.overall(described)
    left = {question.name: question.left for question in described}
    filled = {question.name for question in described if question.filled}
    assumptions = (Assumption.read(text, model.survey) for text in fills.settings.shift)
    assumed = [own.in_words(model.survey) for own in assumptions if own.size]
    summary = replace(
        summary,
        rows=totals.rows,
        pieces=1 + len(later),
        notes=[*summary.notes, *_notes(totals, 1 + len(later), wave, model.survey)],
        method=method.name,
        k=method.voters,
        blend=method.blend(is_drawn=fills.settings.fill == "draw"),
        fill=fills.settings.fill,
        imputations=len(fills.settings.numbers),
        gaps=sum(counts),
        filled=got,
        left=sum(counts) - got,
        statuses={status.label: counts[status] for status in Status if counts[status]},
        held_out=score,
        held_out_error=1 - score.accuracy if score else None,
        confusion=_confusion(model.survey, model.tuned.held_out),
        questions=described,
        pairs=associations.compare(wave, model.survey, fills).pairs if got else [],
        unsettled=model.unsettled,
        break_offs=totals.break_offs,
        routing={name: gates for name in wave.numbers if (gates := wave.codebook.gates(name))},
        drift=[*wave.changes.drift, *wave.changes.broken],
        blocks=totals.blocks,
        left_because=blanks.account(wave, left, totals.passed_blanks),
        decisions=list(wave.decisions),
        assumed=assumed,
        terms={name: own for name, own in model.terms.items() if name in filled},
        cases=cases.compare(wave),
        amended={"repaired": totals.repaired} if totals.repaired else {},
    )
    warnings = list(table_warnings(wave, model.survey).items())
    warnings += [(change.kind, change.message) for change in summary.drift]
    if summary.fill == "best":
        warnings += _doubts_of_likeliest(summary).items()
    warnings += _doubts(summary).items()
    return summary.warned(warnings)


def _notes(totals: Totals, pieces: int, wave: Survey, donors: Survey) -> Iterator[str]:
    if totals.refilled:
        yield (
            f"{totals.refilled:,} returning respondents were filled afresh, as their last run had "
            "another --fill, --imputations or --shift."
        )
    if pieces > 1:
        yield (
            f"The table was filled in {pieces:,} pieces (--memory). The donors are "
            f"{len(donors):,} rows."
        )
    if totals.break_offs and not wave.label:
        advice = "" if wave.codebook.min_answered else " To leave their gaps, use --min-answered."
        yield f"{totals.break_offs:,} respondent(s) broke off before the end.{advice}"


def _doubts_of_likeliest(summary: Summary) -> dict[str, str]:
    """Warn, by kind, of what `--fill best` distorts. Draws keep shares, however little is known."""
    doubts = {}
    moved = [q for q in summary.questions if q.shift > NOTABLE_SHIFT]
    moved.sort(key=lambda q: -q.shift)
    shifts = [f"{brief(q.name)!r} by {q.shift:.1f} points" for q in moved]
    if shifts and summary.command == "impute":
        doubts["share_shift"] = (
            f"The likeliest answers move the shares of {some(shifts, 3)}. "
            "For tables of shares, use --fill draw."
        )
    inflated = [
        f"{brief(p.first)!r} with {brief(p.second)!r} from {p.before:z.2f} to {p.after:z.2f}"
        for p in summary.pairs
        if p.is_inflated
    ]
    if inflated and summary.command == "impute":
        doubts["inflated_correlation"] = (
            f"The likeliest answers inflate correlations: {some(inflated, 2)}. "
            "For correlations and regressions, use --imputations."
        )
    if weak := [q.name for q in summary.questions if q.is_weak]:
        doubts["weak_question"] = (
            f"Hidden answers to {remarks.quoted(weak, 5)} were restored no better than by the "
            "commonest answer or the mean. Do not rely on any one fill there."
        )
    return doubts


def _doubts(summary: Summary) -> dict[str, str]:
    """Warn, by kind, of other fills that are in doubt, and of gaps that could not be filled."""
    doubts = {}
    if summary.unsettled and summary.fill == "draw":
        doubts["unsettled"] = (
            f"The equations for {remarks.quoted(summary.unsettled, 5)} did not settle, so their "
            "relationships may come out too weak."
        )
    outdated = [f"{q.outdated:,} of {brief(q.name)!r}" for q in summary.questions if q.outdated]
    if outdated:
        doubts["outdated_value"] = (
            "Some values in the file were computed without answers that are now filled. They "
            f"stay as they were, and are out of date: {some(outdated, 3)}. Compute them again."
        )
    if count := summary.statuses.get(Status.NO_EVIDENCE.label):
        doubts["no_evidence"] = (
            f"Respondents who answered nothing got {count:,} of the fills, "
            "from overall shares alone (--blank-respondents leave)."
        )
    answered = [q for q in summary.questions if q.answered]  # The rest have their own warning.
    for reason in (left.reason for left in summary.left_because if left.reason in UNFILLABLE):
        if gaps := {q.name: q.left[reason] for q in answered if reason in q.left}:
            total, names = sum(gaps.values()), remarks.quoted(gaps, 3)
            doubts[reason] = f"{total:,} gap(s) in {names} could not be filled ({reason})."
    return doubts


def _confusion(survey: Survey, held_out: HoldoutGuesses) -> dict[str, dict[str, int]] | None:
    if survey.label is None:
        return None
    names = survey[survey.label].level_names
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (held_out.truth, held_out.guesses), 1)
    rows = (dict(zip(names, row, strict=True)) for row in counts.tolist())
    return dict(zip(names, rows, strict=True))

"""What a run did. It holds counts and shares, and no respondent's row."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaccal.donors.holdout import HoldoutGuesses
from jaccal.donors.status import Status
from jaccal.errors import brief, some
from jaccal.model.fills import Fills
from jaccal.model.model import Model
from jaccal.similarity.measures import Calibrated, Measure
from jaccal.similarity.responses import NOT_APPLICABLE
from jaccal.survey import routing
from jaccal.survey.drift import Drift
from jaccal.survey.survey import Survey
from jaccal.survey.validation import describe_unanswered
from jaccal.system.arrays import Bools, Floats

NOTABLE_SHIFT = 1.0  # Points.
LEAST_SCORED = 10  # An accuracy from fewer hidden answers would only mislead.


@dataclass(frozen=True)
class Score:
    """Accuracy on known answers that were hidden, beside that of the commonest answer."""

    cells: int
    accuracy: float
    mode_accuracy: float

    @classmethod
    def of(cls, held_out: HoldoutGuesses, chosen: Bools | slice = slice(None)) -> "Score | None":
        """Score some of the hidden cells; None if there are none."""
        right = [(g == held_out.truth)[chosen] for g in (held_out.guesses, held_out.mode_guesses)]
        return cls(len(right[0]), *(float(r.mean()) for r in right)) if len(right[0]) else None


@dataclass(frozen=True)
class QuestionSummary:
    """One question. Shares are weighted, and `shift` is the largest change in one, in points."""

    name: str
    wording: str
    kind: str
    answered: int
    not_applicable: int
    gaps: int
    filled: int
    levels: list[str]
    before: list[float]
    after: list[float]
    shift: float
    held_out: Score | None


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
        outcome = measure.converged, measure.iterations, measure.guaranteed_gain
        return cls(
            "exact" if measure.exact else "blocked",
            rows,
            *outcome,
            measure.undefined_pairs,
            guarantee,
        )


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


def opening(command: str, survey: Survey, measure: Measure) -> Summary:
    """Summarise what every command shares: the reading of the table, and the similarity."""
    calibration = CalibrationSummary.of(measure)
    warnings = [*survey.warnings, *(finding.describe() for finding in survey.findings)]
    if calibration and not calibration.converged:
        warnings.append(
            f"Calibration stopped short of its tolerance after {calibration.iterations} steps."
        )
    notes = list(survey.notes)
    return Summary(
        command,
        survey.source,
        len(survey),
        survey.guessed,
        notes,
        warnings,
        measure.name,
        calibration,
    )


def table_warnings(wave: Survey, donors: Survey) -> list[str]:
    """Warn of gaps that should not be filled, and of those that cannot be."""
    found = routing.describe(wave, routing.suspect_routing(wave)) if wave.questions else []
    return found + describe_unanswered(donors)


def summarise(model: Model, wave: Survey, fills: Fills, drift: list[Drift]) -> Summary:
    """Summarise a filled wave."""
    summary = opening("classify" if wave.label else "impute", wave, model.measure)
    counts = np.bincount(fills.gaps.filter(imputation=1)["status"], minlength=len(Status)).tolist()
    got = sum(counts[status] for status in Status if status.is_filled)
    questions = _questions(model, wave, fills)
    score = _overall(model.tuned.held_out, questions)
    warnings = [*summary.warnings, *table_warnings(wave, model.survey)]
    warnings += [found.message for found in drift]
    moved = sorted((q for q in questions if q.shift > NOTABLE_SHIFT), key=lambda q: -q.shift)
    if moved and fills.settings.fill == "best" and not wave.label:
        warnings.append(
            "The likeliest answers move the shares of "
            f"{some((f'{brief(q.name)!r} by {q.shift:.1f} points' for q in moved), 3)}. "
            "For tables of shares, use --fill draw."
        )
    if marks := [q for q in questions if len(q.levels) == 1 and q.filled > 2 * q.answered > 0]:
        warnings.append(
            f"Most cells of {some(repr(brief(q.name)) for q in marks)} are blank, and the rest "
            "hold one answer, which every blank now has. If a blank means no, set `impute = false`."
        )
    if counts[Status.NO_EVIDENCE]:
        warnings.append(
            f"Respondents who answered nothing got {counts[Status.NO_EVIDENCE]:,} of the fills, "
            "from overall shares alone (--blank-respondents leave)."
        )
    return replace(
        summary,
        notes=summary.notes + _refilled(model, wave, fills),
        warnings=warnings,
        method=model.tuned.method.name,
        k=model.tuned.method.voters,
        blend=model.tuned.method.blend,
        fill=fills.settings.fill,
        imputations=len(fills.settings.numbers),
        gaps=sum(counts),
        filled=got,
        left=sum(counts) - got,
        statuses={status.label: counts[status] for status in Status if counts[status]},
        held_out=score,
        held_out_error=1 - score.accuracy if score else None,
        confusion=_confusion(model.survey, model.tuned.held_out),
        questions=questions,
        drift=drift,
        blocks=fills.blocks,
    )


def _refilled(model: Model, wave: Survey, fills: Fills) -> list[str]:
    if model.last_fills is None or fills.settings.is_like(model.last_fills.settings):
        return []
    count = int(wave.paired_with(model.last_wave or model.survey)[2].sum())
    note = (
        f"{count:,} returning respondents were filled afresh, as their last run had another --fill "
        "or --imputations."
    )
    return [note] * bool(count)


def _overall(held_out: HoldoutGuesses, questions: list[QuestionSummary]) -> Score | None:
    """Score the questions that were filled, as the others may be easier; or failing that, all."""
    places = [place for place, question in enumerate(questions) if question.filled]
    scores = Score.of(held_out, np.isin(held_out.questions, places)), Score.of(held_out)
    return next((score for score in scores if score and score.cells >= LEAST_SCORED), None)


def _questions(model: Model, wave: Survey, fills: Fills) -> list[QuestionSummary]:
    added: dict[int, Floats] = {}
    for place, rows, donors in fills.given(None):
        size, levels = len(wave.questions[place].scale.levels), model.survey.given[donors, place]
        added[place] = np.bincount(levels, wave.weights[rows], size) / len(fills.settings.numbers)
    got = {place: len(rows) for place, rows, _ in fills.given()}
    summaries, held_out = [], model.tuned.held_out
    for place, question in enumerate(wave.questions):
        levels = wave.routed[:, place]
        weights = np.bincount(
            levels[levels >= 0], wave.weights[levels >= 0], len(question.scale.levels)
        )
        before, after = (w / max(w.sum(), 1e-30) for w in (weights, weights + added.get(place, 0)))
        answered = int((wave.given[:, place] >= 0).sum())
        summaries.append(
            QuestionSummary(
                question.name,
                question.wording,
                question.scale.kind,
                answered,
                int(((levels == NOT_APPLICABLE) & (wave.given[:, place] < 0)).sum()),
                int(wave.gaps[:, place].sum()),
                got.get(place, 0),
                [level.name for level in question.scale.levels],
                before.round(6).tolist(),
                after.round(6).tolist(),
                round(100 * float(np.abs(after - before).max(initial=0)), 3)
                if weights.any()
                else 0.0,
                Score.of(held_out, held_out.questions == place),
            )
        )
    return summaries


def _confusion(survey: Survey, held_out: HoldoutGuesses) -> dict[str, dict[str, int]] | None:
    if survey.label is None:
        return None
    names = survey[survey.label].level_names
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (held_out.truth, held_out.guesses), 1)
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, counts.tolist(), strict=True)
    }

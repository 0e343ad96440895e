"""What filling did to each question, and how well its hidden answers were restored."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaccal.diagnostics.blanks import UNTICKED, unticked
from jaccal.encoding import evidence
from jaccal.hotdeck.holdout import HoldoutGuesses
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import Status
from jaccal.survey.question import Question
from jaccal.survey.responses import GAP, LARGEST, NOT_APPLICABLE
from jaccal.survey.survey import Survey

LEAST_SCORED = 10  # A figure from fewer answers would mislead, or describe the few who gave them.
CLEAR_GAIN = 0.01

Donated = tuple[Ints, Question, Ints]  # The filled rows, the donors' question, each row's answer.


@dataclass(frozen=True)
class Score:
    """Accuracy on known answers that were hidden, beside that of the commonest answer."""

    cells: int
    accuracy: float  # A number counts as right if its band is.
    mode_accuracy: float
    # For one number: the root mean squared error in its own units, and that of filling its mean.
    error: float | None = None
    mean_error: float | None = None
    is_of_bands: bool = False  # Whether only numbers were filled, of which an accuracy says little.

    @property
    def is_gain(self) -> bool:
        """Whether the method did clearly better than the mean or the commonest answer."""
        if self.error is not None and self.mean_error is not None:
            return self.error < (1 - CLEAR_GAIN) * self.mean_error
        return self.accuracy >= self.mode_accuracy + CLEAR_GAIN


@dataclass(frozen=True)
class Spread:
    """The weighted mean and standard deviation of some numbers."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, numbers: Floats, weights: Floats) -> "Spread | None":
        """Describe those that are numbers, unless they are too few."""
        if np.count_nonzero(sized := np.isfinite(numbers) & (weights > 0)) < LEAST_SCORED:
            return None
        mean = float(np.average(numbers[sized], weights=weights[sized]))
        return cls(mean, float(np.average((numbers[sized] - mean) ** 2, 0, weights[sized]) ** 0.5))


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
    among_fills: list[float] = field(default_factory=list)
    given_numbers: Spread | None = None
    filled_numbers: Spread | None = None
    # The share of its mean's or shares' variance that comes of its gaps, once they are filled.
    missing_information: float | None = None
    left: dict[str, int] = field(default_factory=dict)  # Its blanks that stay, by their status.
    outdated: int = 0  # Its values that were computed without an answer which is now filled.

    @property
    def is_weak(self) -> bool:
        """Whether it has many fills, which are no better than its mode or its mean."""
        score = self.held_out
        return bool(score and min(score.cells, self.filled) >= LEAST_SCORED and not score.is_gain)


def describe(model: Model, wave: Survey, fills: Fills) -> list[QuestionSummary]:
    """Summarise every question, over all the imputations."""
    nobody: Ints = np.arange(0)
    donated = {place: (nobody, q, nobody) for place, q in enumerate(model.survey.questions)}
    for place, rows, question, answers in fills.answers(wave, model.survey, None):
        donated[place] = rows, question, answers
    filled = Counter({place: len(rows) for place, rows, *_ in fills.answers(wave, model.survey)})
    left = [Counter({UNTICKED: unticked(question)}) for question in wave.questions]
    statuses = fills.gaps.filter(imputation=1).group_by("question", "status").len()
    for place, status, count in sorted(statuses.rows()):
        if not Status(status).is_filled:
            left[place][Status(status).label] = count
    outdated = Counter[int]()
    for place, sources in wave.sources.items():
        rows = np.concatenate([donated[source][0] for source in sources])
        outdated[place] = int(wave.is_stale[np.unique(rows), place].sum())
    described = []
    for place, own in donated.items():
        summary = _question(model, wave, place, own, filled[place])
        described.append(replace(summary, left=dict(+left[place]), outdated=outdated[place]))
    return described


def overall(questions: list[QuestionSummary]) -> Score | None:
    """Return the accuracy to expect of the fills: each question counts by how many it got.

    Numbers have their own errors, so their bands count only where nothing else was filled.
    """
    scored = [(q.filled, q.held_out) for q in questions if q.held_out]
    filled = [(count, score) for count, score in scored if count]
    categories = [(count, score) for count, score in filled if score.error is None]
    is_of_bands = {q.kind for q in questions if q.filled} == {"numeric"}
    for chosen in categories, filled, [(score.cells, score) for _, score in scored]:
        if (cells := sum(score.cells for _, score in chosen)) >= LEAST_SCORED:
            figures = [(score.accuracy, score.mode_accuracy) for _, score in chosen]
            own, mode = np.average(figures, 0, [count for count, _ in chosen]).tolist()
            return Score(cells, own, mode, is_of_bands=is_of_bands)
    return None


def shares(given: Floats | Ints, added: Floats | Ints) -> dict[str, Any]:
    """Return a summary's shares and `shift`, from each level's weight in the answers and fills."""
    before, after, among_fills = (w / max(w.sum(), 1e-30) for w in (given, given + added, added))
    return {
        "before": before.round(6).tolist(),
        "after": after.round(6).tolist(),
        "among_fills": among_fills.round(6).tolist(),
        "shift": round(100 * float(np.abs(after - before).max()), 3) if given.any() else 0.0,
    }


def _question(
    model: Model, wave: Survey, place: int, donated: Donated, filled: int
) -> QuestionSummary:
    rows, source, answers = donated
    question, levels, held_out = wave.questions[place], wave.routed[:, place], model.tuned.held_out
    is_zero = wave.is_preset(Status.ZERO, place) & (levels >= 0)  # It counts among the fills.
    is_lent = wave.is_preset(Status.NOT_APPLICABLE, place)  # From another row of its record.
    levels = np.where(is_lent, NOT_APPLICABLE, np.where(is_zero, GAP, levels))
    size, hidden = len(question.scale.levels), held_out.questions == place
    given = np.bincount(levels[levels >= 0], wave.weights[levels >= 0], size)
    weights = wave.weights[rows] * filled / max(len(rows), 1)  # As for one imputation.
    added = np.bincount(source.level_of[answers] + 1, weights, size + 1)[1:]  # Some have no level.
    answered = int(((wave.given[:, place] >= 0) & ~is_zero & ~is_lent).sum())
    is_skipped = (levels == NOT_APPLICABLE) & ((wave.given[:, place] < 0) | is_lent)
    amounts, errors = evidence.responses(wave).amounts_of(place), _errors(held_out, hidden)
    given_numbers = filled_numbers = None
    if amounts is not None and filled >= LEAST_SCORED:
        given_numbers = Spread.of(amounts, wave.weights)
        filled_numbers = Spread.of(source.answers.numbers[answers].clip(-LARGEST, LARGEST), weights)
    return QuestionSummary(
        name=question.name,
        wording=question.wording,
        kind=question.scale.kind,
        answered=answered,
        not_applicable=int(is_skipped.sum()),
        gaps=int((wave.gaps[:, place] | is_zero).sum()),
        filled=filled,
        levels=[level.name for level in question.scale.levels],
        held_out=_score(held_out, hidden, [] if amounts is None else errors),
        given_numbers=given_numbers,
        filled_numbers=filled_numbers,
        missing_information=_missing_information(errors, hidden, answered, filled),
        **shares(given, added),
    )


def _score(held_out: HoldoutGuesses, hidden: Bools, errors: list[float]) -> Score | None:
    if not hidden.any():
        return None
    right = ((g == held_out.truth)[hidden] for g in (held_out.guesses, held_out.mode_guesses))
    figures: list[Any] = [*(float(r.mean()) for r in right), *errors]
    return Score(int(hidden.sum()), *figures)


def _errors(held_out: HoldoutGuesses, hidden: Bools) -> list[float]:
    """Return the root mean squared errors of the method and of the mean, if there are any."""
    errors = np.array([held_out.errors[hidden], held_out.mean_errors[hidden]])
    errors = errors[:, np.isfinite(errors).all(axis=0)]
    return list(np.sqrt(np.mean(errors**2, axis=1)).tolist()) if errors.size else []


def _missing_information(
    errors: list[float], hidden: Bools, answered: int, filled: int
) -> float | None:
    """Return Rubin's fraction for a mean: a gap loses only what the other answers do not tell."""
    if not filled or hidden.sum() < LEAST_SCORED or not errors or not errors[1]:
        return None
    lost = filled * min(errors[0] / errors[1], 1) ** 2
    return round(lost / (answered + lost + 1e-9), 4)

"""One trial: hide some answers, and let every contender try to restore them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from jaccal.diagnostics import associations, questions
from jaccal.diagnostics.associations import Pair
from jaccal.diagnostics.questions import QuestionSummary
from jaccal.encoding import evidence
from jaccal.errors import InputError
from jaccal.evaluation.design import Design
from jaccal.evaluation.hiding import hidden_cells
from jaccal.evaluation.scores import squared_errors, table_errors
from jaccal.handover import completed
from jaccal.imputation.fill import fill
from jaccal.imputation.fills import Fills, FillSettings
from jaccal.imputation.fit import fit, measure
from jaccal.imputation.model import FitSettings
from jaccal.names import MethodName, SimilarityName
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import Status
from jaccal.survey.responses import GAP, is_open
from jaccal.survey.survey import Survey

Result = TypeVar("Result")
LEAST_HIDDEN = 10

CONTENDERS: dict[str, tuple[MethodName, SimilarityName]] = {
    "auto": ("auto", "calibrated"),
    "auto, uncalibrated": ("auto", "initial"),
    "knn": ("knn", "calibrated"),
    "knn, uncalibrated": ("knn", "initial"),
    "hamming": ("hamming", "initial"),
    "gaussian": ("gaussian", "initial"),
    "mode": ("mode", "initial"),
}


@dataclass(frozen=True)
class Effects:
    """What one way of filling did to a trial's table. Pairs go from the truth to the fills."""

    questions: list[QuestionSummary]
    pairs: list[Pair]
    unsettled: list[str] | None


@dataclass(frozen=True)
class Trial:
    """Each contender's figures, and its right answers by question."""

    figures: dict[str, dict[str, float]]
    hidden: Ints  # By question.
    right: dict[str, Floats]  # A number is right by 1 less its squared error, in variances.
    effects: dict[str, Effects]  # Of `auto`, by fill.


def _sample(survey: Survey, seed: int, design: Design, trial: int) -> tuple[Survey, Bools]:
    """Draw a trial's respondents, and choose which of their answers to hide."""
    mechanism, repeat = design.trials[trial]
    random = np.random.default_rng([seed, repeat, *mechanism.encode()])
    sample = survey.take(np.sort(random.permutation(len(survey))[: design.rows]))
    truth = evidence.own_responses(sample).levels
    hidden = hidden_cells(truth, sample.fillable, mechanism, design.share, random)
    if hidden.sum() < LEAST_HIDDEN:
        raise InputError(
            f"{survey.source} has too few answers to evaluate under {mechanism}: only "
            f"{hidden.sum()} could be hidden. Use a larger table, or raise --share."
        )
    return sample, hidden


def run(survey: Survey, settings: FitSettings, design: Design, trial: int) -> Trial:
    """Run one trial. The hidden answers are gone from the survey that the methods are given."""
    sample, hidden = _sample(survey, settings.seed, design, trial)
    responses = evidence.own_responses(sample)
    truth, layout = responses.levels, responses.layout
    cells = np.where(hidden, GAP, sample.cells).astype(np.int32)
    classes = np.where(hidden[:, list(sample.policy.classes)], GAP, sample.classes).astype(np.int32)
    masked = replace(sample, cells=cells, classes=classes)
    plain = settings.for_similarity()

    def errors(levels: Ints, suffix: str = "") -> dict[str, float]:
        shares, crosstabs = table_errors(layout, truth, levels, sample.weights)
        return {f"share_error{suffix}": shares, f"crosstab_error{suffix}": crosstabs}

    measures = {n: _timed(partial(measure, masked, plain, n)) for n in ("calibrated", "initial")}
    figures, right, effects, workers = {}, {}, {}, plain.budget(masked).workers
    best, draw = FillSettings("best", seed=settings.seed), FillSettings("draw", seed=settings.seed)
    for name, (method, similarity) in CONTENDERS.items():
        own = replace(settings, method=method, similarity=similarity, k=None, is_for_draws=False)
        measured, measuring = measures[similarity]
        model, tuning = _timed(partial(fit, masked, own, measured))
        filled, filling = _timed(partial(fill, model, masked, best, workers, explained=True))
        fills = {"best": filled, "draw": fill(model, masked, draw, workers)}
        likeliest = completed.responses(masked, masked, fills["best"], 1, len(masked))
        drawn = completed.responses(masked, masked, fills["draw"], 1, len(masked))
        moves = {how: associations.compare(masked, masked, f, sample) for how, f in fills.items()}
        hits = likeliest.levels == truth
        squares = squared_errors(responses, likeliest)
        sized = hidden & np.isfinite(squares)
        chosen = hidden & ~sized if (hidden & ~sized).any() else hidden
        right[name] = np.where(sized, 1 - squares, hits & hidden).sum(axis=0)
        figures[name] = {
            "accuracy": 100 * hits[chosen].mean(),
            "brier": _brier(filled, truth, chosen),
            "number_error": np.sqrt(squares[sized].mean()) if sized.any() else np.nan,
            **errors(likeliest.levels),
            **errors(drawn.levels, "_drawn"),
            "correlation_error": moves["best"].typical_move,
            "correlation_error_drawn": moves["draw"].typical_move,
            "seconds": measuring + tuning + filling,
        }
        if name == "auto":
            for how in fills:
                described = questions.describe(model, masked, fills[how])
                effects[how] = Effects(described, moves[how].pairs, model.unsettled)
    available = evidence.own_responses(masked).levels
    figures["available cases"] = errors(available)
    incomplete = is_open(available[:, layout.compared]).any(axis=1, keepdims=True)
    figures["complete cases"] = errors(np.where(incomplete, GAP, available))
    return Trial(figures, hidden.sum(axis=0), right, effects)


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _brier(fills: Fills, truth: Ints, hidden: Bools) -> float:
    """Return the mean Brier score. A cell with no probabilities scores 1, and a deduced one 0."""
    scores = np.ones(truth.shape)
    deduced = fills.gaps.filter(status=Status.DEDUCED.value, probability=1)
    scores[deduced["respondent"], deduced["question"]] = 0
    for question in range(truth.shape[1]):
        rows, chances = fills.chances(question)
        target = np.arange(chances.shape[1]) == truth[rows, question, None]
        scores[rows, question] = ((chances - target) ** 2).sum(axis=1)
    return float(scores[hidden].mean())

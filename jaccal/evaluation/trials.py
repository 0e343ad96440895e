"""One trial: hide some answers, and let every contender try to restore them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from jaccal.arrays import Bools, Ints
from jaccal.donors.fills import NOBODY, Status
from jaccal.errors import InputError
from jaccal.evaluation.design import Design
from jaccal.evaluation.hiding import hidden_cells
from jaccal.evaluation.scores import table_errors
from jaccal.names import MethodName, SimilarityName
from jaccal.pipeline import fit
from jaccal.pipeline.blocks import Filled, Filling
from jaccal.pipeline.budget import Budget
from jaccal.pipeline.settings import Settings
from jaccal.similarity.responses import GAP, is_open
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
class Trial:
    """Each contender's figures, and its right answers by question."""

    figures: dict[str, dict[str, float]]
    hidden: Ints  # By question.
    right: dict[str, Ints]


def run(survey: Survey, settings: Settings, design: Design, trial: int) -> Trial:
    """Run one trial. The hidden answers are gone from the survey that the methods are given."""
    mechanism, repeat = design.trials[trial]
    random = np.random.default_rng([settings.seed, repeat, *mechanism.encode()])
    sample = survey.take(np.sort(random.permutation(len(survey))[: design.rows]))
    truth, layout = sample.responses.levels, sample.responses.layout
    hidden = hidden_cells(truth, sample.fillable, mechanism, design.share, random)
    if hidden.sum() < LEAST_HIDDEN:
        raise InputError(
            f"{survey.source} has too few answers to evaluate under {mechanism}: only "
            f"{hidden.sum()} could be hidden. Use a larger table, or raise --share."
        )
    masked = replace(sample, cells=np.where(hidden, GAP, sample.cells).astype(np.int32))
    unclassed = hidden[:, list(sample.policy.classes)]
    masked = replace(masked, classes=np.where(unclassed, GAP, sample.classes).astype(np.int32))
    budget = Budget.of(masked, settings)
    plan = fit.plan(masked, budget)

    def errors(levels: Ints, suffix: str = "") -> dict[str, float]:
        shares, crosstabs = table_errors(layout, truth, levels, sample.weights)
        return {f"share_error{suffix}": shares, f"crosstab_error{suffix}": crosstabs}

    measures = {
        name: _timed(partial(fit.measure, masked, budget, name))
        for name in ("calibrated", "initial")
    }
    figures, right = {}, {}
    for name, (method, similarity) in CONTENDERS.items():
        best = Settings(
            method=method, similarity=similarity, seed=settings.seed, memory=settings.memory
        )
        draw = best.model_copy(update={"fill": "draw"})
        measure, measuring = measures[similarity]
        tuned, tuning = _timed(partial(fit.tune, masked, budget, best))
        fitted = fit.Fit(masked, measure, plan, tuned)
        filled, filling = _timed(Filling(fitted, masked, best, keep_evidence=True).run)
        if fit.is_weighted(masked, draw):
            fitted = replace(fitted, tuned=fit.tune(masked, budget, draw))
        levels, drawn = (
            _completed(masked, filled),
            _completed(masked, Filling(fitted, masked, draw).run()),
        )
        right[name] = ((levels == truth) & hidden).sum(axis=0)
        figures[name] = {
            "accuracy": 100 * right[name].sum() / hidden.sum(),
            "brier": _brier(filled, truth, hidden),
            **errors(levels),
            **errors(drawn, "_drawn"),
            "seconds": measuring + tuning + filling,
        }
    available = masked.responses.levels
    figures["available cases"] = errors(available)
    incomplete = is_open(available[:, layout.compared]).any(axis=1, keepdims=True)
    figures["complete cases"] = errors(np.where(incomplete, GAP, available))
    return Trial(figures, hidden.sum(axis=0), right)


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _completed(survey: Survey, filled: Filled) -> Ints:
    fills = filled.imputations[0]
    fills = fills.take(fills.donors != NOBODY)
    levels = survey.responses.levels.copy()
    levels[fills.rows, fills.questions] = survey.given[fills.donors, fills.questions]
    return levels


def _brier(filled: Filled, truth: Ints, hidden: Bools) -> float:
    """Return the mean Brier score. A cell with no probabilities scores 1, and a deduced one 0."""
    scores = np.ones(truth.shape)
    fills = filled.imputations[0]
    deduced = fills.take(fills.statuses == Status.DEDUCED)
    scores[deduced.rows, deduced.questions] = 0
    for question, (rows, chances) in filled.chances.items():
        target = np.arange(chances.shape[1]) == truth[rows, question, None]
        scores[rows, question] = ((chances - target) ** 2).sum(axis=1)
    return float(scores[hidden].mean())

"""Fit a model to a survey: estimate, calibrate, plan and tune.

Each step takes one BLAS thread, as BLAS rounds differently on several.
"""

from dataclasses import replace

import numpy as np

from jaccal.encoding import analyses, evidence
from jaccal.hotdeck.holdout import VOTING_TOL
from jaccal.hotdeck.methods import METHODS
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation.budget import room_for_rows, threads_within
from jaccal.imputation.model import FitSettings, Model, Tuned
from jaccal.models.training import Training
from jaccal.names import FillName, SimilarityName
from jaccal.runtime import progress
from jaccal.runtime.threads import one_blas_thread
from jaccal.similarity import answers
from jaccal.similarity.estimate import Estimate
from jaccal.similarity.measures import Calibrated, Expected, Initial, Measure
from jaccal.survey.responses import Responses
from jaccal.survey.survey import Survey


def fit(survey: Survey, settings: FitSettings, similarity: Measure | None = None) -> Model:
    """Fit a model, around a similarity if one is at hand."""
    similarity = similarity or measure(survey, settings, settings.ranking)
    return Model(survey, similarity, plan(survey, settings), tune(survey, settings))


def ready_for(model: Model, fill: FillName) -> Model:
    """Tune a model again, if it was fitted for draws and is to give the likeliest answers."""
    if fill == "draw" or not (settings := model.tuned.settings).is_for_draws:
        return model
    return replace(model, tuned=tune(model.survey, replace(settings, is_for_draws=False)))


@one_blas_thread()
def measure(
    survey: Survey, settings: FitSettings, name: SimilarityName, tol: float = VOTING_TOL
) -> Measure:
    """Return the named similarity."""
    if name == "calibrated":
        return calibrate(survey, settings, estimate(survey, settings), tol)
    return Expected.fit(evidence.responses(survey)) if name == "expected" else Initial()


def anchors(survey: Survey, settings: FitSettings) -> Responses:
    """Return the rows that are calibrated exactly: all of them, or a fair sample."""
    return evidence.responses(survey).take(slice(settings.budget(survey).anchors))


@one_blas_thread()
def estimate(survey: Survey, settings: FitSettings) -> Estimate:
    """Estimate and bound the anchors' Jaccard indices."""
    progress.advance("estimate")
    return answers.estimate(anchors(survey, settings))


@one_blas_thread()
def calibrate(survey: Survey, settings: FitSettings, initial: Estimate, tol: float) -> Calibrated:
    """Calibrate that estimate."""
    progress.advance("calibrate")

    def report(_: int, left: float) -> None:
        if 0 < left < 1:  # Convergence is about geometric, so progress goes by the logarithm.
            progress.advance("calibrate", min(np.log(left) / np.log(tol), 1), 1)

    rows = anchors(survey, settings)
    return Calibrated.fit(rows, initial, len(rows) == len(survey), tol, report)


@one_blas_thread()
def plan(survey: Survey, settings: FitSettings) -> Neighbourhoods:
    """Split the survey into neighbourhoods that fit in memory."""
    progress.advance("plan")
    budget, rows = settings.budget(survey), evidence.responses(survey)
    with threads_within(survey, settings.memory):
        return Neighbourhoods.make(rows, survey.classes, survey.policy, budget.pool, budget.shape)


@one_blas_thread()
def tune(survey: Survey, settings: FitSettings) -> Tuned:
    """Fit the method, choosing its settings on hidden cells of the survey itself."""
    progress.advance("tune")
    settings = settings.for_tuning(survey)
    training = Training(
        evidence.responses(survey),
        np.ones(len(survey), np.float32),
        evidence.modelled(survey),
        settings.ranking,
        settings.k,
        settings.seed,
        settings.budget(survey).holdout_rows,
        survey.policy.classes,
        follow_ups=survey.rules.behind,
        analyses=analyses.of(survey),
        is_for_draws=settings.is_for_draws,
        room_for_rows=room_for_rows(survey, settings.memory),
    )
    with threads_within(survey, settings.memory):
        return Tuned(settings, *METHODS[settings.method].fit(training))

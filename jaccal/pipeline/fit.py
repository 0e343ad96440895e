"""Learning from a survey: its similarity, its neighbourhoods and its method."""

from dataclasses import dataclass

import numpy as np

from jaccal import progress
from jaccal.arrays import Floats
from jaccal.donors.methods import METHODS, Method
from jaccal.donors.plan import Plan
from jaccal.donors.rehearsal import VOTING_TOL, HeldOut, Training
from jaccal.names import SimilarityName
from jaccal.pipeline.budget import Budget
from jaccal.pipeline.settings import Settings
from jaccal.similarity import answers
from jaccal.similarity.estimate import Estimate
from jaccal.similarity.measures import Calibrated, Expected, Initial, Measure
from jaccal.similarity.responses import Responses
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class Tuned:
    """A fitted method, and how it did on answers that were hidden from it."""

    name: str
    method: Method
    held_out: HeldOut
    weighted: bool  # Whether donors count by their survey weights, as they do for draws.


@dataclass(frozen=True)
class Fit:
    """All that is needed to fill this survey, or a later wave of it."""

    survey: Survey
    measure: Measure
    plan: Plan
    tuned: Tuned


def anchors(survey: Survey, budget: Budget) -> Responses:
    """Return the rows that are calibrated exactly: all of them, or a fair sample."""
    return survey.responses.take(slice(budget.anchors))


def estimate(survey: Survey, budget: Budget) -> Estimate:
    """Estimate and bound the anchors' Jaccard indices."""
    progress.advance("estimate")
    return answers.estimate(anchors(survey, budget))


def calibrate(survey: Survey, budget: Budget, initial: Estimate, tol: float) -> Calibrated:
    """Calibrate that estimate."""
    progress.advance("calibrate")

    def report(_: int, left: float) -> None:
        if 0 < left < 1:  # Convergence is about geometric, so progress goes by the logarithm.
            progress.advance("calibrate", min(np.log(left) / np.log(tol), 1), 1)

    rows = anchors(survey, budget)
    return Calibrated.fit(rows, initial, exact=budget.exact, tol=tol, on_iteration=report)


def measure(
    survey: Survey, budget: Budget, name: SimilarityName, tol: float = VOTING_TOL
) -> Measure:
    """Fit a similarity."""
    if name == "calibrated":
        return calibrate(survey, budget, estimate(survey, budget), tol)
    return Expected.fit(survey.responses) if name == "expected" else Initial()


def plan(survey: Survey, budget: Budget) -> Plan:
    """Find the neighbourhoods."""
    progress.advance("plan")
    return Plan.make(survey.responses, survey.classes, survey.policy, budget.pool, budget.reach)


def is_weighted(survey: Survey, settings: Settings) -> bool:
    """Whether survey weights bear on the fills. The likeliest answer is the same for any weight."""
    return settings.draws and survey.codebook.weight is not None


def donor_weights(survey: Survey, weighted: bool) -> Floats:
    """Return what each donor counts for."""
    return survey.weights if weighted else np.ones(len(survey), np.float32)


def tune(survey: Survey, budget: Budget, settings: Settings) -> Tuned:
    """Fit the method, choosing its settings on hidden cells of the survey itself."""
    progress.advance("tune")
    weighted = is_weighted(survey, settings)
    training = Training(
        survey.responses,
        donor_weights(survey, weighted),
        survey.fillable,
        settings.ranking,
        settings.k,
        settings.seed,
        budget.rehearsed,
    )
    return Tuned(settings.method, *METHODS[settings.method].fit(training), weighted)


def fit(survey: Survey, settings: Settings) -> Fit:
    """Take all those steps."""
    budget = Budget.of(survey, settings)
    similarity = measure(survey, budget, settings.ranking)
    return Fit(survey, similarity, plan(survey, budget), tune(survey, budget, settings))

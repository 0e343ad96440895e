"""The stages that make a model: estimate, calibrate, plan and tune."""

from jaccal.hotdeck.holdout import VOTING_TOL
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation import fit as steps
from jaccal.imputation.model import Tuned, fitted_by
from jaccal.names import SimilarityName
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.run import Run
from jaccal.similarity.estimate import Estimate
from jaccal.similarity.measures import Measure
from jaccal.survey.survey import Survey


def estimate(run: Run, survey: Key[Survey]) -> Key[Estimate]:
    """Estimate and bound the Jaccard index of every pair of anchors.

    The key comes from their answers alone, so a change that leaves those alone costs nothing.
    """
    encoded, settings = run.survey(survey), run.fit_settings
    inputs = steps.anchors(encoded, settings), settings.budget(encoded).exact
    return run.once("estimate", inputs, lambda: steps.estimate(encoded, settings))


def calibrate(
    run: Run, survey: Key[Survey], initial: Key[Estimate], tol: float = VOTING_TOL
) -> Key[Measure]:
    """Move an estimate to the nearest matrix that is semidefinite and within its bounds."""

    def compute() -> Measure:
        return steps.calibrate(
            run.survey(survey), run.fit_settings, run.load(initial, Estimate), tol
        )

    key = run.once("calibrate", (initial, tol), compute)
    run.release(initial)
    return key


def skip_calibration(run: Run, survey: Key[Survey], similarity: SimilarityName) -> Key[Measure]:
    """Take the initial or the expected similarity in place of the calibrated one."""

    def compute() -> Measure:
        return steps.measure(run.survey(survey), run.fit_settings, similarity)

    return run.once("similarity", (survey, similarity), compute)


def plan(run: Run, survey: Key[Survey]) -> Key[Neighbourhoods]:
    """Split the survey into neighbourhoods that fit in memory."""
    encoded, settings = run.survey(survey), run.fit_settings
    budget = settings.budget(encoded)
    inputs = survey, budget.pool, budget.shape
    return run.once("plan", inputs, lambda: steps.plan(encoded, settings))


def tune(run: Run, survey: Key[Survey]) -> Key[Tuned]:
    """Fit the method."""
    inputs = survey, run.fit_settings.for_tuning(run.survey(survey)), fitted_by()
    return run.once("tune", inputs, lambda: steps.tune(run.survey(survey), run.fit_settings))


def measure(
    run: Run, survey: Key[Survey], name: SimilarityName, tol: float = VOTING_TOL
) -> Key[Measure]:
    """Go through the stages that the named similarity needs."""
    if name == "calibrated":
        return calibrate(run, survey, estimate(run, survey), tol)
    return skip_calibration(run, survey, name)


def fit(run: Run, survey: Key[Survey]) -> FitKeys:
    """Go through all the stages of a fit."""
    similarity = measure(run, survey, run.fit_settings.ranking)
    return FitKeys(survey, similarity, plan(run, survey), tune(run, survey))

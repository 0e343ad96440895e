"""Estimate, calibrate, plan and tune: the stages that make a fit."""

import json
from dataclasses import dataclass
from typing import Any

from jaccal.donors.plan import Plan
from jaccal.donors.rehearsal import VOTING_TOL
from jaccal.errors import InputError
from jaccal.names import SimilarityName
from jaccal.pipeline import fit
from jaccal.pipeline.budget import Budget
from jaccal.pipeline.fit import Fit, Tuned
from jaccal.pipeline.settings import FIXED_BY_THE_FIT
from jaccal.similarity.estimate import Estimate
from jaccal.similarity.measures import Measure
from jaccal.store import artefacts, runs
from jaccal.survey.codebook import Codebook
from jaccal.survey.survey import Survey
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage


@dataclass(frozen=True)
class FitKeys:
    """The artefacts that together are a fit."""

    survey: str
    calibrate: str
    plan: str
    tune: str

    def load(self, run: Run) -> Fit:
        """Load them."""
        measure: Measure = artefacts.load(run.store, self.calibrate, Measure)
        plan, tuned = run.load(self.plan, Plan), run.load(self.tune, Tuned)
        return Fit(run.load(self.survey, Survey), measure, plan, tuned)


@stage
def estimate(run: Run, survey: str) -> str:
    """Estimate and bound the Jaccard index of every pair of anchors.

    The key comes from their answers alone, so a change that leaves those alone costs nothing.
    """
    encoded = run.load(survey, Survey)
    budget = Budget.of(encoded, run.settings)
    inputs = fit.anchors(encoded, budget), budget.exact
    return once(run, "estimate", inputs, lambda _: fit.estimate(encoded, budget))


@stage
def calibrate(run: Run, survey: str, initial: str, tol: float = VOTING_TOL) -> str:
    """Calibrate an estimate."""

    def compute(_: str) -> Measure:
        encoded = run.load(survey, Survey)
        return fit.calibrate(
            encoded, Budget.of(encoded, run.settings), run.load(initial, Estimate), tol
        )

    return once(run, "calibrate", (initial, tol), compute)


@stage
def skip_calibration(run: Run, survey: str, similarity: SimilarityName) -> str:
    """Store the initial or the expected similarity in place of the calibrated one."""

    def compute(_: str) -> Measure:
        encoded = run.load(survey, Survey)
        return fit.measure(encoded, Budget.of(encoded, run.settings), similarity)

    return once(run, "calibrate", (survey, similarity), compute)


@stage
def plan(run: Run, survey: str) -> str:
    """Split the survey into neighbourhoods that fit in memory."""
    encoded = run.load(survey, Survey)
    budget = Budget.of(encoded, run.settings)
    inputs = survey, budget.pool, budget.reach
    return once(run, "plan", inputs, lambda _: fit.plan(encoded, budget))


@stage
def tune(run: Run, survey: str) -> str:
    """Fit the method."""
    encoded, settings = run.load(survey, Survey), run.settings
    budget = Budget.of(encoded, settings)
    chosen = settings.method, settings.ranking, settings.k, settings.seed, budget.rehearsed
    inputs = survey, chosen, fit.is_weighted(encoded, settings)
    return once(run, "tune", inputs, lambda _: fit.tune(encoded, budget, settings))


@stage
def stored_fit(run: Run, label: str | None = None) -> FitKeys:
    """Take over the fit of the run that `donors` names."""
    earlier = runs.find_filled(run.store, run.settings.donors, job=run.job)
    number, keys, now = earlier["run"], earlier["keys"], run.settings.model_dump(mode="json")
    found = FitKeys(
        keys.get("donors", keys["encode"]), keys["calibrate"], keys["plan"], keys["tune"]
    )
    fitted = run.load(found.survey, Survey)
    if run.origin and _meaning(run.codebook) != _meaning(fitted.declared):
        raise InputError(
            f"Run {number} was fitted with another codebook than {run.origin.name}, and its waves "
            "keep that one. Undo the change, or leave out `donors` to fit afresh."
        )
    if fitted.label != label:
        remedy = f"classify --label {fitted.label!r}" if fitted.label else "impute"
        raise InputError(f"The donors of run {number} were fitted for `jaccal {remedy}`. Use that.")
    fixed = {name: earlier["settings"][name] for name in FIXED_BY_THE_FIT}
    for name in run.settings.model_fields_set & fixed.keys():
        if now[name] != fixed[name]:
            raise InputError(
                f"Run {number} was fitted with {name} = {fixed[name]!r}, which its waves keep. "
                f"Leave out `{name}`, or leave out `donors` to fit afresh."
            )
    run.update(settings=json.dumps(now | fixed | {"donors": str(number)}))
    claimed = {
        "donors": found.survey,
        "calibrate": found.calibrate,
        "plan": found.plan,
        "tune": found.tune,
    }
    for name, key in (
        claimed | {"earlier survey": keys["encode"], "earlier fills": keys["fill"]}
    ).items():
        runs.enter_stage(run.store, run.number, name, key)
    return found


def _meaning(book: Codebook) -> dict[str, Any]:
    """Leave out what each wave may choose for itself."""
    return book.model_dump(exclude={"file", "blank_respondents"})

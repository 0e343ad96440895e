"""Estimate, calibrate, plan and tune: the stages that make a model."""

import json
from contextlib import nullcontext
from dataclasses import dataclass, replace

from jaccal.chain.stages import REBUILT
from jaccal.donors.holdout import VOTING_TOL
from jaccal.donors.neighbourhoods import Neighbourhoods
from jaccal.model.fill import INHERITED
from jaccal.model.fit import fit
from jaccal.model.model import Model, Tuned
from jaccal.names import SimilarityName
from jaccal.similarity.estimate import Estimate
from jaccal.store import artefacts, gaps, models, runs, survey_tables
from jaccal.tasks.run import Run
from jaccal.tasks.stage import AsTasks, once, stage

PARTS = ("donors", "similarity", "neighbourhoods", "tuning")
WAVES = ("last_wave", "last_fills", "earlier")


@dataclass(frozen=True)
class FitKeys:
    """The artefacts that together are a model."""

    survey: str
    calibrate: str
    plan: str
    tune: str

    def load(self, run: Run) -> Model:
        """Load them, with the last wave if the run has taken one over."""
        with run.store.reading() if run.settings.is_wave else nullcontext():
            plan, tuned = run.load(self.plan, Neighbourhoods), run.load(self.tune, Tuned)
            model = Model(run.survey(self.survey), run.measure(self.calibrate), plan, tuned)
            keys = runs.model_parts(run.store, run.number) if run.settings.is_wave else {}
            return models.with_last(run.store, model, keys) if "last_fills" in keys else model

    @property
    def parts(self) -> dict[str, str]:
        """The keys, by the part of the model that each holds."""
        return dict(zip(PARTS, vars(self).values(), strict=True))


@stage
def estimate(run: Run, survey: str) -> str:
    """Estimate and bound the Jaccard index of every pair of anchors.

    The key comes from their answers alone, so a change that leaves those alone costs nothing.
    """
    encoded = run.survey(survey)
    inputs = run.stages.anchors(encoded), run.stages.budget(encoded).exact
    return once(run, "estimate", inputs, lambda _: run.stages.estimate(encoded))


@stage
def calibrate(run: Run, survey: str, initial: str, tol: float = VOTING_TOL) -> str:
    """Calibrate an estimate."""
    key = once(
        run,
        "calibrate",
        (initial, tol, run.stages.fit_settings.constants),
        lambda _: run.stages.calibrate(run.survey(survey), run.load(initial, Estimate), tol),
    )
    run.at_hand.pop(initial, None)
    return key


@stage
def skip_calibration(run: Run, survey: str, similarity: SimilarityName) -> str:
    """Store the initial or the expected similarity in place of the calibrated one."""
    inputs = survey, similarity, run.stages.fit_settings.constants
    return once(
        run,
        "similarity",
        inputs,
        lambda _: run.stages.skip_calibration(run.survey(survey), similarity),
    )


@stage
def plan(run: Run, survey: str) -> str:
    """Split the survey into neighbourhoods that fit in memory."""
    budget = run.stages.budget(run.survey(survey))
    inputs = survey, budget.pool, budget.shape, run.stages.fit_settings.constants
    return once(run, "plan", inputs, lambda _: run.stages.plan(run.survey(survey)))


@stage
def tune(run: Run, survey: str) -> str:
    """Fit the method."""
    inputs = survey, run.stages.fit_settings
    return once(run, "tune", inputs, lambda _: run.stages.tune(run.survey(survey)))


@stage
def stored_fit(run: Run, label: str | None = None) -> FitKeys:
    """Take over the model that the settings name: a file's, or an earlier run's."""
    changes = {}
    if run.settings.model:
        found = _imported(run, model := run.stages.stored_fit(label))
    else:
        assert run.stages.past
        earlier = run.stages.past.donors_run
        keys = earlier["keys"] | models.as_last(earlier)
        changes = {"donors": str(earlier["run"])} if run.settings.donors == "latest" else {}
        if "tuning" not in keys:
            run.stages.notes.add(REBUILT.format(earlier["run"]))
            as_then = replace(run.stages, fit_settings=models.fit_settings(run.store, earlier))
            keys |= fit(AsTasks(Run(run.number, run.store, as_then)), keys["donors"]).parts
        runs.use_parts(run.store, run.number, {k: keys[k] for k in (*PARTS, *WAVES) if k in keys})
        found = FitKeys(*(keys[part] for part in PARTS))
        if (model := run.stages.accepted(stored := found.load(run), label)) is not stored:
            found = _imported(run, model)
    run.update(settings=json.dumps(run.settings.following(model).model_dump(mode="json") | changes))
    return found


@stage
def corrected_fit(run: Run, fitted: FitKeys, table: str, survey: str) -> FitKeys | None:
    """Bring the model's donors up to date, if the wave corrects any of their answers."""
    if (wave := run.wave(survey)).changes.corrections is None:
        return None
    model = run.stages.corrected_fit(fitted.load(run), run.table(table), wave)
    return _imported(run, model) if model else None


def _imported(run: Run, model: Model) -> FitKeys:
    """Put a model in the store, so that this run can be explained and followed."""
    assert model.last_fills
    wave, rows = model.last_wave or model.survey, model.last_fills.gaps
    fills, donors = replace(model.last_fills, gaps=rows.clear()), artefacts.key_of(model.survey)
    fitted = model.survey, model.measure, model.neighbourhoods, model.tuned
    values = dict(zip((*PARTS, *WAVES), (*fitted, wave, fills, model.published), strict=True))
    waves = artefacts.key_of(wave, model.last_fills, model.earlier)
    keys = {
        part: artefacts.key_of(part, donors, waves if part in WAVES else value)
        for part, value in values.items()
    }
    runs.use_parts(run.store, run.number, keys)
    gaps.save(run.store, keys["last_fills"], {INHERITED: rows})
    for part, value in values.items():
        tables = survey_tables.rows_of(model.survey) if part == "donors" else {}
        artefacts.save(run.store, keys[part], part, value, tables)
    return FitKeys(*(keys[part] for part in PARTS))

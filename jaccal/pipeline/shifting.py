"""The stage of a sensitivity analysis: impute under each shift, and pool."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaccal.analysis import rubin
from jaccal.analysis.questions import pool_one
from jaccal.analysis.reading import Source
from jaccal.analysis.sensitivity import Point, Query, Sensitivity, tipping_points
from jaccal.encoding import analyses, evidence
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.handover import completed
from jaccal.hotdeck.methods.method import Method
from jaccal.imputation import shifts
from jaccal.imputation.fill import fill
from jaccal.imputation.fills import Fills, FillSettings
from jaccal.imputation.model import Model
from jaccal.imputation.shifts import Assumption
from jaccal.models.amounts import fenced
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.run import Run
from jaccal.places.addresses import Place
from jaccal.places.privacy import Readers
from jaccal.publishing import publish
from jaccal.runtime.arrays import Floats
from jaccal.statuses import Status
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

IMPUTATIONS, STEPS = 20, 4  # The latter on either side of 0.
LOG_ODDS_STEP = 0.5
MOST_GROUPS = 20


@dataclass(frozen=True)
class _Remembering(Model):
    """Fits each imputation's equations once for all the shifts."""

    refits: dict[int, Method] = field(default_factory=dict)

    def refitted(self, seed: int, resampling: Floats | None = None) -> Method:
        if seed not in self.refits:
            self.refits[seed] = super().refitted(seed, resampling)
        return self.refits[seed]


def screen_query(
    run: Run, table: Key[Table], survey: Key[Survey], query: Query, output: Place | None
) -> None:
    """Refuse, before any fit, a question, a level, a group or an output that will not do."""
    wave, settings = run.wave(survey), run.settings
    if settings.is_wave or settings.cluster or settings.imputations == 1:
        raise InputError("A sensitivity analysis needs 2 or more imputations of a table by itself.")
    Assumption.of(wave, query.question, query.level, 0)
    shifts.by_question([*settings.shift, _text(query, 0)], wave)
    analyses.check_method(wave, settings.method)
    if not wave.gaps[:, wave.numbers[query.question]].any():
        raise InputError(f"{query.question!r} has no gaps, so no shift would change anything.")
    if query.by and (query.by == query.question or query.by not in wave.columns):
        raise InputError(f"--by needs another of the table's columns, unlike {query.by!r}.")
    if query.by and run.table(table).text(query.by).drop_nulls().n_unique() > MOST_GROUPS:
        raise InputError(f"{query.by!r} has over {MOST_GROUPS} values. Group them first.")
    files.check_not_a_database("estimates", output)
    publish.check_page(settings.report)
    read = run.source, settings.codebook, settings.questionnaire, settings.store
    publish.check_writable([*filter(None, (output, settings.report))], [*filter(None, read)])


def sensitivity(
    run: Run, table: Key[Table], fitted: FitKeys, query: Query, output: Place | None
) -> Sensitivity:
    """Estimate under each shift, with the same random numbers, and publish the result."""
    cells, plain = run.table(table), run.model(fitted)
    model = _Remembering(plain.survey, plain.measure, plain.neighbourhoods, plain.tuned)
    wave, settings = model.survey, run.settings
    question, count = wave[query.question], settings.imputations or IMPUTATIONS
    answer = Assumption.of(wave, query.question, query.level, 0).answer
    key, parts = None if answer is None else question.answers.keys[answer], []
    for size in sorted({0.0, *(query.shifts or _usual_shifts(wave, query))}):
        filling = FillSettings("draw", count, settings.seed, (*settings.shift, _text(query, size)))
        fills = fill(model, wave, filling, run.workers(wave))
        drawn, long = _drawn(wave, fills, query.question), completed.table(cells, wave, wave, fills)
        pooled = pool_one(Source(long, wave.declared, judged=wave), query.question, key, query.by)
        parts.append(pooled.estimates.insert_column(0, pl.lit(size).alias("shift")))
    estimates = pl.concat(parts)
    points = [Point(**row) for row in estimates.to_dicts()]
    result = Sensitivity(
        input=str(run.source),
        question=query.question,
        level=None if answer is None else question.shown(answer),
        by=query.by,
        unit="log-odds" if query.level else "steps" if shifts.is_in_steps(question) else "units",
        gaps=drawn,
        imputations=count,
        seed=settings.seed,
        estimates=points,
        tipping_points=list(tipping_points(points)),
        warnings=[
            *wave.warnings,
            *pooled.warnings,
            *filter(None, [rubin.advice_on(estimates, count)]),
        ],
        outputs={k: str(v) for k, v in {"output": output, "report": settings.report}.items() if v},
    )
    writers: dict[Place, publish.Writer] = {}
    if output:
        writers[output] = partial(files.write_table, Table.composed(estimates))
    if settings.report:
        writers[settings.report] = partial(_write_page, result)
    if writers:
        publish.publish(writers, Readers.of(run.source))
    return result


def _drawn(wave: Survey, fills: Fills, name: str) -> int:
    """Count a question's fills that a shift can move, and refuse to go on if there is none."""
    statuses = fills.gaps.filter(imputation=1, question=wave.numbers[name])["status"]
    movable = [s.value for s in Status if s.is_filled and s not in (Status.DEDUCED, Status.ZERO)]
    if not (count := int(statuses.is_in(movable).sum())):
        raise InputError(f"Rules settle the gaps of {name!r}, or they stay, so no shift moves any.")
    return count


def _text(query: Query, size: float) -> str:
    level = "" if query.level is None else f":{query.level}"
    return f"{query.question}{level}={size!r}"


def _usual_shifts(wave: Survey, query: Query) -> list[float]:
    """Reach about one standard deviation each way, in round steps, or 2 in log-odds."""
    question, step = wave[query.question], LOG_ODDS_STEP
    if query.level is None:
        place = wave.numbers[query.question]
        responses = evidence.own_responses(wave)
        if (numbers := responses.amounts_of(place)) is None:
            levels = responses.levels[:, place]
            numbers = shifts.positions(question)[levels[levels >= 0]]
        step = float(f"{np.nanstd(fenced(numbers)) / STEPS:.1g}") or 1
    return [float(f"{step * number:.12g}") for number in range(-STEPS, STEPS + 1)]


def _write_page(result: Sensitivity, path: Path) -> None:
    from jaccal.report import page  # Its charting library takes a second to import.

    path.write_text(page.render_sensitivity(result), "utf-8")

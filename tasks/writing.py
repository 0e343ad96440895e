"""The last stage: the remaining gates, then the outputs."""

import json
from dataclasses import asdict, replace

from jaccal.delivery import deliver
from jaccal.pipeline import gates, neighbours
from jaccal.pipeline.stored import load_filled
from jaccal.pipeline.summary import Summary, summarise
from jaccal.similarity.measures import Measure
from jaccal.store import artefacts, runs
from jaccal.tasks.display import show_summary
from jaccal.tasks.fitting import FitKeys
from jaccal.tasks.reading import drift_of, load_survey, load_table
from jaccal.tasks.run import Run
from jaccal.tasks.stage import stage


@stage
def write(run: Run, table: str, survey: str, fitted: FitKeys, fills: str) -> Summary:
    """Summarise the fills and, if no gate objects, publish them."""
    assert run.outputs
    fit, wave = fitted.load(run), load_survey(run, survey)
    filled = load_filled(run.store, fills, wave)
    drift = drift_of(run, table, wave, fitted.survey if run.settings.donors else None)
    summary = _recorded(run, summarise(fit, wave, filled, drift, run.settings))
    show_summary(summary)
    gates.check_result(run.settings.gates, summary)
    cells = load_table(run, table)
    return _recorded(run, deliver(cells, fit, wave, filled, summary, run.settings, run.outputs))


@stage
def write_similarity(run: Run, survey: str, calibrated: str, top: int | None = None) -> Summary:
    """Publish the matrix, or each row's `top` neighbours."""
    assert run.outputs
    encoded, measure = load_survey(run, survey), artefacts.load(run.store, calibrated, Measure)
    budget = neighbours.budget_for(encoded, run.settings, top)
    return _recorded(run, neighbours.write(encoded, measure, budget, top, run.outputs))


def _recorded(run: Run, summary: Summary) -> Summary:
    summary = replace(
        summary,
        run=run.number,
        digests=summary.digests | {"codebook": run.codebook.digest},
        stages=runs.stages(run.store, run.number),
        outputs=summary.outputs | {"store": str(run.settings.store)},
    )
    run.update(summary=json.dumps(asdict(summary)))
    return summary

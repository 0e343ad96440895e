"""The last stage: the remaining quality gates, then the outputs."""

import json
from dataclasses import asdict, replace

from jaccal.results.summary import Summary
from jaccal.store import gaps, runs
from jaccal.tasks.display import show_summary
from jaccal.tasks.fitting import FitKeys
from jaccal.tasks.run import Run
from jaccal.tasks.stage import stage


@stage
def write(run: Run, table: str, survey: str, fitted: FitKeys, fills: str) -> Summary:
    """Summarise the fills and, if no gate objects, publish them."""
    with run.store.reading():
        model, wave = fitted.load(run), run.wave(survey)
        model = replace(model, survey=wave) if survey == fitted.survey else model
        explained = run.settings.save_model is not None
        found = (
            run.table(table),
            wave,
            model,
            gaps.load(run.store, fills, wave, explained=explained),
        )
    summary = _recorded(run, run.stages.summarise(*found[1:]))
    show_summary(summary)
    return _recorded(run, run.stages.publish(*found, summary))


@stage
def write_similarity(run: Run, survey: str, calibrated: str, top: int | None = None) -> Summary:
    """Publish the matrix, or each row's `top` neighbours."""
    measure = run.measure(calibrated)
    return _recorded(run, run.stages.write_similarity(run.wave(survey), measure, top))


def _recorded(run: Run, summary: Summary) -> Summary:
    with run.store.holding():
        stages, outputs = runs.stages(run.store, run.number), {"store": str(run.settings.store)}
        summary = replace(summary, run=run.number, stages=stages, outputs=summary.outputs | outputs)
        run.update(summary=json.dumps(asdict(summary)))
    return summary

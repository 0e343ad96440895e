"""The fill stage: one task for each block, with finished blocks stored as they come."""

import time
from collections.abc import Generator
from contextlib import closing

import numpy as np

from jaccal import progress
from jaccal.pipeline.blocks import Done, Filling
from jaccal.pipeline.stored import FillRecord
from jaccal.store import gaps, runs
from jaccal.survey.survey import Survey
from jaccal.tasks.fitting import FitKeys
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage
from jaccal.tasks.workers import block_runner

SECONDS_BETWEEN_SAVES = 3.0  # The most work that a kill can undo, beyond the blocks under way.


@stage
def fill(run: Run, fitted: FitKeys, survey: str) -> str:
    """Fill a survey's gaps, taking up from whichever blocks an earlier attempt finished."""
    settings, stages = run.settings, runs.stages(run.store, run.number)
    earlier = [
        stages[name]["key"] for name in ("earlier survey", "earlier fills") if name in stages
    ]

    def compute(key: str) -> FillRecord:
        fit = fitted.load(run)
        wave = fit.survey if survey == fitted.survey else run.load(survey, Survey)
        settled = np.zeros(len(wave), bool)
        if earlier and run.load(earlier[1], FillRecord).imputations == (settings.imputations or 1):
            now, before = wave.unchanged_since(run.load(earlier[0], Survey))
            gaps.carry_over(run.store, key, earlier[1], now, before)
            settled[now] = True
        filling = Filling(fit, wave, settings, keep_evidence=True, settled=settled)
        _save_as_they_come(run, key, _unfinished(run, key, filling))
        return FillRecord(len(filling.imputations), len(filling.imputations) * len(filling.blocks))

    chosen = settings.draws, settings.imputations, settings.seed
    return once(run, "fill", (fitted, survey, chosen, earlier), compute)


def _unfinished(run: Run, key: str, filling: Filling) -> Generator[Done, None, None]:
    finished = gaps.finished_blocks(run.store, key)
    count, total = sum(map(len, finished.values())), len(filling.blocks) * len(filling.imputations)
    if count == total:
        return
    progress.advance("fill", count, total)
    with block_runner(run.settings.cluster, filling.workers) as runner:
        for imputation in filling.imputations:
            skip = finished.get(imputation, frozenset())
            if len(skip) < len(filling.blocks):
                for done in runner(filling.kit(imputation), filling.works(imputation, skip)):
                    count += 1
                    progress.advance("fill", count, total)
                    yield done


def _save_as_they_come(run: Run, key: str, results: Generator[Done, None, None]) -> None:
    batch, saved = {}, 0.0
    with closing(results):
        for done in results:
            batch[done.imputation, done.number] = done.fills, done.evidence
            if time.monotonic() > saved + SECONDS_BETWEEN_SAVES:
                gaps.save(run.store, key, batch)
                batch, saved = {}, time.monotonic()
    if batch:
        gaps.save(run.store, key, batch)

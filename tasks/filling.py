"""The fill stage: one task for each block, with finished blocks stored as they come."""

import time

from jaccal.model.fill import fill_in_blocks
from jaccal.model.fills import Fills
from jaccal.store import gaps, runs, survey_tables
from jaccal.tasks.fitting import FitKeys
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage
from jaccal.tasks.workers import block_runner

SECONDS_BETWEEN_SAVES = 5.0  # The most work that a kill can undo, beyond the blocks under way.


@stage
def fill(run: Run, fitted: FitKeys, survey: str) -> str:
    """Fill a survey's gaps, taking up from whichever blocks an earlier attempt finished."""
    return _fill(run, "fill", fitted, survey)


@stage
def fill_piece(run: Run, fitted: FitKeys, first: str, number: int) -> None:
    """Encode and fill a later piece, unless that is stored, and set its result aside."""
    table, model = run.stages.piece(number), fitted.load(run)
    survey = once(
        run,
        f"encode {number + 1}",
        (first, number),
        lambda _: run.stages.encode_piece(table, model.survey, run.survey(first).changes),
        survey_tables.rows_of,
    )
    fills, wave = _fill(run, f"fill {number + 1}", fitted, survey), run.wave(survey)
    run.stages.set_aside(table, wave, model, gaps.load(run.store, fills, wave))
    run.at_hand.pop(survey, None)


def _fill(run: Run, name: str, fitted: FitKeys, survey: str) -> str:
    with run.store.holding():
        runs.use_parts(run.store, run.number, fitted.parts)
        parts = runs.model_parts(run.store, run.number)
        model, wave = fitted.load(run), run.survey(survey)
    settings = run.settings.following(model).for_fill()
    inherited = run.stages.inherited(model, wave)

    def compute(key: str) -> Fills:
        finished, batch = gaps.finished_blocks(run.store, key), {}
        due = time.monotonic() + SECONDS_BETWEEN_SAVES
        with block_runner(run.settings.cluster, run.stages.workers(wave)) as runner:
            fills, results = fill_in_blocks(model, wave, settings, inherited, runner, finished)
            for place, rows in results:
                batch[place] = rows
                if time.monotonic() >= due:
                    gaps.save(run.store, key, batch)
                    batch, due = {}, time.monotonic() + SECONDS_BETWEEN_SAVES
        gaps.save(run.store, key, batch)
        return fills

    return once(run, name, (parts, survey, settings, inherited), compute)

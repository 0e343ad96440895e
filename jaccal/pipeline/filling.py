"""The stage that fills the gaps: of a whole table, or of each of its pieces in turn."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from jaccal.diagnostics import chains
from jaccal.diagnostics.totals import Totals
from jaccal.handover import completed
from jaccal.handover import result as handed
from jaccal.imputation import returning
from jaccal.imputation.budget import threads_within
from jaccal.imputation.fill import fill_in_blocks
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model
from jaccal.imputation.published import Published
from jaccal.names import ROW
from jaccal.pipeline import reading
from jaccal.pipeline.gathering import Gathered
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.raking import Raking, with_room
from jaccal.pipeline.run import Run
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


class Filled:
    """The key of a table's fills or, if it is in pieces, of the first's with the rest's results."""

    def __init__(self, key: Key[Fills], raking: Raking | None) -> None:
        self.key, self.raking = key, raking
        self.tables: dict[str, Gathered] = defaultdict(Gathered)
        self.totals: list[Totals] = []
        self.traces: dict[str, list[list[float]]] = {}
        self.published: list[Published] = []  # Only for a saved model.

    def gather(self, run: Run, table: Table, wave: Survey, model: Model, fills: Fills) -> list[str]:
        """Put a piece's rows and flags on the disk. Return notes on its table."""
        assert table.piece
        tables, notes = result_tables(run, table, wave, model, fills)
        copies, rows = np.divmod(np.arange(tables["output"].frame.height), len(wave))
        self.tables["output"].add(table.piece, tables["output"], copies, rows)
        if "flags" in tables:
            copies, rows = (
                completed.flagged(wave, fills).select("imputation", "respondent").to_numpy().T
            )
            self.tables["flags"].add(table.piece, tables["flags"], copies, wave.file_rows[rows])
        return notes


def fill(run: Run, fitted: FitKeys, survey: Key[Survey]) -> Filled:
    """Fill a survey's gaps. Any later pieces of its table are encoded and filled as waves."""
    run.record_model(fitted)
    model, first = run.model(fitted), run.survey(survey)
    filled = Filled(_fill(run, "fill", fitted, model, survey), Raking.of(run, first))
    filled.traces = chains.traces(model, run.settings.following(model).for_fill())
    for number in range(1, first.pieces):
        table = run.pieces[number]
        encode = partial(reading.as_wave, run, table, model.survey, first.changes)
        piece = run.once(f"encode {number + 1}", (survey, number), encode)
        key = _fill(run, f"fill {number + 1}", fitted, model, piece)
        wave = run.wave(piece)
        fills = run.fills(key, wave)
        filled.gather(run, table, wave, model, fills)
        if filled.raking:
            filled.raking.add(table, wave, model.survey, fills)
        filled.totals.append(Totals.of(model, wave, fills))
        if run.settings.save_model:
            filled.published.append(Published.of(wave, model.survey, fills).without_evidence())
        run.release(piece, key)
        del table, encode, wave, fills  # Or two pieces would be in memory at once.
    return filled


def recalled(run: Run, model: Model, wave: Survey, input_: str | None) -> Iterable[Published]:
    """Return what the store's earlier runs gave these respondents or, with no `input_`, anybody."""
    if not (run.past and (run.job or run.settings.is_wave)):
        return ()
    settings = run.settings.following(model)
    return run.past.published(wave, model.survey, settings, run.digests, input_)


def result_tables(
    run: Run, table: Table, wave: Survey, model: Model, fills: Fills
) -> tuple[dict[str, Table], list[str]]:
    """Return the output and any flags, with notes on what the output could not hold."""
    assert run.outputs
    settings = run.settings
    form = handed.Form(
        run.outputs.output, settings.imputations_for, settings.coded, settings.is_wave
    )
    table = with_room(table) if Raking.of(run, wave) else table
    result, notes = handed.table(table, wave, model.survey, fills, form)
    if settings.write == "append" and not wave.codebook.id:
        row_numbers = np.resize(table.places + 1, result.frame.height)
        result = result.with_columns({ROW: pl.Series(row_numbers)})
    tables = {"output": result.renamed(table.own_names)}
    if "flags" in run.outputs.names:
        tables["flags"] = completed.flags(
            wave, model.survey, fills, with_old=bool(settings.corrections or settings.repair)
        )
    return tables, notes


def _fill(run: Run, name: str, fitted: FitKeys, model: Model, survey: Key[Survey]) -> Key[Fills]:
    wave, settings = run.survey(survey), run.settings.following(model).for_fill()
    earlier = recalled(run, model, wave, str(run.source.absolute()))
    inherited = returning.inherit(model, wave, settings, earlier)
    start = partial(fill_in_blocks, model, wave, settings, inherited)
    with threads_within(model.survey, run.settings.memory):
        return run.keep_fills(name, (fitted.parts, survey, settings, inherited), wave, start)

"""The first stages: ingest the cells, encode them, and screen the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jaccal.diagnostics import gates
from jaccal.encoding import analyses, breakage
from jaccal.encoding import encode as encoding
from jaccal.encoding.waves import encode_wave
from jaccal.errors import InputError, about_the_input
from jaccal.formats import files
from jaccal.handover import layouts
from jaccal.imputation import shifts
from jaccal.imputation.budget import Room, bytes_in, refuse_huge_file
from jaccal.pipeline import waves
from jaccal.pipeline.keys import Key
from jaccal.pipeline.pieces import Pieces
from jaccal.pipeline.raking import Raking
from jaccal.pipeline.run import Preread, Run, Value
from jaccal.pipeline.settings import reading_options
from jaccal.runtime import progress
from jaccal.screening import amending
from jaccal.survey.changes import Changes
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def ingest(run: Run, donors: Key[Survey] | None = None) -> Key[Table]:
    """Read the input's cells, or its first piece's. No later stage opens the file again."""
    progress.advance("ingest")
    run.pieces = opened(run, run.survey(donors) if donors else None)
    run.record(input_hash=run.pieces.snapshot.digest)
    read = _unless_preread(run, "ingest", None, lambda: run.pieces[0])
    return run.once("ingest", run.pieces.identity, read)


def encode(
    run: Run, table: Key[Table], label: str | None = None, donors: Key[Survey] | None = None
) -> Key[Survey]:
    """Encode the table by its codebook and guesses, or as the survey `donors` was."""

    def compute() -> Survey:
        return encoded(run, run.table(table), label, run.survey(donors) if donors else None)

    inputs = table, run.codebook, label, donors, *["repair"] * run.settings.repair
    return run.once("encode", inputs, _unless_preread(run, "encode", label, compute))


def screen(
    run: Run, table: Key[Table], survey: Key[Survey], donors: Key[Survey] | None = None
) -> None:
    """Stop before any long work for too little memory, a broken delivery or a quality gate."""
    run.check_cluster()
    shifts.by_question(run.settings.shift, run.survey(donors or survey))
    if run.settings.fill == "draw" and not donors:
        analyses.check_method(run.survey(survey), run.settings.method)
    _check_input(run, run.table(table), run.wave(survey), is_wave=bool(donors))


@about_the_input()
def _check_input(run: Run, table: Table, wave: Survey, *, is_wave: bool) -> None:
    settings = run.settings
    if settings.write == "merge" and not wave.codebook.id:
        raise InputError(
            f"--write merge goes by the id, and {wave.source} has none. Name it with --id."
        )
    run.workers(wave)
    if raking := Raking.of(run, wave):
        raking.check(table, wave)
    if not settings.accept_changes:
        broken, rows = list(wave.changes.broken), 0
        if run.job and run.past and run.outputs:
            output = str(run.outputs.output.absolute())
            if settings.write == "replace":
                rows = next((last["rows"] for last in run.past.written(output)), 0)
            before = None if is_wave else run.past.standard(output)
            if before and before.declared.meaning == wave.declared.meaning:
                broken = breakage.find(wave, before)
        now = table.piece.rows if table.piece else len(wave)
        gates.check_delivery(settings.gates, wave.source, broken, (rows, now))
    gates.check_input(settings.gates, wave)


def preflight(run: Run, label: str | None) -> Preread:
    """Ingest and encode before Prefect starts, so that a bad input is refused at once."""
    table = ingest(run)
    survey = encode(run, table, label)
    preread, read = Preread(run.pieces.snapshot), (run.pieces.identity, run.codebook)
    preread.results["ingest"] = (*read, None), run.table(table)
    preread.results["encode"] = (*read, label), run.survey(survey)
    return preread


@about_the_input()
def encoded(run: Run, table: Table, label: str | None, donors: Survey | None = None) -> Survey:
    """Encode a table. If it is a first piece, a sample of all the pieces is what is judged."""
    progress.advance("encode")
    layouts.check_names(run.settings.imputations_for, table)
    if run.outputs:
        run.outputs.check_fits(table)
    whole = run.pieces.sample(donors) if table.piece else table
    if donors:
        judged = as_wave(run, whole, donors, None)
        return as_wave(run, table, donors, judged.changes) if table.piece else judged
    unedited = partial(amending.unedited, run.corrections) if run.corrections else None
    judged = encoding.encode(whole, run.codebook, label, run.origin, unedited)
    return _amended(run, table, encoding.encode_like(table, judged) if table.piece else judged)


@about_the_input()
def as_wave(run: Run, table: Table, donors: Survey, changes: Changes | None) -> Survey:
    """Encode some of a wave's rows, given what has changed in all of them."""
    as_asked = replace(donors, codebook=waves.codebook(run.codebook, donors))
    return encode_wave(table, as_asked, changes, amend=partial(_amended, run, table))


def _amended(run: Run, table: Table, survey: Survey) -> Survey:
    if run.corrections:
        survey = amending.corrected(survey, table, run.corrections)
    return amending.repaired(survey, table, run.corrections) if run.settings.repair else survey


def opened(run: Run, donors: Survey | None) -> Pieces:
    """Read the input's bytes, and settle how to parse them."""
    book = waves.codebook(run.codebook, donors) if donors else run.codebook
    options, room, settings = reading_options(book), None, run.settings
    with about_the_input():
        files.format_of(run.source)
    if run.command == "screen" or (run.fills_gaps and run.outputs and run.outputs.takes_pieces):
        if book.max_donor_uses:  # The donors of one piece could not serve them all.
            refuse_huge_file(run.source, settings.memory)
        else:
            room = Room(bytes_in(settings.memory), settings.imputations or 1)
    if run.preread:
        snapshot = run.preread.snapshot
    else:
        snapshot = files.take_snapshot(run.source, options, settings.wait)
    known = waves.columns(donors) if donors else ()
    barred = run.past.barred if run.past else None
    return Pieces(snapshot, options, book, room, known, barred, run.corrections)


def _unless_preread(
    run: Run, stage: str, label: str | None, compute: Callable[[], Value]
) -> Callable[[], Value]:
    if run.preread and stage in run.preread.results:
        made_from, result = run.preread.results.pop(stage)
        if made_from == (run.pieces.identity, run.codebook, label):
            return lambda: result
    return compute

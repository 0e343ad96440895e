"""Ingest, encode, and the first gates."""

from dataclasses import replace

from jaccal import progress
from jaccal.formats import files
from jaccal.pipeline import gates
from jaccal.pipeline.budget import Budget
from jaccal.pipeline.settings import reading_options
from jaccal.store import survey_tables
from jaccal.survey import drift
from jaccal.survey import encode as encoding
from jaccal.survey.codebook import Codebook, overlaid
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage
from jaccal.tasks.workers import check_cluster


@stage
def ingest(run: Run, donors: str | None = None) -> str:
    """Store the input's cells. Later stages read them from there, whatever becomes of the file."""
    progress.advance("ingest")
    book = _wave_codebook(run, run.load(donors, Survey)) if donors else run.codebook
    options = reading_options(book)
    snapshot = files.take_snapshot(run.source, options, run.settings.wait)
    run.update(input_hash=snapshot.digest)
    inputs = snapshot.digest, run.source.suffix.lower(), options
    return once(run, "ingest", inputs, lambda _: files.parse(snapshot, options))


@stage
def encode(run: Run, table: str, label: str | None = None, donors: str | None = None) -> str:
    """Encode the table by its codebook and guesses, or as the survey `donors` was."""
    progress.advance("encode")

    def compute(_: str) -> Survey:
        if donors:
            fitted = run.load(donors, Survey)
            fitted = replace(fitted, codebook=_wave_codebook(run, fitted))
            return encoding.encode_wave(load_table(run, table), fitted)
        return encoding.encode(load_table(run, table), run.codebook, label, run.origin)

    return once(run, "encode", (table, run.codebook, label, donors), compute, survey_tables.rows_of)


@stage
def screen(run: Run, table: str, survey: str, donors: str | None = None) -> None:
    """Stop before any long work for too little memory, an absent cluster, or a failed gate."""
    wave = load_survey(run, survey)
    Budget.of(wave, run.settings)
    check_cluster(run.settings.cluster)
    gates.check_input(run.settings.gates, wave, drift_of(run, table, wave, donors))


def load_table(run: Run, key: str) -> Table:
    """Load a table. It may have been stored from a file of another name."""
    return replace(run.load(key, Table), source=str(run.source))


def load_survey(run: Run, key: str) -> Survey:
    """Load a survey. It may have been stored from a file of another name."""
    survey, source = run.load(key, Survey), str(run.source)
    findings = (replace(f, file=source) if f.file == survey.source else f for f in survey.findings)
    return replace(survey, source=source, findings=tuple(findings))


def drift_of(run: Run, table: str, wave: Survey, donors: str | None) -> list[drift.Drift]:
    """Compare a wave with its donors' survey, if that is another."""
    return drift.compare(load_table(run, table), wave, run.load(donors, Survey)) if donors else []


def _wave_codebook(run: Run, fitted: Survey) -> Codebook:
    """Treat a wave's file and blank respondents as the fit's were, unless this run differs."""
    file = overlaid(fitted.codebook.file, run.codebook.file)
    blank = run.codebook.blank_respondents or fitted.codebook.blank_respondents
    return fitted.codebook.model_copy(update={"file": file, "blank_respondents": blank})

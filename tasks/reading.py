"""Ingest, encode, and the first checks."""

from jaccal.chain import first_look
from jaccal.store import survey_tables
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage
from jaccal.tasks.workers import check_cluster


@stage
def ingest(run: Run, donors: str | None = None) -> str:
    """Store the input's cells. Later stages read them from there, whatever becomes of the file."""
    pieces = run.stages.open(run.survey(donors) if donors else None)
    run.update(input_hash=pieces.snapshot.digest)
    return once(run, "ingest", pieces.identity, lambda _: first_look.table(run.stages) or pieces[0])


@stage
def encode(run: Run, table: str, label: str | None = None, donors: str | None = None) -> str:
    """Encode the table by its codebook and guesses, or as the survey `donors` was."""
    found = None if donors else first_look.survey(run.stages, label)
    return once(
        run,
        "encode",
        (table, run.codebook, label, donors),
        lambda _: (
            found
            or run.stages.encode(run.table(table), label, run.survey(donors) if donors else None)
        ),
        survey_tables.rows_of,
    )


@stage
def screen(run: Run, table: str, survey: str, donors: str | None = None) -> None:
    """Stop before any long work for too little memory, an absent cluster, or a bad delivery."""
    check_cluster(run.settings.cluster)
    run.stages.screen(run.table(table), run.wave(survey))


@stage
def screen_similarity(run: Run, survey: str, top: int | None) -> None:
    """Refuse a result that cannot fit in memory."""
    run.stages.screen_similarity(run.wave(survey), top)

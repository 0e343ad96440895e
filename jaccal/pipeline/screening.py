"""The stages that screen a table: for `jaccal screen`, and for a run that screens as it fills."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from jaccal.diagnostics import gates
from jaccal.diagnostics.summary import Summary
from jaccal.formats import files
from jaccal.imputation.budget import threads_within
from jaccal.pipeline import reading
from jaccal.pipeline.keys import Key
from jaccal.pipeline.run import Run
from jaccal.places.addresses import Place
from jaccal.places.privacy import Readers
from jaccal.publishing import publish
from jaccal.screening import findings, log
from jaccal.screening.overview import SCORES, Overview
from jaccal.screening.screen import Screening, screen
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

IN_PIECES = (
    "The table was screened in pieces, each beside the first. To find copies between any two "
    "rows, raise --memory."
)


@dataclass(frozen=True)
class Reviewed:
    """What a screen found, and where that was written."""

    overview: Overview
    notes: list[str]
    outputs: dict[str, str]

    def added_to(self, summary: Summary) -> Summary:
        """Return a run's summary with it."""
        notes, outputs = [*summary.notes, *self.notes], summary.outputs | self.outputs
        return replace(summary, screening=self.overview, notes=notes, outputs=outputs)


def check_paths(run: Run, written: dict[str, Place | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that is not a screen's own."""
    settings, paths = run.settings, {kind: path for kind, path in written.items() if path}
    for kind, path in paths.items():
        if kind == "report":
            publish.check_page(path)
        else:
            files.check_not_a_database(kind, path)
    read = run.source, settings.codebook, settings.questionnaire, settings.model, settings.store
    others = run.outputs.files.values() if run.outputs else ()
    publish.check_writable([*paths.values(), *others], [*filter(None, read)])
    if "findings" in paths:
        log.with_decisions(findings.framed([]), paths["findings"])


def find_suspects(
    run: Run, table: Key[Table], survey: Key[Survey], donors: Key[Survey] | None = None
) -> list[Key[Screening]]:
    """Screen the table, or each of its pieces. A wave is compared with its donors too."""
    first, how = run.survey(survey), (run.settings.similarity, run.settings.interviewer)
    earlier = run.survey(donors) if donors else None

    def as_logged(own: Survey) -> Survey:
        return replace(own, ids=run.corrections.numbering(own)) if run.corrections else own

    logged = as_logged(first)

    def of_piece(number: int) -> Screening:
        if not number:
            return screen(run.table(table), logged, earlier, *how)
        cells = run.pieces[number]
        own = reading.as_wave(run, cells, earlier or first, first.changes)
        return screen(cells, as_logged(own), earlier or logged, *how)

    names = ["screen", *(f"screen {number + 1}" for number in range(1, first.pieces))]
    inputs = table, survey, donors, how
    with threads_within(first, run.settings.memory):
        return [run.once(name, inputs, partial(of_piece, n)) for n, name in enumerate(names)]


def write_findings(
    run: Run, survey: Key[Survey], done: list[Key[Screening]], written: dict[str, Place | None]
) -> Reviewed:
    """Publish the findings with a reviewer's earlier decisions, and only then apply the gate."""
    parts, wave = [run.load(key, Screening) for key in done], run.wave(survey)
    found = findings.in_order(pl.concat(part.findings for part in parts))
    scores = pl.concat(part.scores for part in parts).sort("row")
    path = written["findings"]
    decided = log.with_decisions(found, path) if path else found
    overview = Overview.of(found, decided, scores)
    notes = [*parts[0].notes, *[IN_PIECES] * (len(parts) > 1)]

    def page(aside: Path) -> None:
        from jaccal.report import screening  # Its charting library takes a second to import.

        aside.write_text(screening.render(wave, overview, found, scores, notes), "utf-8")

    writers: dict[str, publish.Writer] = {
        "findings": partial(files.write_table, Table.composed(decided)),
        "scores": partial(files.write_table, Table.composed(scores.select(SCORES))),
        "report": page,
    }
    paths = {kind: own for kind, own in written.items() if own}
    if paths:
        publish.publish({own: writers[k] for k, own in paths.items()}, Readers.of(run.source))
    reviewed = Reviewed(overview, notes, {kind: str(own) for kind, own in paths.items()})
    run.record_files(reviewed.outputs)
    gates.check_suspects(run.settings.gates, wave.source, overview)
    return reviewed


def summarise_screen(run: Run, survey: Key[Survey], reviewed: Reviewed) -> Summary:
    """Sum up a run that only screened."""
    wave, rows = run.wave(survey), reviewed.overview.respondents
    summary = Summary("screen", wave.source, rows, wave.guessed, [*wave.notes], [])
    summary = summary.warned([("reading", warning) for warning in wave.warnings])
    return run.record_summary(reviewed.added_to(summary))

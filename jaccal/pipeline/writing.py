"""The last stage: the remaining quality gates, and then all the outputs or none."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from jaccal.diagnostics import gates
from jaccal.diagnostics.summary import Summary, opening, summarise
from jaccal.formats import files
from jaccal.formats.rows import Rows
from jaccal.handover import layouts, neighbours
from jaccal.imputation import file
from jaccal.imputation.model import Model
from jaccal.pipeline import raking
from jaccal.pipeline.filling import Filled, recalled, result_tables
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.manifest import Manifest
from jaccal.pipeline.outputs import delivery_name
from jaccal.pipeline.pieces import LEFT_OUT
from jaccal.pipeline.run import Run
from jaccal.pipeline.screening import Reviewed
from jaccal.places.addresses import is_postgres
from jaccal.places.privacy import Readers
from jaccal.publishing.destinations import Results
from jaccal.publishing.loading import Delivery
from jaccal.runtime import progress
from jaccal.similarity.measures import Measure
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.weighting.targets import COLUMN


def write(
    run: Run,
    table: Key[Table],
    survey: Key[Survey],
    fitted: FitKeys,
    fills: Filled,
    reviewed: Reviewed | None = None,
) -> Summary:
    """Summarise the fills and, if no gate objects, publish them."""
    assert run.outputs
    settings = run.settings
    cells, wave = run.table(table), run.wave(survey)
    model = run.model(fitted)
    if survey == fitted.survey:
        model = replace(model, survey=wave)
    first = run.fills(fills.key, wave, explained=bool(settings.save_model))
    amended = _reviewed(run)
    left_out = {"forgotten": LEFT_OUT in cells.guesses, "dropped": "dropped" in amended}
    for who in (who for who in left_out if left_out[who] and settings.write == "merge"):
        run.notes.add(f"A merge deletes no row, so delete the {who} from the table and its flags.")
    summary = summarise(model, wave, first, fills.totals)
    summary = replace(
        summary, traces=fills.traces, corrected=fitted.corrected, withdrawn=fitted.withdrawn
    )
    summary = replace(summary, notes=[*summary.notes, *sorted(run.notes)], digests=run.digests)
    summary, raked = replace(summary, amended=amended | summary.amended), None
    if fills.raking:
        fills.raking.add(cells, wave, model.survey, first)
        raked, weighting = fills.raking.finished(wave.codebook.weight)
        summary = replace(summary, weighting=weighting)
    summary = run.record_summary(reviewed.added_to(summary) if reviewed else summary)
    gates.check_result(settings.gates, summary)
    progress.advance("write")
    if cells.piece:
        notes = fills.gather(run, cells, wave, model, first)
        tables = {kind: gathered.rows for kind, gathered in fills.tables.items()}
    else:
        whole, notes = result_tables(run, cells, wave, model, first)
        tables = {kind: Rows(own) for kind, own in whole.items()}
    tool = settings.imputations_for
    if raked is not None:
        has_original = bool(tool and layouts.LAYOUTS[tool].has_original)
        tables["output"] = raking.weighted(tables["output"], raked, has_original=has_original)
    loading = layouts.loading(tool, run.outputs.output) if tool else ""
    summary = replace(summary, notes=summary.notes + notes, loading=loading)

    def report(path: Path) -> None:
        from jaccal.report import page  # Its charting library takes a second to import.

        used = settings.following(model).model_dump(mode="json")
        path.write_text(page.render(summary, wave, first, model.measure, used), "utf-8")

    def save(path: Path) -> None:
        earlier = recalled(run, model, wave, None)
        file.write(model.after(wave, first, fills.published, earlier), path)

    results = Results(
        tables["output"],
        tables.get("flags"),
        {"report": report, "model": save},
        _manifest(run, run.job, model, summary).text if run.job else None,
        _delivery(run, cells, wave, tables["output"].top),
    )
    return _published(run, summary, results)


def screen_similarity(run: Run, survey: Key[Survey], top: int | None) -> None:
    """Refuse a result that cannot fit in memory."""
    neighbours.budget_for(run.wave(survey), run.settings.memory, top)


def write_similarity(
    run: Run, survey: Key[Survey], calibrated: Key[Measure], top: int | None = None
) -> Summary:
    """Publish the matrix, or each row's `top` neighbours."""
    assert run.outputs
    wave, measure = run.wave(survey), run.measure(calibrated)
    budget = neighbours.budget_for(wave, run.settings.memory, top)
    result = neighbours.result(wave, measure, budget, top, run.outputs.output.suffix == ".npy")
    results = Results(Rows(result) if isinstance(result, Table) else result)
    return _published(run, opening("similarity", wave, measure), results)


def _reviewed(run: Run) -> dict[str, int]:
    done = {"replace": "replaced", "blank": "blanked", "drop": "dropped"}
    entries = run.corrections.having("replace", "blank", "drop") if run.corrections else ()
    return dict(Counter(done[entry.action] for entry in entries))


def _manifest(run: Run, job: str, model: Model, summary: Summary) -> Manifest:
    assert run.outputs
    read = {"input": (str(run.source), run.pieces.snapshot.digest)}
    if run.origin:
        read["codebook"] = run.origin.name, run.origin.digest
    settings = run.settings.following(model).model_dump(mode="json")
    return Manifest(job, summary, settings, read, run.outputs.names)


def _delivery(run: Run, table: Table, wave: Survey, result: Table) -> Delivery:
    settings = run.settings
    ids = tuple(table.own_names.get(name, name) for name in wave.codebook.id or ())
    is_numbered = settings.imputations and settings.write != "replace"
    added = [own.name for own in result.columns[len(table.columns) :] if own.name != COLUMN]
    copy = (added[0],) if is_numbered else ()
    is_file = not (is_postgres(run.source) or files.is_database(run.source))
    name = delivery_name(run.source, wave.codebook.file.table)
    if not (is_file or ids):
        name += f" {run.pieces.snapshot.digest[:12]}"
    most_lost = 1 if settings.accept_changes else settings.gates.max_row_loss
    questions = tuple(filter(wave.has_columns_of, wave.numbers))
    return Delivery(settings.write, name, ids, copy, questions, is_file, most_lost)


def _published(run: Run, summary: Summary, results: Results) -> Summary:
    assert run.outputs
    settings = run.settings
    readers = Readers.of(run.source, settings.store if settings.donors else settings.model)
    digests, notes = run.outputs.write(results, readers)
    names = {kind: name for kind, name in run.outputs.names.items() if kind in digests}
    summary = replace(summary, notes=summary.notes + notes, digests=summary.digests | digests)
    screened = {kind: path for kind, path in summary.outputs.items() if kind == "findings"}
    return run.record_summary(replace(summary, outputs=names | screened))

"""Each command in memory, with no Prefect. Only `donors` reads a store, and nothing writes one."""

from jaccal.analysis.sensitivity import Query, Sensitivity
from jaccal.diagnostics.summary import Summary
from jaccal.evaluation.design import Design
from jaccal.evaluation.verdict import Evaluation
from jaccal.handover import neighbours
from jaccal.pipeline import evaluating, filling, fitting, following, screening, shifting, writing
from jaccal.pipeline.reading import encode, ingest, screen
from jaccal.pipeline.run import Preread, Run
from jaccal.pipeline.settings import Settings
from jaccal.places.addresses import Place
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def read(source: Place, settings: Settings, label: str | None = None) -> tuple[Table, Survey]:
    """Ingest and encode."""
    run = Run("read", source, None, settings)
    table = ingest(run)
    return run.table(table), run.survey(encode(run, table, label))


def fill(
    source: Place,
    output: Place,
    settings: Settings,
    label: str | None = None,
    job: str | None = None,
    preread: Preread | None = None,
) -> Summary:
    """Impute every gap, or with a `label` only that column's."""
    run = Run("classify" if label else "impute", source, output, settings, job, preread)
    fitted = following.stored_fit(run, label) if settings.is_wave else None
    donors = fitted.survey if fitted else None
    table = ingest(run, donors)
    survey = encode(run, table, label, donors)
    screen(run, table, survey, donors)
    reviewed = None
    if run.settings.screens:
        screening.check_paths(run, written := {"findings": run.settings.screen})
        done = screening.find_suspects(run, table, survey, donors)
        reviewed = screening.write_findings(run, survey, done, written)
    if not fitted:
        fitted = fitting.fit(run, survey)
    elif corrected := following.corrected_fit(run, fitted, table, survey):
        fitted, survey = corrected, encode(run, table, label, corrected.survey)
    return writing.write(run, table, survey, fitted, filling.fill(run, fitted, survey), reviewed)


def screen_only(source: Place, output: Place, scores: Place | None, settings: Settings) -> Summary:
    """Write the findings, and change nothing."""
    run = Run("screen", source, None, settings)
    written = {"findings": output, "scores": scores, "report": settings.report}
    screening.check_paths(run, written)
    donors = following.stored_fit(run, None).survey if settings.is_wave else None
    table = ingest(run, donors)
    survey = encode(run, table, None, donors)
    done = screening.find_suspects(run, table, survey, donors)
    return screening.summarise_screen(
        run, survey, screening.write_findings(run, survey, done, written)
    )


def compare(source: Place, output: Place, top: int | None, settings: Settings) -> Summary:
    """Write the similarity matrix, or each row's `top` neighbours."""
    run = Run("similarity", source, output, settings)
    survey = encode(run, ingest(run))
    writing.screen_similarity(run, survey, top)
    similarity = fitting.measure(run, survey, settings.similarity, neighbours.TOL)
    return writing.write_similarity(run, survey, similarity, top)


def evaluate(source: Place, design: Design, settings: Settings) -> Evaluation:
    """Score every method on answers that are hidden from it."""
    run = Run("evaluate", source, None, settings)
    survey = encode(run, ingest(run))
    done = [evaluating.evaluate(run, survey, design, n) for n in range(len(design.trials))]
    return evaluating.conclude(run, survey, design, done)


def sensitivity(
    source: Place, query: Query, output: Place | None, settings: Settings
) -> Sensitivity:
    """Estimate a mean, a share or a difference under each of a range of shifts."""
    run = Run("sensitivity", source, None, settings)
    table = ingest(run)
    survey = encode(run, table)
    shifting.screen_query(run, table, survey, query, output)
    return shifting.sensitivity(run, table, fitting.fit(run, survey), query, output)

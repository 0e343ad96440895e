"""The flows that fill a table: ingest, encode, estimate, calibrate, then impute or classify."""

from pathlib import Path

from jaccal import tasks
from jaccal.analysis.sensitivity import Query, Sensitivity
from jaccal.diagnostics.summary import Summary
from jaccal.flows.served import flow
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.run import Preread, Run
from jaccal.pipeline.settings import Settings
from jaccal.places.addresses import place
from jaccal.survey.survey import Survey


@flow("jaccal-impute")
def impute_flow(
    input: Path | str,
    output: Path | str,
    settings: Settings | None = None,
    job: str | None = None,
    preread: Preread | None = None,
) -> Summary:
    """Fill the gaps of `input`, and write the result to `output`. `job` names it in the store."""
    with tasks.recorded("impute", input, output, settings or Settings(), job, preread) as run:
        return _clean(run, None)


@flow("jaccal-classify")
def classify_flow(
    input: Path | str,
    output: Path | str,
    label: str,
    settings: Settings | None = None,
    preread: Preread | None = None,
) -> Summary:
    """Give a `label` to the rows that lack one, with each label's probability."""
    with tasks.recorded("classify", input, output, settings or Settings(), None, preread) as run:
        return _clean(run, label)


@flow("jaccal-sensitivity")
def sensitivity_flow(
    input: Path | str,
    query: Query,
    output: Path | str | None = None,
    settings: Settings | None = None,
    preread: Preread | None = None,
) -> Sensitivity:
    """Estimate a mean, a share or a difference under each of a range of shifts."""
    with tasks.recorded("sensitivity", input, None, settings or Settings(), None, preread) as run:
        table, written = tasks.ingest(run), place(output) if output else None
        survey = tasks.encode(run, table)
        tasks.screen_query(run, table, survey, query, written)
        return tasks.sensitivity(run, table, _fit(run, survey), query, written)


def _clean(run: Run, label: str | None) -> Summary:
    fitted = tasks.stored_fit(run, label) if run.settings.is_wave else None
    donors = fitted.survey if fitted else None
    table = tasks.ingest(run, donors)
    survey = tasks.encode(run, table, label, donors)
    tasks.screen(run, table, survey, donors)
    reviewed = None
    if run.settings.screens:
        tasks.check_paths(run, written := {"findings": run.settings.screen})
        done = tasks.find_suspects(run, table, survey, donors)
        reviewed = tasks.write_findings(run, survey, done, written)
    if not fitted:
        fitted = _fit(run, survey)
    elif corrected := tasks.corrected_fit(run, fitted, table, survey):
        fitted, survey = corrected, tasks.encode(run, table, label, corrected.survey)
    fills = tasks.fill(run, fitted, survey)
    return tasks.write(run, table, survey, fitted, fills, reviewed)


def _fit(run: Run, survey: Key[Survey]) -> FitKeys:
    if (name := run.fit_settings.ranking) == "calibrated":
        similarity = tasks.calibrate(run, survey, tasks.estimate(run, survey))
    else:
        similarity = tasks.skip_calibration(run, survey, name)
    return FitKeys(survey, similarity, tasks.plan(run, survey), tasks.tune(run, survey))

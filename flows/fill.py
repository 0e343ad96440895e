"""Impute and classify: one chain, which fills every gap or only a label's."""

from pathlib import Path

from jaccal import tasks
from jaccal.errors import InputError
from jaccal.flows.served import flow
from jaccal.flows.similarity import measure
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.summary import Summary


@flow("jaccal-impute")
def impute_flow(
    input: Path, output: Path, settings: Settings | None = None, job: str | None = None
) -> Summary:
    """Fill the gaps of `input`, and write the result to `output`. `job` names it in the store."""
    with tasks.recorded("impute", input, output, settings or Settings(), job) as run:
        return _chain(run, label=None)


@flow("jaccal-classify")
def classify_flow(
    input: Path, output: Path, label: str, settings: Settings | None = None
) -> Summary:
    """Give a `label` to the rows that lack one, with each label's probability."""
    if settings and settings.imputations:
        raise InputError("A classification has probabilities, not imputations. Leave them out.")
    with tasks.recorded("classify", input, output, settings or Settings()) as run:
        return _chain(run, label)


def _chain(run: tasks.Run, label: str | None) -> Summary:
    fitted = tasks.stored_fit(run, label) if run.settings.donors else None
    donors = fitted.survey if fitted else None
    table = tasks.ingest(run, donors)
    survey = tasks.encode(run, table, label, donors)
    tasks.screen(run, table, survey, donors)
    if not fitted:
        similarity = measure(run, survey, run.settings.ranking)
        fitted = tasks.FitKeys(survey, similarity, tasks.plan(run, survey), tasks.tune(run, survey))
    fills = tasks.fill(run, fitted, survey)
    return tasks.write(run, table, survey, fitted, fills)

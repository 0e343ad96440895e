"""The whole chain in memory, with neither Prefect nor a store."""

from pathlib import Path

from jaccal import progress
from jaccal.delivery import deliver
from jaccal.errors import InputError
from jaccal.evaluation import trials
from jaccal.evaluation.design import Design
from jaccal.evaluation.verdict import Evaluation, conclude
from jaccal.formats import files
from jaccal.pipeline import fit, gates, neighbours
from jaccal.pipeline.blocks import Filling
from jaccal.pipeline.outputs import Outputs
from jaccal.pipeline.settings import Settings, reading_options
from jaccal.pipeline.summary import Summary, summarise
from jaccal.survey.encode import encode
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def read(source: Path, settings: Settings, label: str | None = None) -> tuple[Table, Survey]:
    """Ingest and encode."""
    book, origin = settings.read_codebook()
    progress.advance("ingest")
    options = reading_options(book)
    table = files.parse(files.take_snapshot(source, options, settings.wait), options)
    progress.advance("encode")
    return table, encode(table, book, label, origin)


def fill(source: Path, output: Path, settings: Settings, label: str | None = None) -> Summary:
    """Impute every gap, or with a `label` only that column's."""
    for name in ("donors", "cluster"):
        if getattr(settings, name):
            raise InputError(f"--{name} needs Prefect and the store. Leave out --direct.")
    outputs = Outputs.checked(source, output, settings)
    table, survey = read(source, settings, label)
    gates.check_input(settings.gates, survey, [])
    fitted = fit.fit(survey, settings)
    filled = Filling(fitted, survey, settings).run()
    summary = summarise(fitted, survey, filled, [], settings)
    gates.check_result(settings.gates, summary)
    return deliver(table, fitted, survey, filled, summary, settings, outputs)


def similarity(source: Path, output: Path, settings: Settings, top: int | None) -> Summary:
    """Write the similarity matrix, or each row's `top` neighbours."""
    outputs = Outputs.checked(source, output, settings, flagged=False)
    _, survey = read(source, settings)
    budget = neighbours.budget_for(survey, settings, top)
    measure = fit.measure(survey, budget, settings.similarity, neighbours.TOL)
    return neighbours.write(survey, measure, budget, top, outputs)


def evaluate(source: Path, design: Design, settings: Settings) -> Evaluation:
    """Compare the methods on a table."""
    _, survey = read(source, settings)
    found = []
    for number in range(len(design.trials)):
        progress.advance("evaluate", number, len(design.trials))
        found.append(trials.run(survey, settings, design, number))
    return conclude(survey, design, found)

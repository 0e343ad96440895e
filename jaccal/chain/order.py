"""The order of each command's stages.

`stages` are `InMemory`, which pass values, or the Prefect tasks that wrap those, which pass the
keys of stored values.
"""

from typing import Any

from jaccal.evaluation.design import Design
from jaccal.evaluation.verdict import Evaluation
from jaccal.model.fit import fit, measure
from jaccal.results import neighbours
from jaccal.results.summary import Summary
from jaccal.system import progress


def clean(stages: Any, label: str | None = None) -> Summary:
    """Fill every gap, or with a `label` only that column's."""
    model = stages.stored_fit(label) if stages.settings.is_wave else None
    donors = model.survey if model else None
    table = stages.ingest(donors)
    survey = stages.encode(table, label, donors)
    stages.screen(table, survey)
    if model and (corrected := stages.corrected_fit(model, table, survey)):
        model, survey = corrected, stages.encode(table, label, corrected.survey)
    model = model or fit(stages, survey)
    fills = stages.fill(model, survey)
    for number in stages.later_pieces(survey):
        stages.fill_piece(model, survey, number)
    summary: Summary = stages.write(table, survey, model, fills)
    return summary


def compare(stages: Any, top: int | None) -> Summary:
    """Write the similarity matrix, or each row's `top` neighbours."""
    survey = stages.encode(stages.ingest())
    stages.screen_similarity(survey, top)
    similarity = measure(stages, survey, stages.settings.similarity, neighbours.TOL)
    summary: Summary = stages.write_similarity(survey, similarity, top)
    return summary


def evaluate(stages: Any, design: Design) -> Evaluation:
    """Score every method on answers that are hidden from it."""
    survey, trials = stages.encode(stages.ingest()), []
    for number in range(len(design.trials)):
        progress.advance("evaluate", number, len(design.trials))
        trials.append(stages.evaluate(survey, design, number))
    evaluation: Evaluation = stages.conclude(survey, design, trials)
    return evaluation

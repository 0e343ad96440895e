"""The similarity itself, for users who want it: the whole matrix, or each row's nearest."""

import numpy as np
import polars as pl

from jaccal.encoding import evidence
from jaccal.errors import InputError
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation.budget import Budget
from jaccal.runtime import progress
from jaccal.runtime.arrays import Floats, Ints, chunks
from jaccal.runtime.threads import in_parallel, one_blas_thread
from jaccal.similarity import answers
from jaccal.similarity.answers import AnswerSets
from jaccal.similarity.estimate import ratio
from jaccal.similarity.measures import Calibrated, Located, Measure
from jaccal.survey.routing import DonorPolicy
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table, unique_names

TOL = 0.01
BYTES_PER_ENTRY, BYTES_PER_NEIGHBOUR = 16, 150


def budget_for(survey: Survey, memory: str, top: int | None) -> Budget:
    """Plan for the result too, and refuse a matrix that cannot fit."""
    if top is not None and top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
    if top:
        neighbours = len(survey) * min(top, len(survey))
        return Budget.of(survey, memory, held=BYTES_PER_NEIGHBOUR * neighbours)
    try:
        return Budget.of(survey, memory, held=BYTES_PER_ENTRY * len(survey) ** 2)
    except InputError as error:
        raise InputError(f"{error} For each row's neighbours alone, pass --top K.") from None


@one_blas_thread()
def result(
    survey: Survey, measure: Measure, budget: Budget, top: int | None, as_array: bool
) -> Table | Floats:
    """Return each row's `top` neighbours, or else the matrix."""
    if top:
        return Table.composed(nearest(survey, measure, budget, top))
    if as_array:
        return matrix(survey, measure)
    ids = survey.ids.gather(np.argsort(survey.file_rows))
    first, *names = unique_names(["id", *ids])
    frame = pl.DataFrame(matrix(survey, measure), names, orient="col")
    return Table.composed(frame.insert_column(0, ids.alias(first)))


def matrix(survey: Survey, measure: Measure) -> Floats:
    """Return the symmetric matrix, with its rows in the file's order."""
    order = np.argsort(survey.file_rows)
    whole = np.empty((len(order), len(order)), np.float32)
    everyone = _located(survey, measure, order)
    for rows in chunks(len(order), 512):
        whole[rows] = measure.between(_located(survey, measure, order[rows]), everyone)
        whole[rows, : rows.start] = whole[: rows.start, rows].T
        whole[rows, rows] = (whole[rows, rows] + whole[rows, rows].T) / 2
        progress.advance("write", rows.stop, len(order))
    np.fill_diagonal(whole, 1)
    return whole


def nearest(survey: Survey, measure: Measure, budget: Budget, top: int) -> pl.DataFrame:
    """List each row's `top` most similar others, from its neighbourhood if the table is large."""
    everyone = evidence.responses(survey)
    unclassed = survey.classes[:, :0]
    plan = Neighbourhoods.make(everyone, unclassed, DonorPolicy(), max(budget.pool, 2 * top))

    def of_block(block: tuple[Ints, Ints]) -> pl.DataFrame:
        rows, pool = block
        a, b = _located(survey, measure, rows), _located(survey, measure, pool)
        similarity = np.where(rows[:, None] == pool, -1, measure.between(a, b))
        count = min(top, len(pool) - 1)
        best = np.argsort(-similarity, axis=1, kind="stable")[:, :count]
        shared, union = answers.counts(a.sets, b.sets)
        lower, upper = answers.bounds(a.sets, b.sets, shared, union)
        overlap = (a.sets.answered @ b.sets.answered.T).astype(np.int32)
        values: dict[str, Floats | Ints] = {"initial": ratio(shared, union)}
        values |= {measure.name: similarity, "lower": lower, "upper": upper, "overlap": overlap}
        pairs = {
            "row": survey.file_rows[rows].repeat(count),
            "id": survey.ids.gather(rows.repeat(count)),
            "neighbour": survey.ids.gather(pool[best].ravel()),
            "rank": np.tile(np.arange(1, count + 1), len(rows)),
        }
        figures = {name: np.take_along_axis(own, best, 1).ravel() for name, own in values.items()}
        return pl.DataFrame(pairs | figures)

    cuts, frames = plan.blocks(everyone, unclassed, np.arange(len(survey))), []
    for frame in in_parallel(of_block, cuts, budget.workers.count):
        frames.append(frame)
        progress.advance("neighbours", len(frames), len(cuts))
    return pl.concat(frames).sort("row", "rank").drop("row")


def _located(survey: Survey, measure: Measure, rows: Ints) -> Located:
    """Locate rows without the rounding that votes need, so that the guarantee holds as stated."""
    responses = evidence.responses(survey).take(rows)
    if not isinstance(measure, Calibrated):
        return measure.locate(responses)
    points = measure.factor[rows] if measure.exact else measure.points(responses)
    return Located(responses, AnswerSets.of(responses), points.astype(np.float32))

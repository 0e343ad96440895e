"""All the checks on one table."""

from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from jaccal.encoding import evidence
from jaccal.errors import InputError, suggest
from jaccal.names import SimilarityName
from jaccal.runtime import progress
from jaccal.runtime.threads import one_blas_thread
from jaccal.screening import broken, careless, copies, findings, outliers, speeders
from jaccal.screening.findings import Suspicion
from jaccal.survey.responses import Responses
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

NO_SCALES = "Careless answering was not scored: that takes eight or more questions on scales."
NO_TIMES = "Speeders were not sought: no column holds a duration, or start and end times."
TOO_FEW = f"Copies were not sought: that takes {copies.LEAST_ROWS} respondents."


@dataclass(frozen=True)
class Screening:
    """What was found in a table, or in one of its pieces."""

    findings: pl.DataFrame
    # For each respondent: id, careless, copy, copy_of, interviewer, and the row in the file.
    scores: pl.DataFrame
    notes: list[str] = field(default_factory=list)


@one_blas_thread()
def screen(
    table: Table,
    survey: Survey,
    earlier: Survey | None = None,
    similarity: SimilarityName = "calibrated",
    interviewer: str | None = None,
) -> Screening:
    """Screen a table. Its copies are also sought in an `earlier` one, whose codes it has."""
    if interviewer and interviewer not in table.positions:
        hint = suggest(interviewer, table.positions)
        raise InputError(f"--interviewer names {interviewer!r}, which is no column.{hint}")
    progress.advance("screen")
    scores, copied = _copies(survey, earlier, similarity)
    erratic, expected = careless.scores(survey), outliers.expectations(survey)
    timed = speeders.durations(table)
    suspicions = chain(
        copied,
        careless.suspicions(survey, erratic),
        speeders.suspicions(survey, *timed) if timed else (),
        outliers.suspicions(survey, expected),
        broken.suspicions(survey, expected),
    )
    scores = scores.with_columns(
        careless=pl.Series(erratic.round(3), nan_to_null=True),
        interviewer=table.text(interviewer or "").str.strip_chars().gather(survey.file_rows),
        row=table.places[survey.file_rows],
    )
    lacks = {TOO_FEW: not scores["copy"].count(), NO_SCALES: np.isnan(erratic).all()}
    notes = [note for note, applies in (lacks | {NO_TIMES: not timed}).items() if applies]
    found = findings.framed(suspicions)
    if not survey.codebook.id:
        found = _marked(found, table, survey)
    return Screening(found, scores.filter(~survey.is_trial), notes)


def _marked(found: pl.DataFrame, table: Table, survey: Survey) -> pl.DataFrame:
    """Give each finding about a whole respondent that row's mark, as its value."""
    rows = found["id"].replace_strict(survey.ids, survey.file_rows, return_dtype=pl.Int64)
    marks = pl.Series(findings.marks(table, rows.to_numpy()), dtype=pl.String)
    is_whole = pl.col("kind").is_in(findings.OF_RESPONDENTS)
    return found.with_columns(value=pl.when(is_whole).then(marks).otherwise("value"))


def _copies(
    survey: Survey, earlier: Survey | None, similarity: SimilarityName
) -> tuple[pl.DataFrame, list[Suspicion]]:
    tables = [survey, earlier] if earlier else [survey]
    parts = [evidence.own_responses(own) for own in tables]
    levels, ticks = (np.vstack([getattr(p, name) for p in parts]) for name in ("levels", "ticks"))
    layout = replace(parts[0].layout, compared=parts[0].layout.compared & survey.asked)
    table, ids = Responses(levels, ticks, layout), pl.concat(own.ids for own in tables)
    persons = pl.concat(_persons(own, place) for place, own in enumerate(tables)).rank("dense")
    matches = copies.find(table, persons.to_numpy(), copies.measure_of(table, similarity))
    ages = np.r_[survey.file_rows, np.arange(len(survey) - len(table), 0)]
    own = pl.Series(matches.scores.round(3), nan_to_null=True)
    scores = pl.DataFrame({"id": ids, "copy": own, "copy_of": ids.gather(matches.partners)})
    scores = scores.with_columns(pl.when(own.is_not_null()).then("copy_of")).head(len(survey))
    return scores, list(copies.suspicions(matches, table, ids, ages))


def _persons(survey: Survey, table: int) -> pl.Series:
    """Name each row's person. Without ids, two tables' rows of the same number are two people's."""
    if survey.panel_rows is not None:
        return survey.panel_rows["person"].cast(pl.String).alias("id")
    return survey.ids if survey.codebook.id else survey.ids + f" of {table}"

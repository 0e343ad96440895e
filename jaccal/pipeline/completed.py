"""Put fills into the table that they came from, and list them as flags."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from jaccal.arrays import Ints
from jaccal.donors.fills import NOBODY, Fills, Status
from jaccal.pipeline.blocks import Filled
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table, unique_names

IMPUTATION = "imputation"


def completed_table(
    table: Table, wave: Survey, fitted: Survey, filled: Filled, *, long: bool
) -> Table:
    """Return the table with its gaps filled: once, or if `long` once for each imputation."""
    if wave.label and not table.positions.keys() & wave.codebook.questions[wave.label].members(
        wave.label
    ):
        table = table.with_columns({wave.label: table.text(wave.label)})
    copies = [with_fills(table, wave, fitted, fills) for fills in filled.imputations]
    added = _probabilities(wave, filled) if wave.label else {}
    if long:
        added = {IMPUTATION: pl.Series(np.arange(1, len(copies) + 1).repeat(len(wave)))}
    return Table.stacked(copies).with_columns(added)


def with_fills(table: Table, wave: Survey, fitted: Survey, fills: Fills) -> Table:
    """Write the fills in each column's own type."""
    for name, rows, texts in written_cells(wave, fitted, fills):
        table = table.with_cells(name, rows, texts) if name in table.positions else table
    return table


def written_cells(
    wave: Survey, fitted: Survey, fills: Fills
) -> Iterator[tuple[str, Ints, pl.Series]]:
    """Yield each column's filled rows, and the donors' answers in their commonest spelling."""
    for place, found in fills.by_question():
        question, answers = fitted.questions[place], fitted.cells[found.donors, place]
        members = fitted.codebook.questions[question.name].members(question.name)
        for name, spellings in zip(members, zip(*question.answers.cells, strict=True), strict=True):
            yield (
                name,
                wave.file_rows[found.rows],
                pl.Series(spellings, dtype=pl.String).gather(answers),
            )


def flags_table(wave: Survey, fitted: Survey, filled: Filled, *, long: bool) -> Table:
    """List every gap: its respondent and question, and what became of it."""
    texts = pl.Series([text for q in fitted.questions for text in q.answers.texts], dtype=pl.String)
    starts = np.cumsum([0, *(len(question.answers.texts) for question in fitted.questions)])
    frames = []
    for number, fills in enumerate(filled.imputations, 1):
        answers = pl.Series(starts[fills.questions] + fitted.cells[fills.donors, fills.questions])
        frame = {
            "id": wave.ids.gather(fills.rows),
            "question": pl.Series([question.name for question in wave.questions]).gather(
                fills.questions
            ),
            "value": texts.gather(answers.set(pl.Series(fills.donors == NOBODY), None)),
            "status": pl.Series([status.label for status in Status]).gather(fills.statuses),
            "probability": pl.Series(fills.probabilities.astype(np.float32), nan_to_null=True)
            .cast(pl.Float64)
            .round(4),
        }
        frames.append(
            pl.DataFrame(frame | ({IMPUTATION: np.full(len(fills.rows), number)} if long else {}))
        )
    return Table.of(pl.concat(frames))


def _probabilities(wave: Survey, filled: Filled) -> dict[str, pl.Series]:
    assert wave.label
    names = wave[wave.label].level_names
    by_row = np.full((len(wave), len(names)), np.nan)
    for rows, chances in filled.chances.values():
        by_row[wave.file_rows[rows]] = chances.astype(np.float32)  # As the store keeps them.
    titles = unique_names([f"p_{wave.label}_{name}" for name in names])
    return {
        t: pl.Series(c.round(6), nan_to_null=True) for t, c in zip(titles, by_row.T, strict=True)
    }

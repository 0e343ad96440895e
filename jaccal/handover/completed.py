"""Put fills into the table that they came from, and list them as flags."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from jaccal.encoding import evidence
from jaccal.imputation.fills import Fills
from jaccal.statuses import NOBODY, Status
from jaccal.survey.responses import LARGEST, Responses
from jaccal.survey.survey import Survey
from jaccal.survey.table import Cells, Table, unique_names


def table(given: Table, wave: Survey, donors: Survey, fills: Fills) -> Table:
    """Return the table with its gaps filled, once for each imputation."""
    label, numbers = wave.label, fills.settings.numbers
    if label and not given.positions.keys() & wave.members(label):
        given = given.with_columns({label: given.text(label)})
    copies = [given.with_cells(cells(wave, donors, fills, number)) for number in numbers]
    added = _probabilities(wave, label, fills) if label else {}
    if fills.settings.imputations:
        added = {"imputation": pl.Series(np.repeat(numbers, len(wave)))}
    return Table.stacked(copies).with_columns(added)


def cells(wave: Survey, donors: Survey, fills: Fills, imputation: int) -> Iterator[Cells]:
    """Yield each column's filled rows, and the donors' answers in their commonest spelling."""
    for _, rows, question, answers in fills.answers(wave, donors, imputation):
        members = donors.members(question.name)
        for name, spellings in zip(members, zip(*question.answers.cells, strict=True), strict=True):
            texts = np.array(spellings, object)[answers].tolist()
            yield name, wave.file_rows[rows], pl.Series(texts, dtype=pl.String)


def responses(wave: Survey, donors: Survey, fills: Fills, imputation: int, most: int) -> Responses:
    """Return the first rows of one imputation, as methods see them."""
    filled = evidence.own_responses(wave).take(slice(most)).copy()
    for place, rows, question, answers in fills.answers(wave, donors, imputation):
        rows, answers = rows[rows < most], answers[rows < most]
        numbers = question.answers.numbers[answers].clip(-LARGEST, LARGEST)
        filled.put(rows, place, question.level_of[answers], numbers)
    return filled


def flagged(wave: Survey, fills: Fills) -> pl.DataFrame:
    """Return the gaps and then the replaced answers, with what any amended cell held as `text`."""
    cell, amended = ["respondent", "question"], wave.amendments
    gaps = fills.gaps.join(amended, cell, "left", maintain_order="left")
    replaced = amended.filter(wave.cells[amended["respondent"], amended["question"]] >= 0)
    numbers = pl.Series("imputation", fills.settings.numbers, gaps.schema["imputation"]).to_frame()
    given = (
        replaced.join(gaps, cell, "anti")
        .join(numbers, how="cross")
        .with_columns(
            status=pl.lit(Status.CORRECTED.value, gaps.schema["status"]),
            donor=pl.lit(NOBODY, gaps.schema["donor"]),
        )
    )
    return pl.concat([gaps, given], how="diagonal")


def flags(wave: Survey, donors: Survey, fills: Fills, *, with_old: bool = False) -> Table:
    """List every gap and amended answer: its respondent and question, and what became of it."""
    texts = pl.Series([text for q in donors.questions for text in q.answers.texts], dtype=pl.String)
    starts = np.cumsum([0, *(len(question.answers.texts) for question in donors.questions)])
    gaps = flagged(wave, fills)
    questions, givers = gaps["question"].to_numpy(), gaps["donor"].to_numpy()
    answers = pl.Series(starts[questions] + donors.cells[givers, questions])
    donated = texts.gather(answers.set(gaps["donor"] == NOBODY, None))
    columns = {
        "id": wave.ids.gather(gaps["respondent"]),
        "question": pl.Series([question.name for question in wave.questions]).gather(questions),
        "value": gaps.select(pl.coalesce(fills.values, pl.lit(donated))).to_series(),
        "status": pl.Series([status.label for status in Status]).gather(gaps["status"]),
        "probability": gaps["probability"].cast(pl.Float64).round(4),
    }
    if fills.settings.imputations:
        columns["imputation"] = gaps["imputation"].cast(pl.Int64)
    if with_old:
        cells = gaps[fills.gaps.height :].select("respondent", "question").rows()
        new = [wave.questions[q].answers.texts[wave.cells[row, q]] for row, q in cells]
        columns["value"] = pl.concat(
            [columns["value"][: fills.gaps.height], pl.Series(new, dtype=pl.String)]
        )
        is_amended = columns["value"].is_not_null() & gaps["amended"].is_not_null()
        columns["status"] = gaps["amended"].zip_with(is_amended, columns["status"])
        columns["old_value"] = gaps["text"].replace("", None)
    return Table.composed(pl.DataFrame(columns))


def _probabilities(wave: Survey, label: str, fills: Fills) -> dict[str, pl.Series]:
    titles = unique_names([f"p_{label}_{name}" for name in wave[label].level_names])
    rows, chances = fills.chances(wave.numbers[label])
    by_row = np.full((len(wave), len(titles)), np.nan)
    by_row[wave.file_rows[rows]] = chances
    columns = (pl.Series(column.round(6), nan_to_null=True) for column in by_row.T)
    return dict(zip(titles, columns, strict=True))

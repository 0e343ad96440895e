"""Whether skips are left and gaps are filled: with no codebook, and with the questionnaire.

The folder holds `exports`, `questionnaires` and `surveys`, with the files that are named below.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import categorical, read, run_parts, show

from jaccal import Settings
from jaccal.codebook.codebook import Codebook
from jaccal.encoding.binding import bind
from jaccal.encoding.encode import encode
from jaccal.formats import files
from jaccal.pipeline import direct
from jaccal.survey.responses import GAP, NOT_APPLICABLE
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

FORMS = {
    "kobo_water": "kobo_water.xlsform.xlsx",
    "redcap_covican": "redcap_covican.dictionary.csv",
    "qualtrics_logic": "qualtrics_logic.qsf",
    "qualtrics_2016_long_sample": "qualtrics_2016_long_sample.qsf",
}
# In nhanes: who is never asked each question, by the survey's documentation.
NEVER_ASKED = {
    "men": (pl.col("Gender") == "male", "PregnantNow nPregnancies nBabies Age1stBaby"),
    "children under 18": (
        pl.col("Age").cast(int) < 18,
        "Education MaritalStatus LittleInterest Depressed Alcohol12PlusYr AlcoholDay AlcoholYear "
        "SmokeNow Smoke100 SmokeAge Marijuana AgeFirstMarij RegularMarij AgeRegMarij "
        "HardDrugs SexEver SexAge SexNumPartnLife SexNumPartYear SameSex SexOrientation "
        "PregnantNow nPregnancies nBabies Age1stBaby",
    ),
}
WHOLE = ("adult", "bfi", "marketing", "mushroom", "house_votes_84")
SEEDS, IDENTIFIERS = 5, "ignore: identifiers"


def filled(table: Table, **options: Any) -> Table:
    with TemporaryDirectory() as scratch:
        given, output = Path(scratch, "in.csv"), Path(scratch, "out.csv")
        files.write_table(table, given)
        direct.fill(given, output, Settings(**options))
        return files.read_table(output)


def form_of(folder: Path, name: str) -> tuple[Table, Path, Codebook]:
    form = folder / "questionnaires" / FORMS[name]
    table = files.read_table(folder / "exports" / f"{name}.csv")
    return table, form, Settings(questionnaire=form, skips="fill").read_codebook()[0]


def simple(survey: Survey) -> list[str]:
    asked = (q for q in survey.questions if q.fillable and q.name not in (survey.codebook.id or ()))
    return [question.name for question in asked if question.scale.kind != "multi"]


def blanks(table: Table, names: list[str]) -> np.ndarray:
    return np.column_stack([table.text(name).is_null() for name in names])


def hiding(table: Table, names: list[str], seed: int) -> Table:
    """Blank a tenth of some columns' cells."""
    random, frame = np.random.default_rng(seed), table.frame
    for place in (table.positions[name] for name in names):
        gone = pl.Series(random.random(frame.height) < 0.1)
        frame = frame.with_columns(frame.to_series(place).set(gone, None))
    return replace(table, frame=frame)


def states(table: Table, book: Codebook, names: list[str]) -> np.ndarray:
    """Return what a questionnaire's rules make of each cell, in the file's order."""
    survey = encode(table, book)
    return survey.routed[np.argsort(survey.file_rows)][:, [survey.numbers[n] for n in names]]


def learnt(folder: Path) -> None:
    table, _, book = form_of(folder, "kobo_water")
    # An interviewer's number is a question of the form, and rightly passes through.
    guessed = encode(table, Codebook()).guessed
    names = [name for name in simple(encode(table, book)) if guessed.get(name) != IDENTIFIERS]
    blank = blanks(table, names)

    def restored(seed: int) -> float:
        masked = hiding(table, names, seed)
        applies = (states(masked, book, names) == GAP) & ~blank
        return float(100 * (~blanks(filled(masked), names))[applies].mean())

    invented = 100 * (~blanks(filled(table), names))[blank].mean()
    found = [restored(seed) for seed in range(SEEDS)]
    titles = [
        "kobo_water's questions",
        "Blanks",
        "Filled, %",
        "Hidden answers filled, %",
        "At worst",
    ]
    show(titles, [[len(names), blank.sum(), invented, np.mean(found), min(found)]])


def forms(folder: Path) -> None:
    def row(name: str) -> list[Any]:
        table, form, book = form_of(folder, name)
        outcomes, names = bind(table, book).outcomes, simple(encode(table, book))
        masked = hiding(table, names, 0)
        result = filled(masked, questionnaire=form, fill="draw")
        new = blanks(masked, names) & ~blanks(result, names)
        past = (states(result, book, names) == NOT_APPLICABLE) | (
            states(masked, book, names) == NOT_APPLICABLE
        )
        survey = encode(result, book)
        unsound = survey.given >= [question.width for question in survey.questions]
        unsound = unsound[np.argsort(survey.file_rows)][:, [survey.numbers[n] for n in names]]
        counts = map(outcomes.count, ("translated", "absent", "untranslated"))
        return [name, *counts, new.sum(), (new & past).sum(), (new & unsound).sum()]

    titles = [
        "Rules translated",
        "Of absent columns",
        "Not translated",
        "Fills",
        "Routed past",
        "Invalid",
    ]
    show(["Export", *titles], map(row, FORMS))


def nhanes(folder: Path) -> None:
    table = files.read_table(folder / "surveys/nhanes.csv")
    given, result = table.named_frame(), filled(table).named_frame()

    def row(group: str) -> list[Any]:
        who, names = NEVER_ASKED[group]
        before, after = (t.filter(who).select(names.split()).null_count() for t in (given, result))
        return [group, sum(before.row(0)), sum(before.row(0)) - sum(after.row(0))]

    show(["Never asked", "Blanks", "Filled"], map(row, NEVER_ASKED))


def false_alarms(folder: Path) -> None:
    def tables(low: float, high: float) -> Iterator[pl.DataFrame]:
        for name in WHOLE:
            whole = categorical(read(folder / f"surveys/{name}.csv")).drop_nulls()
            for seed, rows in enumerate([100, 300, 1000, 2000] * SEEDS):
                random, table = (
                    np.random.default_rng(seed),
                    whole.sample(rows, with_replacement=True, seed=seed),
                )
                driver = table.to_series(int(random.integers(table.width)))
                exposed = driver.is_in([v for v in driver.unique().sort() if random.random() < 0.5])
                risk = np.where(exposed, high, low)
                yield table.with_columns(
                    c.set(pl.Series(random.random(rows) < risk), None)
                    for c in table
                    if c.name != driver.name
                )

    def row(low: float, high: float) -> list[Any]:
        surveys = [encode(Table.of(table), Codebook()) for table in tables(low, high)]
        gaps, left = np.array([(s.flagged.sum(), s.likely_skipped.sum()) for s in surveys]).T
        shares = 100 * left.sum() / gaps.sum(), 100 * (left / gaps.clip(1)).max()
        return [f"{low:.0%} or {high:.0%}", len(surveys), gaps.sum(), *shares]

    rates = (0.2, 0.2), (0.5, 0.5), (0.8, 0.8), (0.1, 0.6), (0, 0.6), (0.1, 0.8)
    titles = [
        "Hidden, by another answer",
        "Tables",
        "Gaps",
        "Left as skips, %",
        "In the worst table",
    ]
    show(titles, (row(*pair) for pair in rates), digits=3)


if __name__ == "__main__":
    run_parts(__doc__, learnt, forms, nhanes, false_alarms)

"""The table to publish: as the input had it, or in another tool's layout, or coded."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.errors import brief, some
from jaccal.handover import coded, completed, layouts
from jaccal.imputation.fills import Fills
from jaccal.names import ToolName
from jaccal.places.addresses import Place
from jaccal.runtime.arrays import Bools
from jaccal.statuses import Status
from jaccal.survey.responses import GAP, NOT_APPLICABLE
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

SKIPS = [Status.NOT_APPLICABLE.value, Status.LIKELY_SKIPPED.value]
NEED_NUMBERS: dict[ToolName | None, str] = {
    "stata": "Stata's mi works on numbers",
    "spss": "SPSS takes a blank text for an answer",
}


@dataclass(frozen=True)
class Form:
    """How the output is wanted."""

    output: Place
    tool: ToolName | None
    is_coded: bool
    is_wave: bool  # Its codes are then those of the earlier table.


def table(
    given: Table, wave: Survey, donors: Survey, fills: Fills, form: Form
) -> tuple[Table, list[str]]:
    """Return the filled table in the form that is wanted, and notes for the user."""
    tool, can_mark = form.tool, form.output.suffix.lower() in layouts.STATISTICAL
    numbers, notes = list(fills.settings.numbers), list[str]()
    given = _blanked(given, wave, wave.amendments, wave.cells < 0)
    if tool:
        numbers = [0] * layouts.LAYOUTS[tool].has_original + numbers
        given = _blanked(
            given, wave, wave.codes, (wave.cells == GAP) | ((wave.cells < 0) & (not can_mark))
        )
        copies = [given.with_cells(completed.cells(wave, donors, fills, n)) for n in numbers]
        filled = Table.stacked(copies)
    else:
        filled = completed.table(given, wave, donors, fills)
    if form.is_coded:
        filled, notes = coded.coded(filled, donors, _skipped(wave, fills, numbers))
        notes = [] if form.is_wave else notes
    elif tool and can_mark:
        filled = coded.with_skips_marked(filled, donors, _skipped(wave, fills, numbers))
    if tool in NEED_NUMBERS and not form.is_coded and (worded := _filled_with_words(wave, fills)):
        notes.append(f"{NEED_NUMBERS[tool]}, and {some(worded)} hold text. Use --coded.")
    return layouts.numbered(tool, filled, given.places) if tool else filled, notes


def _blanked(table: Table, wave: Survey, codes: pl.DataFrame, gone: Bools) -> Table:
    """Take out wrong answers, or codes such as "Refused" that another tool would take for some."""
    codes = codes.filter(gone[codes["respondent"], codes["question"]])
    for (place,), own in codes.partition_by("question", as_dict=True).items():
        name, rows = wave.questions[place].name, wave.file_rows[own["respondent"]]
        blanks = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        table = table.with_cells((column, rows, blanks) for column in wave.members(name))
    return table


def _skipped(wave: Survey, fills: Fills, numbers: list[int]) -> Bools:
    """Return where each question does not apply, in the rows of the copies one below the other."""
    known = wave.routed == NOT_APPLICABLE
    copies = np.repeat(known[None], len(numbers), axis=0)
    later = fills.gaps.filter(pl.col("status").is_in(SKIPS))
    copies[later["imputation"] - numbers[0], later["respondent"], later["question"]] = True
    return copies[:, np.argsort(wave.file_rows)].reshape(-1, known.shape[1])


def _filled_with_words(wave: Survey, fills: Fills) -> list[str]:
    filled = (wave.questions[place] for place in fills.gaps["question"].unique().sort())
    return [repr(brief(q.name)) for q in filled if q.fillable and np.isnan(q.answers.numbers).any()]

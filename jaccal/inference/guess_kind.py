"""Guess what kind of question one column is."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.codebook.codebook import QuestionSpec
from jaccal.codebook.strict import overlaid
from jaccal.inference import fieldwork
from jaccal.inference.joined import guess_joined
from jaccal.inference.scales import guessing as scales
from jaccal.inference.tallies import Tally
from jaccal.survey import patterns, spelling
from jaccal.survey.table import Table

MOST_NUMERIC_LEVELS = 20  # More distinct numbers than this are a quantity.
LEAST_ROWS_TO_JUDGE = 12  # With fewer answers, all being different says little.
SENTENCE = 40  # Characters.
HOUSEHOLD = 0.2  # With more distinct answers than this share, few people share each.
LEAST_WRITE_INS = 5
WEIGHTS = "weights"


@dataclass(frozen=True)
class Guess:
    """A column's kind, and the reason if it is ignored."""

    spec: QuestionSpec
    reason: str = ""


def guess_kind(table: Table, name: str, cells: Tally, *, needed: bool) -> Guess:
    """Judge a column by its answers. One that is `needed` is never ignored."""
    if not needed and (reason := _why_not_a_question(table, name, cells)):
        return Guess(QuestionSpec(kind="ignore"), reason)
    if not cells:
        return Guess(QuestionSpec(kind="nominal"))
    numeric = cells.share(np.isfinite(cells.numbers))
    is_decimal = table.decimal_comma and numeric == 1
    grouped_digits = numeric == 1 and cells.matching(r",0\d").any()
    joined = len(cells) < 50_000 and not is_decimal and not grouped_digits
    counted = zip(cells.texts, cells.counts.tolist(), strict=True)
    if joined and (spec := guess_joined(dict(counted))):
        return Guess(spec)
    is_amount = numeric >= 0.8 and len(cells) > MOST_NUMERIC_LEVELS
    if not is_amount and (scale := scales.by_labels(table, name, cells)):
        return Guess(scale)
    if numeric >= 0.8:
        return Guess(_numbered(table, name, cells))
    if not needed and _is_free_text(name, cells, table.frame.height):
        return Guess(QuestionSpec(kind="ignore"), "free text")
    offered = cells.keeping(cells.counts > 1)
    is_open = len(cells) - len(offered) >= max(LEAST_WRITE_INS, len(offered))
    if not needed and is_open and len(offered) > 1:
        # Some tools put a write-in among the answers. Outside `levels`, it is given to nobody.
        listed = QuestionSpec(kind="nominal", levels=tuple(offered.texts), write_in=True)
        return Guess(overlaid(listed, scales.by_labels(table, name, offered) or QuestionSpec()))
    return Guess(QuestionSpec(kind="nominal"))


def _why_not_a_question(table: Table, name: str, cells: Tally) -> str:
    dtype = table.frame.to_series(table.positions[name]).dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return "not a plain value"
    if dtype.is_temporal() or table.column(name).clock or cells.share(patterns.MOMENT) > 0.8:
        return "dates or times"
    if cells.share(patterns.CONTACT) > 0.8:
        return "names or contact details"
    distinct = len(cells) / max(cells.total, 1)
    is_seldom_shared = distinct > HOUSEHOLD and len(cells) > LEAST_ROWS_TO_JUDGE
    is_personal = distinct > 0.5 or not cells or is_seldom_shared
    if patterns.CONTACT_NAME.search(name) and len(name) < SENTENCE and is_personal:
        return "names or contact details"
    if is_personal and len(cells) > 2 and _is_serial(cells):
        return "phone numbers or other identifiers"
    if patterns.ID_NAME.search(name) and len(name) < SENTENCE and len(cells) > 2 and distinct > 0.5:
        return "identifiers"
    if fieldwork.is_weight(table.column(name), cells):
        return WEIGHTS
    if fieldwork.is_outcome(cells):
        return "how far each interview got"
    if fieldwork.is_group_id(table.column(name), cells):
        return "identifiers"
    counts_rows = (
        len(cells) == table.frame.height >= LEAST_ROWS_TO_JUDGE
        and cells.matching(r"^\d+$").all()
        and np.mean(np.diff(np.sort(cells.numbers)) == 1) > 0.5
    )
    return "identifiers" if counts_rows else ""


def _is_serial(cells: Tally) -> bool:
    """Whether the answers are written as numbers, yet measure nothing."""
    lengths = np.array([len(key) for key in cells.keys])
    dialled = cells.matching(patterns.PHONE) & ~cells.matching(r"^[+0]\d*[.,]\d+$")
    padded = cells.matching(r"^0\d{3,}$") & (len(cells) > 2 * MOST_NUMERIC_LEVELS)
    # An amount of that size is round, or its length varies.
    long = cells.matching(r"^\d{8,}(?<!00)$") & (lengths == np.median(lengths))
    return cells.share(dialled) > 0.5 or cells.share(padded) > 0.05 or cells.share(long) > 0.8


def _numbered(table: Table, name: str, cells: Tally) -> QuestionSpec:
    column, numbers = table.column(name), cells.numbers
    values, codes = np.sort(numbers[np.isfinite(numbers)]), {*spelling.keys_of(column.value_labels)}
    if cells.share(np.array([key in codes for key in cells.keys])) > 0.8:
        return QuestionSpec(kind="ordinal" if column.measure == "ordinal" else "nominal")
    if cells.share(r"^0\d+$") > 0.02 * (len(values) > MOST_NUMERIC_LEVELS):
        return QuestionSpec(kind="nominal")
    is_money = len(values) > 4 and cells.share((numbers % 500 == 0) & (numbers > 0)) > 0.5
    if len(values) > MOST_NUMERIC_LEVELS or is_money or (values != values.round()).any():
        return QuestionSpec(kind="numeric")
    # A count may have a few values far above the rest.
    in_steps = np.isin(numbers + 1, values) | np.isin(numbers - 1, values)
    steps = (np.diff(values) == 1).sum() >= len(values) - 2 or cells.share(in_steps) > 0.95
    is_scale = steps and len(values) > 2 and not patterns.UNORDERED_NAME.search(name)
    return QuestionSpec(kind="ordinal" if is_scale or column.measure == "ordinal" else "nominal")


def _is_free_text(name: str, cells: Tally, rows: int) -> bool:
    answers, once = cells.total, cells.share(cells.counts == 1)
    wordy = cells.share(np.array([len(key) > SENTENCE for key in cells.keys])) > 0.5
    named = bool(patterns.FREE_TEXT_NAME.search(name)) and len(name) < SENTENCE
    return (
        (answers >= LEAST_ROWS_TO_JUDGE and once > 0.8)
        or (len(cells) > 2 * MOST_NUMERIC_LEVELS and once > 0.3)
        or (
            len(cells) > max(2 * MOST_NUMERIC_LEVELS, HOUSEHOLD * answers)
            and cells.share(cells.counts <= 6) > 0.9
        )
        or (once > 0.5 and (named or (wordy and answers > 2)))
        or (once == 1 and 2 < answers < rows / 10)
    )

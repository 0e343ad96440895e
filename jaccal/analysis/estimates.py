"""Pooled shares and means of one column of a frame."""

from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis.copies import OWN, Columns, Copies, Groups, need
from jaccal.errors import InputError, brief
from jaccal.formats.frames import table_of
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling


def pool_shares(
    table: Any,
    question: str,
    *,
    weight: str | None = None,
    strata: str | None = None,
    psu: str | None = None,
    by: str | None = None,
    imputation: str = OWN,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Pool a question's shares over multiple imputations, under the sample's design.

    The variance within an imputation is that of Taylor linearisation, with PSUs drawn with
    replacement. Degrees of freedom follow Barnard and Rubin (1999), from the PSUs less the strata.
    Blank cells are left out of the base.

    Parameters
    ----------
    table : Polars or pandas frame
        The long table that `--imputations` writes, in any layout.
    question, weight, strata, psu : str
        Names of its columns. A stratum with one PSU is an error.
    by : str, optional
        A column of groups. Each is a domain of the whole design.
    imputation : str
        The column that numbers the copies, if jaccal did not name it.
    confidence : float
        The coverage of the interval.

    Returns
    -------
    polars.DataFrame
        For each `level`, and with `by` each `group`: `share`, `standard_error`, the interval's
        `lower` and `upper`, its `degrees_of_freedom`, and `missing_information`, the share of
        variance due to the gaps.

    Examples
    --------
    >>> long = pl.DataFrame({"imputation": [1] * 4 + [2] * 4, "car": list("yyynyynn")})
    >>> pool_shares(long, "car").select("level", "share").rows()
    [('n', 0.375), ('y', 0.625)]
    """
    cells = table_of(table)
    levels = Groups.of(cells, question)
    copies = Copies(cells, Columns(weight, strata, psu, imputation), levels.codes >= 0)
    members = np.eye(len(levels.labels), dtype=bool)
    pooled = shares(copies, levels.codes, members, levels.labels, Groups.of(cells, by), confidence)
    return pooled.rename({"estimate": "share"}).drop([] if by else ["group"])


def pool_means(
    table: Any,
    question: str,
    *,
    weight: str | None = None,
    strata: str | None = None,
    psu: str | None = None,
    by: str | None = None,
    imputation: str = OWN,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Pool a number's mean. It takes what `pool_shares` does, and gives `mean` for its shares.

    Examples
    --------
    >>> long = pl.DataFrame({"imputation": [1] * 3 + [2] * 3, "age": [20, 30, 40, 20, 30, 46]})
    >>> pool_means(long, "age")["mean"].round(6).item()
    31.0
    """
    cells = table_of(table)
    text = cells.text(need(cells, question))
    numbers = spelling.numbers(spelling.keys(text))
    if len(words := text.filter(numbers.is_null()).drop_nulls()):
        raise InputError(f"{question!r} holds {brief(words[0])!r}, which is no number. Blank it.")
    copies = Copies(cells, Columns(weight, strata, psu, imputation))
    pooled = means(copies, numbers.to_numpy(), Groups.of(cells, by), confidence)
    return pooled.rename({"estimate": "mean"}).drop("level", *([] if by else ["group"]))


def shares(
    copies: Copies, codes: Ints, members: Bools, levels: Any, by: Groups, confidence: float
) -> pl.DataFrame:
    """Pool the levels' shares. `members` says, by answer and level, which each answer counts in."""
    pooled = copies.pooled(codes >= 0, lambda rows: 1.0 * members[codes[rows]], by, confidence)
    names = pl.Series("level", list(levels) * (pooled.height // max(len(levels), 1)), pl.String)
    return pooled.with_columns(pl.col("lower", "upper").clip(0, 1)).insert_column(1, names)


def means(copies: Copies, numbers: Floats, by: Groups, confidence: float) -> pl.DataFrame:
    """Pool the mean of the rows that have a number."""
    pooled = copies.pooled(~np.isnan(numbers), lambda rows: numbers[rows, None], by, confidence)
    return pooled.insert_column(1, pl.lit(None, pl.String).alias("level"))

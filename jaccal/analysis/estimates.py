"""Pooled shares and means of one column of a frame."""

from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis.copies import OWN, Columns, Copies, Numbering, factor, need
from jaccal.analysis.variables import Groups
from jaccal.errors import InputError, brief
from jaccal.formats.frames import table_of
from jaccal.runtime.arrays import Bools, chunks
from jaccal.survey import spelling
from jaccal.survey.table import Table

GROUPS_AT_ONCE = 16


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
    levels = Groups.distinct(*factor(cells, question))
    copies = _copies(cells, Columns(weight, strata, psu), imputation, levels.answers >= 0)
    pooled = by_group(copies, levels, Groups.distinct(*factor(cells, by)), confidence)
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
    copies, values = _copies(cells, Columns(weight, strata, psu), imputation), numbers.to_numpy()
    rows = np.where(np.isnan(values), -1, np.arange(len(values)))
    measured = Groups([None], rows, np.nan_to_num(values)[:, None])
    pooled = by_group(copies, measured, Groups.distinct(*factor(cells, by)), confidence)
    return pooled.rename({"estimate": "mean"}).drop("level", *([] if by else ["group"]))


def by_group(
    copies: Copies,
    measured: Groups,
    by: Groups | None,
    confidence: float,
    *,
    as_totals: bool = False,
) -> pl.DataFrame:
    """Pool what is measured, in each group where somebody answered. With no `by`, in one."""
    by = by or Groups.distinct([None], np.zeros(len(measured.answers), int))
    if by.labels != [None]:
        rows = np.concatenate(copies.rows)
        by = by.held(rows[measured.answers[rows] >= 0])
    if not (by.labels and measured.labels):
        raise InputError("Nobody in any group answered the question.")
    domains, values = map(by.by_row, chunks(len(by.labels), GROUPS_AT_ONCE)), 1.0 * measured.values
    each = (copies.estimate(measured.answers, values, own, as_totals=as_totals) for own in domains)
    pooled = pl.concat(own.pooled(confidence) for own in each)
    if measured.values.dtype == bool:
        pooled = pooled.with_columns(pl.col("lower", "upper").clip(0, None if as_totals else 1))
    names = [(group, level) for group in by.labels for level in measured.labels]
    return pl.DataFrame(names, {"group": pl.String, "level": pl.String}, orient="row").hstack(
        pooled
    )


def _copies(table: Table, design: Columns, index: str, counted: Bools | None = None) -> Copies:
    """Refuse a single copy: a frame has no flags beside it to show whether it was filled."""
    numbering = Numbering.of(table, index)
    if len(numbering.copies) < 2:
        raise InputError(
            f"The table is not multiply imputed: it needs a column such as {OWN!r} that numbers at "
            "least 2 imputations. Make it with `jaccal impute --imputations 10`."
        )
    return Copies.of(table, numbering.copies, design, counted)

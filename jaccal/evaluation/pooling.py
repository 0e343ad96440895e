"""Rubin's rules for the shares of one question."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from jaccal.errors import InputError, suggest
from jaccal.formats.frames import table_of
from jaccal.survey import spelling


def pool_shares(
    table: Any,
    question: str,
    *,
    weight: str | None = None,
    imputation: str = "imputation",
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Pool a question's shares over multiple imputations, by Rubin's rules.

    The variance within an imputation assumes a simple random sample from a large population or,
    with `weight`, independent draws with those weights. Strata and clusters are not allowed for:
    with them, take each imputation's variance from survey software. Degrees of freedom follow
    Barnard and Rubin (1999). Blank cells are left out of the base.

    Parameters
    ----------
    table : Polars or pandas frame
        The long table that `--imputations` writes.
    question, weight, imputation : str
        Names of its columns.
    confidence : float
        The coverage of the interval.

    Returns
    -------
    polars.DataFrame
        For each `level`: `share`, `standard_error`, the interval's `lower` and `upper`, its
        `degrees_of_freedom`, and `missing_information`, the share of variance due to the gaps.

    Examples
    --------
    >>> long = pl.DataFrame({"imputation": [1] * 4 + [2] * 4, "car": list("yyynyynn")})
    >>> pool_shares(long, "car").select("level", "share").rows()
    [('n', 0.375), ('y', 0.625)]
    """
    cells = table_of(table)
    for name in filter(None, (question, weight, imputation)):
        if name not in cells.positions:
            raise InputError(f"The table has no column {name!r}.{suggest(name, cells.positions)}")
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must lie between 0 and 1, not {confidence}.")
    text = cells.text(question)
    weights = spelling.numbers(cells.text(weight)) if weight else pl.lit(1.0)
    rows = pl.select(
        text=text, key=spelling.keys(text), copy=cells.text(imputation), weight=weights
    )
    rows = rows.filter(pl.col("text").is_not_null())
    if rows["weight"].has_nulls() or (rows["weight"] < 0).any():
        raise InputError(f"Every value of {weight!r} must be a number, not below 0.")
    levels = rows.group_by("key").agg(pl.col("text").mode().min()).rows()
    levels.sort(key=lambda level: spelling.natural(level[0]))
    copies = rows.partition_by("copy")
    if (m := len(copies)) < 2:
        raise InputError(f"Pooling needs at least 2 imputations, and {imputation!r} has {m}.")

    shares, variances = np.empty((2, m, len(levels)))
    for place, copy in enumerate(copies):
        gave = np.column_stack([copy["key"] == key for key, _ in levels])
        part = copy["weight"].to_numpy() / copy["weight"].sum()
        shares[place] = part @ gave
        variances[place] = part**2 @ (gave - shares[place]) ** 2 * len(copy) / max(len(copy) - 1, 1)
    share, between = shares.mean(axis=0), (1 + 1 / m) * shares.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    missing = between / np.maximum(total, 1e-300)
    complete = max(rows.height / m - 1, 1)
    observed = np.maximum((complete + 1) / (complete + 3) * complete * (1 - missing), 1e-9)
    freedom = 1 / (missing**2 / (m - 1) + 1 / observed)
    margin = stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(total)
    return pl.DataFrame(
        {
            "level": [shown for _, shown in levels],
            "share": share,
            "standard_error": np.sqrt(total),
            "lower": (share - margin).clip(0, 1),
            "upper": (share + margin).clip(0, 1),
            "degrees_of_freedom": freedom,
            "missing_information": missing,
        }
    )

"""`jaccal.screen`, for a frame in memory."""

from typing import Any, NamedTuple

import numpy as np

from jaccal.encoding.encode import encode
from jaccal.formats import frames
from jaccal.pipeline.settings import CodebookLike, given_codebook
from jaccal.screening import screen as screening
from jaccal.screening.overview import SCORES


class Screened(NamedTuple):
    """Both are pandas frames if the input was one, and otherwise Polars frames."""

    findings: Any
    scores: Any


def screen(frame: Any, codebook: CodebookLike | None = None) -> Screened:
    """Find copied interviews, careless respondents, speeders, outliers and broken rules.

    Parameters
    ----------
    frame : Polars or pandas DataFrame
        One row for each respondent. It is not changed.
    codebook : path or dict, optional
        Whatever it leaves open is guessed.

    Returns
    -------
    findings, scores
        The tables that `jaccal screen` writes. For pandas, each row has its respondent's index.

    Examples
    --------
    >>> import polars as pl
    >>> ages = pl.DataFrame({"age": [*range(20, 60), *range(20, 60), 470]})
    >>> screen(ages).findings.select("id", "kind", "value").rows()
    [('81', 'outlier', '470')]
    """
    data, (book, origin) = frames.as_frame(frame), given_codebook(codebook)
    table = frames.table_of(data)
    done = screening.screen(table, encode(table, book, None, origin))
    scores = done.scores.sort("row")
    rows = done.findings.join(scores, "id", "left", maintain_order="left")["row"]
    return Screened(
        frames.like(data, done.findings, np.asarray(rows)),
        frames.like(data, scores.select(SCORES), np.asarray(scores["row"])),
    )

"""`jaccal.rake` and `jaccal.tabulate`, for frames in memory."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis import banner
from jaccal.analysis.copies import OWN
from jaccal.analysis.reading import Source
from jaccal.codebook.strict import listed
from jaccal.errors import InputError
from jaccal.formats import frames
from jaccal.pipeline.settings import CodebookLike, given_codebook
from jaccal.runtime.arrays import Floats
from jaccal.survey.table import Table
from jaccal.weighting.targets import COLUMN


def rake(frame: Any, codebook: CodebookLike) -> Floats:
    """Return each row's weight, raked to the codebook's targets.

    Parameters
    ----------
    frame : Polars or pandas DataFrame
        It has no gaps in the questions with targets. If it is multiple imputations, one below the
        other, each is raked by itself.
    codebook : path or dict
        It has `targets`, and may have `weight`, `max_weight` and `rake_within`.

    Examples
    --------
    >>> people = pl.DataFrame({"sex": ["f", "f", "f", "m"]})
    >>> rake(people, {"targets": {"sex": {"f": 300, "m": 200}}}).round().tolist()
    [100.0, 100.0, 100.0, 200.0]
    """
    table, (book, origin) = _table(frame), given_codebook(codebook)
    if not book.targets:
        raise InputError("The codebook has no `targets` to rake to.")
    copies = Source(table.renamed({COLUMN: f"earlier {COLUMN}"}), book, origin).read([]).copies
    weights = np.full(table.frame.height, np.nan)
    for rows, design in zip(copies.rows, copies.designs, strict=True):
        weights[rows] = design.weights
    return weights


def tabulate(
    frame: Any,
    questions: str | Sequence[str] = (),
    *,
    by: str | Sequence[str] = (),
    codebook: CodebookLike | None = None,
) -> pl.DataFrame:
    """Return the long table that `jaccal table` writes.

    Parameters
    ----------
    frame : Polars or pandas DataFrame, or a list of them
        A table, or multiple imputations: one below the other, or as `impute_many` returns them.
        With one filled table, the tests leave out the doubt about the fills.
    questions : str or list of str
        Names or patterns. By default all.
    by : str or list of str
        The questions whose groups are the columns.
    codebook : path or dict, optional
        For the design, the targets, and the questions' levels, routing and nets.

    Examples
    --------
    >>> people = pl.DataFrame({"sex": list("ffffmm"), "car": list("yyynyn")})
    >>> tabulate(people, "car", by="sex").filter(level="y")["estimate"].round(2).to_list()
    [0.67, 0.75, 0.5]
    """
    source = Source(_table(frame), *given_codebook(codebook))
    made = banner.tabulate(source, listed(questions), listed(by), None)
    for warning in made.warnings:
        warnings.warn(warning, stacklevel=2)
    return made.estimates


def _table(frame: Any) -> Table:
    if not isinstance(frame, list):
        return frames.table_of(frames.as_frame(frame))
    copies = [*map(_table, frame)]
    numbers = np.repeat(np.arange(len(copies)) + 1, [copy.frame.height for copy in copies])
    return Table.stacked(copies).with_columns({OWN: pl.Series(numbers)})

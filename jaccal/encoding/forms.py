"""Files that stack several forms, each of which leaves the others' columns blank."""

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.responses import GAP, NOT_APPLICABLE
from jaccal.survey.table import Table


def settle(cells: Ints, table: Table, book: Codebook) -> Bools:
    """Mark what a form never answers as not applicable, or lend it the record's own answer.

    Return the cells that were lent. They are there for the routing alone.
    """
    is_other, lent = np.zeros((2, *cells.shape), bool)
    forms = _groups(table, book.forms or ())
    for form in np.unique(forms) if book.forms else ():
        is_other[forms == form] = (cells[forms == form] == GAP).all(axis=0)
    cells[is_other] = NOT_APPLICABLE
    records = _groups(table, book.record or ())
    for place in np.flatnonzero(is_other.any(axis=0)) if book.record else ():
        own, answers = ~is_other[:, place], np.full(records.max() + 1, GAP)
        if np.bincount(records[own]).max(initial=0) == 1:  # A form that repeats has no one answer.
            answers[records[own]] = cells[own, place]
            lent[:, place] = ~own & (answers[records] >= 0)
            cells[lent[:, place], place] = answers[records[lent[:, place]]]
    return np.asarray(lent)


def _groups(table: Table, columns: tuple[str, ...]) -> Ints:
    texts = [table.text(name).fill_null("").alias(str(at)) for at, name in enumerate(columns)]
    return pl.DataFrame(texts).to_struct().rank("dense").to_numpy() if texts else np.arange(0)

"""A long file's other rows of the same person, as evidence for each row.

Methods see three more questions for each that varies: its last answer before this wave, its first
one after, and its usual one in all the other waves. Nothing else sees them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.responses import GAP, Responses
from jaccal.survey.survey import Survey


def with_other_waves(tables: Sequence[Survey], responses: Sequence[Responses]) -> Responses:
    """Return the first table's responses, widened from its own rows and those of the others."""
    survey, own = tables[0], responses[0]
    panel = survey.codebook.panel
    assert panel
    fixed = {survey.numbers[name] for name in (panel.wave, *panel.constant)}
    varying = np.array([q for q in np.flatnonzero(own.layout.compared) if q not in fixed], int)
    layout = own.layout
    rows = pl.concat(table.panel_rows for table in tables if table.panel_rows is not None)
    persons, size = rows["person"].rank("dense").to_numpy(), len(survey)
    levels = np.vstack([table.levels[:, varying] for table in responses])
    # A row that comes again in an earlier table is this one, and so is no other wave.
    answered = (levels >= 0) & rows.select(pl.struct(pl.all()).is_first_distinct()).to_numpy()
    sources = _nearest_answers(rows, _waves(survey, rows), answered)[:, :size]
    added = [np.where(at >= 0, np.take_along_axis(levels, at, 0), GAP) for at in sources]
    usual = np.empty_like(added[0])
    for place, question in enumerate(varying):
        chosen = np.where(answered[:, place], levels[:, place], GAP)
        ranks = layout.ranks[layout.bits(question)]
        ranks = np.arange(len(ranks), dtype=float) if question in layout.numbers else ranks
        in_other_waves = _of_others(persons, chosen[:, None] == range(len(ranks)))
        usual[:, place] = _usual(in_other_waves, ranks)[:size]

    count, sized = len(layout.numbers), np.flatnonzero(np.isin(varying, layout.numbers))
    amounts = np.vstack([np.asarray(table.amounts)[:, :count] for table in responses])
    theirs = amounts[:, np.searchsorted(layout.numbers, varying[sized])]
    numbers = [
        np.where(at >= 0, np.take_along_axis(theirs, at, 0), np.nan) for at in sources[..., sized]
    ]
    is_given = answered[:, sized] & ~np.isnan(theirs)
    totals, counts = (_of_others(persons, x) for x in (np.where(is_given, theirs, 0), is_given))
    numbers.append((totals / np.where(counts, counts, np.nan))[:size])

    copied = np.tile(varying, len(numbers))
    copied_numbers = len(layout.widths) + np.flatnonzero(np.isin(copied, layout.numbers))
    wider = replace(
        layout,
        widths=np.r_[layout.widths, layout.widths[copied]],
        compared=np.r_[layout.compared, np.ones(len(copied), bool)],
        level_ranks=np.concatenate([layout.ranks, *(layout.ranks[layout.bits(q)] for q in copied)]),
        numbers=np.r_[layout.numbers, copied_numbers],
    )
    widened = np.hstack([own.levels, *added, usual]).astype(own.levels.dtype)
    amounts = np.hstack([amounts[:size], *numbers, own.design])
    return Responses(widened, own.ticks, wider, amounts, own.units)


def _of_others(persons: Ints, values: Floats | Bools) -> Floats:
    """Return each column's total over the person's other rows."""
    totals = np.zeros((persons.max(initial=0) + 1, values.shape[1]))
    np.add.at(totals, persons, values)
    return np.asarray(totals[persons] - values)


def _usual(counts: Floats, ranks: Floats) -> Ints:
    """Return each row's level nearest to the mean rank, or with no rank its commonest one."""
    levels = np.where(counts.any(axis=1), counts.argmax(axis=1), GAP)
    ranked = np.flatnonzero(~np.isnan(ranks))
    if len(rows := np.flatnonzero(counts[:, ranked].any(axis=1))):
        own = counts[rows][:, ranked]
        means = own @ ranks[ranked] / own.sum(axis=1)
        levels[rows] = ranked[np.abs(means[:, None] - ranks[ranked]).argmin(axis=1)]
    return levels


def _waves(survey: Survey, rows: pl.DataFrame) -> list[str]:
    """Return the waves in their order."""
    book = survey.codebook
    declared = spelling.keys_of(book.questions[book.panel.wave].levels or ()) if book.panel else []
    return [*declared, *sorted({*rows["wave"].unique()} - {*declared}, key=spelling.natural)]


def _nearest_answers(rows: pl.DataFrame, waves: list[str], answered: Bools) -> Ints:
    """Return, by row and question, the person's last and next row that answered it, or -1."""
    persons, times = rows["person"].rank("dense").to_numpy(), rows["wave"].cast(pl.Enum(waves))
    order = np.lexsort((times.to_physical().to_numpy(), persons))
    moments = rows.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()
    sources = np.empty((2, *answered.shape), np.int32)
    for nearest, ordered in zip(sources, (order, order[::-1]), strict=True):
        seen = np.where(answered[ordered], np.arange(len(order))[:, None], -1)
        latest = np.vstack([np.full(seen.shape[1], -1), np.maximum.accumulate(seen, axis=0)])
        opens = np.r_[True, np.diff(moments[ordered]) != 0]
        before = latest[np.maximum.accumulate(np.arange(len(order)) * opens)]
        is_theirs = (before >= 0) & (persons[ordered[before]] == persons[ordered, None])
        nearest[ordered] = np.where(is_theirs, ordered[before], -1)
    return sources

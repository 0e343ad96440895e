"""Rows that a spreadsheet has beside its respondents: units on top, and totals at the bottom."""

from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.survey import patterns
from jaccal.survey.table import Table

LEAST_ROWS, ROWS_COMPARED, MOST_TOTALS = 12, 1000, 3


def set_aside(table: Table) -> Table:
    """Blank such rows, so that they neither give nor receive. The output keeps them as they are."""
    if table.frame.height < LEAST_ROWS:
        return table
    extra, last = dict[int, str](), table.frame.height - 1
    if table.places[0] == 0 and _opens_with_units(table):
        extra[0] = f"labels or units (--header-rows {len(table.header) + 1})"
    if table.places[-1] == (table.piece.rows if table.piece else last + 1) - 1:
        totals = [row for row in range(last, last - MOST_TOTALS, -1) if _is_totals(table, row)]
        extra |= dict.fromkeys(totals, "totals")
    if not extra:
        return table
    rows, nothing = np.array(list(extra)), pl.Series(dtype=pl.String).clear(len(extra))
    notes = (
        f"Line {table.lines[row]} looks like {what}, so it neither gives nor receives."
        for row, what in extra.items()
    )
    blanked = table.with_cells((name, rows, nothing) for name in table.positions)
    return replace(blanked, extra_rows=tuple(extra), guesses=(*table.guesses, *notes))


def _opens_with_units(table: Table) -> bool:
    filled = []
    for name in table.positions:
        if (column := table.text(name).head(ROWS_COMPARED))[0] is not None:
            if (column == column[0]).sum() > 1 or _are_numbers(column[:1]):
                return False
            filled.append(column[1:].drop_nulls())
    # Below it, some column has only numbers, or only answers that recur.
    return any(len(rest) and (_are_numbers(rest) or not rest.is_unique().any()) for rest in filled)


def _is_totals(table: Table, row: int) -> bool:
    """Whether it is numbers that are called totals or, in any language, that are sums or counts."""
    cells = {name: text for name in table.positions if (text := table.text(name)[row]) is not None}
    words = [name for name, text in cells.items() if not patterns.FIGURE.fullmatch(text)]
    if len(words) > 1 or len(cells) < 2:
        return False
    if words and patterns.TOTALS.fullmatch(cells[words[0]].strip()):
        return True

    def is_sum(name: str) -> bool:
        spelt = table.text(name)[: row + 1].str.strip_chars().str.replace(",", ".", literal=True)
        numbers = spelt.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        is_count = numbers[-1] == spelt.count() - 1 >= LEAST_ROWS - 1
        adds_up = np.count_nonzero(numbers) > 2 and np.isclose(numbers[:-1].sum(), numbers[-1])
        return bool(is_count or adds_up)

    return len(cells) - len(words) > 1 and all(is_sum(name) for name in cells if name not in words)


def _are_numbers(cells: pl.Series) -> bool:
    return bool(cells.str.contains(f"^(?:{patterns.FIGURE.pattern})$").all())

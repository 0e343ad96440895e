"""Prepare cells for the formats that expect numbers to be numbers, and know no time zones."""

from dataclasses import replace

import polars as pl

from jaccal.errors import some
from jaccal.survey.table import Table

PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"  # Not `01`, nor an id too long for a double.


def with_numbers(table: Table) -> Table:
    """Convert each column of a text file in which every cell is a plain number."""
    if table.format != "delimited":
        return table
    columns = []
    for cells in table.frame:
        text = cells.cast(pl.String)
        text = text.str.replace(",", ".", literal=True) if table.decimal_comma else text
        if text.str.contains(PLAIN_NUMBER).all():
            whole = not text.str.contains(".", literal=True).any()
            cells = text.cast(pl.Int64 if whole else pl.Float64)
        columns.append(cells)
    return replace(table, frame=pl.DataFrame(columns))


def without_zones(table: Table) -> tuple[Table, list[str]]:
    """Keep the clock's reading of each time that has a zone, and return a note on the zones."""
    zoned = [cells for cells in table.frame if getattr(cells.dtype, "time_zone", None)]
    frame = table.frame.with_columns(cells.dt.replace_time_zone(None) for cells in zoned)
    named = some(f"{table.columns[int(c.name)].name!r} ({c.dtype.time_zone})" for c in zoned)  # type: ignore[attr-defined]
    note = f"This format holds no time zones, so these are local times: {named}."
    return replace(table, frame=frame), [note] if zoned else []

"""Give a text file's numbers a type, for the formats that expect one."""

from dataclasses import replace

import polars as pl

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

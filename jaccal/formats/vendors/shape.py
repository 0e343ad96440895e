"""What the tools' modules share."""

import re

import polars as pl

from jaccal.codebook.codebook import QuestionSpec
from jaccal.survey.table import Table


def ignoring(table: Table, pattern: str) -> dict[str, QuestionSpec]:
    """Mark the columns whose whole name matches, in any case, as passing through."""
    names = (name for name in table.positions if re.fullmatch(pattern, name, re.IGNORECASE))
    return {name: QuestionSpec(kind="ignore") for name in names}


def identifying(table: Table, *candidates: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the first set of columns that the table has, and that tells all its rows apart."""
    for names in candidates:
        if all(name in table.positions for name in names):
            ids = pl.DataFrame([table.text(name).alias(str(i)) for i, name in enumerate(names)])
            if not ids["0"].has_nulls() and not ids.is_duplicated().any():
                return names
    return None


def holds(table: Table, place: int, pattern: str) -> bool:
    """Say whether there is a column at a place, and all its cells but the blank match."""
    if place >= len(table.columns):
        return False
    return table.text(table.columns[place].name).str.to_lowercase().str.contains(pattern).all()

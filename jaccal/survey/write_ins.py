"""Find the columns that hold what somebody typed beside "Other"."""

import re
from itertools import pairwise

import polars as pl

from jaccal.survey import lore, spelling
from jaccal.survey.table import Table

LEAST_EVIDENCE = 3


def find(table: Table) -> dict[str, str]:
    """Return each write-in column, with the column before it."""
    found = {}
    for before, name in pairwise(table.positions):
        cells = table.text(name)
        if not 0 < cells.count() <= len(cells) / 2:
            continue
        own, theirs = spelling.keys(cells), spelling.keys(table.text(before))
        if _is_typed(name, own.drop_nulls(), theirs) and (
            lore.WRITE_IN_NAME.search(name)
            or _follows_other(before, theirs.filter(own.is_not_null()))
        ):
            found[name] = before
    return found


def _is_typed(name: str, keys: pl.Series, neighbours: pl.Series) -> bool:
    """Whether it is no tick box, no amount, and no row of the same grid as its neighbour."""
    distinct = set(keys.unique())
    is_box = distinct <= {*lore.BOX_STATES, *lore.UNTICKED, *lore.LONE_TICKS}
    is_box |= len(distinct) == 1 and keys[0] in name.lower()
    alike = (
        keys.is_in(neighbours.drop_nulls().unique().implode())
        | spelling.numbers(keys).is_not_null()
    )
    return not is_box and alike.sum() < 0.8 * len(keys)


def _follows_other(name: str, answers: pl.Series) -> bool:
    """Whether those who wrote something had chosen "Other" just before."""
    chose = answers.str.contains(rf"(^|[;,|] ?){lore.OTHER}\b")
    if re.search(rf"(?i)[\W_]{lore.OTHER}\W*$", name):
        chose |= answers.is_in([*lore.BOX_STATES - {*lore.UNTICKED}])
    return chose.sum() >= max(LEAST_EVIDENCE, 0.9 * answers.count())

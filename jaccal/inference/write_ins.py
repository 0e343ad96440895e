"""Find the columns that hold what somebody typed beside "Other"."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from jaccal.inference.tallies import Tally, is_sparse
from jaccal.survey import patterns, words
from jaccal.survey.table import Table

LEAST_EVIDENCE, LEAST_ONCE = 3, 0.25


def find(table: Table) -> dict[str, str | None]:
    """Return each write-in column, with the column before it if it is that one's "Other"."""
    owners: dict[str, str | None] = {}
    for before, name in pairwise(table.positions):
        cells = table.text(name)
        if not 0 < len(cells) - cells.null_count() <= len(cells) / 2:
            continue
        if not _is_typed(name, own := Tally.of(table, name, ()), Tally.of(table, before, ())):
            continue
        if patterns.WRITE_IN_NAME.search(name) or _follows_other(table, before, cells):
            owners[name] = before
        elif _is_varied(own) and is_sparse(table, name):
            owners[name] = None
    return owners


def _is_typed(name: str, own: Tally, neighbour: Tally) -> bool:
    """Whether it is no tick box, no amount, and no row of the same grid as its neighbour."""
    is_box = {*own.keys} <= {*patterns.BOX_STATES, *patterns.UNTICKED, *patterns.LONE_TICKS}
    is_box |= len(own) == 1 and own.keys[0] in name.lower()
    alike = np.isin(own.keys, neighbour.keys) | np.isfinite(own.numbers)
    return not is_box and own.share(alike) < 0.8


def _is_varied(own: Tally) -> bool:
    """Whether many answers are given once, and are not just rare mixes of a few options."""
    parts = [re.split(r"[;,|] ?", key) for key in own.keys]
    options, uses = np.unique([part for mix in parts for part in mix], return_counts=True)
    rare = set(options[uses == 1].tolist())
    once = (own.counts == 1) & np.array([rare.issuperset(mix) for mix in parts])
    return bool(once.sum() >= LEAST_EVIDENCE and own.share(once) >= LEAST_ONCE)


def _follows_other(table: Table, name: str, written: pl.Series) -> bool:
    """Whether those who wrote something had chosen "Other" just before."""
    beside = Table.of(table.text(name).filter(written.is_not_null()).to_frame())
    answers = Tally.of(beside, "text", ())
    chose = answers.matching(rf"(^|[;,|] ?){words.OTHER}\b")
    if re.search(rf"(?i)[\W_]{words.OTHER}\W*$", name):
        chose |= np.isin(answers.keys, [*patterns.BOX_STATES - {*patterns.UNTICKED}])
    return bool(answers.counts[chose].sum() >= max(LEAST_EVIDENCE, 0.9 * answers.total))

"""What a screen finds: one row for each thing to look at, with a reason."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from jaccal.runtime.arrays import Ints
from jaccal.survey.table import Table

Kind = Literal["copy", "careless", "speeder", "outlier", "rule"]
KINDS: tuple[Kind, ...] = get_args(Kind)
OF_RESPONDENTS = ("copy", "careless", "speeder")  # The rest are of single answers.
COLUMNS = ("id", "question", "kind", "value", "score", "reason", "other_id", "action", "new_value")
SCHEMA = {name: pl.Float64 if name == "score" else pl.String for name in COLUMNS}
MARK = re.compile("row [0-9a-f]{8}")


@dataclass(frozen=True)
class Suspicion:
    """One finding."""

    id: str
    kind: Kind
    score: float  # Higher is surer, within its kind.
    reason: str
    question: str | None = None
    value: str | None = None
    other_id: str | None = None


def framed(suspicions: Iterable[Suspicion]) -> pl.DataFrame:
    """Return them as a log in which nothing is decided yet."""
    records = [vars(own) | {"score": round(float(own.score), 3)} for own in suspicions]
    return in_order(pl.DataFrame(records, SCHEMA))


def marks(table: Table, rows: Ints) -> list[str]:
    """Hash some rows' cells. In a table with no ids, that tells whether a number still fits."""
    texts = zip(*(table.text(name).gather(rows) for name in table.positions), strict=True)
    given = (repr([text for text in row if text is not None]) for row in texts)
    return [f"row {hashlib.sha256(own.encode()).hexdigest()[:8]}" for own in given]


def in_order(log: pl.DataFrame) -> pl.DataFrame:
    """Put the kinds in their order, and the surest first within each."""
    place = pl.col("kind").replace_strict(KINDS, range(len(KINDS)), default=len(KINDS))
    return log.sort(place, -pl.col("score"), "id", "question", nulls_last=True)


def suspects(log: pl.DataFrame) -> pl.Series:
    """Return the ids of those who are in doubt as a whole, unless a reviewer said to keep them."""
    is_cleared = pl.col("action").str.strip_chars().str.to_lowercase().eq_missing("keep")
    return log.filter(pl.col("kind").is_in(OF_RESPONDENTS) & ~is_cleared)["id"].unique()

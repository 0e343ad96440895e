"""Read one question's cells into distinct answers, gaps and skips."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Annotated

import numpy as np
import polars as pl

from jaccal.similarity.responses import GAP, NOT_APPLICABLE
from jaccal.survey import spelling
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.guess import gap_and_skip_codes
from jaccal.survey.table import Table
from jaccal.system.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from jaccal.survey.kinds.choice import Choice

JOINER = "\x1f"  # Between the options in the key of a multi-select answer.


@dataclass(frozen=True)
class Answers:
    """The distinct answers that a table gives to one question."""

    keys: Annotated[tuple[str, ...], "keys"]
    texts: Annotated[tuple[str, ...], "texts"]  # For flags and reports.
    cells: Annotated[
        tuple[tuple[str | None, ...], ...], "spellings"
    ]  # The commonest spelling, for each of its columns.
    counts: Annotated[Ints, "counts"]

    @cached_property
    def numbers(self) -> Floats:
        """Each answer as a quantity, or NaN."""
        return spelling.numbers(pl.Series(self.keys, dtype=pl.String)).to_numpy()

    def keeping(self, chosen: Bools) -> "Answers":
        """Return some of the answers."""
        if chosen.all():
            return self
        keys, texts = (tuple(compress(found, chosen)) for found in (self.keys, self.texts))
        return Answers(keys, texts, tuple(compress(self.cells, chosen)), self.counts[chosen])


def choices_of(key: str) -> frozenset[str]:
    """Return the options in a multi-select answer's key."""
    return frozenset(filter(None, key.split(JOINER)))


def option_names(name: str, spec: QuestionSpec) -> list[str]:
    """Name the options of a multi-select that has a column for each."""
    columns = spec.columns or ()
    if spec.levels and len(spec.levels) == len(columns):
        return list(spec.levels)
    marked = (re.search(r"(?s)\(choice=(.*)\)$", column) for column in columns)
    return [
        mark[1] if mark else c.removeprefix(name).lstrip("_./: [").removesuffix("]") or c
        for c, mark in zip(columns, marked, strict=True)
    ]


def read_answers(table: Table, name: str, book: Codebook, kind: "Choice") -> tuple[Answers, Ints]:
    """Return the answers, and for each row the number of its answer, GAP or NOT_APPLICABLE."""
    spec = book.questions[name]
    members = spec.members(name)
    places = [str(place) for place in range(len(members))]
    cells = pl.DataFrame([table.text(c).alias(p) for c, p in zip(members, places, strict=True)])
    spellings = cells.group_by(places).len("count")
    gaps, skips = (
        table.column(members[0]).with_labelled(c) for c in gap_and_skip_codes(spec, book)
    )
    read = kind.read(name, spec, spellings.select(places), (gaps, skips), table.decimal_comma)
    spellings = spellings.hstack(read)

    padding = pl.col("text").str.len_chars()
    distinct = (
        spellings.filter(~pl.col("skip") & ~pl.col("gap"))
        .sort(pl.col("count"), padding, *places, descending=[True] + [False] * (len(places) + 1))
        .group_by("key", maintain_order=True)
        .agg(pl.first("text", *places), pl.sum("count"))
    )
    distinct = distinct[kind.order(distinct["key"], spec, table.column(name))].with_row_index(
        "answer"
    )
    number = (
        pl.when("skip")
        .then(NOT_APPLICABLE)
        .when("gap")
        .then(GAP)
        .otherwise(pl.col("answer").cast(pl.Int32))
    )
    numbered = spellings.join(distinct.select("key", "answer"), on="key", how="left")
    by_row = cells.join(
        numbered.select(*places, answer=number), on=places, nulls_equal=True, maintain_order="left"
    )
    answers = Answers(
        tuple(distinct["key"]),
        tuple(distinct["text"]),
        tuple(distinct.select(places).rows()),
        distinct["count"].to_numpy().astype(np.int64),
    )
    numbers = by_row["answer"].to_numpy().astype(np.int32)
    if isinstance(spec.write_in, str):  # Whoever wrote their own answer in has no gap.
        numbers[(numbers == GAP) & table.text(spec.write_in).is_not_null().to_numpy()] = (
            NOT_APPLICABLE
        )
    return answers, numbers

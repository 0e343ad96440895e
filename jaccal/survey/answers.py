"""Read one question's cells into distinct answers, gaps and skips."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.arrays import Ints
from jaccal.similarity.responses import GAP, NOT_APPLICABLE
from jaccal.survey import lore, multiselect, spelling
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.guess import gap_and_skip_codes
from jaccal.survey.table import Column, Table

JOINER = "\x1f"  # Between the options in the key of a multi-select answer.


@dataclass(frozen=True)
class Answers:
    """The distinct answers that a table gives to one question."""

    keys: tuple[str, ...]
    texts: tuple[str, ...]  # For flags and reports.
    cells: tuple[tuple[str | None, ...], ...]  # The commonest spelling, for each of its columns.
    counts: Ints


def choices_of(key: str) -> frozenset[str]:
    """Return the options in a multi-select answer's key."""
    return frozenset(filter(None, key.split(JOINER)))


def with_labelled(column: Column, keys: list[str]) -> list[str]:
    """Add the codes whose value labels are among `keys`, so a codebook may name either."""
    codes = spelling.keys_of(column.value_labels)
    labels = spelling.keys_of(column.value_labels.values())
    return [*keys, *(code for code, label in zip(codes, labels, strict=True) if label in keys)]


def option_names(name: str, spec: QuestionSpec) -> list[str]:
    """Name the options of a multi-select that has a column for each."""
    columns = spec.columns or ()
    if spec.levels and len(spec.levels) == len(columns):
        return list(spec.levels)
    return [c.removeprefix(name).lstrip("_./: [").removesuffix("]") or c for c in columns]


def read_answers(table: Table, name: str, book: Codebook) -> tuple[Answers, Ints]:
    """Return the answers, and for each row the number of its answer, GAP or NOT_APPLICABLE."""
    spec = book.questions[name]
    members = spec.members(name)
    places = [str(place) for place in range(len(members))]
    cells = pl.DataFrame([table.text(c).alias(p) for c, p in zip(members, places, strict=True)])
    spellings = cells.group_by(places).len("count")
    gaps, skips = (
        with_labelled(table.column(members[0]), c) for c in gap_and_skip_codes(spec, book)
    )
    if spec.kind == "multi":
        read = _read_choices(name, spec, spellings.select(places), gaps, skips)
    else:
        key = spelling.keys(spellings["0"], table.decimal_comma)
        read = pl.DataFrame({"key": key, "text": spellings["0"]}).with_columns(
            skip=key.is_in(skips).fill_null(False), gap=key.is_in(gaps).fill_null(True)
        )
    spellings = spellings.hstack(read)

    padding = pl.col("text").str.len_chars()
    distinct = (
        spellings.filter(~pl.col("skip") & ~pl.col("gap"))
        .sort(pl.col("count"), padding, *places, descending=[True] + [False] * (len(places) + 1))
        .group_by("key", maintain_order=True)
        .agg(pl.first("text", *places), pl.sum("count"))
    )
    distinct = distinct[_order(distinct["key"], spec, table.column(name))].with_row_index("answer")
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
    return answers, by_row["answer"].to_numpy().astype(np.int32)


def _order(keys: pl.Series, spec: QuestionSpec, column: Column) -> list[int]:
    """Put declared levels first, in their order, and the rest in natural order."""
    if spec.kind == "numeric":
        frame = pl.DataFrame({"number": spelling.numbers(keys), "key": keys}).with_row_index()
        return frame.sort("number", "key", nulls_last=True)["index"].to_list()
    rank = {
        code: place
        for place, key in enumerate(spelling.keys_of(spec.levels or ()))
        for code in (with_labelled(column, [key]) if column.value_labels else [key])
    }
    sortable = [(rank.get(key, len(rank)), spelling.natural(key)) for key in keys]
    return sorted(range(len(keys)), key=sortable.__getitem__)


def _read_choices(
    name: str,
    spec: QuestionSpec,
    spellings: pl.DataFrame,
    gaps: list[str],
    skips: list[str],
) -> pl.DataFrame:
    """Read each distinct row of a multi-select's columns as a set of options."""
    keys = pl.DataFrame([spelling.keys(cells).alias(cells.name) for cells in spellings]).rows()
    boxes = option_names(name, spec)
    box_keys, shown = spelling.keys_of(boxes), spec.levels or boxes
    spelt = dict(zip(spelling.keys_of(shown), shown, strict=True))
    unticked = set(spelling.keys_of(spec.unticked) if spec.unticked else lore.UNTICKED)
    if not spec.unticked and not {key for row in keys for key in row} & lore.BOX_STATES:
        unticked = set()  # Each box holds its own label or nothing, and a label may be "No".
    silent = {None, *gaps, *skips} - unticked
    first_box = 1 if spec.separator else 0
    joined = [frozenset[str]()] * len(keys)
    if spec.separator:
        joined = multiselect.split(spellings["0"].fill_null("").to_list(), spec.separator, shown)

    read = []
    for row, typed, listed in zip(keys, spellings.rows(), joined, strict=True):
        ticks = zip(box_keys, row[first_box:], strict=True)
        chosen = frozenset(option for option, key in ticks if key not in silent | unticked)
        text = "; ".join(spelt[key] for key in spelt if key in chosen)
        if first_box and row[0] not in silent:
            chosen, text = chosen or listed, typed[0]
        said_none = any(key not in silent for key in row)
        blank = all(key is None for key in row)
        answered = bool(chosen) or (
            spec.none_ticked != "gap" and (said_none or (blank and spec.none_ticked == "answer"))
        )
        skip = not chosen and any(key in skips for key in row)
        read.append((JOINER.join(sorted(chosen)), text or "(none)", skip, not answered))
    schema = {"key": pl.String, "text": pl.String, "skip": pl.Boolean, "gap": pl.Boolean}
    return pl.DataFrame(read, schema, orient="row")

"""Read what a reviewer typed as the column would have it, or say why it cannot be."""

import re

import polars as pl

from jaccal.errors import InputError, brief, some, suggest
from jaccal.screening.log import comparable
from jaccal.survey import spelling
from jaccal.survey.table import Table

MOSTLY = 0.9  # Of a column's cells, for it to be one of numbers or of labelled codes.


def is_same(typed: str | None, table: Table, name: str, row: int) -> bool:
    """Whether a cell holds what was typed, as its text or as its label."""
    held = table.text(name)[row]
    texts = held, table.column(name).value_labels.get(held, held)
    return comparable(typed, table.decimal_comma) in (
        comparable(t, table.decimal_comma) for t in texts
    )


def spelt(typed: str, table: Table, name: str) -> str:
    """Return a new value as a label's code, in the column's own spelling, or as its number."""
    labels, tally = table.column(name).value_labels, table.tally(name)
    known = {spelling.key_of(label): code for code, label in labels.items()}
    known |= {
        spelling.key_of(t, table.decimal_comma): t
        for t in (*labels, *sorted(tally, key=tally.__getitem__))
    }
    if (key := spelling.key_of(typed, table.decimal_comma)) in known:
        return known[key]
    texts, counts = (
        pl.Series([*tally], dtype=pl.String),
        pl.Series([*tally.values()], dtype=pl.Int64),
    )
    least = max(MOSTLY * sum(tally.values()), 1)
    if counts.filter(texts.is_in([*labels])).sum() >= least:
        raise InputError(
            f"{name!r} has no code or label {brief(typed)!r}. It has {some(labels.values())}."
        )
    if (
        counts.filter(spelling.numbers(spelling.keys(texts, table.decimal_comma)).is_finite()).sum()
        >= least
    ):
        if not re.fullmatch(r"-?\d*\.?\d+", key):
            raise InputError(f"{name!r} holds numbers. Type {brief(typed)!r} as digits alone.")
        return key.replace(".", ",") if table.decimal_comma else key
    if hint := suggest(typed, [*tally][:1000]):
        raise InputError(f"{name!r} has no answer {brief(typed)!r}.{hint}")
    return typed

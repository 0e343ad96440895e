"""Cells as text, and the key under which two spellings are one answer."""

import re
from collections.abc import Iterable

import polars as pl

_NUMBER = r"^[+-]?(0|[1-9]\d*)(\.\d*)?$"


def as_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any type. Whole floats lose their `.0`; what is blank or NaN becomes null."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        cells = pl.Series(
            [None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String
        )
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String).alias("text")
    return text.set(text.str.strip_chars() == "", None)


def keys(text: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Fold case, spacing, accents' composition and trailing decimal zeros. `01` is not `1`."""
    key = pl.first().str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    key = key.str.to_lowercase().str.replace(r"^\u2212", "-")
    if decimal_comma:
        key = key.str.replace(r"^([+-]?\d+),(\d+)$", "${1}.${2}")
    number = key.str.replace(r"(\.\d*?)0+$", "${1}").str.strip_suffix(".").str.strip_prefix("+")
    folded = pl.when(key.str.contains(_NUMBER)).then(number).otherwise(key)
    return text.to_frame("key").select(folded.alias("key")).to_series()


def keys_of(texts: Iterable[str]) -> list[str]:
    """Return the keys of a few texts, such as a codebook's levels."""
    texts = list(texts)
    return keys(pl.Series(texts, dtype=pl.String)).to_list() if texts else []


def numbers(key: pl.Series) -> pl.Series:
    """Read keys as quantities, through currency signs and digit grouping; null if they are not."""
    bare = key.str.replace_all(r"^[$€£¥] ?| ?[%$€£¥]$", "").str.replace_all(
        r"(\d)[ '’](\d{3})", "${1}${2}"
    )
    readings = [
        bare,
        bare.str.extract(r"^([+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?)$").str.replace_all(",", ""),
        bare.str.extract(r"^([+-]?\d+(\.\d{3})*,\d+|[+-]?[1-9]\d{0,2}(\.\d{3}){2,})$")
        .str.replace_all(".", "", literal=True)
        .str.replace(",", "."),
    ]
    first = pl.select(pl.coalesce(r.cast(pl.Float64, strict=False) for r in readings)).to_series()
    return first.set(~first.is_finite().fill_null(True), None)


def natural(key: str) -> list[tuple[float, str]]:
    """Sort so that `2` comes before `10`, and `-1` before both."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", key)
    return [(float(part), part) if i % 2 else (0, part) for i, part in enumerate(parts)]

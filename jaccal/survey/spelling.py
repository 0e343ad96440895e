"""Cells as text, and the key under which two spellings are one answer."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import polars as pl

_NUMBER = r"^[+-]?(0|[1-9]\d*)(\.\d*)?$"
_SPAN = r"^(?<sign>-?)(?<hours>\d{1,9}):(?<minutes>\d\d):(?<seconds>\d\d)(\.(?<part>\d{1,9}))?$"
_TEXT = pl.first().cast(pl.String)
_NOT_BLANK = pl.when(_TEXT.str.strip_chars() != "").then(_TEXT).alias("text")
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}  # In a second.
_LAST_DAY = 90_000_000  # From 1970. Polars cannot spell a later one, such as SQL's `infinity`.


def as_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any type. Whole floats lose their `.0`; what is blank or NaN becomes null."""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        cells = pl.Series(
            [None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String
        )
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif cells.dtype.is_temporal():
        cells = _spelt_times(cells)
    return cells.to_frame().select(_NOT_BLANK).to_series()


def from_text(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Undo `as_text`, with null for whatever the type cannot hold."""
    if texts.null_count() == len(texts) or dtype.is_nested():
        return pl.Series(dtype=dtype).clear(len(texts))
    if dtype == pl.Boolean:
        truths = {"true": True, "false": False}
        return texts.replace_strict(truths, default=None, return_dtype=dtype)
    if isinstance(dtype, pl.Duration):
        found = texts.str.extract_groups(_SPAN).struct.unnest()
        hours, minutes, seconds = (
            pl.col(n).cast(pl.Int64) for n in ("hours", "minutes", "seconds")
        )
        ticks = _TICKS[dtype.time_unit]
        part = pl.col("part").fill_null("").str.pad_end(9, "0").cast(pl.Int64) // (10**9 // ticks)
        sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        count = sign * ((3600 * hours + 60 * minutes + seconds) * ticks + part)
        return found.select(count.cast(dtype)).to_series()
    if dtype.is_temporal():
        day, hour = "%Y-%m-%d" * (dtype != pl.Time), "%H:%M:%S%.f" * (dtype != pl.Date)
        zone = "%:z" * bool(getattr(dtype, "time_zone", None))
        return texts.str.strptime(dtype, f"{day} {hour}{zone}".strip(), strict=False)  # type: ignore[arg-type]
    return texts.cast(dtype, strict=False)


def _spelt_times(cells: pl.Series) -> pl.Series:
    """Spell a date as ISO 8601 does, and a time or a duration as hours, such as `40:00:00`."""
    counts = pl.first().to_physical().cast(pl.Int64)
    ticks = _TICKS[getattr(cells.dtype, "time_unit", "ns")]
    if cells.dtype in (pl.Time, pl.Duration):
        seconds, part = counts.abs() // ticks, counts.abs() % ticks + ticks
        fields = (seconds // 3600, seconds // 60 % 60, seconds % 60)
        spelt = pl.concat_str(
            pl.when(counts < 0).then(pl.lit("-")).otherwise(pl.lit("")),
            pl.concat_str((field.cast(pl.String).str.zfill(2) for field in fields), separator=":"),
            part.cast(pl.String).str.replace("^1", ".").str.replace(r"\.?0*$", ""),
        )
    else:
        days = counts if cells.dtype == pl.Date else counts // (86_400 * ticks)
        spelt = pl.coalesce(
            pl.when(days.abs() <= _LAST_DAY).then(pl.first()).cast(pl.String),
            pl.when(days > 0).then(pl.lit("infinity")).when(days < 0).then(pl.lit("-infinity")),
        )
    return cells.to_frame().select(spelt).to_series()


def keys(text: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Fold case, spacing, accents' composition and trailing decimal zeros. `01` is not `1`."""
    return text.to_frame("key").select(_folding(decimal_comma)).to_series()


def keys_of(texts: Iterable[str]) -> list[str]:
    """Return the keys of a few texts, such as a codebook's levels."""
    return list(_keys_of(tuple(texts)))


@lru_cache(maxsize=256)  # The same few lists are asked about for question after question.
def _keys_of(texts: tuple[str, ...]) -> list[str]:
    return keys(pl.Series(texts, dtype=pl.String)).to_list()


@cache
def _folding(decimal_comma: bool) -> pl.Expr:
    key = pl.first().str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    key = key.str.to_lowercase().str.replace(r"^\u2212", "-")
    if decimal_comma:
        key = key.str.replace(r"^([+-]?\d+),(\d+)$", "${1}.${2}")
    number = key.str.replace(r"(\.\d*?)0+$", "${1}").str.strip_suffix(".").str.strip_prefix("+")
    return pl.when(key.str.contains(_NUMBER)).then(number).otherwise(key).alias("key")


def numbers(key: pl.Series) -> pl.Series:
    """Read keys as quantities, through currency signs and digit grouping; null if they are not."""
    return key.to_frame().select(_reading()).to_series()


@cache
def _reading() -> pl.Expr:
    bare = pl.first().str.replace_all(r"^[$€£¥] ?| ?[%$€£¥]$", "")
    bare = bare.str.replace_all(r"(\d)[ '’](\d{3})", "${1}${2}")
    readings = [
        bare,
        bare.str.extract(r"^([+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?)$").str.replace_all(",", ""),
        bare.str.extract(r"^([+-]?\d+(\.\d{3})*,\d+|[+-]?[1-9]\d{0,2}(\.\d{3}){2,})$")
        .str.replace_all(".", "", literal=True)
        .str.replace(",", "."),
    ]
    first = pl.coalesce(reading.cast(pl.Float64, strict=False) for reading in readings)
    return pl.when(first.is_finite()).then(first)


def natural(key: str) -> list[tuple[float, str]]:
    """Sort so that `2` comes before `10`, and `-1` before both."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", key)
    return [(float(part), part) if i % 2 else (0, part) for i, part in enumerate(parts)]

"""Cells as text, and the key under which two spellings are one answer."""

import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from jaccal.runtime.arrays import Ints

_NUMBER, _WITH_COMMA = re.compile(r"[+-]?(0|[1-9]\d*)(\.\d*)?"), re.compile(r"[+-]?\d+,\d+")
_FLOAT = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SIGNS, _SPACED = re.compile(r"^[$€£¥] ?| ?[%$€£¥]$"), re.compile(r"(\d)[ '’](\d{3})")
_COMMAS_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_POINTS_GROUP = re.compile(r"[+-]?\d+(\.\d{3})*,\d+|[+-]?[1-9]\d{0,2}(\.\d{3}){2,}")
_DAY = r"^\s*([0-9]{1,4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,4})"
_SPACING = re.compile(r"(?<![\d_])_+|_+(?![\d_])")  # Between digits it counts: q1_1 is not q11.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # For joining hashes.
_FEW_ROWS = 4000
_SPAN = r"^(?<sign>-?)(?<hours>\d{1,9}):(?<minutes>\d\d):(?<seconds>\d\d)(\.(?<part>\d{1,9}))?$"
_TEXT = pl.first().cast(pl.String)
_NOT_BLANK = pl.when(_TEXT.str.strip_chars() != "").then(_TEXT).alias("text")
_FLOAT_TEXT = pl.first().fill_nan(None).cast(pl.String).str.strip_suffix(".0").alias("text")
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}  # In a second.
_LAST_DAY = 90_000_000  # From 1970. Polars cannot spell a later one, such as SQL's `infinity`.


def as_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any type. Whole floats lose their `.0`; what is blank or NaN becomes null."""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if cells.dtype.is_integer():
        return cells.cast(pl.String).alias("text")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        cells = pl.Series(texts, dtype=pl.String)
    if cells.dtype.is_float():
        return cells.to_frame().select(_FLOAT_TEXT).to_series()
    if cells.dtype.is_temporal():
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
        return _durations(texts, dtype)
    if dtype.is_temporal():
        day = "" if dtype == pl.Time else "%Y-%m-%d"
        hour = "" if dtype == pl.Date else "%H:%M:%S%.f"
        zone = "%:z" if getattr(dtype, "time_zone", None) else ""
        return texts.str.strptime(dtype, f"{day} {hour}{zone}".strip(), strict=False)  # type: ignore[arg-type]
    return texts.cast(dtype, strict=False)


def _durations(texts: pl.Series, dtype: pl.Duration) -> pl.Series:
    """Read texts such as `-40:00:00.5`."""
    hours, minutes, seconds = (pl.col(n).cast(pl.Int64) for n in ("hours", "minutes", "seconds"))
    ticks = _TICKS[dtype.time_unit]
    part = pl.col("part").fill_null("").str.pad_end(9, "0").cast(pl.Int64) // (10**9 // ticks)
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    count = sign * ((3600 * hours + 60 * minutes + seconds) * ticks + part)
    return texts.str.extract_groups(_SPAN).struct.unnest().select(count.cast(dtype)).to_series()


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


def hashes(texts: pl.Series) -> Ints:
    """Hash each text, in a way that no library's version affects. A blank gives 0."""
    distinct, by_row = factorised(texts)
    digests = (
        bytes(8) if text is None else hashlib.blake2b(text.encode(), digest_size=8).digest()
        for text in distinct
    )
    return np.frombuffer(b"".join(digests), "<u8")[by_row]


def respelt(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name to the one known name from which it differs only in case or spacing."""

    def by_fold(own: set[str]) -> dict[str, str]:
        folds = {n: _SPACING.sub("", "_".join(key_of(n).split())) for n in own}
        counts = Counter(folds.values())
        return {fold: name for name, fold in folds.items() if counts[fold] == 1}

    names, known = set(names), set(known)
    ours, theirs = by_fold(names - known), by_fold(known - names)
    return {name: theirs[fold] for fold, name in ours.items() if fold in theirs}


def key_of(text: str, decimal_comma: bool = False) -> str:
    """Fold case, spacing, accents' composition and trailing decimal zeros. `01` is not `1`."""
    key = " ".join(unicodedata.normalize("NFC", text).split()).lower()
    key = f"-{key[1:]}" if key.startswith("\u2212") else key
    if decimal_comma and _WITH_COMMA.fullmatch(key):
        key = key.replace(",", ".")
    if _NUMBER.fullmatch(key):
        key = (key.rstrip("0").removesuffix(".") if "." in key else key).removeprefix("+")
    return key


def keys_of(texts: Iterable[str]) -> list[str]:
    """Return the keys of a few texts, such as a codebook's levels."""
    return [key_of(text) for text in texts]


def by_key(texts: Sequence[str]) -> dict[str, str]:
    """Return a few texts by their keys."""
    return {key_of(text): text for text in texts}


def keys(text: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Return the key of each cell."""
    return _each(text, lambda cell: key_of(cell, decimal_comma), pl.String()).alias("key")


def number_of(key: str) -> float:
    """Read a key as a quantity, through currency signs and digit grouping; NaN if it is none."""
    if not _FLOAT.fullmatch(key):
        key = _SPACED.sub(r"\1\2", _SIGNS.sub("", key))
        if _COMMAS_GROUP.fullmatch(key):
            key = key.replace(",", "")
        elif _POINTS_GROUP.fullmatch(key):
            key = key.replace(".", "").replace(",", ".")
        if not _FLOAT.fullmatch(key):
            return math.nan
    return number if math.isfinite(number := float(key)) else math.nan


def numbers(key: pl.Series) -> pl.Series:
    """Return the quantity of each key, or null."""
    return _each(key, number_of, pl.Float64()).fill_nan(None)


def days(text: pl.Series) -> pl.Series | None:
    """Read the day that each cell starts with. None if the day or the month may come first."""
    parts = text.str.extract_groups(_DAY).struct.unnest().cast(pl.Int32)
    first, second, third = map(pl.col, parts.columns)
    year = pl.when(third < 100).then(third + 2000).otherwise(third)

    def read(*own: pl.Expr) -> pl.Series:
        iso = pl.when(first > 31).then(pl.format("{}-{}-{}", first, second, third))
        spelt = iso.otherwise(pl.format("{}-{}-{}", *own))
        return parts.select(spelt.str.to_date("%Y-%m-%d", strict=False)).to_series()

    day_first, month_first = read(year, second, first), read(year, first, second)
    if day_first.null_count() != month_first.null_count():
        return min(day_first, month_first, key=pl.Series.null_count)
    # Nobody writes the month first between full stops.
    is_plain = day_first.equals(month_first) or text.str.contains(r"^\s*\d+\.").any()
    return day_first if is_plain else None


def _each(cells: pl.Series, read: Callable[[str], object], dtype: pl.DataType) -> pl.Series:
    distinct, by_row = factorised(cells)
    values = [None if cell is None else read(cell) for cell in distinct]
    return pl.Series(cells.name, values, dtype).gather(by_row)


def factorised(text: pl.Series) -> tuple[list[str | None], Ints]:
    """Return the distinct cells, and the place of each row's among them."""
    if len(text) <= _FEW_ROWS:  # Any call of Polars would take longer.
        places: dict[str | None, int] = {}
        by_row = [places.setdefault(cell, len(places)) for cell in text.to_list()]
        return list(places), np.array(by_row, np.int32)
    distinct = text.drop_nulls().unique()
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(distinct))
    return [*distinct.to_list(), *[None] * text.has_nulls()], codes.to_numpy()


def natural(key: str) -> list[tuple[float, str]]:
    """Sort so that `2` comes before `10`, and `-1` before both."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", key)
    return [(float(part), part) if i % 2 else (0, part) for i, part in enumerate(parts)]

"""Interviews that took far less time than others with as many answers."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from jaccal.runtime.arrays import Floats
from jaccal.screening.findings import Suspicion
from jaccal.survey import spelling
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

LIMIT = 3.0  # So many times the median pace.
LEAST_ROWS = 20
# Names with all but their letters taken out. Each is the whole name, as "duration of stay" is not.
_OF = "(?:interview|survey|total|response)?"
DURATION = re.compile(
    rf"{_OF}(?:duration|time(?:taken|spent)|elapsed(?:time)?)(?:in)?(?:sec|second|min|minute)?s?"
    r"|(?:interview|total|completion)time|loi|qtime"
)
_WHEN = "(?:date|time|datetime|at|timestamp)?(?:utc)?"
START = re.compile(rf"{_OF}(?:date|time)?(?:start|started|begin){_WHEN}")
END = re.compile(rf"{_OF}(?:date|time)?(?:end|ended|finish|finished|submit|submitted){_WHEN}")
CLOCK = r"(?i)(?<h>\d{1,2}):(?<m>\d\d)(?::(?<s>\d\d))?(?:\.\d+)?\s*(?<half>[ap]m)?"


def durations(table: Table) -> tuple[Floats, str] | None:
    """Return how long each row took, and which columns say so."""

    def named(pattern: re.Pattern[str]) -> list[str]:
        return [n for n in table.positions if pattern.fullmatch(re.sub("[^a-z]", "", n.lower()))]

    for name in named(DURATION):
        text = table.text(name)
        numbers = spelling.numbers(spelling.keys(text, table.decimal_comma)).fill_nan(None)
        if (lengths := numbers.fill_null(_seconds(text))).count() >= LEAST_ROWS:
            return lengths.to_numpy(), repr(name)
    for start, end in zip(named(START), named(END), strict=False):
        texts = pl.concat([table.text(start), table.text(end)])
        days, seconds = spelling.days(texts), _seconds(texts).to_numpy().reshape(2, -1)
        lengths = (seconds[1] - seconds[0]) % 86_400
        if days is not None:
            first, last = days.cast(pl.Float64).to_numpy().reshape(2, -1)
            dated = 86_400 * (last - first) + seconds[1] - seconds[0]
            lengths = np.where(np.isnan(dated), lengths, dated)
        if (lengths > 0).sum() >= LEAST_ROWS:
            return lengths, f"{start!r} and {end!r}"
    return None


def suspicions(survey: Survey, lengths: Floats, source: str) -> Iterator[Suspicion]:
    """Compare the time for each answer with the median. Routing and break-offs shorten both."""
    counts = (survey.routed[:, survey.asked] >= 0).sum(axis=1)
    paces = np.where(counts > 0, lengths[survey.file_rows] / counts.clip(min=1), np.nan)
    if (paces > 0).sum() < LEAST_ROWS:
        return
    shares = paces / np.median(paces[paces > 0])
    for row in np.flatnonzero((shares >= 0) & (shares < 1 / LIMIT)).tolist():
        reason = (
            f"By {source}, it gave {counts[row]:,} answers in {shares[row]:.0%} of the time that "
            "the median respondent would take for them."
        )
        yield Suspicion(survey.ids[row], "speeder", 1 / max(shares[row], 0.01), reason)


def _seconds(texts: pl.Series) -> pl.Series:
    """Read each cell's time of day, or its hours, minutes and seconds."""
    hours, minutes, seconds = (pl.col(part).cast(pl.Float64) for part in "hms")
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "pm"))
    total = 3600 * hours + 60 * minutes + seconds.fill_null(0)
    return texts.str.extract_groups(CLOCK).struct.unnest().select(total).to_series()

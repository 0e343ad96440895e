"""Dates and times in SPSS, Stata and SAS: numbers that count from an epoch, by their format."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from jaccal.survey.spelling import as_text, from_text
from jaccal.survey.table import Clock

SECOND = 10**6  # Everything here is in microseconds.
DAY = 86_400 * SECOND
LONGEST = 10**6 * DAY
NO_DATE = re.compile(r"%-?t[cC](Hh|HH|hH|hh)[^a-zA-Z]*(MM|mm)?[^a-zA-Z]*(SS|ss)?[.s_aAmM]*")


def _since_1970(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)


@dataclass(frozen=True)
class Calendar:
    """How one program counts time."""

    epoch: int
    units: dict[Clock, int]
    patterns: dict[Clock, str]  # Of the display formats. The first to match holds.
    usual_formats: dict[Clock, str]

    def clock_of(self, display_format: str) -> Clock:
        """Say what a variable of this format counts, if it is time at all."""
        matching = (c for c, p in self.patterns.items() if re.fullmatch(p, display_format))
        return next(matching, "")

    def times(self, numbers: pl.Series, clock: Clock, display_format: str) -> pl.Series:
        """Read numbers in the plainest type that holds them all; null if beyond any calendar."""
        unit, whole = self.units[clock], numbers.floor()
        start = 0 if clock == "time" else self.epoch
        low, high = (-LONGEST, LONGEST) if clock == "time" else YEARS
        whole = whole.set(~(whole * unit + start).is_between(low, high).fill_null(True), None)
        if clock == "time":
            part = ((numbers - whole) * unit).round(0)
        else:  # Round to tens, as a double holds seconds since 1582 only to two microseconds.
            part = ((numbers - numbers.floor()) * unit / 10).round(0) * 10
        counts = whole.cast(pl.Int64) * unit + part.cast(pl.Int64, strict=False)
        is_clock_face = clock == "time" or NO_DATE.fullmatch(display_format)
        if is_clock_face and counts.is_between(0, DAY - 1).all():
            return (counts * 1000).cast(pl.Time)
        if clock == "time":
            return counts.cast(pl.Duration("us"))
        moments = (counts + start).cast(pl.Datetime("us"))
        return moments.dt.date() if clock == "date" and (counts % DAY == 0).all() else moments

    def numbers(self, cells: pl.Series, clock: Clock) -> pl.Series:
        """Count dates or times, given as such or as text. Text that is a number is a code."""
        text = as_text(cells.dt.replace_time_zone(None) if cells.dtype == pl.Datetime else cells)
        moments = from_text(text, pl.Datetime("us")).fill_null(from_text(text, pl.Date()))
        spans = from_text(text, pl.Duration("us")).to_physical()
        counts, unit = (moments.to_physical() - self.epoch).fill_null(spans), self.units[clock]
        numbers = (counts // unit).cast(pl.Float64) + counts % unit / unit
        return numbers.fill_null(text.cast(pl.Float64, strict=False)).alias(cells.name)


def clock_of_type(dtype: pl.DataType) -> Clock:
    """Say what a column of this type counts, if it is time at all."""
    if dtype in (pl.Time, pl.Duration):
        return "time"
    return "date" if dtype == pl.Date else "moment" if dtype == pl.Datetime else ""


YEARS = _since_1970(datetime(1, 1, 2)), _since_1970(datetime(9999, 12, 31, 23, 59, 59))
WIDTH = r"[\d.]*"
CALENDARS = {
    "spss": Calendar(
        _since_1970(datetime(1582, 10, 14)),
        {"date": SECOND, "moment": SECOND, "time": SECOND},
        {
            "date": rf"([AEJS]?DATE|QYR|MOYR|WKYR){WIDTH}",
            "moment": rf"(DATETIME|YMDHMS){WIDTH}",
            "time": rf"[DM]?TIME{WIDTH}",
        },
        {"date": "DATE11", "moment": "DATETIME20", "time": "TIME8"},
    ),
    "stata": Calendar(
        _since_1970(datetime(1960, 1, 1)),
        {"date": DAY, "moment": 1000, "time": 1000},
        {"date": r"%-?t?d.*", "moment": r"%-?t[cC].*"},
        {"date": "%td", "moment": "%tc", "time": "%tcHH:MM:SS"},
    ),
    "sas": Calendar(
        _since_1970(datetime(1960, 1, 1)),
        {"date": DAY, "moment": SECOND, "time": SECOND},
        {
            "moment": rf"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|(E|B|IS)8601D[TN]){WIDTH}",
            "date": r"(DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|"
            rf"(E|B|IS)8601DA){WIDTH}",
            "time": rf"(TIME|HHMM|MMSS|TOD|TIMEAMPM|(E|B|IS)8601TM){WIDTH}",
        },
        {},
    ),
}

"""SPSS, Stata and SAS files, with their labels and declared missing codes.

Stata's and SAS's tagged missing values are kept as the text `.a` or `.A`, in a column that
`holds_numbers`. Dates and times are read as the numbers that they are, and then interpreted.
"""

import errno
import io
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyreadstat
from pyreadstat._readstat_parser import parser_entry_point

from jaccal.codebook.codebook import Codebook, FileOptions, QuestionSpec
from jaccal.errors import InputError
from jaccal.formats import spss, stata
from jaccal.formats.clocks import CALENDARS, Calendar
from jaccal.formats.numerals import with_numbers, without_zones
from jaccal.formats.snapshot import Snapshot
from jaccal.formats.variables import TAG
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Column, Table, unique_names

FAULTS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
NO_ROOM = "Unable to write data"  # ReadStat's own words, which are never translated.
PROGRAMS = {".sav": "spss", ".zsav": "spss", ".por": "spss", ".dta": "stata"}
PARSERS = {".sav": "sav/zsav", ".zsav": "sav/zsav", ".xpt": "xport"}


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a file, and a SAS file's catalogue of labels if it lies beside it."""
    program = PROGRAMS.get(snapshot.path.suffix.lower(), "sas")
    data, meta, labels = _parse(snapshot, options.encoding)
    cells, columns, native = [], [], {}
    for place, (name, unique) in enumerate(zip(data, unique_names(list(data)), strict=True)):
        numeric = meta.readstat_variable_types[name] != "string"
        tags = [_spelt(tag, numeric) for tag in meta.missing_user_values.get(name, ())]
        values = [_spelt(v, numeric) if tags and v is not None else v for v in data[name]]
        series = pl.Series(str(place), values, strict=False)
        series = series.cast(pl.Float64) if series.dtype == pl.Null else series
        ranges = [(_spelt(r["lo"]), _spelt(r["hi"])) for r in meta.missing_ranges.get(name, ())]
        column = Column(
            unique,
            label=meta.column_names_to_labels.get(name) or "",
            value_labels={_spelt(k, numeric): v for k, v in labels.get(name, {}).items()},
            missing=(*ranges, *((tag, tag) for tag in sorted(tags))),
            measure=meta.variable_measure.get(name, "").replace("unknown", ""),
            display_format=meta.original_variable_types.get(name) or "",
            holds_numbers=bool(tags),
        )
        if numeric and (clock := CALENDARS[program].clock_of(column.display_format)):
            native[series.name] = series.cast(pl.Float64, strict=False)
            series, column = _as_times(series, replace(column, clock=clock), CALENDARS[program])
        cells.append(series)
        columns.append(column)
    frame = pl.DataFrame(cells)
    lines = np.arange(1, frame.height + 1)
    table = Table(str(snapshot.path), frame, tuple(columns), (tuple(data),), lines)
    note = f"Value labels come from {snapshot.path.stem}.sas7bcat."
    return replace(
        table,
        format=program,
        native=native,
        file_label=meta.file_label or "",
        file_notes=tuple(meta.notes),
        hints=_response_sets(table, meta.mr_sets),
        guesses=(note,) if snapshot.catalogue else (),
    )


def write(table: Table, path: Path) -> list[str]:
    """Write an SPSS or a Stata file."""
    writer = stata.write if path.suffix.lower() == ".dta" else spss.write
    table, notes = without_zones(with_numbers(table))
    try:
        return notes + writer(table, path)
    except FAULTS as error:
        if str(error) == NO_ROOM:
            raise OSError(errno.ENOSPC, str(error)) from None
        raise InputError(
            f"This table cannot be a {path.suffix} file ({error}). Write Parquet."
        ) from None


def _parse(snapshot: Snapshot, encoding: str | None) -> tuple[Any, Any, Any]:
    """Return ReadStat's cells by variable, its metadata, and the value labels by variable."""
    suffix = snapshot.path.suffix.lower()
    try:
        with warnings.catch_warnings(action="ignore"):
            # `read_por` cannot keep declared missing codes, though the parser behind it can.
            data, meta = parser_entry_point(
                io.BytesIO(snapshot.content),
                parser_format=PARSERS.get(suffix, suffix[1:]),
                encoding=encoding,
                user_missing=True,
                disable_datetime_conversion=True,
                output_format="dict",
            )
            if not snapshot.catalogue:
                return data, meta, meta.variable_value_labels
            catalogue = io.BytesIO(snapshot.catalogue)
            formats = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
    except (*FAULTS, UnicodeError, OverflowError) as error:
        raise InputError(
            f"{snapshot.path} cannot be read ({error}). Export it again, or name its encoding with "
            "--encoding."
        ) from None
    labels = {n: formats.get(f.rstrip("."), {}) for n, f in meta.variable_to_label.items()}
    return data, meta, labels


def _as_times(cells: pl.Series, column: Column, calendar: Calendar) -> tuple[pl.Series, Column]:
    """Interpret a variable's cells and the keys of its labels. A missing code stays a code."""
    spelt = pl.concat([as_text(cells), pl.Series(list(column.value_labels), dtype=pl.String)])
    numbers = spelt.cast(pl.Float64, strict=False)
    for low, high in (ends for ends in column.missing if not re.match(TAG, ends[0])):
        numbers = numbers.set(numbers.is_between(float(low), float(high)).fill_null(False), None)
    times = calendar.times(numbers, column.clock, column.display_format).alias(cells.name)
    texts = as_text(times).fill_null(spelt).alias(cells.name)
    labels = dict(zip(texts[len(cells) :], column.value_labels.values(), strict=True))
    times, texts = times[: len(cells)], texts[: len(cells)]
    coded = times.null_count() > texts.null_count()
    return texts if coded else times, replace(column, value_labels=labels)


def _spelt(code: Any, numeric: bool = False) -> str:
    if isinstance(code, str):
        return f".{code}" if numeric else code
    return repr(float(code)).removesuffix(".0")


def _response_sets(table: Table, sets: dict[str, Any]) -> Codebook:
    """Turn SPSS's multiple dichotomy sets into multi-selects."""
    by_folded = {name.casefold(): name for name in table.positions}
    questions = {}
    for name, about in sets.items():
        members = tuple(by_folded.get(member.casefold(), "") for member in about["variable_list"])
        if about["is_dichotomy"] and members and all(members):
            codes = set(pl.concat(table.text(member).drop_nulls().unique() for member in members))
            unticked = tuple(sorted(codes - {str(about["counted_value"])}))
            name = f"${name}" if name in table.positions else name
            questions[name] = QuestionSpec(kind="multi", columns=members, unticked=unticked)
    return Codebook(questions=questions)

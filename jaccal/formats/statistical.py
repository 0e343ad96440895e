"""SPSS, Stata and SAS files, with their labels and declared missing codes.

Stata's and SAS's tagged missing values are kept as the text `.a` or `.A`, in a column that
`holds_numbers`.
"""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyreadstat
from pyreadstat._readstat_parser import parser_entry_point

from jaccal.errors import InputError
from jaccal.formats import spss, stata
from jaccal.formats.files import Snapshot
from jaccal.formats.numerals import with_numbers
from jaccal.survey.codebook import Codebook, FileOptions, QuestionSpec
from jaccal.survey.table import Column, Table, unique_names

FAULTS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
PARSERS = {".sav": "sav/zsav", ".zsav": "sav/zsav", ".xpt": "xport"}


def read(snapshot: Snapshot, options: FileOptions) -> Table:
    """Parse a file, and a SAS file's catalogue of labels if it lies beside it."""
    suffix, guesses = snapshot.path.suffix.lower(), []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # `read_por` cannot keep declared missing codes, though the parser behind it can.
            data, meta = parser_entry_point(
                io.BytesIO(snapshot.content),
                parser_format=PARSERS.get(suffix, suffix[1:]),
                encoding=options.encoding,
                user_missing=True,
                output_format="dict",
            )
            labels = meta.variable_value_labels
            if snapshot.catalogue:
                catalogue = io.BytesIO(snapshot.catalogue)
                formats = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
                labels = {
                    n: formats.get(f.rstrip("."), {}) for n, f in meta.variable_to_label.items()
                }
                guesses.append(f"Value labels come from {snapshot.path.stem}.sas7bcat.")
    except (*FAULTS, UnicodeDecodeError, OverflowError) as error:
        raise InputError(
            f"{snapshot.path} cannot be read ({error}). Export it again, or name its encoding with "
            "--encoding."
        ) from None

    cells, columns = [], []
    for place, (name, unique) in enumerate(zip(data, unique_names(list(data)), strict=True)):
        numeric = meta.readstat_variable_types[name] != "string"
        tags = [_spelt(tag, numeric) for tag in meta.missing_user_values.get(name, ())]
        values = [_spelt(v, numeric) if tags and v is not None else v for v in data[name]]
        series = pl.Series(str(place), values, strict=False)
        cells.append(series.cast(pl.Float64) if series.dtype == pl.Null else series)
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
        columns.append(column)
    frame = pl.DataFrame(cells)
    table = Table(
        str(snapshot.path), frame, tuple(columns), (tuple(data),), np.arange(1, frame.height + 1)
    )
    return replace(
        table,
        format={".sav": "spss", ".zsav": "spss", ".por": "spss", ".dta": "stata"}.get(
            suffix, "sas"
        ),
        file_label=meta.file_label or "",
        file_notes=tuple(meta.notes),
        hints=_response_sets(table, meta.mr_sets),
        guesses=tuple(guesses),
    )


def write(table: Table, path: Path) -> list[str]:
    """Write an SPSS or a Stata file."""
    writer = stata.write if path.suffix.lower() == ".dta" else spss.write
    try:
        return writer(with_numbers(table), path)
    except FAULTS as error:
        if "write" in str(error).lower():
            raise OSError(str(error)) from None
        raise InputError(
            f"This table cannot be a {path.suffix} file ({error}). Write Parquet."
        ) from None


def _spelt(code: Any, numeric: bool = False) -> str:
    if isinstance(code, str):
        return f".{code}" if numeric else code
    return repr(float(code)).removesuffix(".0")


def _response_sets(table: Table, sets: dict[str, Any]) -> Codebook:
    """Turn SPSS's multiple dichotomy sets into multi-selects."""
    by_folded = {name.casefold(): name for name in table.positions}
    questions = {}
    for name, found in sets.items():
        members = tuple(by_folded.get(member.casefold(), "") for member in found["variable_list"])
        if found["is_dichotomy"] and members and all(members):
            codes = {
                code for member in members for code in table.text(member).drop_nulls().unique()
            }
            unticked = tuple(sorted(codes - {str(found["counted_value"])}))
            name = f"${name}" if name in table.positions else name
            questions[name] = QuestionSpec(kind="multi", columns=members, unticked=unticked)
    return Codebook(questions=questions)

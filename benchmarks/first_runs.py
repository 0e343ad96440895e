"""What a run with no options does to real files whose blanks are labelled.

The folder holds each file beside a JSON file of its labels, with columns given by their places:
`file`; `stay`, the columns whose blanks are no gaps, by reason; `filters`, the questions that
decide who was asked; `asked`, real questions; `codes`, each column's codes for no answer; and
`blanks`, what the file writes for a blank.
"""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import run_parts, show

from jaccal import Settings
from jaccal.formats import files
from jaccal.pipeline import direct
from jaccal.survey.table import Table

HIDDEN = 0.05


def texts(table: Table, labels: dict[str, Any]) -> np.ndarray:
    cells = np.column_stack(
        [table.text(n).str.strip_chars().fill_null("") for n in table.positions]
    )
    return np.where(np.isin(cells, labels.get("blanks", [])), "", cells)


def first_run(table: Table, labels: dict[str, Any]) -> np.ndarray:
    with TemporaryDirectory() as scratch:
        given, output = (Path(scratch, name + Path(table.source).suffix) for name in ("in", "out"))
        files.write_table(table, given)
        direct.fill(given, output, Settings())
        return texts(files.read_table(output), labels)


def without(table: Table, hidden: np.ndarray, labels: dict[str, Any]) -> Table:
    blank = labels.get("blanks", [None])[0]
    columns = [
        c.set(pl.Series(h), blank) if h.any() else c
        for c, h in zip(table.frame, hidden.T, strict=True)
    ]
    return replace(table, frame=pl.DataFrame(columns))


def row(case: Path) -> list[Any]:
    labels = json.loads(case.read_text())
    table = files.read_table(case.with_name(labels["file"]))
    before = texts(table, labels)

    def is_code(cells: np.ndarray) -> np.ndarray:
        codes = labels.get("codes", {})
        return np.column_stack([np.isin(c, codes.get(str(n), [])) for n, c in enumerate(cells.T)])

    answered, must_stay = (before != "") & ~is_code(before), np.zeros(before.shape, bool)
    # Whoever left a filter open may be owed its follow-ups.
    is_placed = answered[:, labels.get("filters", [])].all(axis=1, keepdims=True)
    for reason, columns in labels["stay"].items():
        must_stay[:, columns] = (before[:, columns] == "") & (is_placed | (reason[:3] != "not"))
    hidden = np.zeros(before.shape, bool)
    hidden[:, labels["asked"]] = (
        np.random.default_rng(1).random(before.shape)[:, labels["asked"]] < HIDDEN
    )
    # A code that is labelled as a skip is no answer, and is rightly not replaced by one.
    skips = (
        [code for code, label in column.value_labels.items() if label.lower() == "not applicable"]
        for column in table.columns
    )
    hidden &= answered & ~np.column_stack(
        [np.isin(*own) for own in zip(before.T, skips, strict=True)]
    )
    # A code that the file itself declares as missing is a gap, and may be filled.
    declared = ([low for low, _ in column.missing] for column in table.columns)
    is_declared = np.column_stack([np.isin(*own) for own in zip(before.T, declared, strict=True)])
    after, restored = (first_run(own, labels) for own in (table, without(table, hidden, labels)))
    return [
        case.stem,
        must_stay.sum(),
        100 * (after[must_stay] != "").sum() / max(must_stay.sum(), 1),
        100 * (restored[hidden] != "").mean(),
        (is_code(restored) & (hidden | (before == ""))).sum(),
        (after != before)[answered & ~is_declared].sum(),
    ]


def first_runs(folder: Path) -> None:
    rows = [row(case) for case in sorted(folder.glob("*.json"))]
    _, blanks, invented, filled, codes, changed = zip(*rows, strict=True)
    rows.append(
        ["All files", sum(blanks), np.mean(invented), np.mean(filled), sum(codes), sum(changed)]
    )
    titles = ["Blanks to stay", "Invented, %", "Hidden filled, %", "Codes given", "Answers changed"]
    show(["File", *titles], rows)


if __name__ == "__main__":
    run_parts(__doc__, first_runs)

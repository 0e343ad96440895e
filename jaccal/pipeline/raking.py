"""Rake each imputation of a run. The weights depend on every row, so they are added last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.errors import InputError, about_the_input
from jaccal.formats.rows import Rows
from jaccal.imputation.fills import Fills
from jaccal.pipeline.run import Run
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey import respondents
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.weighting.overview import Weighting
from jaccal.weighting.targets import COLUMN, Sample, Targets, may_lack


class Raking:
    """Gathers the margins of a table, or of each of its pieces."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        # By piece: its rows' places in the table, their levels by imputation, and their weights.
        self._pieces: dict[int, tuple[Ints, list[Ints], Floats]] = {}

    @classmethod
    def of(cls, run: Run, wave: Survey) -> "Raking | None":
        """Take the targets of the run's own codebook or, in a wave that has none, of the fit's."""
        book = run.codebook if run.origin else wave.declared
        return cls(Targets(book)) if book.targets and run.command == "impute" else None

    def check(self, table: Table, wave: Survey) -> None:
        """Refuse, before any fit, targets that do not suit the table."""
        if COLUMN in map(str.casefold, table.positions):
            raise InputError(f"{table.source} has a column {COLUMN!r} already. Rename it.")
        self._targets.check(wave)

    @about_the_input()
    def add(self, table: Table, wave: Survey, donors: Survey, fills: Fills) -> None:
        """Take a filled table, or a piece of one."""
        in_file, left = np.argsort(wave.file_rows), may_lack(wave)
        filled = (fills.answers(wave, donors, number) for number in fills.settings.numbers)
        levels = [self._targets.levels(wave, left, "respondent", own)[in_file] for own in filled]
        counted = replace(table, extra_rows=tuple(wave.file_rows[wave.trials]))
        weights, _ = respondents.read_weights(counted, wave.codebook.weight)
        self._pieces[wave.piece] = table.places, levels, weights

    @about_the_input()
    def finished(self, start: str | None) -> tuple[Floats, Weighting]:
        """Return the weights by imputation and row, and their summary."""
        places, levels, weights = zip(*self._pieces.values(), strict=True)
        order = np.argsort(np.concatenate(places))
        starting = np.concatenate(weights)[order]
        samples = [Sample(np.vstack(own)[order], starting) for own in zip(*levels, strict=True)]
        raked = np.array([self._targets.weights(sample) for sample in samples])
        return raked, self._targets.described(samples, raked, start)


def with_room(table: Table) -> Table:
    """Add the weights' column, empty."""
    return table.with_columns({COLUMN: pl.Series(dtype=pl.Float64).clear(table.frame.height)})


def weighted(rows: Rows, raked: Floats, *, has_original: bool) -> Rows:
    """Fill in that column. A layout's original, with its gaps, has no such weights."""
    weights = pl.Series(str(rows.top.positions[COLUMN]), raked.ravel())
    weights = pl.concat([weights.clear(raked.shape[1] if has_original else 0), weights])
    if not rows.parts:
        return Rows(replace(rows.top, frame=rows.top.frame.with_columns(weights)))

    def parts() -> Iterator[pl.DataFrame]:
        done = 0
        for frame in rows.frames():
            yield frame.with_columns(weights.slice(done, frame.height))
            done += frame.height

    return Rows(rows.top, parts)

"""A table's completed copies, in any layout that jaccal writes, with each copy's design."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from jaccal.analysis import rubin
from jaccal.analysis.design import Estimates, SampleDesign
from jaccal.errors import InputError, brief, some, suggest
from jaccal.handover.layouts import LAYOUTS
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.table import Table
from jaccal.weighting import raking
from jaccal.weighting.targets import Sample

OWN = "imputation"  # What jaccal's own layout calls the column that numbers the copies.
_NUMBERED_FROM_0 = [layout.index for layout in LAYOUTS.values()]  # Copy 0 is the original.
NOISE = 1e-10  # A standard error that is so small a share of its estimate is only rounding.


@dataclass(frozen=True)
class Columns:
    """The columns of the sample's design."""

    weight: str | None = None
    strata: str | None = None
    psu: str | None = None


@dataclass(frozen=True)
class Numbering:
    """Which rows are which copy. A table with no such column is one copy."""

    column: str | None
    copies: list[Ints]
    original: Ints | None  # A layout's copy 0, with its gaps.

    @classmethod
    def of(cls, table: Table, wanted: str = OWN) -> "Numbering":
        """Find the column. jaccal's own has a number after its name, if that name was taken."""
        last = table.columns[-1].name
        own = last if re.fullmatch(rf"{OWN}([ _]\(?\d+\)?)?", last) else OWN
        names = (*_NUMBERED_FROM_0, own) if wanted == OWN else (need(table, wanted),)
        name = next((name for name in names if name in table.positions), None)
        labels, codes = factor(table, name)
        _refuse(table, codes < 0, f"{name!r} is blank")
        rows: list[Ints] = [np.flatnonzero(codes == number) for number in range(len(labels))]
        has_original = name in _NUMBERED_FROM_0 and table.text(name)[int(rows[0][0])] == "0"
        if has_original and not rows[1:]:
            raise InputError(f"{name!r} is 0 throughout, so the table holds no imputation.")
        return cls(name, rows[has_original:], rows[0] if has_original else None)


@dataclass(frozen=True)
class Each:
    """The estimates of every copy."""

    copies: list[Estimates]

    def mean(self, figure: str) -> Floats:
        """Average one of their fields."""
        return np.asarray(np.mean([getattr(own, figure) for own in self.copies], axis=0))

    def pooled(self, confidence: float) -> pl.DataFrame:
        """Apply Rubin's rules. There is a row for each domain, and within that for each column."""
        variances = [np.einsum("ddc->dc", own.covariances) for own in self.copies]
        values, freedom = [own.values for own in self.copies], self.mean("freedom").diagonal()
        return _combined(values, variances, freedom, confidence)

    def differences(self, first: Ints, second: Ints, confidence: float) -> pl.DataFrame:
        """Do the same for the estimates of some domains, less those of some others."""
        values = [own.values[first] - own.values[second] for own in self.copies]
        matrices = (own.covariances for own in self.copies)
        variances = [m[first, first] + m[second, second] - 2 * m[first, second] for m in matrices]
        return _combined(values, variances, self.mean("freedom")[first, second], confidence)


@dataclass(frozen=True)
class Copies:
    """The rows and the design of each completed copy."""

    rows: list[Ints]
    designs: list[SampleDesign]

    @classmethod
    def of(
        cls, table: Table, rows: list[Ints], columns: Columns, counted: Bools | None = None
    ) -> "Copies":
        """If only some rows are `counted`, the rest need no weight, and may even be absent."""
        sizes = sorted({len(own) for own in rows})
        if sizes[1:] and (counted is None or columns.strata or columns.psu):
            raise InputError(
                f"The imputations have unequal lengths, from {sizes[0]:,} to {sizes[-1]:,} rows. "
                "Pool the whole file, and name a subgroup's column with `by`."
            )
        is_used = np.isin(np.arange(table.frame.height), np.concatenate(rows))
        weights = _weights(table, columns.weight, is_used if counted is None else is_used & counted)
        (labels, strata), (_, psus) = factor(table, columns.strata), factor(table, columns.psu)
        for name, codes in (columns.strata, strata), (columns.psu, psus):
            _refuse(table, (codes < 0) & is_used, f"{name!r} is blank")
        designs = [_design(columns, weights[own], strata[own], psus[own], labels) for own in rows]
        return cls(rows, designs)

    def raked(self, samples: Sequence[Sample]) -> "Copies":
        """Give each copy its raked weights, and the margins that they meet."""
        designs = [
            replace(design, weights=own.weights, margins=raking.indicators(own.crossed))
            for design, own in zip(self.designs, samples, strict=True)
        ]
        return replace(self, designs=designs)

    def estimate(
        self, answers: Ints, values: Floats, domains: Bools, *, as_totals: bool = False
    ) -> Each:
        """Estimate in each of the `domains`, which are by row, among those who have an answer.

        Each row has the number of its answer, or a negative one. `values` is by answer and column.
        """
        values, each = np.vstack([values, np.zeros(values.shape[1])]), []
        for design, rows in zip(self.designs, self.rows, strict=True):
            own = answers[rows].clip(-1)
            inside = domains[rows] & (own >= 0)[:, None]
            each.append(design.estimate(inside, values[own], as_totals=as_totals))
        return Each(each)


def factor(table: Table, name: str | None) -> tuple[list[str | None], Ints]:
    """Return a column's labels or commonest spellings, and each row's place among them or -1."""
    if name is None:
        return [None], np.zeros(table.frame.height, int)
    text, labels = table.text(need(table, name)), table.column(name).value_labels
    cells = pl.DataFrame({"text": text, "key": spelling.keys(text, table.decimal_comma)})
    levels = cells.drop_nulls().group_by("key").agg(pl.col("text").mode().min()).rows()
    levels.sort(key=lambda level: spelling.natural(level[0]))
    codes = cells["key"].cast(pl.Enum([key for key, _ in levels])).to_physical().cast(pl.Int64)
    return [labels.get(shown, shown) for _, shown in levels], codes.fill_null(-1).to_numpy()


def need(table: Table, name: str) -> str:
    """Refuse a column that the table lacks."""
    if name not in table.positions:
        raise InputError(f"The table has no column {name!r}.{suggest(name, table.positions)}")
    return name


def _weights(table: Table, name: str | None, counted: Bools) -> Floats:
    if not name:
        return np.ones(len(counted))
    keys = spelling.keys(table.text(need(table, name)), table.decimal_comma)
    weights = spelling.numbers(keys).to_numpy()
    _refuse(table, np.isnan(weights) & counted, f"The weight {name!r} is missing, or no number,")
    _refuse(table, (weights < 0) & counted, f"The weight {name!r} is negative")
    if counted.any() and not weights[counted].any():
        raise InputError(f"The weight {name!r} is 0 for everyone.")
    return np.where(np.isnan(weights), 0, weights)


def _design(
    columns: Columns, weights: Floats, strata: Ints, psus: Ints, labels: list[str | None]
) -> SampleDesign:
    """Return a copy's design. PSUs of the same name in two strata are two PSUs."""
    psus = psus if columns.psu else np.arange(len(weights))
    _, firsts, psus = np.unique(strata * (psus.max() + 1) + psus, True, True)
    lonely = np.flatnonzero(np.bincount(strata[firsts]) == 1)
    if len(lonely) and columns.strata:
        named = some(repr(brief(str(labels[code]))) for code in lonely)
        raise InputError(
            f"A stratum with one PSU has no variance to estimate: {named} of "
            f"{columns.strata!r}. Merge each with a similar stratum."
        )
    if len(lonely) and columns.psu:
        raise InputError(f"{columns.psu!r} holds one PSU, which gives no variance.")
    return SampleDesign(weights, psus, strata[firsts])


def _refuse(table: Table, wrong: Bools, what: str) -> None:
    if wrong.any():
        place = f"line{'s' * int(wrong.sum() > 1)} {some(table.lines[wrong].tolist())}"
        raise InputError(f"{what} on {place} of {table.source or 'the table'}.")


def _combined(
    values: Sequence[Floats], variances: Sequence[Floats], freedom: Floats, confidence: float
) -> pl.DataFrame:
    estimates, within = (np.reshape(own, (len(own), -1)) for own in (values, variances))
    within = np.where(np.isnan(estimates), np.nan, within * (within > (NOISE * estimates) ** 2))
    by_estimate = np.repeat(freedom.clip(1), values[0].shape[1])
    return rubin.combined(estimates, within, by_estimate, confidence)

"""A long table of imputations, in any layout that jaccal writes, with each copy's design."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.analysis import rubin
from jaccal.analysis.design import SampleDesign
from jaccal.errors import InputError, brief, some, suggest
from jaccal.handover.layouts import LAYOUTS
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import spelling
from jaccal.survey.table import Table

OWN = "imputation"  # What jaccal's own layout calls the column that numbers the copies.
_NUMBERED_FROM_0 = [layout.index for layout in LAYOUTS.values()]  # Copy 0 is the original.


@dataclass(frozen=True)
class Columns:
    """The columns that say what a row is."""

    weight: str | None = None
    strata: str | None = None
    psu: str | None = None
    imputation: str = OWN


@dataclass(frozen=True)
class Groups:
    """Some labels in their order, and each row's place among them; -1 for none."""

    labels: list[str | None]
    codes: Ints

    @classmethod
    def of(cls, table: Table, name: str | None) -> "Groups":
        """Group by a column, under its labels or commonest spellings. With none, make one group."""
        if name is None:
            return cls([None], np.zeros(table.frame.height, int))
        text, labels = table.text(need(table, name)), table.column(name).value_labels
        cells = pl.DataFrame({"text": text, "key": spelling.keys(text, table.decimal_comma)})
        levels = cells.drop_nulls().group_by("key").agg(pl.col("text").mode().min()).rows()
        levels.sort(key=lambda level: spelling.natural(level[0]))
        codes = cells["key"].cast(pl.Enum([key for key, _ in levels])).to_physical().cast(pl.Int64)
        names: list[str | None] = [labels.get(shown, shown) for _, shown in levels]
        return cls(names, codes.fill_null(-1).to_numpy())


class Copies:
    """The completed copies. A layout's original, with its gaps, is not among them."""

    def __init__(self, table: Table, columns: Columns, counted: Bools | None = None) -> None:
        """If only some rows are `counted`, the rest need no weight, and may even be absent."""
        self._table, self._columns = table, columns
        index = _index(table, columns.imputation)
        numbers = Groups.of(table, index)
        is_original = table.text(index).eq_missing("0").to_numpy() & (index in _NUMBERED_FROM_0)
        self._refuse(numbers.codes < 0, f"{index!r} is blank")
        kept = np.unique(numbers.codes[~is_original])
        self.rows = [np.flatnonzero(numbers.codes == number) for number in kept]
        if len(self.rows) < 2:
            raise InputError(
                f"Pooling needs at least 2 imputations, and {index!r} has {len(kept)}."
            )
        sizes = sorted({len(rows) for rows in self.rows})
        if sizes[1:] and (counted is None or columns.strata or columns.psu):
            raise InputError(
                f"The imputations have unequal lengths, from {sizes[0]:,} to {sizes[-1]:,} rows. "
                "Pool the whole file, and name a subgroup's column with `by`."
            )
        self._weights = self._read_weights(~is_original & (True if counted is None else counted))
        self._strata = Groups.of(table, columns.strata)
        self._psus = Groups.of(table, columns.psu)
        for name, groups in (columns.strata, self._strata), (columns.psu, self._psus):
            self._refuse((groups.codes < 0) & ~is_original, f"{name!r} is blank")
        self._designs = [self._design(rows) for rows in self.rows]

    def pooled(
        self, answered: Bools, values: Callable[[Ints], Floats], by: Groups, confidence: float
    ) -> pl.DataFrame:
        """Pool the means of some columns, for each group of the rows that `answered`."""
        codes = np.where(answered, by.codes, -1)
        # Without groups there is always an estimate, even if it is null as nobody answered.
        present = [0] if by.labels == [None] else np.unique(codes[np.concatenate(self.rows)])
        parts = []
        for code in (code for code in present if code >= 0):
            domains = [np.flatnonzero(codes[rows] == code) for rows in self.rows]
            copies = zip(self._designs, self.rows, domains, strict=True)
            each = [design.means(own, values(rows[own])) for design, rows, own in copies]
            parts.append(_combined(by.labels[code], each, confidence))
        if not parts:
            raise InputError("Nobody in any group answered the question.")
        return pl.concat(parts)

    def differences(self, numbers: Floats, by: Groups, confidence: float) -> pl.DataFrame:
        """Pool each later group's mean, less the first group's. NaN is no answer."""
        codes, parts = np.where(np.isnan(numbers), -1, by.codes), []
        first, *later = np.unique(codes[codes >= 0]).tolist() or [0]
        if not later:
            raise InputError("A difference needs two groups that answered the question.")
        for code in later:
            each = []
            for design, rows in zip(self._designs, self.rows, strict=True):
                own = np.flatnonzero(np.isin(codes[rows], (first, code)))
                each.append(
                    design.difference(own, numbers[rows[own], None], codes[rows[own]] == code)
                )
            parts.append(_combined(f"{by.labels[code]} - {by.labels[first]}", each, confidence))
        return pl.concat(parts)

    def _read_weights(self, counted: Bools) -> Floats:
        if not (name := self._columns.weight):
            return np.ones(len(counted))
        keys = spelling.keys(self._table.text(need(self._table, name)), self._table.decimal_comma)
        weights = spelling.numbers(keys).to_numpy()
        self._refuse(np.isnan(weights) & counted, f"The weight {name!r} is missing, or no number,")
        self._refuse((weights < 0) & counted, f"The weight {name!r} is negative")
        if counted.any() and not weights[counted].any():
            raise InputError(f"The weight {name!r} is 0 for everyone.")
        return np.where(np.isnan(weights), 0, weights)

    def _design(self, rows: Ints) -> SampleDesign:
        """Return a copy's design. PSUs of the same name in two strata are two PSUs."""
        psus = self._psus.codes[rows] if self._columns.psu else np.arange(len(rows))
        _, firsts, psus = np.unique(self._strata.codes[rows] * (psus.max() + 1) + psus, True, True)
        strata = self._strata.codes[rows][firsts]
        lonely = np.flatnonzero(np.bincount(strata) == 1)
        if len(lonely) and self._columns.strata:
            named = some(repr(brief(str(self._strata.labels[code]))) for code in lonely)
            raise InputError(
                f"A stratum with one PSU has no variance to estimate: {named} of "
                f"{self._columns.strata!r}. Merge each with a similar stratum."
            )
        if len(lonely) and self._columns.psu:
            raise InputError(f"{self._columns.psu!r} holds one PSU, which gives no variance.")
        return SampleDesign(self._weights[rows], psus, strata)

    def _refuse(self, wrong: Bools, what: str) -> None:
        if wrong.any():
            place = f"line{'s' * int(wrong.sum() > 1)} {some(self._table.lines[wrong].tolist())}"
            raise InputError(f"{what} on {place} of {self._table.source or 'the table'}.")


def need(table: Table, name: str) -> str:
    """Refuse a column that the table lacks."""
    if name not in table.positions:
        raise InputError(f"The table has no column {name!r}.{suggest(name, table.positions)}")
    return name


def _combined(
    group: str | None, each: list[tuple[Floats, Floats, int]], confidence: float
) -> pl.DataFrame:
    estimates, variances, freedoms = map(np.array, zip(*each, strict=True))
    pooled = rubin.combined(estimates, variances, max(freedoms.mean(), 1), confidence)
    return pooled.select(pl.lit(group, pl.String).alias("group"), pl.all())


def _index(table: Table, wanted: str) -> str:
    """Find the column of imputations' numbers. jaccal's own is numbered if that name was taken."""
    if wanted != OWN:
        return need(table, wanted)
    last = table.columns[-1].name
    own = last if re.fullmatch(rf"{OWN}([ _]\(?\d+\)?)?", last) else OWN
    if not (found := [name for name in (*_NUMBERED_FROM_0, own) if name in table.positions]):
        raise InputError(
            f"{table.source or 'The table'} is not multiply imputed: it has no column {OWN!r}, nor "
            f"{some(_NUMBERED_FROM_0)}. Make it with `jaccal impute --imputations 10`."
        )
    return found[0]

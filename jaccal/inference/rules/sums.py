"""Find the sums that hold exactly, in every row that has all their terms, beyond chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaccal.codebook.formula import slack
from jaccal.codebook.parsing import quoted
from jaccal.runtime.arrays import Bools, Floats, Ints

LEAST_ROWS, LEAST_EVIDENCE = 12, 20.0  # In nats, against the columns' being independent.
SEARCHED_ROWS, FIRST_ROWS = 1000, 32
LONGEST_RUN, MOST_SOLVED, MOST_FOUND = 60, 200, 200


@dataclass(frozen=True)
class Identity:
    """The columns `added`, less those `taken`, come to a constant."""

    added: tuple[int, ...]
    taken: tuple[int, ...]
    constant: float = 0

    @property
    def columns(self) -> list[int]:
        """All its terms."""
        return [*self.added, *self.taken]

    def of(self, numbers: Floats) -> Floats:
        """Add up rows of its own columns."""
        return np.asarray(numbers @ np.repeat([1.0, -1.0], [len(self.added), len(self.taken)]))

    def sides(self, names: list[str]) -> tuple[str, str]:
        """Write it as SQL."""
        added, taken = ([quoted(names[c]) for c in own] for own in (self.added, self.taken))
        if self.constant:
            side = added if self.constant < 0 else taken
            side.append(np.format_float_positional(abs(self.constant), trim="-"))
        return " + ".join(added), " + ".join(taken) or "0"


def find(numbers: Floats) -> list[Identity]:
    """Search a table of numbers, with NaN for gaps. A sum that others imply is left out."""
    if numbers.shape[1] < 2:
        return []
    head = numbers[:SEARCHED_ROWS]
    head = head[np.argsort(np.isnan(head).sum(axis=1), kind="stable")]
    kept, span = list[Identity](), np.zeros((0, numbers.shape[1]))
    candidates = dict.fromkeys([*_in_runs(head), *_solved(head)])
    for tried in sorted(candidates, key=lambda s: len(s.columns)):
        signs = np.zeros(numbers.shape[1])
        signs[list(tried.added)], signs[list(tried.taken)] = 1, -1
        new = signs - span.T @ (span @ signs)
        is_needless = new @ new < 1e-9 or any({*s.columns} <= {*tried.columns} for s in kept)
        if len(tried.added) > 1 and not is_needless and (exact := _verified(tried, numbers)):
            kept, span = [*kept, exact], np.vstack([span, new / np.linalg.norm(new)])
        if len(kept) == MOST_FOUND:
            break
    return kept


def is_beyond_chance(by_chance: Bools) -> bool:
    """Whether it is telling that all rows pass a test, given which pass it when shuffled."""
    count = len(by_chance)
    evidence = -count * np.log((by_chance.sum() + 1) / (count + 1))
    return bool(count >= LEAST_ROWS and evidence > LEAST_EVIDENCE)


def shuffled(table: Any) -> Any:
    """Shuffle each column on its own."""
    return np.random.default_rng(0).permuted(table, axis=0)


def _verified(tried: Identity, numbers: Floats) -> Identity | None:
    own = numbers[:, tried.columns]
    if not len(own := own[~np.isnan(own).any(axis=1)]) or not np.ptp(own, axis=0).all():
        return None
    constant, leeway = round(float(tried.of(own[:1])[0]), 8), slack(np.abs(own).sum(axis=1).max())
    real, by_chance = (np.abs(tried.of(t) - constant) <= leeway for t in (own, shuffled(own)))
    if real.all() and is_beyond_chance(by_chance):
        return Identity(tried.added, tried.taken, constant)
    return None


def _in_runs(numbers: Floats) -> Iterator[Identity]:
    """Try runs of neighbours, which need few whole rows, against a constant and each column."""
    known = ~np.isnan(numbers)
    counts = known.sum(axis=0).clip(min=1)
    means = np.nansum(numbers, axis=0) / counts
    spreads = np.sqrt(np.nansum((numbers - means) ** 2, axis=0) / counts)
    is_total = np.array([len(np.unique(c[k])) > 2 for c, k in zip(numbers.T, known.T, strict=True)])
    for start in range(numbers.shape[1] - 1):
        totals = numbers[:, start : start + LONGEST_RUN].cumsum(axis=1)
        totals = totals[:, (~np.isnan(totals)).sum(axis=0) >= LEAST_ROWS]
        for length in np.flatnonzero(_is_constant(totals)[1:]) + 2:
            yield Identity(tuple(range(start, start + length)), ())
        expected = means[start : start + totals.shape[1], None].cumsum(axis=0)
        ends, others = np.nonzero((np.abs(expected - means) < spreads) & is_total)
        kept = (ends > 0) & ((others < start) | (others > start + ends))
        for rows in slice(FIRST_ROWS), slice(None):
            ends, others = ends[kept], others[kept]
            off = np.abs(totals[rows, ends] - numbers[rows, others])
            kept = ~(off > slack(numbers[rows, others])).any(axis=0)
        for end, other in zip(ends[kept].tolist(), others[kept].tolist(), strict=True):
            yield Identity(tuple(range(start, start + end + 1)), (other,))


def _is_constant(totals: Floats) -> Bools:
    low, high = np.fmin.reduce(totals, axis=0), np.fmax.reduce(totals, axis=0)
    return np.asarray(high - low <= slack(high))


def _solved(numbers: Floats) -> Iterator[Identity]:
    """Find columns that are sums and differences of any others, given enough complete rows."""
    known = ~np.isnan(numbers)
    columns: Ints = np.argsort(-known.sum(axis=0), kind="stable")[:MOST_SOLVED]
    complete = np.logical_and.accumulate(known[:, columns], axis=1)
    count = int((complete.sum(axis=0) >= np.arange(len(columns)) + LEAST_ROWS).sum())
    if count < 2:
        return
    columns = np.sort(columns[:count])
    table = numbers[complete[:, count - 1]][: 3 * count + LEAST_ROWS, columns]
    table = table - table.mean(axis=0)
    basis, free = np.zeros((len(table), 0)), list[int]()
    for place, column in enumerate(table.T):
        left = column - basis @ (basis.T @ column)
        if (length := np.linalg.norm(left)) > 1e-7 * np.linalg.norm(column):
            basis, free = np.c_[basis, left / length], [*free, place]
        elif free:
            signs = np.r_[np.linalg.lstsq(table[:, free], column)[0].round(4), -1]
            if np.isin(signs, (-1, 0, 1)).all():
                sides = (tuple(columns[[*free, place]][signs == s].tolist()) for s in (1, -1))
                taken, added = sorted(sides, key=len)
                yield Identity(added, taken)

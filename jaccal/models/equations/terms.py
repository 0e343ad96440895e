"""What a regression sees of an answer: a few standardised terms, looked up by the answer's code.

A question's codes are its levels, then "not applicable", then each number that a donor gave.
GAP and GATED stay as they are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from jaccal.models import proportions
from jaccal.models.amounts import fenced
from jaccal.runtime.arrays import Bools, Floats, Ints, nearest
from jaccal.survey.responses import GAP, NOT_APPLICABLE, Responses

MAIN, CURVE, SKIP = range(3)  # A term tells of an answer, bends that term, or marks a skip.
HEAP = 0.1  # A number with this share of the answers, such as 0 or 40 hours, is a heap.
LEAST_NEW = 0.01  # A term is dropped if the ones before it hold all but this of its variance.


@dataclass(frozen=True)
class Terms:
    """One question's terms. Where its answers have an order, the first is their size."""

    width: int
    levels: Ints
    sizes: Floats  # A number or a rank; NaN where there is no order.
    scaled: Floats  # Outliers brought in, from `origin` by `unit`.
    origin: float
    unit: float
    table: Floats
    roles: Ints
    is_logged: bool  # As an amount that keeps a proportion is.

    @classmethod
    def of(
        cls, levels: Ints, amounts: Floats | None, ranks: Floats, ticks: Bools, *, is_logged: bool
    ) -> "Terms":
        """Learn from a column of the donors' table."""
        width, amounts = len(ranks), np.full(len(levels), np.nan) if amounts is None else amounts
        given = np.isfinite(amounts)
        values, first = np.unique(amounts[given], return_index=True)
        by_code = np.r_[np.arange(width), NOT_APPLICABLE, levels[given][first]]
        own = np.log(values.clip(min=values[values > 0].min() / 2)) if is_logged else values
        sizes, inside = np.r_[ranks, np.nan, values], np.r_[ranks, np.nan, fenced(own)]
        codes = _codes(levels, amounts, width, values)
        known = codes[codes >= 0]
        shares = np.bincount(known, minlength=len(sizes)) / (len(known) or 1)
        skipped, shares[width] = shares[width], 0

        ordered, origin, unit = np.isfinite(sizes) & (shares > 0), 0.0, 1.0
        if ordered.any():
            origin = float(np.average(inside[ordered], weights=shares[ordered]))
            unit = float(np.average(np.abs(inside - origin)[ordered], weights=shares[ordered])) or 1
        scaled = (inside - origin) / unit
        curves = _curves(scaled, shares * ordered)
        if ticks.shape[1] > 1:
            apart = _options(codes, ticks, len(sizes))
        else:
            words = np.flatnonzero(~ordered & (shares > 0))
            words = words[1:] if len(words) <= 2 and not ordered.any() else words
            apart = np.arange(len(sizes))[:, None] == words
        table, roles = _standardised(curves, apart, shares, skipped, width)
        return cls(width, by_code, sizes, scaled, origin, unit, table, roles, is_logged)

    @cached_property
    def amounts(self) -> Floats:
        """Each code's number, or NaN."""
        return np.asarray(np.r_[np.full(self.width + 1, np.nan), self.values])

    @property
    def values(self) -> Floats:
        """The numbers that donors gave, in order."""
        return self.sizes[self.width + 1 :]


@dataclass(frozen=True)
class Coding:
    """The terms of every question, and then of each column of the survey's design."""

    questions: tuple[Terms, ...]
    # The design's clusters, if it has some. Codes then end with a row of each one's place here.
    units: Ints | None

    @classmethod
    def of(cls, responses: Responses) -> "Coding":
        """Learn from the donors' table."""
        layout, count = responses.layout, responses.levels.shape[1]
        logged = proportions.find(responses)

        def terms(question: int) -> Terms:
            ranks = layout.ranks[layout.bits(question)] if question < count else np.array([np.nan])
            ticks = responses.ticks[:, layout.tick_questions == question]
            levels, amounts = _column(responses, question)
            return Terms.of(levels, amounts, ranks, ticks, is_logged=question in logged)

        units = None if responses.units is None else np.unique(responses.units)
        return cls(tuple(map(terms, range(count + responses.design.shape[1]))), units)

    @cached_property
    def owners(self) -> Ints:
        """Each term's question."""
        return np.repeat(np.arange(len(self.questions)), [len(q.roles) for q in self.questions])

    @cached_property
    def is_curve(self) -> Bools:
        """By term, whether it only bends its question's first."""
        return np.concatenate([question.roles == CURVE for question in self.questions])

    @cached_property
    def is_skip(self) -> Bools:
        """By term, whether it says that its question does not apply."""
        return np.concatenate([question.roles == SKIP for question in self.questions])

    def targets(self, question: int) -> Ints:
        """Return the terms that say what a question's answer is."""
        return self._targets[question]

    @cached_property
    def _targets(self) -> list[Ints]:
        mains = np.flatnonzero(~self.is_curve & ~self.is_skip)
        return [
            *np.split(mains, np.searchsorted(self.owners[mains], range(1, len(self.questions))))
        ]

    def codes(self, responses: Responses, needed: Ints | None = None) -> Ints:
        """Code rows, by question and row. A number that is not `needed` keeps its band's code."""
        count, levels = len(self.questions) + (self.units is not None), responses.levels.T
        codes = np.full((count, len(responses)), GAP, np.int32)
        skip_codes = self._widths[: len(levels)]
        codes[: len(levels)] = np.where(levels == NOT_APPLICABLE, skip_codes, levels)
        if self.units is not None and responses.units is not None:
            places = np.searchsorted(self.units, responses.units).clip(max=len(self.units) - 1)
            codes[-1] = np.where(self.units[places] == responses.units, places, GAP)
        numbers = {*responses.layout.numbers.tolist(), *range(len(levels), len(self.questions))}
        for q in numbers if needed is None else numbers.intersection(needed.tolist()):
            terms = self.questions[q]
            codes[q] = _codes(*_column(responses, q), terms.width, terms.values)
        return codes

    @cached_property
    def _widths(self) -> Ints:
        return np.array([[question.width] for question in self.questions], np.int32)

    def skipped(self, codes: Ints, questions: Ints) -> Bools:
        """Return where some questions do not apply, by question and row."""
        return np.asarray(codes[questions] == self._widths[questions])

    def answered(self, codes: Ints, question: int) -> Ints:
        """Return the rows that answered a question."""
        column = codes[question]
        return np.flatnonzero((column >= 0) & (column != self.questions[question].width))

    def filled(self, responses: Responses, codes: Ints) -> Responses:
        """Return a copy with the gaps that `codes` has filled."""
        filled = responses.copy()
        for question, terms in enumerate(self.questions[: responses.levels.shape[1]]):
            rows = np.flatnonzero((responses.levels[:, question] == GAP) & (codes[question] >= 0))
            drawn = codes[question, rows]
            filled.put(rows, question, terms.levels[drawn], terms.amounts[drawn])
        return filled

    def terms(self, codes: Ints, chosen: Ints, rows: Ints | None = None) -> Floats:
        """Return the chosen terms, by term and row. An unknown one is at its mean of 0."""
        (flat, starts), own = self._flat, codes[self.owners[chosen]]
        own = own if rows is None else own.take(rows, axis=1)
        return np.asarray(flat.take(own + starts[chosen, None]))

    @cached_property
    def _flat(self) -> tuple[Floats, Ints]:
        """All terms end to end, each after zeros for GATED and GAP; and where each starts."""
        columns = [np.r_[0, 0, column] for terms in self.questions for column in terms.table.T]
        lengths = np.array([len(column) for column in columns], int)
        return np.concatenate([[0], *columns]), lengths.cumsum() - lengths + 3


def _column(responses: Responses, question: int) -> tuple[Ints, Floats | None]:
    if (place := question - responses.levels.shape[1]) < 0:
        return responses.levels[:, question], responses.amounts_of(question)
    known = place < responses.design.shape[1]
    amounts = responses.design[:, place] if known else np.full(len(responses), np.nan)
    return np.where(np.isnan(amounts), GAP, 0), amounts


def _codes(levels: Ints, amounts: Floats | None, width: int, values: Floats) -> Ints:
    """Code a column. A new number counts as the nearest that a donor gave."""
    codes = np.where(levels == NOT_APPLICABLE, width, levels).astype(np.int32)
    if amounts is not None and len(values):
        given = np.isfinite(amounts)
        codes[given] = width + 1 + nearest(values, amounts[given])
    return codes


def _standardised(
    curves: Floats, apart: Floats | Bools, shares: Floats, skipped: float, width: int
) -> tuple[Floats, Ints]:
    """Return the table of terms by code, with one for skips if those vary, and their roles."""
    table, is_skip = np.c_[curves, apart], np.arange(len(shares)) == width
    # A skip is at the answers' mean, so only a term of its own tells of the routing.
    table -= shares @ table / (shares.sum() + 1e-300)
    table[width] = 0
    roles = [CURVE if 0 < place < curves.shape[1] else MAIN for place in range(table.shape[1])]
    if 0 < skipped < 1:
        table, roles = np.c_[table, is_skip - skipped], [*roles, SKIP]
    table /= np.sqrt(np.where(is_skip, skipped, shares) @ table**2)
    return table, np.array(roles, int)


def _options(codes: Ints, ticks: Bools, count: int) -> Floats:
    """Return, by code, how often each option of a multi-select is ticked, if that varies."""
    totals, answered = np.zeros((count, ticks.shape[1])), codes[codes >= 0]
    np.add.at(totals, answered, ticks[codes >= 0])
    rates = totals / np.bincount(answered, minlength=count).clip(min=1)[:, None]
    seen = rates[np.unique(answered[answered < count - 1])]
    return np.asarray(rates[:, (seen != seen[:1]).any(axis=0)])


def _curves(sizes: Floats, shares: Floats) -> Floats:
    """Return orthogonal terms, by code: the size, powers of its normal score, and its heaps.

    The size keeps straight lines straight. The score is the same however skewed the sizes are.
    """
    codes = np.flatnonzero(shares)
    if len(codes) < 2:
        return np.zeros((len(sizes), 0))
    codes = codes[np.argsort(sizes[codes], kind="stable")]
    shares, basis = shares[codes] / shares.sum(), [np.ones(len(codes))]
    score = ndtri(shares.cumsum() - shares / 2)
    heaps = [codes == code for code in codes[shares >= HEAP]]
    for raw in (sizes[codes], score, score**2, score**3, *heaps):
        term = raw - shares @ raw
        before = shares @ term**2
        for earlier in basis:
            term = term - shares @ (term * earlier) * earlier
        if shares @ term**2 > LEAST_NEW * before + 1e-20:
            basis.append(term / np.sqrt(shares @ term**2))
    curves = np.zeros((len(sizes), len(basis)))
    curves[codes] = np.array(basis).T
    return curves[:, 1:]

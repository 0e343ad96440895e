"""Filters that no single answer shows: a date, or a count of answers to several questions."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import groupby

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Proof
from jaccal.codebook.conditions import Match
from jaccal.errors import brief
from jaccal.inference import rates
from jaccal.inference.blanks.sheet import BlankGrid
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import patterns, spelling
from jaccal.survey.table import Table

MOST_LEVELS, MOST_GRIDS, MOST_DATES = 7, 4, 3
EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Cut:
    """The rows that a threshold shows were not asked, and the proof that the others were."""

    inside: Bools
    gain: float
    proof: Proof
    in_words: str  # Finishes "Nobody answers it".


class Cuts:
    """Searches one sheet's dates and grids."""

    def __init__(self, sheet: BlankGrid, table: Table) -> None:
        self._sheet, self._table = sheet, table

    def best(self, place: int, blank: Bools, answered: Bools, *, counts_too: bool) -> Cut | None:
        """Return the cut that best parts some blanks from answers, if those were not asked."""
        cuts = [*self._by_date(blank, answered)]
        if counts_too:
            earlier = (grid[grid != place] for grid in self._grids if grid[0] < place)
            for grid in sorted(earlier, key=lambda grid: place - grid[0])[:MOST_GRIDS]:
                cuts += self._by_count(grid, blank, answered)
        return max(cuts, key=lambda cut: cut.gain, default=None)

    def _by_date(self, blank: Bools, answered: Bools) -> Iterator[Cut]:
        for name, days in self._days.items():
            is_dated = ~np.isnan(days)
            for end, side, scores in ("min", "before", days), ("max", "after", -days):
                values, ranks = np.unique(scores, return_inverse=True)
                own = ranks[None], (blank & is_dated)[None], (answered & is_dated)[None]
                for _, rank, gain in _thresholds(*own, self._sheet.usual):
                    day = date.fromordinal(int(abs(values[rank])))
                    proof = Proof(questions=(name,), test=Match.model_validate({end: day}))
                    said = f"if {brief(name)!r} is {side} {day}"
                    yield Cut(~(scores >= values[rank]), gain, proof, said)

    def _by_count(self, grid: Ints, blank: Bools, answered: Bools) -> Iterator[Cut]:
        """Count an answer, or all that go with answering, over the most telling items of a grid."""
        sheet = self._sheet
        # By item and row.
        known, cells = sheet.states.T[grid] >= 0, sheet.survey.cells.T[grid].take(sheet.rows, 1)
        texts = [text.strip() for text in sheet.survey.questions[grid[0]].answers.texts]
        cells = np.where(known, cells, len(texts))

        def shares(rows: Bools) -> Floats:
            """Return how often some rows gave each answer, by answer and item."""
            counts = [np.bincount(own[rows], minlength=len(texts) + 1) for own in cells]
            return np.asarray(np.transpose(counts)[:-1] / rows.sum())

        asked, unasked = shares(answered), shares(blank)
        leading = np.flatnonzero(asked.mean(axis=1) > 2 * unasked.mean(axis=1)).tolist()
        for chosen in dict.fromkeys([*((at,) for at in range(len(texts))), tuple(leading or [0])]):
            lean = asked[[*chosen]].sum(axis=0) - unasked[[*chosen]].sum(axis=0)
            if len(order := np.argsort(-lean, kind="stable")[: (lean > 0).sum()]) < 2:
                continue
            is_chosen = np.isin(range(len(texts) + 1), chosen)
            # By row, over the first two items, the first three, and so on.
            counts = is_chosen.take(cells[order]).cumsum(axis=0, dtype=np.int32)[1:]
            is_whole = np.logical_and.accumulate(known[order])[1:]
            own = counts, blank & is_whole, answered & is_whole
            for place, least, gain in _thresholds(*own, sheet.usual):
                items = np.sort(grid[order[: place + 2]])
                test = Match(levels=tuple(texts[at] for at in chosen))
                said = f"unless at least {least} of {sheet.listed(items, 3)} are {test.in_words()}"
                proof = Proof(questions=sheet.names(items), test=test, at_least=least)
                yield Cut(counts[place] < least, gain, proof, said)

    @cached_property
    def _grids(self) -> list[Ints]:
        """The runs of neighbouring questions that have the same few answers."""
        keys = [q.answers.keys[: int(q.is_sound.sum())] for q in self._sheet.survey.questions]
        runs = (list(run) for _, run in groupby(range(len(keys)), keys.__getitem__))
        return [np.array(run) for run in runs if run[1:] and 1 < len(keys[run[0]]) <= MOST_LEVELS]

    @cached_property
    def _days(self) -> dict[str, Floats]:
        """The first few columns that give nearly every row a date, as the numbers of the days."""
        survey, by_column = self._sheet.survey, dict[str, Floats]()
        for name, spec in survey.codebook.questions.items():
            if spec.kind in ("ignore", "date") and len(by_column) < MOST_DATES:
                text = self._table.text(name).gather(survey.file_rows[self._sheet.rows])
                is_dated = text.str.contains(f"(?i){patterns.MOMENT}").sum() > 0.9 * len(text)
                if is_dated and (days := spelling.days(text)) is not None:
                    by_column[name] = days.cast(pl.Int32).cast(pl.Float64).to_numpy() + EPOCH
        return by_column


def _thresholds(
    scores: Ints, blank: Bools, answered: Bools, usual: float
) -> Iterator[tuple[int, int, float]]:
    """Try some ways to score the rows, none below 0. Arrays are by way and row.

    Yield each way in which the lowest were not asked, the rest's least score, and the evidence.
    """
    ways, width = np.arange(len(scores)), int(scores.max()) + 1
    cells = scores + width * ways[:, None]
    counts = [np.bincount(cells[own], minlength=width * len(ways)) for own in (blank, answered)]
    blanks, answers = (own.reshape(-1, width).cumsum(axis=1) for own in counts)
    gains = rates.gain(blanks, answers, blanks[:, -1:] - blanks, answers[:, -1:] - answers)
    best = ways, gains.argmax(axis=1)
    is_sure = gains[best] > rates.SURE + np.log(1000)  # About as many thresholds are tried.
    below = blanks + answers
    least = (below > below[best][:, None]).argmax(axis=1)
    for way in np.flatnonzero(is_sure & rates.is_unasked(blanks[best], answers[best], usual)):
        yield int(way), int(least[way]), float(gains[best][way])

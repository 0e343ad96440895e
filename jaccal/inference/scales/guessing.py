"""Make ordinal the guessed questions whose labels or relations show an order."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np
import polars as pl

from jaccal.codebook.codebook import QuestionSpec
from jaccal.inference.scales import labels, scores
from jaccal.inference.tallies import Tally
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey import patterns, spelling
from jaccal.survey.table import Table

MOST_SCORED, MOST_COMPARED, BANDS = 9, 12, 5  # Levels: of a scale, another question, a number.
REACH = 12  # How many questions on each side a scale is compared with.


def by_labels(table: Table, name: str, cells: Tally) -> QuestionSpec | None:
    """Return a scale, if the column's type or its labels show one."""
    if isinstance(dtype := table.frame.dtypes[table.positions[name]], pl.Enum):
        return QuestionSpec(kind="ordinal", levels=tuple(dtype.categories))
    texts = _labels(table, name, cells)
    is_bare = np.isfinite([spelling.number_of(spelling.key_of(text)) for text in texts[:60]])
    # Codes of which only some have labels are a scale by their numbers, if at all.
    is_numbered = is_bare.any() if table.column(name).value_labels else is_bare.all()
    ranked = None if is_numbered or len(cells) > 60 else labels.ranked(texts)
    return None if ranked is None else _scale(cells, _with_middles(ranked, cells.numbers, texts))


def _with_middles(ranked: list[int], codes: Floats, texts: list[str]) -> list[int]:
    """Where the codes run as the labels do, a label between two points is a point too."""
    steps = np.sign(np.diff(codes[ranked]))
    if abs(steps.sum()) != len(steps):
        return ranked
    inside = np.flatnonzero((codes > codes[ranked].min()) & (codes < codes[ranked].max())).tolist()
    points = {*ranked, *(at for at in inside if not labels.is_aside(texts[at]))}
    return sorted(points, key=lambda at: codes[at])


def by_relations(
    table: Table, answers: dict[str, Tally], unordered: Collection[str]
) -> dict[str, QuestionSpec]:
    """Return the scales among some `unordered` questions. `answers` has every single question's."""
    names, grids = list(answers), defaultdict[tuple[str, ...], list[str]](list)
    for name in unordered:
        cells = answers[name]
        if len(cells) <= MOST_COMPARED and not patterns.UNORDERED_NAME.search(name):
            labelled = zip(cells.keys, _labels(table, name, cells), strict=True)
            on_scale = tuple(key for key, text in labelled if not labels.is_aside(text))
            if labels.LEAST_POINTS <= len(on_scale) <= MOST_SCORED:
                grids[on_scale].append(name)

    @cache
    def coded(name: str, keys: tuple[str, ...] | None = None) -> Ints:
        return _coded(table, name, answers[name], keys)

    def pairs(grid: list[str], keys: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
        for name in grid[:REACH]:
            place = names.index(name)
            others = names[max(place - REACH, 0) : place] + names[place + 1 : place + 1 + REACH]
            yield from ((coded(name, keys), coded(other)) for other in others)

    scales = {}
    for keys, members in grids.items():
        alike = defaultdict[tuple[str, ...], list[str]](list)  # Codes mean what their labels say.
        for name in members:
            alike[tuple(table.column(name).value_labels.get(key, "") for key in keys)].append(name)
        for grid in alike.values():
            if order := scores.order(pairs(grid, keys), len(keys)):
                for name in grid:
                    ranked = [answers[name].keys.index(keys[at]) for at in order]
                    scales[name] = _scale(answers[name], ranked)
    return scales


def _labels(table: Table, name: str, cells: Tally) -> list[str]:
    named = table.column(name).value_labels
    return [named.get(text.strip(), text) for text in cells.texts]


def _scale(cells: Tally, ranked: list[int]) -> QuestionSpec:
    numbers = cells.numbers[ranked]
    ranked = ranked[::-1] if (np.diff(numbers) < 0).all() else ranked  # Codes keep their own way.
    texts = [text.strip() for text in cells.texts]
    aside = tuple(text for at, text in enumerate(texts) if at not in ranked)
    spec = QuestionSpec(kind="ordinal", levels=(*(texts[at] for at in ranked), *aside))
    return spec.model_copy(update={"off_scale": aside}) if aside else spec


def _coded(table: Table, name: str, cells: Tally, keys: tuple[str, ...] | None) -> Ints:
    """Return the place of each row's answer among some keys, or else among a few groups."""
    groups = np.arange(len(keys or cells))
    if not keys and len(cells) > MOST_COMPARED:
        if np.isfinite(cells.numbers).all():
            by_size = np.argsort(cells.numbers)
            groups[by_size] = BANDS * (cells.counts[by_size].cumsum() - 1) // cells.total
        else:
            groups[np.argsort(-cells.counts, kind="stable")] = groups.clip(max=MOST_COMPARED)
    by_key = dict(zip(keys or cells.keys, groups.tolist(), strict=True))
    distinct, by_row = spelling.factorised(table.text(name))
    own = (by_key.get(spelling.key_of(text or "", table.decimal_comma), -1) for text in distinct)
    return np.fromiter(own, np.int32, len(distinct))[by_row]

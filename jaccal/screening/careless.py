"""Answers to scales that ignore what was asked, and straight lines down a grid.

The score adds three signs, each in standard deviations:

- The answers do not rise and fall with everybody's, which is the person-total correlation.
- They do not rise and fall with what the respondent's own other answers lead one to expect.
- They are rare ones.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from jaccal.encoding import evidence
from jaccal.errors import brief
from jaccal.runtime.arrays import Bools, Floats
from jaccal.screening.findings import Suspicion
from jaccal.survey.survey import Survey

POINTS = range(3, 12)  # Of a scale.
LEAST_ALIKE, LEAST_ITEMS, LEAST_ROWS = 3, 8, 30
SAME_SCALE = 0.6  # The share of their levels that two items have in common.
RIDGE = 0.1
LIMIT, LINE_LIMIT = 3.0, 1.0  # In robust deviations. Under the second, a straight line is credible.
ERRATIC = "Its answers to the scales are rare ones, and fit neither each other nor other people's."


def scales(survey: Survey) -> list[list[int]]:
    """Group the questions that were put on the same few points."""
    items = [
        place
        for place, question in enumerate(survey.questions)
        if survey.asked[place]
        and question.scale.kind == "ordinal"
        and np.isfinite(question.ranks).sum() in POINTS
        and not (
            np.abs(question.answers.numbers[question.is_sound]) > POINTS.stop
        ).any()  # A count.
    ]
    by_levels = defaultdict[frozenset[str], list[int]](list)
    for place in items:
        by_levels[frozenset(survey.questions[place].level_names)].append(place)
    alike = [[len(a & b) >= SAME_SCALE * len(a | b) for a in by_levels] for b in by_levels]
    if not alike:
        return []
    groups, labels = defaultdict[int, list[int]](list), connected_components(np.array(alike))[1]
    for label, places in zip(labels.tolist(), by_levels.values(), strict=True):
        groups[label] += places
    return [sorted(group) for group in groups.values() if len(group) >= LEAST_ALIKE]


def scores(survey: Survey) -> Floats:
    """Return each row's, in robust deviations. It is NaN for one with too few answers to tell."""
    table, items = evidence.own_responses(survey), [q for own in scales(survey) for q in own]
    layout, levels, found = table.layout, table.levels[:, items], np.full(len(survey), np.nan)
    bits = layout.starts[items] + levels.clip(0)
    ranks = np.where(levels >= 0, layout.ranks[bits], np.nan)
    if (rows := np.isfinite(ranks).sum(axis=1) >= LEAST_ITEMS).sum() < LEAST_ROWS:
        return found
    is_given, ranks = np.isfinite(ranks[rows]), ranks[rows]
    low, high = (end.reduce(ranks, axis=0) for end in (np.fmin, np.fmax))
    places = np.nan_to_num((ranks - low) / np.fmax(high - low, 1))
    means = places.sum(axis=0) / is_given.sum(axis=0).clip(min=1)
    apart = (places - means) * is_given
    covariance = apart.T @ apart / len(apart)
    precision = np.linalg.inv(covariance + np.diag(RIDGE * covariance.diagonal() + 1e-6))
    expected = means + apart - apart @ precision / precision.diagonal()
    rarities = -np.log(layout.shares(table.levels, np.ones(len(table)))[bits[rows]])
    signs = [-_correlations(places, own, is_given) for own in (means, expected)]
    total = sum(map(_standardised, [*signs, _means(rarities, is_given)[:, 0]]))
    low, middle, high = np.quantile(total, [0.25, 0.5, 0.75])
    found[rows] = (total - middle) / max((high - low) / 1.349, 0.1)
    return found


def suspicions(survey: Survey, scored: Floats) -> Iterator[Suspicion]:
    """Name those with a high score, and those who went straight down a grid."""
    lines = {row: said for row, said in _straight_lines(survey) if not scored[row] < LINE_LIMIT}
    for row in sorted({*np.flatnonzero(scored > LIMIT).tolist(), *lines}):
        reason = lines.get(row, ERRATIC)
        yield Suspicion(survey.ids[row], "careless", np.nan_to_num(scored[row]), reason)


def _straight_lines(survey: Survey) -> Iterator[tuple[int, str]]:
    """Yield the rows with one answer throughout a grid. "Never" to a list of symptoms is usual."""
    levels = evidence.own_responses(survey).levels
    runs = (np.split(own, np.flatnonzero(np.diff(own) > 1) + 1) for own in scales(survey))
    for grid in sorted((grid for own in runs for grid in own if len(grid) >= LEAST_ITEMS), key=len):
        questions = [survey.questions[place] for place in grid]
        names = sorted({name for question in questions for name in question.level_names})
        said = np.column_stack(
            [
                np.array([*map(names.index, question.level_names), -1])[levels[:, place].clip(-1)]
                for question, place in zip(questions, grid, strict=True)
            ]
        )
        commonest = np.array([np.bincount(own[own >= 0], minlength=1).argmax() for own in said.T])
        answer, counts = said.max(axis=1), (said >= 0).sum(axis=1)
        is_straight = ((said == answer[:, None]).sum(axis=1) == counts) & (counts >= LEAST_ITEMS)
        is_usual = 3 * (said == commonest).sum(axis=1) > 2 * counts
        span = f"from {brief(questions[0].name)!r} to {brief(questions[-1].name)!r}"
        for row in np.flatnonzero(is_straight & ~is_usual).tolist():
            yield row, f"It gave {names[answer[row]]!r} to all {counts[row]} questions {span}."


def _means(values: Floats, is_given: Bools) -> Floats:
    return np.asarray((values * is_given).sum(1, keepdims=True) / is_given.sum(1, keepdims=True))


def _correlations(first: Floats, second: Floats, is_given: Bools) -> Floats:
    """Correlate each row's answers with something. A straight line has 0."""
    a, b = ((own - _means(own, is_given)) * is_given for own in (first, second))
    return np.asarray((a * b).sum(axis=1) / (np.sqrt((a**2).sum(1) * (b**2).sum(1)) + 1e-9))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))

"""Interviews that match another more than chance allows in this survey.

1. A pair's evidence is its calibrated Jaccard index times the number of questions, plus the log of
   a likelihood ratio in which a rare answer that both gave counts for more. Skips never count.
2. Some people are like many others. So a pair's lead is its evidence less the mean of each
   member's ten best.
3. Nearly every row's best lead is mere chance, so those leads show how far chance goes.
4. A pair beyond that is a copy, unless over a fifth of its answers differ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaccal.hotdeck.holdout import VOTING_TOL
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.names import SimilarityName
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.screening.findings import Suspicion
from jaccal.similarity import answers
from jaccal.similarity.measures import Calibrated, Expected, Initial, Measure
from jaccal.survey.responses import Responses
from jaccal.survey.routing import DonorPolicy

ALTERED = 0.1  # The share of a copy's answers that are taken to have been changed.
NEAREST = 10
LIMIT = 4.0  # In distances from the median of the best leads to their 80th percentile.
ALL_ANCHORS, ANCHORS, POOL = 1500, 500, 2000  # Up to the first, every row is an anchor.
LEAST_ROWS = 3 * NEAREST
EARLIER = " of the earlier table"


@dataclass(frozen=True)
class Matches:
    """Each row's likeliest source or copy."""

    scores: Floats  # NaN for a row that shares no answer with anybody.
    partners: Ints
    is_copy: Bools


def find(table: Responses, persons: Ints, measure: Measure) -> Matches:
    """Compare each row with those of other persons in its neighbourhood."""
    count, everyone = len(table), np.arange(len(table))
    if len(np.unique(persons)) < LEAST_ROWS:
        return Matches(np.full(count, np.nan), everyone, np.zeros(count, bool))
    unclassed, shares = table.levels[:, :0], table.layout.shares(table.levels, np.ones(count))
    plan = Neighbourhoods.make(table, unclassed, DonorPolicy(), POOL)
    blocks = plan.blocks(table, unclassed, everyone)
    near = np.zeros((count, NEAREST), int)
    evidence, ratios = np.zeros((2, count, NEAREST))
    compared = in_parallel(partial(_nearest, table, persons, measure, shares), blocks)
    for (rows, _), nearest in zip(blocks, compared, strict=True):
        near[rows], evidence[rows], ratios[rows] = nearest

    is_known = np.isfinite(evidence)
    if (has_any := is_known.any(axis=1)).sum() < LEAST_ROWS:
        return Matches(np.full(count, np.nan), everyone, np.zeros(count, bool))
    usual = np.where(is_known, evidence, 0).sum(axis=1) / is_known.sum(axis=1).clip(min=1)
    middle, high = np.quantile(usual[has_any], [0.5, 0.8])
    usual = usual.clip(max=middle + LIMIT * (high - middle))  # Or a large group would hide itself.
    leads = evidence - (usual[:, None] + usual[near]) / 2
    best = everyone, leads.argmax(axis=1)
    middle, high = np.quantile(leads[best][has_any], [0.5, 0.8])
    scores = np.where(has_any, (leads[best] - middle) / max(high - middle, 1), np.nan)
    # However it compares, a match that somebody among so many rows would make is no evidence.
    is_copy = (scores > LIMIT) & (ratios[best] > np.log(count))
    theirs = table.levels[near[best]]
    both = (table.levels >= 0) & (theirs >= 0) & table.layout.compared
    is_copy &= (both & (table.levels != theirs)).sum(axis=1) <= 2 * ALTERED * both.sum(axis=1)
    return Matches(scores, near[best], is_copy)


def measure_of(table: Responses, name: SimilarityName) -> Measure:
    """Fit the named similarity."""
    if name != "calibrated":
        return Expected.fit(table) if name == "expected" else Initial()
    anchors = table if len(table) <= ALL_ANCHORS else table.take(slice(ANCHORS))
    return Calibrated.fit(anchors, answers.estimate(anchors), anchors is table, VOTING_TOL)


def suspicions(
    matches: Matches, table: Responses, ids: pl.Series, ages: Ints
) -> Iterator[Suspicion]:
    """Name each member of a group but its first, beside an earlier one that it matches.

    `ages` has each row's place in its file, and is negative for a row of an earlier table.
    """
    rows = np.flatnonzero(matches.is_copy)
    links = coo_array((np.ones(len(rows)), (rows, matches.partners[rows])), (len(table),) * 2)
    groups = connected_components(links, directed=False)[1]
    involved = np.union1d(rows, matches.partners[rows])
    by_group = pl.DataFrame({"row": involved, "group": groups[involved], "age": ages[involved]})
    for (members,) in by_group.sort("age").group_by("group").agg("row").select("row").rows():
        surest = np.nanmax(matches.scores[members])
        for row in (row for row in members[1:] if ages[row] >= 0):
            partner = int(matches.partners[row])
            earlier = [
                members[0],
                *[partner] * bool(groups[partner] == groups[row] and ages[partner] < ages[row]),
            ]
            other = earlier[np.argmax((table.levels[earlier] == table.levels[row]).sum(axis=1))]
            reason = _reason(table.take(np.array([row, other])), ids[other], ages[other] < 0)
            group = f" They are among {len(members):,} alike." if len(members) > 2 else ""
            score = matches.scores[row] if matches.is_copy[row] else surest
            yield Suspicion(ids[row], "copy", score, reason + group, other_id=ids[other])


def _nearest(
    table: Responses, persons: Ints, measure: Measure, shares: Floats, block: tuple[Ints, Ints]
) -> tuple[Ints, Floats, Floats]:
    """Return some rows' best matches in a pool, with their evidence and log-likelihood ratios."""
    rows, pool = block
    own, others = (measure.locate(table.take(part)) for part in block)
    ones = [table.layout.one_hot(side.responses.levels) for side in (own, others)]
    gains = np.log1p((1 - ALTERED) / (ALTERED * shares)) * table.layout.spread(
        table.layout.compared
    )
    shared = own.sets.answered @ others.sets.answered.T
    ratios = (ones[0] * gains) @ ones[1].T + np.float32(np.log(ALTERED)) * shared
    asked = (own.sets.skipped == 0).sum(axis=1, dtype=np.float32)
    evidence = measure.between(own, others) * np.median(asked) + ratios
    evidence[(shared == 0) | (persons[rows, None] == persons[pool])] = -np.inf
    best = np.argpartition(-evidence, NEAREST - 1, axis=1)[:, :NEAREST]
    best.sort(axis=1)
    return pool[best], np.take_along_axis(evidence, best, 1), np.take_along_axis(ratios, best, 1)


def _reason(pair: Responses, other: str, is_earlier: bool) -> str:
    first, second = pair.levels[:, pair.layout.compared]
    both = (first >= 0) & (second >= 0)
    proven = np.floor(100 * answers.estimate(pair).lower[0, 1] + 1e-3)
    return (
        f"It matches {other}{EARLIER if is_earlier else ''} on "
        f"{(first == second)[both].sum()} of the {both.sum()} questions that both answered. "
        f"Whatever their gaps hide, their Jaccard index is at least {proven:.0f}%."
    )

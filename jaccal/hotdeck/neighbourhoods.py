"""Neighbourhoods: groups of similar respondents, each with a pool of donors of bounded size.

They make the search for donors linear in the table's size. A row finds its neighbourhood from its
own answers alone, so a new row meets the same donors in whatever batch it comes.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from jaccal.hotdeck.fallback import FallbackDonors
from jaccal.runtime.arrays import Floats, Ints, chunks
from jaccal.runtime.threads import in_parallel, one_blas_thread
from jaccal.similarity.gaussian import GaussianModel
from jaccal.survey.responses import GAP, Responses, is_open
from jaccal.survey.routing import DonorPolicy

BLOCK_ROWS = 1250  # The most recipients that are filled together.
AXES, PLACING_STEPS, PLACING_ROWS = 24, 3, 5000
CANDIDATES_PER_DONOR = 4
RESIDENTS = 200  # Rows are in a shuffled order, so the first of a neighbourhood are a fair sample.
ANY_CLASS = -1


@dataclass(frozen=True)
class Shape:
    """The recipients and the donors of one neighbourhood, as shares of the largest pool."""

    recipients: float
    donors: float


WIDE = Shape(0.25, 1)  # A pool reaches well past its neighbourhood, for those at the edge.


@dataclass(frozen=True)
class Neighbourhoods:
    """Neighbourhoods belong to territories: a large class, or several small ones together."""

    size: int  # Of the largest pool, before its fallback is added.
    model: GaussianModel | None  # None where the whole table is one pool.
    classes: Ints  # The classes seen, by class and class question.
    territory_of_class: Ints
    territories: Ints  # By neighbourhood. ANY_CLASS serves rows of an unknown or a new class.
    centres: Floats
    pool_ends: Ints
    pools: Ints  # All pools, end to end.
    block_rows: int  # The most recipients that are filled together.

    @classmethod
    def make(
        cls,
        responses: Responses,
        classes: Ints,
        policy: DonorPolicy,
        size: int,
        shape: Shape = WIDE,
    ) -> "Neighbourhoods":
        """Split a table so that no pool has many more than `size` donors."""
        n, block_rows = len(responses), min(BLOCK_ROWS, max(size // 3, 1))
        if n <= size:
            none, one = np.arange(0), np.array([ANY_CLASS])
            whole = one, np.zeros((1, 0)), np.array([n]), np.arange(n)
            return cls(size, None, classes[:0], none, *whole, block_rows)
        sample = responses.take(slice(PLACING_ROWS))
        model = GaussianModel.of(sample, np.ones(len(sample), np.float32), AXES, PLACING_STEPS)
        points = _coordinates(model, responses)
        seen, class_of, counts = np.unique(classes, axis=0, return_inverse=True, return_counts=True)
        most = int(size * shape.recipients)
        block_rows = max(block_rows, most)
        territory_of_class = np.where(is_open(seen).any(axis=1), ANY_CLASS, _packed(counts, most))
        territory_of_row = territory_of_class[class_of]
        fallback = FallbackDonors(responses, classes, policy, size)
        # Those of no known class are few, so their neighbourhoods may be wide.
        strays = max(int(np.sum(territory_of_row == ANY_CLASS)), 1) / n

        territories, centres, pools = [], [], []
        for territory in np.unique([*territory_of_class, *[ANY_CLASS] * bool(policy.classes)]):
            anywhere = territory == ANY_CLASS
            rows: Ints = np.flatnonzero(anywhere | (territory_of_row == territory))
            groups, donors = [rows], size
            if len(rows) > size:
                groups = _split(points, rows, int(most / strays) if anywhere else most)
                if len(groups[0]) <= most:
                    donors = int(shape.donors * size)
            middles = np.array([points[group].mean(axis=0) for group in groups])
            is_served = ~is_open(seen).any(axis=1) if anywhere else territory_of_class == territory
            for pool in in_parallel(partial(_pool, points, groups, middles, donors), middles):
                pools.append(fallback.added_to(pool, seen[is_served]).astype(np.int32))
            territories += [territory] * len(groups)
            centres.append(middles)
        ends = np.cumsum([len(pool) for pool in pools])
        by_neighbourhood = np.array(territories), np.vstack(centres), ends, np.concatenate(pools)
        return cls(size, model, seen, territory_of_class, *by_neighbourhood, block_rows)

    def pool(self, neighbourhood: int) -> Ints:
        """Return a neighbourhood's donors."""
        start = self.pool_ends[neighbourhood - 1] if neighbourhood else 0
        return self.pools[start : self.pool_ends[neighbourhood]]

    def blocks(
        self, responses: Responses, classes: Ints, rows: Ints, groups: Ints | None = None
    ) -> list[tuple[Ints, Ints]]:
        """Divide some rows into blocks, each given as its recipients and its pool.

        Rows with the same number in `groups` go together, where the first of them would.
        """
        if not len(rows):
            return []
        keys = rows if groups is None else groups[rows]
        _, firsts, group_of = np.unique(keys, return_index=True, return_inverse=True)
        leaders, theirs = firsts[group_of], classes[rows]
        theirs[leaders[(theirs != theirs[leaders]).any(axis=1)]] = GAP
        with one_blas_thread():
            homes = self._place(responses.take(rows), theirs)[leaders]
        order, blocks = np.lexsort((leaders, homes)), []
        distinct, starts = np.unique(homes[order], return_index=True)
        for home, members in zip(distinct, np.split(order, starts[1:]), strict=True):
            parts = np.array_split(leaders[members], -(-len(members) // self.block_rows))
            cuts = np.unique(np.searchsorted(leaders[members], [part[0] for part in parts]))
            blocks += [(part, self.pool(home)) for part in np.split(rows[members], cuts[1:])]
        return blocks

    def _place(self, responses: Responses, classes: Ints) -> Ints:
        """Return each row's neighbourhood: the nearest in the territory of its class."""
        homes = np.zeros(len(responses), np.int64)
        if self.model is None:
            return homes
        points = _coordinates(self.model, responses)
        known = dict(zip(map(tuple, self.classes), self.territory_of_class, strict=True))
        kinds, kind_of = np.unique(classes, axis=0, return_inverse=True)
        territory_of_row = np.array([known.get(tuple(kind), ANY_CLASS) for kind in kinds])[kind_of]
        for territory in np.unique(territory_of_row):
            rows = np.flatnonzero(territory_of_row == territory)
            own = np.flatnonzero(self.territories == territory)
            centres = self.centres[own]
            for part in chunks(len(rows), 2048):
                pull = points[rows[part]] @ centres.T - (centres**2).sum(axis=1) / 2
                homes[rows[part]] = own[pull.argmax(axis=1)]
        return homes


def _coordinates(model: GaussianModel, responses: Responses) -> Floats:
    parts = (responses.levels[rows] for rows in chunks(len(responses), 2048))
    return np.vstack(list(in_parallel(model.coordinates, parts)))


def _packed(counts: Ints, most: int) -> Ints:
    """Put consecutive classes in one territory for as long as their rows fit in `most`."""
    numbers, number, held = np.empty(len(counts), np.int64), 0, 0
    for index, count in enumerate(counts):
        if held and held + count > most:
            number, held = number + 1, 0
        numbers[index], held = number, held + count
    return numbers


def _split(points: Floats, rows: Ints, most: int) -> list[Ints]:
    """Halve rows across their widest direction, down to even groups of at most `most`."""
    groups = -(-len(rows) // most)
    if groups <= 1 or not points.shape[1]:
        return [rows]
    centred = points[rows] - points[rows].mean(axis=0)
    widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    ordered = rows[np.argsort(centred @ widest, kind="stable")]
    cut = len(rows) * (groups // 2) // groups
    return _split(points, ordered[:cut], most) + _split(points, ordered[cut:], most)


def _pool(points: Floats, groups: list[Ints], middles: Floats, size: int, middle: Floats) -> Ints:
    """Return the rows nearest to a neighbourhood, looking only in the groups around it.

    Nearness is to any of a few residents. The centre alone would leave its outskirts unserved.
    """
    enough = -(-CANDIDATES_PER_DONOR * size // len(groups[0]))
    around = np.argsort(cdist(middles, middle[None], "sqeuclidean")[:, 0], kind="stable")[:enough]
    candidates = np.sort(np.concatenate([groups[index] for index in around]))
    near = points[candidates]
    residents = near[cdist(near, middles[around], "sqeuclidean").argmin(axis=1) == 0][:RESIDENTS]
    distances = cdist(near, np.vstack([middle, residents]), "sqeuclidean").min(axis=1)
    return candidates[np.argsort(distances, kind="stable")[:size]]

"""Fill one block's gaps, a question at a time: choose a valid level, then a donor who gave it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jaccal.arrays import Bools, Floats, Ints, chunks
from jaccal.donors import draws, eligibility
from jaccal.donors.block import BARRED, Ballot, Block, Request
from jaccal.donors.eligibility import DonorPolicy
from jaccal.donors.fills import NOBODY, Evidence, Fills, Status
from jaccal.donors.rules import Rules
from jaccal.similarity.estimate import ratio
from jaccal.similarity.responses import GAP, GATED, NOT_APPLICABLE, is_open

Choice = Literal["best", "balanced", "independent"]

NEIGHBOURS_SHOWN = 5
JITTER = 0.1  # Where a level holds several values, a draw takes any donor this near to the nearest.
PENDING = -1


@dataclass(frozen=True)
class Terms:
    """How to fill. It is the same for every block."""

    rules: Rules
    policy: DonorPolicy
    fillable: Bools  # By question.
    mixed: Bools  # By bit: whether a level holds several values, as a band does.
    choice: Choice
    fill_blank_respondents: bool
    keep_evidence: bool


@dataclass(frozen=True)
class Cast:
    """What the filler must know of a block's rows, beyond what methods see."""

    given: Ints  # The recipients' levels as given: also strays, and levels new to the fit.
    classes: Ints  # By recipient and class question.
    weights: Floats  # By recipient.
    donor_classes: Ints
    allowance: Ints | None  # How often each donor may give in this block, if there is a cap.


@dataclass(frozen=True)
class _Options:
    """The recipients of one question who have a way to be filled."""

    rows: Ints
    eligible: Bools  # By row (or one for all) and donor.
    supply: Floats  # By row and level: the weight of eligible donors, and 0 if a rule forbids it.
    statuses: Ints


class Filler:
    """Holds a block's state as it is filled. Use it once."""

    def __init__(
        self,
        block: Block,
        cast: Cast,
        terms: Terms,
        poll: Callable[[Request], Ballot],
        random: np.random.Generator,
    ) -> None:
        self._block, self._cast, self._terms = block, cast, terms
        self._poll, self._random, self._layout = poll, random, block.donors.layout
        self._given, self._classes = cast.given.copy(), cast.classes.copy()
        self._levels = terms.rules.route(cast.given)
        self._known = block.recipients.levels.copy()  # What predictions may rest on.
        self._gaps = is_open(self._levels)
        self._statuses = np.full(self._gaps.shape, PENDING, np.int8)
        self._donors = np.full(self._gaps.shape, NOBODY, np.int32)
        self._probabilities = np.full(self._gaps.shape, np.nan, np.float32)
        self._blank = ((cast.given >= 0) & self._layout.compared).sum(axis=1) == 0
        self._links = {member: list(group) for group in terms.rules.linked for member in group}
        self._uses: dict[int, Ints] = {}
        self.evidence: list[Evidence] = []

    def fill(self) -> Fills:
        """Deduce what follow-ups settle; then fill classes and gates before what rests on them."""
        rules = self._terms.rules
        if not self._terms.fill_blank_respondents:
            self._statuses[self._blank] = Status.BLANK_RESPONDENT
        self._statuses[:, ~self._terms.fillable] = Status.NOT_IMPUTED
        while sum(self._deduce(gate) for gate in rules.gates):
            pass
        first = [q for key in self._terms.policy.classes for q in (*rules.ancestors(key), key)]
        for question in dict.fromkeys([*first, *rules.gates, *rules.order]):
            options = self._options(question)
            if len(options.rows):
                self._impute(question, options)
        self._statuses[(self._levels == GATED) & (self._statuses == PENDING)] = Status.GATE_UNKNOWN
        self._statuses[self._levels == NOT_APPLICABLE] = Status.NOT_APPLICABLE
        at = np.nonzero(self._gaps)
        rows, questions = at[0].astype(np.int32), at[1].astype(np.int16)
        return Fills(rows, questions, self._statuses[at], self._donors[at], self._probabilities[at])

    def _waiting(self, question: int) -> Ints:
        gaps = self._levels[:, question] == GAP
        return np.flatnonzero(gaps & (self._statuses[:, question] == PENDING))

    def _deduce(self, gate: int) -> int:
        """Fill a gate that only one answer would open. Classes and caps do not bind a deduction."""
        rows, width = self._waiting(gate), self._layout.widths[gate]
        offered = self._block.donors.levels[:, gate]
        allowed = self._terms.rules.routable(gate, self._levels[rows], width)
        levels = allowed.argmax(axis=1)
        permitted = self._terms.rules.permitted(gate, self._given[rows], width)
        settled = (allowed.sum(axis=1) == 1) & (allowed & permitted).any(axis=1)
        settled &= np.isin(levels, offered) & ~self._terms.mixed[self._layout.bits(gate)][levels]
        # With one level in all, it takes an answered follow-up to make a deduction of it.
        settled &= self._terms.rules.is_followed(gate, self._levels[rows])
        rows, levels = rows[settled], levels[settled]
        if len(rows):
            donors = _nearest(self._block.similarity[rows], offered, levels)
            self._record(gate, rows, donors, Status.DEDUCED, 1.0)
            self._known[rows, gate] = levels
        return len(rows)

    def _options(self, question: int) -> _Options:
        """Find each waiting recipient's donors and levels, and close the gaps that have none."""
        rows, policy, rules = self._waiting(question), self._terms.policy, self._terms.rules
        donors, width = self._block.donors.levels, self._layout.widths[question]
        eligible, widened = eligibility.in_class(
            donors[:, question] >= 0, self._classes[rows], self._cast.donor_classes, policy
        )
        in_class = np.broadcast_to(eligible.sum(axis=1), len(rows))
        if group := self._links.get(question):
            theirs, filled = self._levels[rows][:, group], self._filled_in_link(rows, group)
            eligible = eligibility.fit_for_link(eligible, theirs, donors[:, group], filled)
        supply = np.broadcast_to(eligible @ self._block.offers(question), (len(rows), width))
        offered = supply.sum(axis=1) > 0
        supply = supply * rules.routable(question, self._levels[rows], width)
        supply *= rules.permitted(question, self._given[rows], width)
        verdicts: list[tuple[Bools, Status]] = [
            (~offered, Status.NO_DONOR),
            (in_class < policy.min_donors, Status.TOO_FEW_DONORS),
            (supply.sum(axis=1) == 0, Status.NO_VALID_VALUE),
            (widened, Status.WIDER_CLASS),
            (self._blank[rows], Status.NO_EVIDENCE),
        ]
        statuses = np.select(
            [rule for rule, _ in verdicts], [status for _, status in verdicts], Status.IMPUTED
        )
        able = statuses <= Status.WIDER_CLASS
        self._statuses[rows[~able], question] = statuses[~able]
        eligible = eligible[able] if len(eligible) == len(rows) else eligible
        return _Options(rows[able], eligible, supply[able], statuses[able])

    def _impute(self, question: int, options: _Options) -> None:
        rows, known = options.rows, self._known[options.rows]
        ballot = self._poll(Request(question, rows, known, BARRED * ~options.eligible))
        # With no opinion, or nothing to base one on, the shares among the eligible donors stand.
        chances = ballot.probabilities * (options.supply > 0)
        informed: Any = chances.any(axis=1) & ((known >= 0) & self._layout.compared).any(axis=1)
        chances = np.where(informed[:, None], chances, options.supply)
        chances /= chances.sum(axis=1, keepdims=True)
        if self._terms.keep_evidence:
            self.evidence.append(_evidence(self._block, question, rows, chances, ballot))

        levels = self._choose(chances, rows)
        closeness, offered = ballot.closeness, self._block.donors.levels[:, question]
        if self._terms.choice != "best" and self._terms.mixed[self._layout.bits(question)].any():
            luck = self._random.random(closeness.shape, np.float32) ** (1 / self._block.weights)
            closeness = closeness + JITTER * luck
        if self._cast.allowance is None:
            donors = _nearest(closeness, offered, levels)
        else:
            donors = self._ration(question, rows, closeness, chances, levels)
        served = donors != NOBODY
        self._statuses[rows[~served], question] = Status.DONORS_USED_UP
        rows, donors = rows[served], donors[served]
        self._record(
            question, rows, donors, options.statuses[served], chances[served, offered[donors]]
        )
        if group := self._links.get(question):
            # The latest donor matches the levels filled before, and so gives their values too.
            at = rows[:, None], group
            shared = self._filled_in_link(rows, group)
            self._donors[at] = np.where(shared, donors[:, None], self._donors[at])
        if self._terms.choice != "best":
            self._known[rows, question] = offered[donors]

    def _choose(self, chances: Floats, rows: Ints) -> Ints:
        if self._terms.choice == "independent":
            return draws.independent(chances, self._random)
        if self._terms.choice == "balanced":
            return draws.balanced(chances, self._cast.weights[rows], self._random)
        return np.asarray(chances.argmax(axis=1))

    def _ration(
        self, question: int, rows: Ints, closeness: Floats, chances: Floats, levels: Ints
    ) -> Ints:
        """Serve recipients in turn from the donors under the cap, at another level if need be."""
        assert self._cast.allowance is not None
        group = self._links.get(question, [question])
        left = self._uses.setdefault(group[0], self._cast.allowance.copy())
        offered, donors = self._block.donors.levels[:, question], np.full(len(rows), NOBODY)
        held = np.where(self._filled_in_link(rows, group), self._donors[rows][:, group], NOBODY)
        for place, (level, earlier) in enumerate(zip(levels, held.max(axis=1), strict=True)):
            free = (left > 0) | (np.arange(len(left)) == earlier)
            free &= (closeness[place] > BARRED / 2) & (chances[place, offered.clip(0)] > 0)
            if not free.any():
                continue
            rest = chances[place] * (np.bincount(offered[free], minlength=chances.shape[1]) > 0)
            taken = level if rest[level] else self._choose(rest[None], rows[[place]])[0]
            donors[place] = np.where(free & (offered == taken), closeness[place], BARRED).argmax()
            left[donors[place]] -= 1
            if earlier != NOBODY:
                left[earlier] += 1
        return donors

    def _filled_in_link(self, rows: Ints, group: list[int]) -> Bools:
        at = rows[:, None], group
        return np.asarray((self._donors[at] != NOBODY) & (self._statuses[at] != Status.DEDUCED))

    def _record(
        self, question: int, rows: Ints, donors: Ints, status: Ints | Status, chance: Floats | float
    ) -> None:
        at = rows, question
        self._statuses[at], self._donors[at], self._probabilities[at] = status, donors, chance
        self._given[at] = self._levels[at] = self._block.donors.levels[donors, question]
        if question in self._terms.rules.gates:
            self._levels[rows] = self._terms.rules.route(self._levels[rows], question)
        if question in self._terms.policy.classes:
            key = self._terms.policy.classes.index(question)
            self._classes[rows, key] = self._cast.donor_classes[donors, key]


def _nearest(closeness: Floats, offered: Ints, levels: Ints) -> Ints:
    """Return each row's closest donor among those who gave the row's level."""
    donors = np.empty(len(levels), np.int64)
    for level in np.unique(levels):
        rows = np.flatnonzero(levels == level)
        donors[rows] = (closeness[rows] + BARRED * (offered != level)).argmax(axis=1)
    return donors


def _evidence(block: Block, question: int, rows: Ints, chances: Floats, ballot: Ballot) -> Evidence:
    neighbours = np.empty((len(rows), NEIGHBOURS_SHOWN), np.int32)
    for part in chunks(len(rows), 32):
        rest = ballot.closeness[part].copy()
        for place in range(NEIGHBOURS_SHOWN):
            best = np.arange(len(rest)), rest.argmax(axis=1)
            neighbours[part, place] = np.where(rest[best] > BARRED / 2, best[1], NOBODY)
            rest[best] = BARRED
    at = rows[:, None], neighbours
    shared, union = block.counts
    parts = np.reshape(ballot.parts, (len(ballot.parts), *chances.shape)).swapaxes(0, 1)
    initial = ratio(shared[at], union[at])
    return Evidence(
        question, rows, chances, parts, neighbours, block.overlap[at], initial, block.similarity[at]
    )

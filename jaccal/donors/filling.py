"""Fill one block's gaps, a question at a time: choose a valid level, then a donor who gave it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from jaccal.donors import amounts, draws, eligibility, evidence
from jaccal.donors.amounts import Outlook
from jaccal.donors.block import BARRED, Block, Prediction, Request
from jaccal.donors.eligibility import DonorPolicy
from jaccal.donors.evidence import Evidence
from jaccal.donors.methods.method import Method
from jaccal.donors.rules import Rules
from jaccal.donors.status import NOBODY, PENDING, Status
from jaccal.similarity.responses import GAP, GATED, NOT_APPLICABLE, Responses, is_open
from jaccal.system.arrays import Bools, Floats, Ints

Choice = Literal["best", "balanced", "independent"]


@dataclass(frozen=True)
class FillRules:
    """How to fill. It is the same for every block."""

    rules: Rules
    policy: DonorPolicy
    fillable: Bools  # By question.
    mixed: Bools  # By bit: whether a level holds several values, as a band does.
    choice: Choice
    keep_evidence: bool


@dataclass(frozen=True)
class RowFacts:
    """What must be known of a block's rows, beyond what methods see."""

    given: Ints  # The recipients' levels as given: also strays, and levels new to the fit.
    blank: Bools  # Whether each answered nothing.
    left: Ints  # The status of all a row's gaps, if it is not to be filled; else PENDING.
    classes: Ints  # By recipient and class question.
    weights: Floats  # By recipient.
    donor_classes: Ints
    allowance: Ints | None  # Under a cap: the uses left in this block, by donor and question.


@dataclass(frozen=True)
class Outcome:
    """What became of a block's gaps. Arrays are by recipient and question."""

    gaps: Bools
    statuses: Ints
    donors: Ints
    probabilities: Floats  # Of the level filled in; NaN where the gap stays.
    evidence: list[Evidence]


def fill_gaps(
    block: Block, facts: RowFacts, how: FillRules, method: Method, random: np.random.Generator
) -> Outcome:
    """Fill a block."""
    return _State(block, facts, how, method, random).fill()


@dataclass(frozen=True)
class _Options:
    """The recipients of one question who have a way to be filled."""

    rows: Ints
    eligible: Bools  # By row (or one for all) and donor.
    supply: Floats  # By row and level: the weight of eligible donors, and 0 if a rule forbids it.
    statuses: Ints


class _State:
    """Holds a block's state as it is filled. Use it once."""

    def __init__(
        self,
        block: Block,
        facts: RowFacts,
        how: FillRules,
        method: Method,
        random: np.random.Generator,
    ) -> None:
        self._block, self._facts, self._how = block, facts, how
        self._random, self._layout = random, block.donors.layout
        if how.choice == "best":
            known, self._predict = block.recipients, method.predictor(block)
        else:
            known, self._predict = method.sampler(block, self._choose)
        self._given, self._classes = facts.given.copy(), facts.classes.copy()
        self._levels = how.rules.route(facts.given)
        self._known = known.copy()  # What predictions may rest on.
        self._answers = block.recipients.copy()  # The same, without any draws.
        self._gaps = is_open(how.rules.declared.route(facts.given))
        self._statuses = np.full(self._gaps.shape, PENDING, np.int8)
        self._donors = np.full(self._gaps.shape, NOBODY, np.int32)
        self._probabilities = np.full(self._gaps.shape, np.nan, np.float32)
        self._links = {member: list(group) for group in how.rules.linked for member in group}
        self._uses: dict[int, Ints] = {}
        self._evidence: list[Evidence] = []

    def fill(self) -> Outcome:
        """Deduce what follow-ups settle; then fill classes and filters before the rest."""
        rules = self._how.rules
        self._statuses[:] = self._facts.left[:, None]
        self._statuses[:, ~self._how.fillable] = Status.NOT_IMPUTED
        while sum(self._deduce(filter_question) for filter_question in rules.filters):
            pass
        first = [q for key in self._how.policy.classes for q in (*rules.ancestors(key), key)]
        for question in dict.fromkeys([*first, *rules.filters, *rules.order]):
            options = self._options(question)
            if len(options.rows):
                self._impute(question, options)
        self._statuses[(self._levels == GATED) & (self._statuses == PENDING)] = Status.GATE_UNKNOWN
        self._statuses[self._levels == NOT_APPLICABLE] = Status.LIKELY_SKIPPED
        self._statuses[rules.declared.route(self._given) == NOT_APPLICABLE] = Status.NOT_APPLICABLE
        return Outcome(
            self._gaps, self._statuses, self._donors, self._probabilities, self._evidence
        )

    def _waiting(self, question: int) -> Ints:
        gaps = self._levels[:, question] == GAP
        return np.flatnonzero(gaps & (self._statuses[:, question] == PENDING))

    def _deduce(self, filter_question: int) -> int:
        """Fill a filter that only one answer would open. Classes and caps do not bind that."""
        rows, width = self._waiting(filter_question), self._layout.widths[filter_question]
        offered = self._block.donors.levels[:, filter_question]
        allowed = self._how.rules.routable(filter_question, self._levels[rows], width)
        levels = allowed.argmax(axis=1)
        permitted = self._how.rules.permitted(filter_question, self._given[rows], width)
        settled = (allowed.sum(axis=1) == 1) & (allowed & permitted).any(axis=1)
        settled &= (
            np.isin(levels, offered) & ~self._how.mixed[self._layout.bits(filter_question)][levels]
        )
        # With one level in all, it takes an answered follow-up to make a deduction of it.
        settled &= self._how.rules.is_followed(filter_question, self._levels[rows])
        rows, levels = rows[settled], levels[settled]
        if len(rows):
            donors = _nearest(self._block.similarity[rows], offered, levels)
            self._record(filter_question, rows, donors, Status.DEDUCED, 1.0)
            self._learn(filter_question, rows, donors, self._known, self._answers)
        return len(rows)

    def _options(self, question: int) -> _Options:
        """Find each waiting recipient's donors and levels, and close the gaps that have none."""
        rows, policy, rules = self._waiting(question), self._how.policy, self._how.rules
        donors, width = self._block.donors.levels, self._layout.widths[question]
        eligible, widened = eligibility.in_class(
            donors[:, question] >= 0, self._classes[rows], self._facts.donor_classes, policy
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
            (self._facts.blank[rows], Status.NO_EVIDENCE),
        ]
        statuses = np.select(
            [rule for rule, _ in verdicts], [status for _, status in verdicts], Status.IMPUTED
        )
        able = statuses <= Status.WIDER_CLASS
        self._statuses[rows[~able], question] = statuses[~able]
        eligible = eligible[able] if len(eligible) == len(rows) else eligible
        return _Options(rows[able], eligible, supply[able], statuses[able])

    def _impute(self, question: int, options: _Options) -> None:
        rows, is_drawn = options.rows, self._how.choice != "best"
        found = self._weigh(question, options, self._known)
        # A draw must fit the row's other draws, but those are no reason to be surer of it.
        stated = self._weigh(question, options, self._answers) if is_drawn else found
        chances, closeness = found.probabilities, found.closeness
        levels, offered = self._choose(chances, rows), self._block.donors.levels[:, question]
        if is_drawn and self._how.mixed[self._layout.bits(question)].any():
            luck = self._random.random(closeness.shape, np.float32) ** (1 / self._block.weights)
            closeness = closeness + self._block.constants.jitter * luck
        if found.outlook:
            levels, closeness = self._aim(question, rows, found.outlook, chances, levels, closeness)
        if self._how.keep_evidence:
            if found.outlook:
                other_band = amounts.FAR * (offered != levels[:, None])
                stated = replace(stated, closeness=closeness - other_band)
            self._evidence.append(evidence.gather(self._block, question, rows, stated))
        if self._facts.allowance is None:
            donors = _nearest(closeness, offered, levels)
        else:
            donors = self._ration(question, rows, closeness, chances, levels)
        served = donors != NOBODY
        self._statuses[rows[~served], question] = Status.DONORS_USED_UP
        rows, donors = rows[served], donors[served]
        chance, given_draws = (p.probabilities[served, offered[donors]] for p in (stated, found))
        chance = np.where(chance > 0, chance, given_draws)  # A small vote may not foresee a draw.
        self._record(question, rows, donors, options.statuses[served], chance)
        if group := self._links.get(question):
            # The latest donor matches the levels filled before, and so gives their values too.
            at = rows[:, None], group
            shared = self._filled_in_link(rows, group)
            self._donors[at] = np.where(shared, donors[:, None], self._donors[at])
        if is_drawn:
            self._learn(question, rows, donors, self._known)

    def _weigh(self, question: int, options: _Options, known: Responses) -> Prediction:
        """Ask the method, and keep to the levels and numbers that each row may have."""
        rows, known = options.rows, known.take(options.rows)
        found = self._predict(Request(question, rows, known, BARRED * ~options.eligible))
        # With no opinion, or nothing to base one on, the shares among the eligible donors stand.
        chances = found.probabilities * (options.supply > 0)
        informed = ((known.levels >= 0) & self._layout.compared).any(axis=1, keepdims=True)
        foreseen = chances.any(axis=1, keepdims=True)
        chances = np.where(informed & foreseen, chances, options.supply)
        chances /= chances.sum(axis=1, keepdims=True)
        if question not in self._layout.numbers:
            return replace(found, probabilities=chances)
        bands = self._block.bands(question, chances)
        outlook = found.outlook.within(chances > 0, bands) if found.outlook else bands
        chances = np.where(foreseen, chances, outlook.by_level(chances.shape[1]))
        return replace(found, probabilities=chances, outlook=outlook)

    def _aim(
        self,
        question: int,
        rows: Ints,
        outlook: Outlook,
        chances: Floats,
        levels: Ints,
        closeness: Floats,
    ) -> tuple[Ints, Floats]:
        """Rank donors by how near their number is to the expected one, or to a drawn one."""
        numbers, offered = self._block.donors.amounts_of(question), self._block.donors.levels
        assert numbers is not None
        if self._how.choice != "best":
            drawn = self._choose(outlook.at(levels).chances, rows)
            wanted = outlook.amounts[np.arange(len(rows)), drawn]
            window = self._block.constants.window * outlook.deviation
            return levels, amounts.preference(closeness, numbers, wanted, window)
        ranks = amounts.preference(closeness, numbers, outlook.expected, np.zeros(len(rows)))
        valid = (chances[:, offered[:, question].clip(0)] > 0) & np.isfinite(numbers)
        nearest = offered[(ranks + BARRED * ~valid).argmax(axis=1), question]
        return np.where(outlook.is_number, nearest, levels), ranks

    def _learn(self, question: int, rows: Ints, donors: Ints, *tables: Responses) -> None:
        """Let later predictions rest on these fills."""
        given = self._block.donors.take(donors)
        for table in tables:
            table.put(rows, question, given.levels[:, question], given.amounts_of(question))

    def _choose(self, chances: Floats, rows: Ints) -> Ints:
        if self._how.choice == "independent":
            return draws.independent(chances, self._random)
        if self._how.choice == "balanced":
            return draws.balanced(chances, self._facts.weights[rows], self._random)
        return np.asarray(chances.argmax(axis=1))

    def _ration(
        self, question: int, rows: Ints, closeness: Floats, chances: Floats, levels: Ints
    ) -> Ints:
        """Serve recipients in turn from the donors under the cap, at another level if need be."""
        assert self._facts.allowance is not None
        group = self._links.get(question, [question])
        left = self._uses.setdefault(group[0], self._facts.allowance[:, group[0]].copy())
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
        if question in self._how.rules.filters:
            self._levels[rows] = self._how.rules.route(self._levels[rows], question)
        if question in self._how.policy.classes:
            key = self._how.policy.classes.index(question)
            self._classes[rows, key] = self._facts.donor_classes[donors, key]


def _nearest(closeness: Floats, offered: Ints, levels: Ints) -> Ints:
    """Return each row's closest donor among those who gave the row's level."""
    donors = np.empty(len(levels), np.int64)
    for level in np.unique(levels):
        rows = np.flatnonzero(levels == level)
        donors[rows] = (closeness[rows] + BARRED * (offered != level)).argmax(axis=1)
    return donors

"""One block's state as it is filled, and what it starts from."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jaccal.constraints.deduction import Deduced
from jaccal.constraints.edits import Edits, Values
from jaccal.constraints.rows import Offers
from jaccal.hotdeck.block import Block
from jaccal.hotdeck.evidence import Evidence
from jaccal.hotdeck.shifts import Shift
from jaccal.models.proportions import Proportion
from jaccal.runtime.arrays import Bools, Floats, Ints, nearest
from jaccal.statuses import NOBODY, PENDING, Status
from jaccal.survey.responses import GAP, GATED, NOT_APPLICABLE, Responses
from jaccal.survey.routing import DonorPolicy

Sampling = Literal["best", "balanced", "independent"]
ZERO = 'The codebook has blank = "zero" for it.'


@dataclass(frozen=True)
class FillRules:
    """How to fill. It is the same for every block."""

    edits: Edits
    policy: DonorPolicy
    mixed: Bools  # By bit: whether a level holds several values, as a band does.
    choice: Sampling
    keep_evidence: bool
    proportions: dict[int, tuple[Proportion, ...]]
    names: tuple[str, ...]
    shifts: dict[int, Shift]


@dataclass(frozen=True)
class RowFacts:
    """What must be known of a block's rows, beyond what methods see."""

    given: Ints  # The recipients' levels as given: also strays, and levels new to the fit.
    blank: Bools  # Whether each answered nothing.
    flagged: Bools  # By recipient and question: the blanks that are to have a status,
    presets: Ints  # and that status if it needs no donor, or else PENDING.
    classes: Ints  # By recipient and class question.
    weights: Floats  # By recipient.
    persons: Ints  # By recipient. In a panel, several rows are one person's.
    values: Values  # The recipients' answers, as edits see them.
    carried: Values  # What each person is known to have for each constant,
    carried_as: dict[int, Ints]  # and the status of a gap that takes it.
    donor_values: Values
    donor_classes: Ints
    allowance: Ints | None  # Under a cap: the uses left in this block, by donor and question.


@dataclass(frozen=True)
class Outcome:
    """What became of a block's gaps. Arrays are by recipient and question."""

    gaps: Bools
    statuses: Ints
    donors: Ints
    probabilities: Floats  # Of the level filled in; NaN where there is none to state.
    # For each question with fills that are no donor's own answer: their texts and their rules.
    computed: dict[int, Any]
    evidence: list[Evidence]


class FillState:
    """Records each fill, and keeps all that follows from it up to date."""

    def __init__(self, block: Block, facts: RowFacts, how: FillRules, known: Responses) -> None:
        self.block, self.facts, self.how = block, facts, how
        self.known = known.copy()  # What predictions may rest on.
        self.answers = block.recipients.copy()  # The same, without any draws.
        self.classes, shape = facts.classes.copy(), facts.given.shape
        self.links = {member: list(group) for group in how.edits.rules.linked for member in group}
        self._uses: dict[int, Ints] = {}
        self._offers: dict[int, Offers] = {}
        self.outcome = Outcome(
            facts.flagged,
            facts.presets.astype(np.int8),
            np.full(shape, NOBODY, np.int32),
            np.full(shape, np.nan, np.float32),
            {},
            [],
        )
        pending = facts.presets == PENDING
        self.start = how.edits.rows(facts.given, facts.values, pending, facts.carried)
        self.rows, self._first_known = self.start.take(np.arange(shape[0])), known
        self._pinned_as = {question: own.copy() for question, own in facts.carried_as.items()}

    def waiting(self, question: int) -> Ints:
        """Return the rows in which a question applies, and is still to be filled."""
        gaps = self.rows.levels[:, question] == GAP
        return np.flatnonzero(gaps & (self.outcome.statuses[:, question] == PENDING))

    def once_each(self, question: int, rows: Ints) -> Bools:
        """Return which rows stand for their person: all do, unless the question is a constant."""
        if question not in self.how.edits.constants:
            return np.ones(len(rows), bool)
        _, firsts = np.unique(self.facts.persons[rows], return_index=True)
        is_pinned = ~np.isnan(self.rows.pins[rows, question])
        return np.asarray(np.isin(np.arange(len(rows)), firsts) | is_pinned)

    def offers(self, question: int) -> Offers:
        """Return the donors' distinct answers."""
        if question not in self._offers:
            levels, values = self.block.donors.levels[:, question], self.facts.donor_values
            self._offers[question] = Offers.of(levels, values.get(question))
        return self._offers[question]

    def uses_left(self, question: int) -> Ints:
        """Return how often each donor may still give to a question, or to its linked group."""
        assert self.facts.allowance is not None
        first = self.links.get(question, [question])[0]
        return self._uses.setdefault(first, self.facts.allowance[:, first].copy())

    def filled_in_link(self, rows: Ints, group: list[int]) -> Bools:
        """Return which of a linked group's cells were filled from a donor."""
        at, outcome = (rows[:, None], group), self.outcome
        return np.asarray((outcome.donors[at] != NOBODY) & (outcome.statuses[at] != Status.DEDUCED))

    def linked_donors(self, question: int, rows: Ints) -> Ints:
        """Return each row's donor for a question's linked group so far, or NOBODY."""
        group = self.links.get(question, [question])
        donors = self.outcome.donors[rows][:, group]
        return np.asarray(np.where(self.filled_in_link(rows, group), donors, NOBODY).max(axis=1))

    def give(
        self, question: int, rows: Ints, donors: Ints, status: Ints | Status, chance: Floats | float
    ) -> None:
        """Fill with donors' own answers."""
        offers = self.offers(question)
        picks = offers.by_donor[donors]
        self.outcome.donors[rows, question] = donors
        self.outcome.statuses[rows, question] = status
        self.outcome.probabilities[rows, question] = chance
        self._put(question, rows, offers.values[picks], offers.levels[picks])
        self._join_class(question, rows, donors)

    def skip_derived(self, question: int, rows: Ints) -> None:
        """Leave a derived question blank where one of its sources does not apply."""
        self.outcome.statuses[rows, question] = Status.NOT_APPLICABLE
        self._said(question)[rows, 1] = self.how.edits.derived[question].text
        nothing = np.full(len(rows), np.nan), np.full(len(rows), NOT_APPLICABLE)
        self.how.edits.put(self.rows, rows, question, *nothing)

    def close(self) -> None:
        """Set the statuses of the blanks that routing decides, and write the zeros."""
        statuses, levels = self.outcome.statuses, self.rows.levels
        is_waiting = np.isin(statuses, (PENDING, Status.ZERO))
        statuses[(levels == GATED) & is_waiting] = Status.GATE_UNKNOWN
        statuses[levels == NOT_APPLICABLE] = Status.LIKELY_SKIPPED
        given = np.where(self.facts.presets == Status.LIKELY_SKIPPED, GAP, self.rows.given)
        routed = self.how.edits.rules.declared.route(given)
        statuses[routed == NOT_APPLICABLE] = Status.NOT_APPLICABLE
        for question in np.flatnonzero((statuses == Status.ZERO).any(axis=0)).tolist():
            rows = statuses[:, question] == Status.ZERO
            self._said(question)[rows], self.outcome.probabilities[rows, question] = ("0", ZERO), 1

    def _said(self, question: int) -> Any:
        """Return, by row, the text of a computed value and that of its rule."""
        return self.outcome.computed.setdefault(question, np.full((len(self.rows), 2), None))

    def compute(
        self, question: int, deduced: Deduced, status: Status, *, is_sure: bool = False
    ) -> None:
        """Fill with values that follow from rules. They are sure if they rest on answers alone."""
        rows, edits, statuses = deduced.rows, self.how.edits, np.full(len(deduced.rows), status)
        if question in edits.constants:
            is_pinned = ~np.isnan(self.rows.pins[rows, question])
            statuses[is_pinned] = self._pinned_as[question][rows[is_pinned]]
        said = self._said(question)
        said[rows, 0], said[rows, 1] = edits.domains[question].spell(deduced.values), deduced.rules
        self.outcome.statuses[rows, question] = statuses
        is_certain = is_sure & (statuses != Status.IMPUTED)
        self.outcome.probabilities[rows, question] = np.where(is_certain, 1, np.nan)
        self._put(question, rows, deduced.values, deduced.levels)
        offers = self.offers(question)
        if not len(offers.levels):
            return
        # To the models and the classes, it is the nearest answer that a donor gave.
        picks = nearest(offers.values, deduced.values)
        is_number = question in self.block.donors.layout.numbers
        is_near = (offers.values[picks] == deduced.values) | is_number
        twins = np.unique(offers.by_donor, return_index=True)[1][-len(offers.levels) :][picks]
        self._join_class(question, rows[is_near], twins[is_near])
        if question not in edits.derived:
            self.learn(question, rows[is_near], twins[is_near], is_sure=is_sure)

    def learn(self, question: int, rows: Ints, donors: Ints, *, is_sure: bool) -> None:
        """Let later predictions rest on these fills, if they are sure or are draws."""
        given = self.block.donors.take(donors)
        tables = [self.known] * (is_sure or self.how.choice != "best") + [self.answers] * is_sure
        for table in tables:
            table.put(rows, question, given.levels[:, question], given.amounts_of(question))

    def reopen(self, rows: Ints) -> None:
        """Undo all of some rows' fills."""
        outcome, recipients = self.outcome, self.block.recipients
        for first, left in self._uses.items():
            donors = self.linked_donors(first, rows)
            np.add.at(left, donors[donors != NOBODY], 1)
        self.rows.restore(rows, self.start)
        self.classes[rows] = self.facts.classes[rows]
        outcome.statuses[rows] = self.facts.presets[rows]
        outcome.donors[rows], outcome.probabilities[rows] = NOBODY, np.nan
        for table, first_table in (self.known, self._first_known), (self.answers, recipients):
            for question in range(self.rows.levels.shape[1]):
                amounts = first_table.amounts_of(question)
                own = None if amounts is None else amounts[rows]
                table.put(rows, question, first_table.levels[rows, question], own)
        for said in outcome.computed.values():
            said[rows] = None
        for question, statuses in self._pinned_as.items():
            statuses[rows] = self.facts.carried_as[question][rows]
        for evidence in outcome.evidence:
            kept = ~np.isin(evidence["respondent"], rows)
            evidence.update({name: column[kept] for name, column in evidence.items()})

    def _put(self, question: int, rows: Ints, values: Floats, levels: Ints) -> None:
        """Write fills, whose statuses are set. Pin a constant in its person's other rows too."""
        at, persons = (rows, question), self.facts.persons
        self.how.edits.put(self.rows, rows, question, values, levels)
        if question in self.how.edits.constants:
            place = np.full(persons.max() + 1, -1)
            place[persons[rows]] = np.arange(len(rows))
            same = np.flatnonzero((place[persons] >= 0) & np.isnan(self.rows.pins[:, question]))
            self.rows.pins[same, question] = values[place[persons[same]]]
            self._pinned_as[question][same] = self.outcome.statuses[at][place[persons[same]]]

    def _join_class(self, question: int, rows: Ints, donors: Ints) -> None:
        if question in self.how.policy.classes:
            key = self.how.policy.classes.index(question)
            self.classes[rows, key] = self.facts.donor_classes[donors, key]

"""Choose one question's fills: predict, adjust, constrain, draw, and match a donor.

`best`, a single draw and each imputation take these same steps, with another `Sampler`.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaccal.codebook.formula import sized
from jaccal.hotdeck import eligibility, evidence, follow_ups
from jaccal.hotdeck.block import BARRED, Predict, Prediction, Request
from jaccal.hotdeck.state import FillState, Sampling
from jaccal.models import amounts, draws
from jaccal.models.amounts import NumberDistribution
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import NOBODY, Status
from jaccal.survey.routing import FILLED

WINDOW = 0.1  # A donor's number may be this many mean deviations from the drawn one.
JITTER = 0.1  # Where a level holds several values, a draw takes any donor this near.
LEAST_STRAYS = 1e-3


@dataclass(frozen=True)
class Sampler:
    """Picks one choice for each row from its chances."""

    choice: Sampling
    weights: Floats  # By recipient.
    random: np.random.Generator

    def __call__(self, chances: Floats, rows: Ints) -> Ints:
        """Take the likeliest, or draw."""
        if self.choice == "independent":
            return draws.independent(chances, self.random)
        if self.choice == "balanced":
            return draws.balanced(chances, self.weights[rows], self.random)
        return np.asarray(chances.argmax(axis=1))

    def spread(self, chances: Floats) -> Ints:
        """Draw among many choices that are in order, more quickly than they could be balanced."""
        draw = draws.independent if self.choice == "independent" else draws.stratified
        return draw(chances, self.random)


@dataclass(frozen=True)
class Options:
    """Some recipients of one question, and how each may be filled."""

    rows: Ints
    eligible: Bools  # By row (or one for all) and donor.
    supply: Floats  # By row and level: the weight of eligible donors, and 0 if a rule forbids it.
    statuses: Ints

    @property
    def able(self) -> Bools:
        """Which rows have a way to be filled."""
        return np.asarray(self.statuses <= Status.WIDER_CLASS)

    def take(self, kept: Bools) -> "Options":
        """Return some of the rows."""
        eligible = self.eligible[kept] if len(self.eligible) == len(self.rows) else self.eligible
        return Options(self.rows[kept], eligible, self.supply[kept], self.statuses[kept])


class Chooser:
    """Asks the method, and records its choices in the block's state."""

    def __init__(
        self, state: FillState, predict: Predict, stating: Predict, sampler: Sampler
    ) -> None:
        """Take fills from `predict`, and their stated probabilities from `stating`."""
        self._state, self._predict, self._stating, self.sampler = state, predict, stating, sampler
        self._jitters: Floats = np.empty((0, len(state.block.weights)), np.float32)
        self._block, self._facts, self._how = state.block, state.facts, state.how
        self._layout, self._is_drawn = state.block.donors.layout, state.how.choice != "best"

    def in_class(self, question: int, rows: Ints) -> tuple[Bools, Bools]:
        """Return the donors in each row's class who answered, and the rows with a wider class."""
        answered, classes = self._block.donors.levels[:, question] >= 0, self._state.classes[rows]
        return eligibility.in_class(answered, classes, self._facts.donor_classes, self._how.policy)

    def in_proportion(self, question: int, rows: Ints, amounts: Floats) -> Bools:
        """Return, by row and donor, which amounts suit the row, and came from no outlier."""
        theirs, tightest = self._facts.donor_values, self._how.proportions[question][0]
        suits = tightest.allows(sized(theirs[question]), sized(theirs[tightest.size]))
        suits, waiting = np.tile(suits, (len(rows), 1)), np.ones((len(rows), 1), bool)
        for own in self._how.proportions[question]:  # The tightest that the row has decides.
            sizes = sized(self._state.rows.values(own.size)[rows, None])
            suits &= ~waiting | own.allows(amounts, sizes)
            waiting &= ~(sizes > 0)
        return suits

    def options(self, question: int, rows: Ints, fits: Bools | None = None) -> Options:
        """Find each row's donors and levels. `fits` says, by row and offer, what edits allow."""
        state, policy, rules = self._state, self._how.policy, self._how.edits.rules
        width = self._layout.widths[question]
        eligible, widened = self.in_class(question, rows)
        in_class = np.broadcast_to(eligible.sum(axis=1), len(rows))
        valid = eligible if fits is None else eligible & state.offers(question).spread(fits)
        if question in self._how.proportions:
            numbers = sized(self._facts.donor_values[question])
            suited = valid & self.in_proportion(question, rows, numbers)
            valid = np.where(suited.any(axis=1, keepdims=True), suited, valid)
        offered = in_class > 0
        if group := state.links.get(question):
            valid = self._fit_for_link(group, rows, valid)
            offered = offered & (valid.any(axis=1) | (fits is not None))
        supply = np.broadcast_to(valid @ self._block.offers(question), (len(rows), width))
        now = state.rows.given[rows], state.rows.levels[rows]
        supply = supply * rules.allowed(question, *now, width)
        verdicts = {  # The first that holds gives the status.
            Status.NO_DONOR: ~offered,
            Status.TOO_FEW_DONORS: in_class < policy.min_donors,
            Status.NO_VALID_VALUE: supply.sum(axis=1) == 0,
            Status.WIDER_CLASS: widened,
            Status.NO_EVIDENCE: self._facts.blank[rows],
        }
        statuses = np.select([*verdicts.values()], [*verdicts], Status.IMPUTED)
        return Options(rows, valid, supply, statuses)

    def _fit_for_link(self, group: list[int], rows: Ints, valid: Bools) -> Bools:
        """Narrow the donors to those who agree with what a linked group already holds."""
        state = self._state
        theirs, filled = state.rows.levels[rows][:, group], state.filled_in_link(rows, group)
        theirs = np.where(theirs >= 0, theirs % FILLED, theirs)
        for place, member in enumerate(group):
            if member in self._how.edits.domains:  # An edit has seen its very value.
                same = state.rows.low[rows, member, None] == self._facts.donor_values[member]
                valid = valid & (same | ~filled[:, place, None])
        return eligibility.fit_for_link(valid, theirs, self._block.donors.levels[:, group], filled)

    def impute(self, question: int, options: Options) -> None:
        """Fill the rows that can be, and close the gaps of the rest."""
        state, outcome = self._state, self._state.outcome
        outcome.statuses[options.rows[~options.able], question] = options.statuses[~options.able]
        if not len(rows := (options := options.take(options.able)).rows):
            return
        options, trust = self._heeding_learnt_routing(question, options)
        stated = predicted = self._distribution(question, options)
        if self._is_drawn:  # The stated probability rests on answers alone, not on other draws.
            stated = self._distribution(question, options, is_stated=True)
        closeness = self._closeness(options, predicted)
        levels, ranks = self._draw(question, rows, predicted, closeness)
        donors = self._match(question, rows, ranks, predicted.probabilities, levels)

        offered, served = self._block.donors.levels[:, question], donors != NOBODY
        if self._how.keep_evidence:
            if predicted.numbers:
                closeness = ranks - np.float32(amounts.FAR) * (offered != levels[:, None])
            elif stated.closeness is not None:
                closeness = stated.closeness
            outcome.evidence.append(evidence.gather(self._block, question, rows, stated, closeness))
        outcome.statuses[rows[~served], question] = Status.DONORS_USED_UP
        rows, donors = rows[served], donors[served]
        chance = stated.probabilities[served, offered[donors]]
        given_draws = predicted.probabilities[served, offered[donors]]
        chance = np.where(chance > 0, chance, given_draws)  # A small vote may not foresee a draw.
        state.give(question, rows, donors, options.statuses[served], chance * trust[served])
        if group := state.links.get(question):
            # The latest donor matches the levels filled before, and so gives their values too.
            at = rows[:, None], group
            shared = state.filled_in_link(rows, group)
            outcome.donors[at] = np.where(shared, donors[:, None], outcome.donors[at])
        state.learn(question, rows, donors, is_sure=False)

    def foresee(self, question: int) -> None:
        """Draw a question's gaps for the time being, so that those before it can follow."""
        options = self.options(question, self._state.waiting(question))
        if len(rows := (options := options.take(options.able)).rows):
            predicted = self._distribution(question, options)
            levels, ranks = self._draw(
                question, rows, predicted, self._closeness(options, predicted)
            )
            donors = nearest_donors(ranks, self._block.donors.levels[:, question], levels)
            self._state.learn(question, rows, donors, is_sure=False)

    def _heeding_learnt_routing(self, question: int, options: Options) -> tuple[Options, Floats]:
        """Keep a gate to the levels that lead to a row's follow-ups, as often as the donors do.

        Also return the chance that this is right for each row, which is never quite 1.
        """
        rules, rows, donors = self._how.edits.rules, options.rows, self._block.donors.levels
        trust = np.ones(len(rows))
        if rules.declared is rules or not rules.is_filter(question):
            return options, trust
        leads = rules.routable(question, self._state.rows.levels[rows], options.supply.shape[1])
        can_lead = (options.supply * leads).sum(axis=1) > 0
        has_choice = can_lead & ((options.supply * ~leads).sum(axis=1) > 0)
        followed = donors[rules.is_followed(question, donors) & (donors[:, question] >= 0)]
        strays = int(rules.strays(question, followed).sum())
        odds = np.tile([max(len(followed) - strays, 1), strays], (has_choice.sum(), 1))
        is_stray = np.zeros(len(rows), bool)
        is_stray[has_choice] = self.sampler(odds / odds.sum(axis=1)[:, None], rows[has_choice]) > 0
        share = max((strays + 1) / (len(followed) + 2), LEAST_STRAYS)
        trust[has_choice] = np.where(is_stray, share, 1 - share)[has_choice]
        kept = (leads != is_stray[:, None]) | ~has_choice[:, None]
        return replace(options, supply=options.supply * kept), trust

    def numbers(self, question: int, options: Options) -> NumberDistribution:
        """Return the predictive distribution of a number that is under an edit."""
        predicted = self._distribution(question, options)
        if predicted.numbers:
            return predicted.numbers
        offered, values = self._block.donors.levels[:, question], self._facts.donor_values[question]
        slices = amounts.band_slices(offered, sized(values), predicted.probabilities.shape[1])
        return NumberDistribution.of_bands(predicted.probabilities, slices)

    def wanted(self, question: int, options: Options) -> tuple[Floats, Floats]:
        """Return each row's expected or drawn number, and how near to it is near enough."""
        distribution = self.numbers(question, options)
        if not self._is_drawn:
            return distribution.likeliest, np.zeros(len(options.rows))
        return self._drawn(distribution), WINDOW * distribution.deviation

    def _distribution(
        self, question: int, options: Options, *, is_stated: bool = False
    ) -> Prediction:
        """Predict, adjust and constrain. An assumed shift then moves that, within the rules."""
        known = (self._state.answers if is_stated else self._state.known).take(options.rows)
        request = Request(question, options.rows, known, BARRED * ~options.eligible)
        predicted = (self._stating if is_stated else self._predict)(request)
        # With no opinion, or nothing to base one on, the shares among the eligible donors stand.
        chances = predicted.probabilities * (options.supply > 0)
        informed = ((known.levels >= 0) & self._layout.compared).any(axis=1, keepdims=True)
        foreseen = np.asarray(chances.any(axis=1, keepdims=True))
        chances = np.where(informed & foreseen, chances, options.supply)
        predicted = replace(predicted, probabilities=self._adjust(question, options.rows, chances))
        predicted = self._constrain(question, options, predicted, foreseen)
        if shift := self._how.shifts.get(question):
            return shift.applied(self._block, question, predicted, options.supply, options.eligible)
        return predicted

    def _adjust(self, question: int, rows: Ints, chances: Floats) -> Floats:
        """Allow for what a model cannot see: that a row left a filter's follow-ups blank."""
        if (rules := self._how.edits.rules).is_filter(question):
            tables = self._block.donors.levels, self._block.recipients.levels[rows]
            chances = chances * follow_ups.silence(rules, question, *tables, chances.shape[1])
        chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def _constrain(
        self, question: int, options: Options, predicted: Prediction, foreseen: Bools
    ) -> Prediction:
        """Keep a number to the levels that its row may have, and to the range that rules leave."""
        chances = predicted.probabilities
        if self._block.donors.amounts_of(question) is None:
            return predicted
        bands = self._block.bands(question, chances)
        distribution = predicted.numbers.within(chances > 0, bands) if predicted.numbers else bands
        if question in self._how.edits.by_question or question in self._how.proportions:
            before = distribution.by_level(chances.shape[1]).clip(min=1e-30)
            distribution = distribution.between(*self._block.range_of(question, options.eligible))
            after = distribution.by_level(chances.shape[1]).clip(min=1e-30)
            chances = chances * (after / before)
            chances /= chances.sum(axis=1, keepdims=True)
        chances = np.where(foreseen, chances, distribution.by_level(chances.shape[1]))
        return replace(predicted, probabilities=chances, numbers=distribution)

    def _closeness(self, options: Options, predicted: Prediction) -> Floats:
        if predicted.closeness is None:
            return self._block.closeness(options.rows, BARRED * ~options.eligible)
        return predicted.closeness

    def _draw(
        self, question: int, rows: Ints, predicted: Prediction, closeness: Floats
    ) -> tuple[Ints, Floats]:
        """Take a level for each row. For a number, rank donors by predictive mean matching."""
        chances = predicted.probabilities
        levels = self.sampler(chances, rows)
        if self._is_drawn and self._how.mixed[self._layout.bits(question)].any():
            own = self.sampler.random.permutation(len(self._jitter(len(rows))))[: len(rows)]
            closeness = closeness + self._jitters[own]
        if not (distribution := predicted.numbers):
            return levels, closeness
        numbers, offered = self._block.donors.amounts_of(question), self._block.donors.levels
        assert numbers is not None
        if self._is_drawn:
            wanted = self._drawn(distribution.at(levels))
            window = WINDOW * distribution.deviation
            return levels, amounts.preference(closeness, numbers, wanted, window)
        ranks = amounts.preference(closeness, numbers, distribution.likeliest, np.zeros(len(rows)))
        valid = (chances[:, offered[:, question].clip(0)] > 0) & np.isfinite(numbers)
        nearest = offered[(ranks + BARRED * ~valid).argmax(axis=1), question]
        return np.where(distribution.is_number, nearest, levels), ranks

    def _jitter(self, count: int) -> Floats:
        """Return at least so many rows of it. The questions share them, each in its own order."""
        if (more := count - len(self._jitters)) > 0:
            uniform = self.sampler.random.random((more, len(self._block.weights)), np.float32)
            self._jitters = np.vstack(
                [self._jitters, JITTER * uniform ** (1 / self._block.weights)]
            )
        return self._jitters

    def _drawn(self, distribution: NumberDistribution) -> Floats:
        order = np.argsort(distribution.amounts, axis=1, kind="stable")
        picks = self.sampler.spread(np.take_along_axis(distribution.chances, order, axis=1))
        at = np.arange(len(order))
        return np.asarray(distribution.amounts[at, order[at, picks]])

    def _match(
        self, question: int, rows: Ints, closeness: Floats, chances: Floats, levels: Ints
    ) -> Ints:
        """Take the closest donors. Under a cap, serve rows in turn, at another level if need be."""
        state, offered = self._state, self._block.donors.levels[:, question]
        if self._facts.allowance is None:
            return nearest_donors(closeness, offered, levels)
        donors, left = np.full(len(rows), NOBODY), state.uses_left(question)
        earlier_donors = state.linked_donors(question, rows)
        for place, (level, earlier) in enumerate(zip(levels, earlier_donors, strict=True)):
            free = (left > 0) | (np.arange(len(left)) == earlier)
            free &= (closeness[place] > BARRED / 2) & (chances[place, offered.clip(0)] > 0)
            if not free.any():
                continue
            rest = chances[place] * (np.bincount(offered[free], minlength=chances.shape[1]) > 0)
            taken = level if rest[level] else self.sampler(rest[None], rows[[place]])[0]
            donors[place] = np.where(free & (offered == taken), closeness[place], BARRED).argmax()
            left[donors[place]] -= 1
            if earlier != NOBODY:
                left[earlier] += 1
        return donors


def nearest_donors(closeness: Floats, offered: Ints, levels: Ints) -> Ints:
    """Return each row's closest donor among those who gave the row's level."""
    wanted, place = np.unique(levels, return_inverse=True)
    ranks = (BARRED * (offered != wanted[:, None])).astype(closeness.dtype)[place]
    ranks += closeness
    return np.asarray(ranks.argmax(axis=1))

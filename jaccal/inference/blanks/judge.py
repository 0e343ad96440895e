"""The one judgement of what each question's blanks mean.

A blank is filled only if the evidence says that it is a gap. Each question, after its gates:

1. Look for the filter of any skips that the file writes as a code. Then find its block, the
   questions that the same people lack (`witnesses`).
2. Look for a filter: an answer (`RegionSearch`), a date or a count of answers (`Cuts`).
3. If people still lack the block, and did not just break off, it was not shown to them.
4. Nor was it to those who got other questions in its place (`rivals`, `subset`).

That leaves each question a rate of unexplained blanks, and the table a usual one. Then:

5. The blanks may be answers of "none" (`Nothing`).
6. If they are far more than is usual, they stay in doubt. Any others are gaps.

What the codebook says is never judged again, except that a filter may narrow its `asked_if`.
"""

from functools import partial
from itertools import chain

import numpy as np

from jaccal.codebook import conditions
from jaccal.codebook.codebook import Proof
from jaccal.errors import brief
from jaccal.inference import rates
from jaccal.inference.blanks import phrasing
from jaccal.inference.blanks.cuts import Cuts
from jaccal.inference.blanks.explanations import Explanations
from jaccal.inference.blanks.gates import SKIP_COST, Tests
from jaccal.inference.blanks.nothing import Nothing
from jaccal.inference.blanks.regions import Filter, RegionSearch
from jaccal.inference.blanks.sheet import BlankGrid, Witnesses, covers
from jaccal.inference.rules import blank_totals
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.decisions import Verdict
from jaccal.survey.responses import GATED, NOT_APPLICABLE, is_open
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

OPENING, BEFORE, AFTER = 50, 150, 50  # In a wide table, where a question's gates are sought.
LATER_COST = 4.0  # In nats. Gates come first in a questionnaire, though not in every table.
LEAST_BLANKS, MOST_WITNESSES = 3, 12
LEAST_PAIR = 0.2  # Fewer may well refuse two questions together.
PAGE, LEAST_PAGE = 10, 0.02  # And fewer than this may well turn over a page of so few questions.
LEAST_GOING_ON = 0.1  # Of those who lack a block. With fewer, the rest broke off.
CLEAN = 0.1  # With a larger share of strays, a filter may stand for one that is not in the file.
# The most blanks, beyond the usual, that are taken for non-response. Fewer are beside a proxy, and
# in a table that is much routed, where one more filter is no surprise.
ORDINARY, IF_ROUTED = 0.45, 0.3
MUCH_ROUTED, LEAST_BRANCHES = 0.2, 4  # A share of its questions, and their different bases.


def judge(survey: Survey, table: Table, told: Bools) -> Verdict:
    """Judge the blanks that the rules in force leave open. A gap that is `told` is a sure one."""
    if not survey.questions:
        return Verdict()
    sheet, specs = BlankGrid(survey, told), survey.codebook.questions
    waiting = [
        place
        for place, question in enumerate(survey.questions)
        if (spec := specs[question.name]).asked_if != ()
        and not (spec.blank or spec.derived or question.name == survey.label)
        and sheet.shown[:, place].any()
        and (sheet.blank[:, place].any() or sheet.coded[:, place].any())
    ]
    return _Judge(sheet, table, waiting).verdict() if waiting else Verdict()


class _Judge:
    """Judges the `waiting` questions of one survey. Call `verdict` once."""

    def __init__(self, sheet: BlankGrid, table: Table, waiting: list[int]) -> None:
        self._sheet, self._survey, self._cuts = sheet, sheet.survey, Cuts(sheet, table)
        self._judged, self._waiting = list(waiting), waiting
        self._tests, count = Tests(sheet.survey, sheet.rows), len(sheet.survey.questions)
        self._explained = Explanations(sheet)
        self._open = self._explained.open
        asked = [sheet.survey.rules.is_asked(place, sheet.states) for place in range(count)]
        self._answered = sheet.shown & np.transpose(asked)  # Only such rows' blanks are counted.
        self._broke_off = np.zeros_like(self._open)
        self._by_filter = (sheet.states[sheet.took_part] == NOT_APPLICABLE).any(axis=0)
        self._has_skips, self._is_proxied = self._by_filter.copy(), np.zeros(count, bool)
        self._behind = np.eye(count, dtype=bool)  # By question, and its gates.
        for place in range(count):
            self._behind[place, sheet.survey.rules.ancestors(place)] = True
        # A total is no gate of its own parts, however well it tells that one is blank.
        for place, sources in blank_totals.marked(sheet.survey).sources.items():
            self._put_behind(place, sources)
        self._filters: dict[int, Filter] = {}

    def verdict(self) -> Verdict:
        """Take the questions in order, but a gate before its follow-ups."""
        while self._waiting:
            self._visit(self._waiting[0])
        self._weigh_the_rest()
        return self._explained.verdict()

    def _put_behind(self, place: int, gates: Ints | list[int]) -> None:
        """Record that a question, and all its follow-ups, depend on some gates and on theirs."""
        self._behind[self._behind[:, place]] |= self._behind[gates].any(axis=0)

    def _visit(self, place: int) -> None:
        self._waiting.remove(place)
        sheet, blank = self._sheet, self._open[:, place]  # Each finding takes rows out of `blank`.
        states = sheet.states[:, place].copy()
        if (coded := sheet.coded[:, place]).sum() >= LEAST_BLANKS:
            found = self._filter(place, coded | blank, 1, np.arange(0))
            if found.explains(coded) and _is_clean(found.inside, coded, sheet.shown[:, place]):
                self._heed(place, found, states)
                self._tests.update(place, states)
        if blank.sum() < LEAST_BLANKS:
            return
        if (never := sheet.never_began) and (count := (never.lacking & blank).sum()):
            why = f"{count:,} people have only what the file has for everyone, and never began."
            self._explained.leave(place, never.lacking, self._vouched(never), "not shown", why)
        block = sheet.block(place, blank)
        rivals = sheet.rivals(place, blank)
        mates = np.r_[block.witnesses, rivals] if block else rivals
        best = self._filter(place, blank, 1, mates)
        if block and not best.explains(block.lacking):
            is_index = bool(sheet.sources(place, blank))  # Its block is judged after its filter.
            # A block's absentees show its filter more sharply than one question's blanks do.
            whole = self._filter(place, block.lacking, block.size, mates)
            if whole.explains(block.lacking):
                self._heed(place, whole, states)
            elif not (self._cut(place, block.lacking, counts_too=True) or is_index):
                self._not_shown(place, block)
            best = self._filter(place, blank, 1, rivals)
        counts_too = bool(best.regions) or self._stands_out(place)
        if self._cut(place, blank, best, counts_too=counts_too):
            best = self._filter(place, blank, 1, rivals)
        self._heed(place, best, states)
        self._cut(place, blank, counts_too=False)  # It may have started, and stopped again.
        if (left := blank.sum()) >= LEAST_BLANKS:  # There may be a block within the block.
            is_same = left == sheet.blank[:, place].sum()
            self._not_shown(place, block if is_same else sheet.block(place, blank))
        if self._explained.proofs.get(self._name(place)):
            states[sheet.blank[:, place] & ~blank & (states != GATED)] = NOT_APPLICABLE
            self._has_skips[place], self._by_filter[place] = True, False
        if self._has_skips[place]:
            self._tests.update(place, states)

    def _filter(self, place: int, blank: Bools, size: int, barred: Ints) -> Filter:
        """Search for regions of blanks, and again after judging any gate that is yet to be."""
        while True:
            search = self._search(place, blank, size, barred)
            regions = search.regions()
            gates = self._tests.question[list(chain(*regions))]
            if not (later := [gate for gate in gates.tolist() if gate in self._waiting]):
                break
            self._put_behind(place, later[:1])  # So that no circle can form.
            self._visit(later[0])
        best = Filter.of(search, regions)
        if regions and self._is_proxy(place, blank, best.inside, best.outside):
            clean = [r for r in regions if _is_clean(search.split(r)[0], blank, search.answered)]
            return Filter.of(search, clean)
        if len(gates) == 1 and self._tests.is_skip(regions[0][0]):
            # It is skipped whenever another question is, so that one's filter is its own.
            own = self._filters.get(int(gates[0]))
            return own if own and (own.inside == best.inside).all() else best
        return best

    def _is_proxy(self, place: int, blank: Bools, inside: Bools, outside: Bools) -> bool:
        """Whether a filter has many strays, and leaves many blanks. It then stands for another."""
        shown = self._sheet.shown[:, place]
        if _is_clean(inside, blank, shown):
            return False
        usual = self._sheet.usual_among(outside, place)
        left, answers = (outside & blank).sum(), (outside & shown).sum()
        self._is_proxied[place] = left > rates.on_top(IF_ROUTED, usual) * (left + answers)
        return bool(self._is_proxied[place])

    def _search(self, place: int, blank: Bools, size: int, barred: Ints) -> RegionSearch:
        sheet, tests, places = self._sheet, self._tests, np.arange(len(self._behind))
        allowed = (places < OPENING) | ((places >= place - BEFORE) & (places <= place + AFTER))
        allowed &= ~self._behind[:, place]
        allowed[barred] &= self._by_filter[barred]
        cost = tests.cost + LATER_COST * (tests.question > place)
        # That a question was answered tells nothing of routing, unless a filter decides that.
        cost[(tests.cost == SKIP_COST) & ~self._by_filter[tests.question]] = np.inf
        is_threshold = (tests.cost > 0) & (tests.cost < SKIP_COST)
        cost[is_threshold & tests.is_opposite] += SKIP_COST  # Its opposite takes in the skips.
        # Whoever has a gap inside a block was shown it all the same.
        answered = sheet.shown[:, place] | (self._open[:, place] & ~blank)
        habit = partial(sheet.usual_among, place=place)
        return RegionSearch(tests, blank, answered, allowed, cost, size, sheet.usual, habit)

    def _heed(self, place: int, chosen: Filter, states: Ints) -> None:
        """Put a filter into effect."""
        if not chosen.regions:
            return
        blank, shown = self._open[:, place], self._sheet.shown[:, place]
        regions = chosen.regions
        rule = [phrasing.condition(self._survey, self._tests, r, self._has_skips) for r in regions]
        self._explained.skipped_if[self._name(place)] += rule
        self._filters[place] = chosen
        self._put_behind(place, self._tests.question[list(chain(*regions))])
        skips, strays = (chosen.inside & blank).sum(), (chosen.inside & shown).sum()
        unasked = skips + (chosen.inside & self._sheet.coded[:, place]).sum()
        why = _seldom(unasked, strays, f"if {brief(conditions.in_words(tuple(rule)), 240)}")
        self._explained.decide(place, "not asked", why, skips, doubt=strays > CLEAN * unasked)
        states[is_open(states) & ~chosen.outside] = GATED
        states[is_open(states) & chosen.inside] = NOT_APPLICABLE
        blank &= chosen.outside
        self._answered[:, place] &= chosen.outside
        self._has_skips[place] = self._by_filter[place] = True

    def _cut(
        self, place: int, blank: Bools, rival: Filter | None = None, *, counts_too: bool
    ) -> bool:
        """Put a date or a count into effect, if it explains more than a `rival` filter does."""
        shown = self._sheet.shown[:, place]
        if blank.sum() < LEAST_BLANKS or self._is_declared(place):
            return False
        if not (cut := self._cuts.best(place, blank, shown, counts_too=counts_too)):
            return False
        skips, strays = (cut.inside & blank).sum(), (cut.inside & shown).sum()
        usual = min(self._sheet.usual_among(cut.inside, place), rates.RELUCTANT)
        if rates.excess(skips, strays, usual) < 2 * rates.SURE:
            return False
        if rival and rival.regions:
            inside = (rival.inside & blank).sum(), (rival.inside & shown).sum()
            outside = (rival.outside & blank).sum(), (rival.outside & shown).sum()
            # The rival pays for each further region that it needs.
            if rates.gain(*inside, *outside) - rates.SURE * (len(rival.regions) - 2) > cut.gain:
                return False
        if self._is_proxy(place, blank, cut.inside, ~cut.inside):
            return False
        why = _seldom(skips, strays, cut.in_words)
        self._explained.leave(place, cut.inside, cut.proof, "not asked", why)
        return True

    def _not_shown(self, place: int, block: Witnesses | None) -> None:
        if not self._is_declared(place) and not self._replaced(place, block) and block:
            self._absent_block(place, block)

    def _absent_block(self, place: int, block: Witnesses) -> None:
        """Keep the blanks of those who lack a whole block, unless they broke off before it."""
        sheet, lacking = self._sheet, block.lacking & self._open[:, place]
        count, shown = int(lacking.sum()), int(sheet.shown[:, place].sum())
        if count < LEAST_BLANKS:
            return
        last = sheet.last_answers[lacking]
        went_on = int((last > place).sum())
        if went_on < max(LEAST_BLANKS, LEAST_GOING_ON * count):
            at_once = np.bincount(last + 1).max()
            if at_once < ORDINARY * (at_once + shown):
                self._broke_off[:, place] = lacking & (sheet.last_answers < place)
                return
        least = LEAST_PAIR if block.size == 2 else LEAST_PAGE * (block.size < PAGE)
        if block.size > 1 and count >= least * (count + shown) and not self._follows_gaps(place):
            after = f", and {went_on:,} of them answer later questions" if went_on else ""
            why = (
                f"The same {count:,} people lack it and {sheet.listed(block.witnesses, 2)}{after}."
            )
            proof = self._vouched(block)
            self._explained.leave(place, lacking, proof, "not shown", why, doubt=True)

    def _follows_gaps(self, place: int) -> bool:
        """Whether its blanks are only those that the gaps of the answers behind it must cause."""
        sources = self._sheet.sources(place, blank := self._open[:, place])
        while later := [source for source in sources if source in self._waiting]:
            self._visit(later[0])
        return covers(self._open[:, sources], blank)

    def _replaced(self, place: int, block: Witnesses | None) -> bool:
        """Keep the blanks of those who got other questions instead. Return whether some did."""
        sheet, blank = self._sheet, self._open[:, place]
        if len(others := sheet.rivals(place, blank)):
            why = f"Nobody answers both it and {sheet.listed(others, 2)}."
        elif len(others := sheet.subset(place, blank)):
            why = f"Everybody answers about equally many of {sheet.listed(others, 2)}."
        else:
            return False
        rows = block.lacking if block else blank
        self._explained.leave(place, rows, self._vouched(block), "not shown", why)
        return True

    def _weigh_the_rest(self) -> None:
        """Take steps 5 and 6, for the blanks that are still unexplained."""
        sheet, book = self._sheet, self._survey.declared
        blanks, answers = (self._open & ~self._broke_off).sum(axis=0), self._answered.sum(axis=0)
        asked, nothing = self._survey.asked, Nothing(sheet, self._open.sum(axis=0), answers)
        usual = rates.usual(blanks[asked], answers[asked])
        varied = np.array([len(q.answers.keys) > 1 for q in self._survey.questions])
        skips = (sheet.blank & ~self._open).sum(axis=0)
        branches = {*skips.tolist()} - {0}
        is_routed = (skips > 0).mean() > MUCH_ROUTED and len(branches) >= LEAST_BRANCHES
        computable = {name for _, names in book.edits() for name in names} | {*book.classes}
        # An index has more blanks than its sources, so those are settled by its turn.
        for place in sorted(self._judged, key=lambda place: blanks[place]):
            if not self._open[:, place].any():
                continue
            rate, blank = blanks[place] / max((blanks + answers)[place], 1), self._open[:, place]
            is_suspect = is_routed or self._is_proxied[place]
            is_many = rate > rates.on_top(IF_ROUTED if is_suspect else ORDINARY, usual)
            # With next to nothing to compare it with, only a rate that no reluctance gives tells.
            is_many &= varied.sum() - varied[place] > 1 or rate >= rates.UNASKED
            if is_many and not is_suspect and rate < rates.RELUCTANT:
                is_many = not self._search(place, blank, 1, np.arange(0)).has_willing_group(usual)
            is_many &= rates.excess(blanks[place], answers[place], max(usual, 0.1)) > rates.SURE
            is_many = is_many and not self._follows_gaps(place)
            why = f"It is {rate:.0%} blank for no visible reason, where {usual:.0%} is usual."
            if sign := nothing.sign(place):
                self._explained.leave_all(place, Proof(), *sign)
            elif is_many and not (self._is_declared(place) or self._name(place) in computable):
                self._explained.leave_all(place, self._proof_shown(place, usual), "not shown", why)
            elif rate > rates.on_top(IF_ROUTED, usual) and blanks[place] >= 10 * LEAST_BLANKS:
                doubt = not self._is_declared(place)
                self._explained.decide(place, "gap", why, blanks[place], doubt=doubt)

    def _proof_shown(self, place: int, usual: float) -> Proof:
        """Name the questions whose answers prove that somebody was shown this one, if any do."""
        sheet, blank = self._sheet, self._open[:, place]
        witnesses = sheet.witnesses(place, blank)[:MOST_WITNESSES]
        vouched = sheet.shown[:, witnesses].any(axis=1) & (blank | self._answered[:, place])
        # They prove nothing if many who answered them still left this one blank.
        is_apt = (blank & vouched).sum() <= (usual + IF_ROUTED) * vouched.sum()
        return Proof(questions=sheet.names(witnesses) if is_apt else ())

    def _stands_out(self, place: int) -> bool:
        blank, shown = self._open[:, place], self._sheet.shown[:, place]
        usual = self._sheet.usual_among(blank | shown, place)
        return bool(rates.excess(blank.sum(), shown.sum(), usual) > 2 * rates.SURE)

    def _vouched(self, block: Witnesses | None) -> Proof:
        return Proof(questions=self._sheet.names(block.witnesses[:MOST_WITNESSES]) if block else ())

    def _is_declared(self, place: int) -> bool:
        return bool(self._survey.codebook.questions[self._name(place)].conditions)

    def _name(self, place: int) -> str:
        return self._survey.questions[place].name


def _is_clean(inside: Bools, blank: Bools, answered: Bools) -> bool:
    return bool((inside & answered).sum() <= CLEAN * (inside & (blank | answered)).sum())


def _seldom(skips: int, strays: int, where: str) -> str:
    who = f"Only {strays:,} of {skips + strays:,} answer" if strays else "Nobody answers"
    return f"{who} it {where}."

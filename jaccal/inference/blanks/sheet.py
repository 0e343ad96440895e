"""Who answered what, in a sample of a survey's rows: the evidence that needs no filter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from jaccal.codebook import parsing
from jaccal.errors import brief, some
from jaccal.inference import rates, sampling
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey.responses import GAP, NOT_APPLICABLE
from jaccal.survey.survey import Survey

FEW, MOST_RECODES = 3, 6
LEAST_REST = 10  # Of an index's blanks, those that its most lacking source leaves to the others.
MOST_COUNTED = 10  # Questions of a block, in weighing the evidence of one respondent.
SAME_BASE = 0.15  # Two questions are of one block if either's rate of gaps is within this.
SAME_FACT = 0.8  # A rank correlation at which two questions tell one thing.
LEAST_OVERLAP, MOST_OVERLAP = 8, 0.1  # Of rivals: by chance, and the share seen.
RARELY, FEW_GAPS, NEARLY_ALL = 0.02, 0.1, 0.9


@dataclass(frozen=True)
class Witnesses:
    """The questions that vouch for one, and the rows that answered none of them, nor it."""

    witnesses: Ints
    lacking: Bools
    size: int


class BlankGrid:
    """Arrays are by row and question. Whoever gave a code such as "Refused" was shown it."""

    def __init__(self, survey: Survey, told: Bools) -> None:
        self.survey, self.rows = survey, _sample(survey)
        self.states, told = survey.routed[self.rows], told[self.rows]
        self.took_part = ~survey.blank[self.rows]
        is_gap = self.states == GAP
        self.shown: Bools = ((self.states >= 0) | (is_gap & told)) & self.took_part[:, None]
        self.blank: Bools = is_gap & ~told & self.took_part[:, None]
        # The skips that the file writes out, and that no rule in force accounts for.
        self.coded: Bools = (survey.cells[self.rows] == NOT_APPLICABLE) & self.took_part[:, None]
        for place in np.flatnonzero(self.coded.any(axis=0)).tolist():
            spec = survey.codebook.questions[survey.questions[place].name]
            self.coded[:, place] &= not (spec.conditions or spec.likely_skipped_if or spec.write_in)

    @cached_property
    def usual(self) -> float:
        """The rate of gaps that all but one question have, beyond the few that any table has."""
        blanks, answers = (own.sum(axis=0)[self.survey.asked] for own in (self.blank, self.shown))
        rising = np.sort(blanks / (blanks + answers).clip(1))
        return max(float(rising[1]) - FEW_GAPS, 0) / (1 - FEW_GAPS) if len(rising) > 2 else 0.0

    def names(self, places: Ints | list[int]) -> tuple[str, ...]:
        """Name some questions."""
        return tuple(self.survey.questions[place].name for place in places)

    def listed(self, places: Ints, most: int) -> str:
        """List the first few of some questions, for a message."""
        return some((repr(brief(name)) for name in self.names(places)), most)

    def usual_among(self, rows: Bools, place: int) -> float:
        """Return how often some people leave the other questions blank, of those they are asked."""
        blanks, answers = np.delete(self._among(rows), place, axis=1)
        asked = blanks < NEARLY_ALL * (blanks + answers)
        return float(np.median(blanks[asked] / (blanks + answers)[asked])) if asked.any() else 0.0

    def block(self, place: int, blank: Bools) -> Witnesses | None:
        """Find a question's block, if some lack all of it more often than their gaps explain."""
        if blank.sum() < FEW:
            return None
        witnesses = self.witnesses(place, blank)
        if not len(witnesses := witnesses if len(witnesses) else self._longest_run(place, blank)):
            return None
        shown, others = self.shown[:, place], self.shown[:, witnesses].sum(axis=1)
        lacking, strays = blank & (others == 0), shown & (others == 0)
        least = rates.on_top(rates.UNASKED, self.usual) * (lacking | strays).sum()
        if lacking.sum() < max(FEW, least):
            return None
        size = self._block_size(place, witnesses, blank)
        # Where gaps fall one by one, more people lack all but one question than lack them all.
        counts = lacking.sum(), strays.sum() + (blank & (others == 1)).sum() * (size > 1)
        usual = min(self.usual_among(lacking | strays, place), rates.RELUCTANT)
        by_habit, by_reluctance = (
            rates.excess(*counts, rate / (rate + (1 - rate) * size))
            for rate in (usual, rates.on_top(rates.RELUCTANT, self.usual))
        )
        is_sure = by_habit > rates.SURE + np.log(self.shown.shape[1])
        is_sure &= by_reluctance > rates.BEYOND_RELUCTANCE and counts[0] >= counts[1]
        return Witnesses(witnesses, lacking, size) if is_sure else None

    def witnesses(self, place: int, blank: Bools) -> Ints:
        """Return the questions that were shown only to people who were shown this one.

        Those are the rest of its block, and its follow-ups. Among those who answered one, this
        question has its fewest blanks. The most answered come first.
        """
        blanks, answers = self._among(blank)[1], self._together[place]
        rest = blank.sum() - blanks, answers[place] - answers
        is_tied = rates.gain(*rest, blanks, answers) > rates.SURE + np.log(len(blanks))
        is_tied[place] = False
        if not is_tied.any():
            return np.arange(0)
        total = blanks + answers + 2
        rate = (blanks + 1) / total
        margin = 2 * np.sqrt(rate * (1 - rate) / total)
        places = np.flatnonzero(is_tied & (rate - margin <= (rate + margin)[is_tied].min()))
        return np.asarray(places[np.lexsort((np.abs(places - place), -answers[places]))])

    def _block_size(self, place: int, witnesses: Ints, blank: Bools) -> int:
        """Count the different things that a block asks. A recode or an index is nothing new."""
        blanks, answers = self._among(blank)[1, witnesses], self._together[place]
        own_gaps = (blanks / (blanks + answers[witnesses]).clip(1)).min()
        their_gaps = 1 - answers[witnesses] / answers[place]  # A follow-up has far more.
        mates = (place, *witnesses[their_gaps <= own_gaps + SAME_BASE].tolist())
        mates = tuple(other for other in mates if other not in self._totals)
        if len(mates) > MOST_RECODES:
            return min(len(mates), MOST_COUNTED)
        mates = tuple(own for own in mates if place not in self.sources(own, self.blank[:, own]))
        fact = {mate: mate for mate in mates}  # Each question's, named by one that tells it.
        for first, second in filter(self._are_one, combinations(mates, 2)):
            fact = {mate: fact[first] if own == fact[second] else own for mate, own in fact.items()}
        return max(len({*fact.values()}), 1)

    def _longest_run(self, place: int, blank: Bools) -> Ints:
        """Return the neighbours that a few people all lack: too few to show in any one pair."""
        lacking = ~self.shown[blank]
        before = lacking[:, place::-1].cumprod(axis=1).sum(axis=1)
        after = lacking[:, place:].cumprod(axis=1).sum(axis=1)
        longest = np.argsort(-before - after, kind="stable")[:FEW]
        run = np.arange(place + 1 - before[longest].min(), place + after[longest].min())
        run = run[(run != place) & self.shown[:, run].any(axis=0)]
        return np.asarray(run if len(run) >= FEW else run[:0])

    def sources(self, place: int, blank: Bools) -> list[int]:
        """Return several questions, if it is blank just where any of them is: as a BMI would be."""
        together = self._together[place]
        lacking, despite = self._among(blank)[0], together[place] - together
        places = np.flatnonzero((despite <= RARELY * lacking) & (lacking >= FEW))
        if len(places := places[places != place]) < 2:
            return []
        rest = blank & ~self.blank[:, places[lacking[places].argmax()]]
        is_index = rest.sum() >= LEAST_REST and covers(self.blank[:, places], rest)
        return places.tolist() if is_index else []

    def rivals(self, place: int, blank: Bools) -> Ints:
        """Return the questions that were shown in its place, to most of those with some blanks."""
        shown = self.shown[:, place]
        instead, together = self._among(blank)[1], self._together[place]
        by_chance = (instead + together) * shown.sum() / max(blank.sum() + shown.sum(), 1)
        never = (by_chance >= LEAST_OVERLAP) & (together <= MOST_OVERLAP * by_chance)
        name, book = self.survey.questions[place].name, self.survey.codebook
        candidates = np.flatnonzero(never).tolist()
        others = [k for k in candidates if name not in book.gates(*self.names([k]))]
        is_most = 2 * self.shown[blank][:, others].any(axis=1).sum() >= blank.sum()
        return np.array(others if is_most else [], int)

    def subset(self, place: int, blank: Bools) -> Ints:
        """Return the neighbours of which each person got only so many, if it is one of them.

        Then the number that people answered varies far less than it would if gaps fell at random.
        """
        # Those who answered nothing count here, as leaving them out would narrow that number too.
        nobody = ~self.took_part & (self.states[:, place] == GAP)
        shown = self.shown[blank | self.shown[:, place] | nobody]
        shares = shown.mean(axis=0)
        margin = 0.05 + 4 * np.sqrt(2 * shares[place] * (1 - shares[place]) / len(shown))
        unlike = np.flatnonzero((np.abs(shares - shares[place]) > margin) | (shares > NEARLY_ALL))
        after = np.searchsorted(unlike, place)
        ends = np.r_[-1, unlike, len(shares)]
        run = np.arange(ends[after] + 1, ends[after + 1])
        if place not in run or len(run) < 3:
            return run[:0]
        counts = shown[:, run].sum(axis=1)
        counts, own = counts[counts > 0], shares[run]
        any_answer = 1 - np.prod(1 - own)
        by_chance = (own @ (1 - own) + own.sum() ** 2) / any_answer - (own.sum() / any_answer) ** 2
        ratio = max(counts.var() / by_chance, 1e-3)
        is_narrow = ratio < 0.5 and len(counts) * (ratio - 1 - np.log(ratio)) > 4 * rates.SURE
        return run if is_narrow and (counts == len(run)).mean() < MOST_OVERLAP else run[:0]

    @cached_property
    def never_began(self) -> Witnesses | None:
        """The people who answered only what everyone did, and all alike: as by refusing consent."""
        answers, is_whole = self.shown.sum(axis=0), ~self.blank.any(axis=0)
        others = np.flatnonzero(self.survey.asked & ~is_whole & (answers > 0))
        counts = self.shown[:, others].sum(axis=1)
        lacking = self.took_part & (counts == 0)
        if len(others) <= FEW or lacking.sum() < FEW + 2 * (counts == 1).sum():
            return None
        theirs = self.states[lacking][:, self.survey.asked & is_whole]
        in_order = others[np.argsort(-answers[others], kind="stable")]
        return Witnesses(in_order, lacking, len(others)) if (theirs == theirs[0]).all() else None

    @cached_property
    def last_answers(self) -> Ints:
        """By row, the place of the last question that it answered."""
        asked = self.shown & self.survey.asked
        asked[:, self._end_of_interview(asked) :] = False
        return _last(asked)

    def _end_of_interview(self, asked: Bools) -> int:
        """Where people stop at many points, complete columns after those were not part of it."""
        incomplete = np.flatnonzero(self.blank.any(axis=0) & self.survey.asked)
        end = int(incomplete[-1]) + 1 if len(incomplete) else 0
        last = _last(asked[:, :end])
        # How many stopped at each point, with several questions to go.
        stops = np.bincount(last[self.took_part & (last < end - 5)] + 1)
        return end if (stops > 1).sum() >= 3 else asked.shape[1]

    def _among(self, rows: Bools) -> Ints:
        """Count some rows' blanks, and then their answers, by question."""
        return np.asarray(np.bitwise_count(self._packed & np.packbits(rows)).sum(2, dtype=int))

    @cached_property
    def _packed(self) -> Ints:
        return np.packbits([self.blank.T, self.shown.T], axis=2)

    @cached_property
    def _together(self) -> Floats:
        """By question and another: how many were shown both."""
        shown = self.shown.astype(np.float32)
        return (shown.T @ shown).astype(float)

    @cached_property
    def _totals(self) -> set[int]:
        """The questions that a formula or an equation gives from others."""
        book, numbers = self.survey.codebook, self.survey.numbers
        names = [name for name in numbers if book.questions[name].derived]
        for test in map(parsing.condition, book.rules or ()):
            if test.operator == "=":
                names += [side.question for side in test.operands]
        return {numbers[name] for name in names if name in numbers}

    @cached_property
    def _are_one(self) -> Callable[[tuple[int, int]], bool]:
        known = cache(self._tell_the_same)
        return lambda pair: known((min(pair), max(pair)))

    def _tell_the_same(self, pair: tuple[int, int]) -> bool:
        first, second = pair
        if any({first, second} <= {*group} for group in self.survey.rules.linked):
            return True
        both = (self.states[:, [first, second]] >= 0).all(axis=1)
        pairs = self.survey.cells[self.rows[both, None], [first, second]]
        fewer, more = sorted(len(np.unique(column)) for column in pairs.T)
        if fewer < 2:
            return False
        mixes = len(np.unique(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]))
        if mixes == more <= len(pairs) / 4:  # One is a function of the other.
            return True
        # Answers are numbered in their order.
        is_sized = any(self.survey.questions[q].kind.is_quantity for q in (first, second))
        return bool(is_sized and abs(np.asarray(np.corrcoef(pairs.T))[0, 1]) >= SAME_FACT)


def covers(blanks: Bools, rows: Bools) -> bool:
    """Whether all but a very few of some rows have a blank in any of some columns."""
    return bool((~blanks[rows].any(axis=1)).sum() <= RARELY * rows.sum())


def _sample(survey: Survey) -> Ints:
    """Take the first rows, which are a fair sample, and enough of those with each rare answer."""
    rows, share = np.arange(len(survey)), sampling.judged_share(*survey.cells.shape)
    if share == 1:
        return rows
    rarity = np.full(len(rows), len(rows))
    for levels in survey.given.T - NOT_APPLICABLE:
        rarity = np.minimum(rarity, np.bincount(levels)[levels])
    return rows[rows < len(rows) * sampling.chances(rarity, share, sampling.JUDGED_OF_EACH)]


def _last(answered: Bools) -> Ints:
    return np.asarray((answered * np.arange(1, answered.shape[1] + 1)).max(axis=1, initial=0) - 1)

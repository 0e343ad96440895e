"""Signs that a blank is itself an answer: an unticked box, no option, or a count of zero."""

from functools import cached_property

import numpy as np

from jaccal.errors import brief
from jaccal.inference import rates
from jaccal.inference.blanks.sheet import BlankGrid
from jaccal.inference.rules import sums
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey import words
from jaccal.survey.answers import choices_of
from jaccal.survey.decisions import Reason
from jaccal.survey.question import Question
from jaccal.survey.responses import LARGEST

WIDESPREAD = 0.03  # A usual rate of gaps from which even a question with one answer will have some.
LEAST_ZEROS, MANY, LEAST_GRID = 0.1, 0.3, 3
LIKELY = -np.log(0.02)  # Less evidence is asked for here, as the question's own shape is some.


class Nothing:
    """Weighs those signs, given each question's blanks that nothing else explains."""

    def __init__(self, sheet: BlankGrid, blanks: Ints, answers: Ints) -> None:
        self._sheet, self._survey = sheet, sheet.survey
        self._blanks, self._answers = blanks, answers
        self._rates = blanks / (blanks + answers).clip(1)
        # What these signs go by is the rate of gaps where a blank can mean nothing else.
        plain = [q.scale.kind != "multi" and q.is_sound.sum() > 1 for q in self._survey.questions]
        self._plain = np.array(plain) & sheet.survey.asked & (answers > 0)

    def sign(self, place: int) -> tuple[Reason, str] | None:
        """Return the reason and the evidence, if a question's blanks mean "none" or "unticked"."""
        question = self._survey.questions[place]
        spec = self._survey.codebook.questions[question.name]
        if question.scale.kind == "multi":
            if spec.none_ticked or _can_say_none(question):
                return None
            reason: Reason = "unticked" if spec.columns and not spec.separator else "none"
            if words.invites_none(f"{question.name} {question.wording}"):
                return reason, 'It says "if any", and has no option for none.'
            why = "It has no option for none, and more blanks than other questions have gaps."
            return (reason, why) if self._stands_out(place, 0.75) else None
        if spec.conditions:
            return None
        is_single = question.is_sound.sum() == 1 and len(spec.levels or ()) < 2
        is_single &= not question.kind.is_quantity
        if is_single and self._stands_out(place, 0.5, WIDESPREAD):
            return "unticked", "It holds one value or nothing, as a tick box does."
        if total := self._totals.get(place):
            return "none", f"The parts that are given already make {total}."
        if self._is_in_grid_of_counts(place):
            return "none", "It is one of a grid of counts, in which nobody writes 0."
        return None

    def _stands_out(self, place: int, quantile: float, least: float = 0) -> bool:
        """Whether it has more blanks than plain questions have gaps."""
        if self._plain.sum() < 2 or self._blanks[place] + self._answers[place] < sums.LEAST_ROWS:
            return bool(rates.excess(self._blanks[place], self._answers[place], 1 / 3) > LIKELY)
        usual = float(np.quantile(self._rates[self._plain], quantile))
        evidence = rates.excess(self._blanks[place], self._answers[place], usual)
        is_rare = usual <= least or self._rates[place] > 3 * usual
        return bool(is_rare or evidence > (rates.SURE if usual > 0.1 else LIKELY))

    def _is_in_grid_of_counts(self, place: int) -> bool:
        """Whether it and its neighbours are counts, whose blanks are as many as zeros would be."""
        best = np.sort(self._rates[self._plain])[:2]  # Two questions are seldom blank.
        is_sparse = self._is_count & (self._rates > best.max(initial=0) + 0.25)
        near = np.convolve(is_sparse, np.ones(LEAST_GRID), "valid") == LEAST_GRID
        return bool(near[max(place - LEAST_GRID + 1, 0) : place + 1].any())

    @cached_property
    def _is_count(self) -> Bools:
        """By question: whether it holds whole numbers from 1 that thin out, unlike a scale's."""
        flags = []
        for question in self._survey.questions:
            own = question.answers.keeping(question.is_sound)
            is_whole = len(own.keys) > 1 and own.numbers[0] == 1 and not (own.numbers % 1).any()
            thins = is_whole and own.counts[0] >= 0.8 * own.counts.max() >= 2 * own.counts[-1]
            flags.append(bool(thins) and not question.value_labels)
        return np.array(flags)

    @cached_property
    def _totals(self) -> dict[int, str]:
        """The parts that are seldom written as 0, and make their total if their blanks are."""
        places, columns, zeroed = [], [], set()
        for place, question in enumerate(self._survey.questions):
            numbers = np.where(question.is_sound, question.answers.numbers, np.nan)
            if question.scale.kind != "multi" and np.isfinite(numbers).sum() > 1:
                cells = self._survey.cells[self._sheet.rows, place].clip(-1)
                own = np.r_[numbers.clip(-LARGEST, LARGEST), np.nan][cells]
                if self._may_be_zeros(place, np.nanmin(numbers)):
                    own[self._sheet.blank[:, place]] = 0
                    zeroed.add(place)
                places.append(place)
                columns.append(own)
        totals: dict[int, str] = {}
        for exact in sums.find(np.array(columns).T) if len(zeroed) > 1 else ():
            names = self._sheet.names([places[column] for column in exact.taken])
            if len(names) <= 1:
                total = repr(brief(names[0])) if names else f"{exact.constant:.15g}"
                totals |= {places[c]: total for c in exact.added if places[c] in zeroed}
        return totals

    def _may_be_zeros(self, place: int, smallest: float) -> bool:
        """Whether a question of numbers has blanks enough for them to be unwritten zeros."""
        if not (self._rates[self._plain] < LEAST_ZEROS).any():  # A total would have few blanks.
            return False
        is_quantity = self._survey.questions[place].kind.is_quantity
        if smallest <= 0:  # Of an amount that so many lack, some may have troubled to write the 0.
            return bool(is_quantity and self._rates[place] >= MANY)
        # A scale has no 0 either, but its total may skip a few gaps.
        least = LEAST_ZEROS if self._is_count[place] or is_quantity else 1 / 3
        return bool(self._rates[place] >= least)


def _can_say_none(question: Question) -> bool:
    options = {option for key in question.answers.keys for option in choices_of(key)}
    return "" in question.answers.keys or any(map(words.is_none, options))

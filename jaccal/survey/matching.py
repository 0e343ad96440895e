"""Which of a question's answers a test holds for, and which are sound enough to give to others."""

from dataclasses import dataclass

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.codebook.conditions import Match
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.answers import Answers, option_names
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.table import Column


@dataclass(frozen=True)
class Matcher:
    """Tests one question's distinct answers."""

    kind: Choice
    answers: Answers
    column: Column

    def __call__(self, match: Match) -> Bools:
        """Return whether each answer matches."""
        matches = np.full(len(self.answers.keys), match.answered is not False)
        matches &= not match.is_only_blank
        if match.levels or match.is_range:
            among = self._count(self._named(match.levels)) > 0
            matches &= among | (match.counts(self.kind.sizes(self.answers)) & match.is_range)
        if match.ticked:
            matches &= match.ticked.counts(self._count(None))
        for part in match.all:
            matches &= self(part)
        if match.unless:
            matches &= ~self(match.unless)
        return matches

    def marks(self, tests: list[Match]) -> Bools:
        """Return, by answer and test, which match."""
        by_test = {test: self(test) for test in dict.fromkeys(tests)}
        marks = np.array([by_test[test] for test in tests], bool)
        return marks.reshape(len(tests), len(self.answers.keys)).T

    def faults(self, name: str, spec: QuestionSpec) -> dict[str, Bools]:
        """Return each way in which answers break what a codebook says of their question."""
        faults: dict[str, Bools] = {}
        if self.answers.is_formula.any():
            faults["would run as a formula in a spreadsheet"] = self.answers.is_formula
        if spec.levels and not self.kind.is_quantity:
            outside = self._count(self.declared(name, spec)) < self._count(None)
            faults["is not among the codebook's levels"] = outside
        if spec.valid:
            faults[f"is not valid, as it must be {spec.valid.in_words()}"] = ~self(spec.valid)
        if spec.exclusive:
            beside = (self._count(self._named(spec.exclusive)) > 0) & (self._count(None) > 1)
            faults["has an exclusive option beside another"] = beside
        if spec.max_ticked:
            faults[f"has over {spec.max_ticked} ticks"] = self._count(None) > spec.max_ticked
        return faults

    def sound(self, name: str, spec: QuestionSpec) -> Bools:
        """Return which answers have no fault."""
        nothing = np.zeros(len(self.answers.keys), bool)
        return np.asarray(~np.any([nothing, *self.faults(name, spec).values()], axis=0))

    def declared(self, name: str, spec: QuestionSpec) -> set[str]:
        """Return the keys of the levels and options that a codebook names."""
        return self._named((*(spec.levels or ()), *option_names(name, spec)))

    def _named(self, levels: tuple[str, ...]) -> set[str]:
        return set(self.column.keys_named(levels)) if levels else set()

    def _count(self, among: set[str] | None) -> Ints:
        """Count each answer's parts, or those that are among some keys."""
        if among is not None and not among:
            return np.zeros(len(self.answers.keys), int)
        parts = map(self.kind.parts, self.answers.keys)
        return np.array([len(own if among is None else own & among) for own in parts], int)

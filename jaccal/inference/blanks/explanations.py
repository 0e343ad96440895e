"""The record of a judgement under way: which blanks are explained so far, and how."""

from collections import defaultdict

from jaccal.codebook.codebook import Proof
from jaccal.codebook.conditions import Condition, Match
from jaccal.inference.blanks.sheet import BlankGrid
from jaccal.runtime.arrays import Bools
from jaccal.survey.decisions import Decision, Reason, Verdict


class Explanations:
    """Gathers the decisions, and the codebook keys that put them into effect."""

    def __init__(self, sheet: BlankGrid) -> None:
        self._sheet, self._survey = sheet, sheet.survey
        self._decisions: list[Decision] = []
        self.open = sheet.blank.copy()  # The blanks that nothing explains yet.
        self.skipped_if = defaultdict[str, list[Condition]](list)
        self.proofs = defaultdict[str, list[Proof]](list)

    def decide(self, place: int, reason: Reason, why: str, blanks: int, *, doubt: bool) -> None:
        """Record a decision about some of a question's blanks."""
        name = self._survey.questions[place].name
        self._decisions.append(Decision(name, reason, why, int(blanks), bool(doubt)))

    def leave(
        self, place: int, rows: Bools, proof: Proof, reason: Reason, why: str, doubt: bool = False
    ) -> None:
        """Keep a question's blanks in some rows from being filled."""
        self.proofs[self._survey.questions[place].name].append(proof)
        self.decide(place, reason, why, (rows & self.open[:, place]).sum(), doubt=doubt)
        self.open[rows.copy(), place] = False

    def leave_all(self, place: int, proof: Proof, reason: Reason, why: str) -> None:
        """Keep all a question's open blanks, in doubt, and its follow-ups' blanks in those rows."""
        name, blank = self._survey.questions[place].name, self.open[:, place].copy()
        self.leave(place, blank, proof, reason, why, doubt=True)
        for other, rule in self.skipped_if.items():
            if any(name in condition for condition in rule):
                cells = blank, self._survey.numbers[other]
                if self._sheet.blank[cells].sum() > self._sheet.shown[cells].sum():
                    rule.append({name: Match(answered=False)})

    def verdict(self) -> Verdict:
        """Return it all, with the decisions in the order of the questions."""
        order = self._survey.numbers
        decisions = sorted(self._decisions, key=lambda decision: order[decision.question])
        return Verdict(tuple(decisions), dict(self.skipped_if), dict(self.proofs))

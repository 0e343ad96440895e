"""Which outcome models each question's draws must heed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Possible
from jaccal.models.equations.outcomes import Outcome
from jaccal.models.equations.regression import Resampling
from jaccal.models.equations.terms import Coding
from jaccal.models.training import Analysis, Training
from jaccal.runtime.arrays import Ints
from jaccal.survey.responses import GAP


@dataclass(frozen=True)
class Compatible:
    """One question's part in the analyses."""

    question: int
    own: Outcome | None  # If it is an outcome.
    predicted: tuple[Outcome, ...]  # The outcomes that it predicts.
    answer: int  # The code of one that donors gave.

    def possible(
        self, coding: Coding, codes: Ints, given: Ints, regressed: Callable[[Ints, Ints], Possible]
    ) -> Possible:
        """Predict it without the outcomes that it predicts, and then heed each of those."""
        hidden, given = codes.copy(), given.copy()
        for outcome in self.predicted:
            rows = outcome.judges(coding, codes, self.question, self.answer)
            hidden[outcome.question, rows] = given[outcome.question, rows] = GAP
        possible = regressed(hidden, given)
        if self.own:
            possible = self.own.redrawn(coding, hidden, possible)
        for outcome in self.predicted:
            possible = outcome.heeded(coding, codes, self.question, possible)
        return possible


def fit(
    coding: Coding,
    given: Ints,
    completed: Ints,
    chosen: Sequence[Inputs | None],
    training: Training,
    bootstrap: Resampling | None,
) -> tuple[Compatible | None, ...]:
    """Return each question's part. Main effects alone need none, as the equations have them."""
    analyses = [own for own in training.analyses if not own.is_additive]

    def part(question: int) -> Compatible | None:
        predicted = [own for own in analyses if question in own.predictors]
        involved = [own for own in analyses if own.outcome.question == question] + predicted
        if not involved or not len(rows := coding.answered(given, question)):
            return None
        codes, resampled = completed[:, rows], bootstrap and bootstrap.take(rows)

        def outcome(place: int, analysis: Analysis) -> Outcome | None:
            # By the chain rule, each outcome is modelled without those that come after it.
            later = [own.outcome.question for own in involved[place + 1 :]]
            others = _without(coding, chosen[analysis.outcome.question], later)
            return Outcome.fit(coding, codes, analysis, others, resampled)

        fitted = [
            own for place, analysis in enumerate(involved) if (own := outcome(place, analysis))
        ]
        own = next((own for own in fitted if own.question == question), None)
        sized = codes[question][np.isfinite(coding.questions[question].sizes[codes[question]])]
        answer = int(sized[0] if len(sized) else codes[question, 0])
        return Compatible(question, own, tuple(o for o in fitted if o is not own), answer)

    return tuple(map(part, range(len(chosen)))) if analyses else ()


def _without(coding: Coding, inputs: Inputs | None, questions: list[int]) -> Inputs:
    """Return an equation's main effects, but for those of some questions."""
    terms = inputs.terms if inputs else np.arange(0)
    return Inputs(terms[~np.isin(coding.owners[terms], questions) & ~coding.is_curve[terms]])

"""The Jaccard estimate between respondents, whose bits go missing a whole question at a time.

A single-choice question has exactly one bit set, which makes the bounds much tighter than the
paper's. A question that does not apply is observed zeros, so a shared skip adds nothing to either
the intersection or the union. Every count is a product of small multiples of 1/64, which single
precision holds exactly: a pair's value does not depend on the rows beside it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity.estimate import Estimate, ratio, with_unit_diagonal
from jaccal.survey.responses import GAP, NOT_APPLICABLE, Responses, is_open


@dataclass(frozen=True)
class AnswerSets:
    """Respondents as weighted sets. Arrays are by respondent and question, unless noted."""

    ones: Floats  # By respondent and bit: the levels of single choices, then the ticks.
    bit_weights: Floats  # By bit.
    mass: Floats  # The weight of the bits that are set.
    known: Floats
    unknown: Floats
    skipped: Floats
    owed: Floats  # A gap in a single choice that surely applies: one bit is set, somewhere.
    single: Floats  # By question.
    most_mass: Floats  # By question.

    @classmethod
    def of(cls, responses: Responses) -> "AnswerSets":
        """Code respondents for comparison."""
        layout = responses.layout
        levels = np.where(layout.compared, responses.levels, NOT_APPLICABLE)
        membership = layout.tick_questions[:, None] == np.arange(len(layout.widths))
        tick_mass = (membership * layout.tick_weights[:, None]).astype(np.float32)
        single = ~membership.any(axis=0)
        ticks = responses.ticks & (levels[:, layout.tick_questions] >= 0)
        choices = layout.one_hot(np.where(single, levels, GAP))
        unknown = is_open(levels).astype(np.float32)
        return cls(
            ones=np.hstack([choices, ticks]),
            bit_weights=np.r_[np.ones(choices.shape[1]), layout.tick_weights].astype(np.float32),
            mass=ticks @ tick_mass + (single & (levels >= 0)),
            known=1 - unknown,
            unknown=unknown,
            skipped=(levels == NOT_APPLICABLE).astype(np.float32),
            owed=(single & (levels == GAP)).astype(np.float32),
            single=single.astype(np.float32),
            most_mass=tick_mass.sum(axis=0) + single,
        )

    def take(self, rows: slice) -> "AnswerSets":
        """Return some of the respondents."""
        names = "ones", "mass", "known", "unknown", "skipped", "owed"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    @cached_property
    def answered(self) -> Floats:
        """Where a compared question has an answer."""
        return self.known - self.skipped


def counts(a: AnswerSets, b: AnswerSets) -> tuple[Floats, Floats]:
    """Return the intersection and the union over the questions known for both respondents."""
    shared = (a.ones * a.bit_weights) @ b.ones.T
    union = _products((a.mass, b.known), (a.known, b.mass))
    union -= shared
    return shared, union


def bounds(a: AnswerSets, b: AnswerSets, shared: Floats, union: Floats) -> tuple[Floats, Floats]:
    """Return the least and the greatest index over all ways to fill the gaps."""
    # At worst, an unknown single choice differs from the other's answer, and unknown ticks are
    # exactly those that the other lacks.
    widest = _products(
        (a.unknown, b.most_mass + b.single * (1 - b.skipped)),
        (a.known * (a.most_mass + a.single * a.mass), b.unknown),
    )
    widest += union
    # At best, the unknown copies the known. Only a gap beside a skip must differ.
    copied = _products((a.mass + a.unknown * a.most_mass, b.unknown), (a.unknown, b.mass))
    narrowest = union + copied
    if a.skipped.any() or b.skipped.any():
        narrowest += _products((a.owed, b.skipped), (a.skipped, b.owed))
    copied += shared
    return ratio(shared, widest, out=widest), ratio(copied, narrowest, out=narrowest)


def estimate(responses: Responses) -> Estimate:
    """Estimate and bound the index of every pair of respondents."""
    sets = AnswerSets.of(responses)
    shared, union = counts(sets, sets)
    empty = (union == 0).sum() - (union.diagonal() == 0).sum()
    return with_unit_diagonal(ratio(shared, union), *bounds(sets, sets, shared, union), empty)


def _products(*pairs: tuple[Floats, Floats]) -> Floats:
    """Return the sum of `left @ right.T` over the pairs, as one product."""
    lefts, rights = zip(*pairs, strict=True)
    return np.asarray(np.hstack(lefts) @ np.hstack(rights).T)

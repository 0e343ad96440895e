"""What raking did, for the summary and the report. Each figure is a mean over the imputations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaccal.runtime.arrays import Floats


@dataclass(frozen=True)
class Share:
    """One level's share of the weight. Before, it is among the answers and the fills."""

    question: str
    level: str
    before: float
    after: float
    target: float


@dataclass(frozen=True)
class Weighting:
    """The margins, and the weights of those who have one."""

    start: str | None  # The column of starting weights.
    within: str | None  # The question whose groups were each raked alone.
    cap: float | None
    margins: list[Share]
    respondents: int
    left_out: int  # Their weight is 0.
    total: float
    least: float  # In any imputation,
    most: float  # as a multiple of the mean.
    design_effect: float  # Kish's.
    effective_size: float  # Of a simple random sample that is as precise.

    @property
    def questions(self) -> list[str]:
        """Those that have targets."""
        return list(dict.fromkeys(share.question for share in self.margins))


def spread(copies: Sequence[Floats]) -> tuple[float, float, float]:
    """Return the least and the most of some positive weights, and their design effect."""
    scaled = [np.sort(weights) / np.sort(weights).mean() for weights in copies]
    effect = np.mean([np.mean(own**2) for own in scaled])
    return (
        float(min(own[0] for own in scaled)),
        float(max(own[-1] for own in scaled)),
        float(effect),
    )

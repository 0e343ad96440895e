"""An estimate over a range of shifts, and the shifts at which its conclusion tips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

from pydantic import Field, FiniteFloat

from jaccal.codebook.strict import Strict

MOST_SHIFTS = 101


class Query(Strict):
    """What to estimate, and under which shifts."""

    question: str
    level: str | None = None  # Its share is estimated, and its log-odds are shifted.
    by: str | None = None  # A column of groups, each of which is compared with the first.
    shifts: Annotated[tuple[FiniteFloat, ...], Field(max_length=MOST_SHIFTS)] = ()


@dataclass(frozen=True)
class Point:
    """The pooled estimate under one shift. Its figures are None if a group is empty."""

    shift: float
    group: str | None
    estimate: float | None
    standard_error: float | None
    lower: float | None
    upper: float | None
    degrees_of_freedom: float | None
    missing_information: float | None

    @property
    def sign(self) -> int:
        """The side of 0 on which its whole interval lies, or 0."""
        return int((self.lower or 0) > 0) - int((self.upper or 0) < 0)


@dataclass(frozen=True)
class Tipping:
    """A shift at which a difference's interval meets 0, and so its conclusion changes."""

    group: str
    shift: float
    was_significant: bool


@dataclass(frozen=True)
class Sensitivity:
    """What `jaccal sensitivity --json` prints."""

    input: str
    question: str
    level: str | None
    by: str | None
    unit: str  # Of a shift.
    gaps: int
    imputations: int
    seed: int
    estimates: list[Point]
    tipping_points: list[Tipping]
    warnings: list[str]
    outputs: dict[str, str]

    @property
    def estimand(self) -> str:
        """What is estimated, in words."""
        own = f"share of {self.level!r} in" if self.level else "mean of"
        whole = f"the {own} {self.question!r}"
        return f"the difference by {self.by!r} in {whole}" if self.by else whole

    @property
    def conclusions(self) -> Iterator[str]:
        """Say of each difference where it tips."""
        for point in (own for own in self.estimates if own.group and not own.shift):
            tips = [f"{own.shift:.3g}" for own in self.tipping_points if own.group == point.group]
            state = "differs from 0" if point.sign else "cannot be told from 0"
            change = "No shift in this range changes that."
            if tips:
                change = f"That tips at a shift of about {' or '.join(tips)}."
            yield f"With no shift, {point.group} {state}. {change}"

    @property
    def note(self) -> str:
        """The assumption and the method, for a paper."""
        shifts = [point.shift for point in self.estimates]
        moved = f"log-odds of {self.level!r}" if self.level else "answers"
        return (
            f"We examined how {self.estimand} depends on the assumption that its {self.gaps:,} "
            f"missing answers are missing at random. In a pattern-mixture model, the {moved} of "
            f"those who did not answer were shifted by {min(shifts):g} to {max(shifts):g} "
            f"{self.unit}, relative to those like them who did, in every group and within the "
            "chained imputation (delta adjustment). Other questions were taken to be missing at "
            f"random. Each shift had {self.imputations} imputations, pooled by Rubin's rules, "
            f"with seed {self.seed}."
        )


def tipping_points(points: Sequence[Point]) -> Iterator[Tipping]:
    """Yield each difference's first change of conclusion on either side of 0, by interpolation."""
    for group in dict.fromkeys(point.group for point in points if point.group):
        own = [point for point in points if point.group == group and point.estimate is not None]
        for side in (-1, 1):
            outwards = sorted((p for p in own if p.shift * side >= 0), key=lambda p: abs(p.shift))
            if change := next(((a, b) for a, b in pairwise(outwards) if a.sign != b.sign), None):
                before, after = change
                end = "lower" if (before.sign or after.sign) > 0 else "upper"
                start, stop = (getattr(point, end) for point in change)
                shift = before.shift + (after.shift - before.shift) * start / (start - stop)
                yield Tipping(group, shift, bool(before.sign))

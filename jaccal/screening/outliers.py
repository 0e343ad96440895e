"""Numbers that lie far from what the rest of their row leads one to expect.

Each number, or its logarithm if that is less skewed, is regressed on the few answers that go with
it most, of those that its row has. Extreme values take no part in that, so no slip hides another.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from jaccal.encoding import evidence
from jaccal.runtime.arrays import Floats, Ints
from jaccal.screening import careless
from jaccal.screening.findings import Suspicion
from jaccal.survey.responses import LARGEST
from jaccal.survey.survey import Survey

LIMIT, RANGE = 4.0, 2.5  # In residual deviations: a finding, and the range that it names.
LEAST_ANSWERS, MOST_ROWS = 12, 5000
MOST_INPUTS, ROWS_AN_INPUT, LEAST_STRENGTH = 8, 10, 3  # The last is in standard errors.
LEAST_LEFT = 0.1  # Of a number's deviation, however exact a relation is.
SLIPS = (10, 100, 1000)


@dataclass(frozen=True)
class Expectation:
    """What one question's numbers are expected to be. Arrays are by row, and NaN for no number."""

    numbers: Floats
    is_logged: bool
    centres: Floats
    spreads: Floats
    floor: (
        float  # A tenth of the least usual amount. Short of logarithms, 45 for 45,000 looks near.
    )

    def distances(self, numbers: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return how far some numbers would be from what is expected of some rows."""
        distances = (_scaled(numbers, self.is_logged) - self.centres[rows]) / self.spreads[rows]
        below = _scaled(numbers, is_logged=True) - np.log(self.floor)
        return np.where(below < 0, np.fmin(distances, below - LIMIT), distances)

    def range_of(self, row: int) -> Floats:
        """Return the ends of a row's expected range. It is negative only if others' numbers are."""
        ends = self.centres[row] + RANGE * self.spreads[row] * np.array([-1, 1])
        ends = np.exp(ends) if self.is_logged else ends
        return np.asarray(ends if np.nanquantile(self.numbers, 0.02) < 0 else ends.clip(min=0))


def expectations(survey: Survey) -> dict[int, Expectation]:
    """Model every question that holds amounts or counts."""
    on_scales = {place for own in careless.scales(survey) for place in own}
    numbers = {
        q: own
        for q in range(len(survey.questions))
        if q not in on_scales and (own := _numbers(survey, q)) is not None
    }
    is_logged = {place: _is_skewed(own) for place, own in numbers.items()}
    scaled = {place: _scaled(own, is_logged[place]) for place, own in numbers.items()}
    margins = {place: _margin(own) for place, own in scaled.items()}
    usual = {place: (scaled[place] - centre) / unit for place, (centre, unit) in margins.items()}
    usual = {place: np.where(np.abs(own) < LIMIT, own, np.nan) for place, own in usual.items()}
    inputs, found = _Inputs(survey, usual), {}
    for place, (centre, unit) in margins.items():
        means, deviations = inputs.regressed(place)
        left = ((scaled[place] - centre) / unit - means) / deviations
        offset, factor = _margin(left)
        centres = centre + unit * (means + offset * deviations)
        # A count that is nearly always 1 has no spread, and yet 2 is no outlier.
        step = np.diff(np.unique(numbers[place][np.isfinite(numbers[place])])).min()
        least = np.log1p(step / np.exp(centres)) if is_logged[place] else step
        spreads = np.fmax(unit * np.fmax(factor * deviations, LEAST_LEFT), least / 2)
        found[place] = Expectation(
            numbers[place], is_logged[place], centres, spreads, _floor(numbers[place])
        )
    return found


def suspicions(survey: Survey, expected: dict[int, Expectation]) -> Iterator[Suspicion]:
    """Name each outlier, with its expected range and any slip that would explain it."""
    for place, own in expected.items():
        question, distances = survey.questions[place], np.abs(own.distances(own.numbers))
        for row in np.flatnonzero(distances > LIMIT).tolist():
            low, high = (f"{float(f'{end:.3g}'):,.10g}" for end in own.range_of(row))
            reason = f"The rest of the row suggests {low} to {high}.{_slip(own, row)}"
            text = question.answers.texts[survey.cells[row, place]]
            yield Suspicion(survey.ids[row], "outlier", distances[row], reason, question.name, text)


class _Inputs:
    """What a number may be regressed on: the other numbers, and every other question's levels."""

    def __init__(self, survey: Survey, numbers: dict[int, Floats]) -> None:
        self._table, self._numbers = evidence.own_responses(survey), numbers
        layout = self._table.layout
        bits = np.flatnonzero(~np.isin(layout.owners, [*numbers]))
        levels = zip(
            layout.owners[bits].tolist(),
            (bits - layout.starts[layout.owners[bits]]).tolist(),
            strict=True,
        )
        self._columns = [*((place, -1) for place in numbers), *levels] if numbers else []
        self._sample = self._values(range(len(self._columns)), slice(MOST_ROWS))

    def regressed(self, question: int) -> tuple[Floats, Floats]:
        """Return each row's conditional mean and deviation, in the number's own deviations."""
        own = self._columns.index((question, -1))
        sample = self._sample[np.isfinite(self._sample[:, own])]
        is_known = np.isfinite(sample)
        centres = np.nansum(sample, axis=0) / is_known.sum(axis=0).clip(min=1)
        apart = np.nan_to_num(sample - centres)
        chosen = _chosen(apart, own)
        places = [*chosen, own]
        known, apart = is_known[:, places].astype(float), apart[:, places].astype(float)
        values, vectors = np.linalg.eigh(apart.T @ apart / (known.T @ known).clip(min=1))
        covariance = vectors * values.clip(min=LEAST_LEFT**2 / 2) @ vectors.T
        x = self._values(chosen, slice(None)) - centres[chosen]
        patterns = np.isfinite(x) @ 2 ** np.arange(len(chosen))
        means, deviations = np.zeros((2, len(x)))
        for pattern in np.unique(patterns):
            rows = np.flatnonzero(patterns == pattern)
            at = np.flatnonzero(np.isfinite(x[rows[0]]))
            slopes = np.linalg.solve(covariance[np.ix_(at, at)], covariance[at, -1])
            means[rows] = centres[own] + x[np.ix_(rows, at)] @ slopes
            deviations[rows] = np.sqrt(covariance[-1, -1] - slopes @ covariance[at, -1])
        return means, deviations

    def _values(self, columns: range | list[int], rows: slice) -> Floats:
        levels = self._table.levels[rows]
        values = np.empty((len(levels), len(columns)), np.float32, order="F")
        for into, (place, level) in zip(values.T, (self._columns[c] for c in columns), strict=True):
            is_at = np.where(levels[:, place] >= 0, levels[:, place] == level, np.nan)
            into[:] = self._numbers[place][rows] if level < 0 else is_at
        return values


def _chosen(apart: Floats, own: int) -> list[int]:
    """Take inputs one by one, while one goes with what is left beyond chance."""
    chosen, left, lengths = list[int](), apart[:, own], np.linalg.norm(apart, axis=0) + 1e-6
    for _ in range(min(MOST_INPUTS, len(apart) // ROWS_AN_INPUT)):
        strengths = np.abs(left @ apart) / (lengths * left.std() + 1e-6)
        strengths[[own, *chosen]] = 0
        if strengths.max() < LEAST_STRENGTH:
            break
        chosen.append(int(strengths.argmax()))
        left = (
            apart[:, own] - apart[:, chosen] @ np.linalg.lstsq(apart[:, chosen], apart[:, own])[0]
        )
    return chosen


def _numbers(survey: Survey, place: int) -> Floats | None:
    """Return a question's answers as numbers, unless they are codes, dates or too few."""
    question, spec = (
        survey.questions[place],
        survey.codebook.questions[survey.questions[place].name],
    )
    is_count = question.scale.kind == "ordinal" and not question.value_labels
    if spec.derived or not (question.scale.kind == "numeric" or is_count):
        return None
    by_answer = np.where(
        question.is_sound | bool(survey.declares(place)), question.answers.numbers, np.nan
    )
    numbers = np.r_[by_answer.clip(-LARGEST, LARGEST), np.nan][survey.cells[:, place].clip(-1)]
    numbers[survey.trials] = np.nan
    given = numbers[np.isfinite(numbers)]
    return numbers if len(given) >= LEAST_ANSWERS and len(np.unique(given)) > 2 else None


def _is_skewed(numbers: Floats) -> bool:
    """Whether logarithms are more symmetric. Zeros are then let be, as they often mean none."""
    positive = numbers[numbers > 0]
    if len(positive) < max(LEAST_ANSWERS, 20 * (numbers < 0).sum()) or not np.ptp(positive):
        return False
    tail = _tail(len(positive))
    ends = np.quantile(positive, [tail, 0.5, 1 - tail])
    plain, logged = (
        abs(np.diff(own, 2)[0]) / (np.ptp(own) + 1e-12) for own in (ends, np.log(ends))
    )
    return bool(logged < plain)


def _floor(numbers: Floats) -> float:
    sizes = numbers[np.abs(numbers) > 0]
    return max(float(np.quantile(sizes, _tail(len(sizes)))) / SLIPS[0], 1e-300)


def _scaled(numbers: Floats, is_logged: bool) -> Floats:
    return np.log(np.where(numbers > 0, numbers, np.nan)) if is_logged else numbers


def _margin(values: Floats) -> tuple[float, float]:
    """Return a centre and a deviation, which a few wild values cannot move nor a heap shrink."""
    values = values[np.isfinite(values)]
    tail = _tail(len(values))
    low, middle, high = np.quantile(values, [tail, 0.5, 1 - tail])
    return middle, max(high - middle, middle - low) / -ndtri(tail) or values.std() or 1


def _tail(count: int) -> float:
    return float(np.clip(5 / count, 0.025, 0.2))


def _slip(own: Expectation, row: int) -> str:
    factors = np.array([*SLIPS, *(1 / factor for factor in SLIPS), -1])
    distances = np.abs(own.distances(own.numbers[row] * factors, np.array([row])))
    if not (distances < RANGE).any():
        return ""
    factor = factors[np.nanargmin(distances)]
    how = f"be {max(factor, 1 / factor):,.0f} times too {'small' if factor > 1 else 'large'}"
    how = "have the wrong sign" if factor < 0 else how
    return f" It may {how}, for {own.numbers[row] * factor:,.10g}."

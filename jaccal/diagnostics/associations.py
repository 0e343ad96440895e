"""What filling did to the correlations between questions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.encoding import evidence
from jaccal.handover import completed
from jaccal.imputation.fills import Fills
from jaccal.runtime.arrays import Floats
from jaccal.survey.responses import Responses
from jaccal.survey.survey import Survey

MOST_COLUMNS, MOST_CELLS, MOST_IMPUTATIONS = 500, 2**20, 5
MOST_LEVELS, LEAST_SHARE = 4, 0.05  # Of an unordered question's levels, which get a column.
LEAST_IN_PAIR, MOST_PAIRS = 30, 10
LEAST_MOVE, STANDARD_ERRORS = 0.03, 3


@dataclass(frozen=True)
class Pair:
    """A weighted correlation, among those who answered both questions and then with the fills."""

    first: str  # A number, a scale, or one level of another question.
    second: str
    before: float
    after: float
    margin: float  # A smaller move may be chance, or is too small to matter.

    @property
    def is_inflated(self) -> bool:
        """Whether the fills clearly made it stronger."""
        return abs(self.after) - abs(self.before) > self.margin


@dataclass(frozen=True)
class Associations:
    """The pairs that moved most, and the root mean square of all pairs' moves."""

    pairs: list[Pair]
    typical_move: float


@dataclass(frozen=True)
class Measured:
    """A question as one number: its amount, its rank, or whether it has one level."""

    question: int
    name: str
    by_level: Floats

    def of(self, responses: Responses) -> Floats:
        """Return it for each row, or NaN."""
        if (amounts := responses.amounts_of(self.question)) is not None:
            return amounts
        levels = responses.levels[:, self.question]
        return np.where(levels >= 0, self.by_level[levels.clip(0)], np.nan)


def compare(
    wave: Survey, donors: Survey, fills: Fills, truth: Survey | None = None
) -> Associations:
    """Compare the filled wave with its answers or, if some were hidden, with the `truth`."""
    columns = list(measured(wave))[:MOST_COLUMNS]
    if not columns:
        return Associations([], np.nan)
    rows = slice(MOST_CELLS // len(columns))  # Rows come in a shuffled order.
    responses = evidence.own_responses(truth or wave).take(rows)
    given = np.array([column.of(responses) for column in columns])
    before, answered = _correlations(given, wave.weights[rows])
    copies = []
    for number in fills.settings.numbers[:MOST_IMPUTATIONS]:
        filled = completed.responses(wave, donors, fills, number, rows.stop)
        table = np.array([column.of(filled) for column in columns])
        known = np.isfinite(given) if truth else True
        copies.append(_correlations(np.where(known, table, np.nan), wave.weights[rows]))
    after = np.mean([correlations for correlations, _ in copies], axis=0)
    return _most_moved(columns, before, after, answered, copies[0][1])


def _most_moved(
    columns: list[Measured], before: Floats, after: Floats, answered: Floats, filled: Floats
) -> Associations:
    """Pick the pairs. `answered` and `filled` are the weights behind `before` and `after`."""
    questions = np.array([column.question for column in columns])
    usable = (questions[:, None] < questions) & (answered >= LEAST_IN_PAIR)
    firsts, seconds = np.nonzero(usable & np.isfinite(after - before))
    moves, pairs = np.abs(after - before)[firsts, seconds], dict[tuple[int, int], Pair]()
    for place in np.argsort(-moves, kind="stable"):
        if len(pairs) == MOST_PAIRS or moves[place] < 0.005:
            break
        a, b = at = firsts[place], seconds[place]
        error = (1 - before[at] ** 2) * np.sqrt(abs(1 / answered[at] - 1 / filled[at]))
        figures = before[at], after[at], max(LEAST_MOVE, STANDARD_ERRORS * error)
        pair = Pair(columns[a].name, columns[b].name, *(round(float(f), 4) for f in figures))
        pairs.setdefault((questions[a], questions[b]), pair)
    typical = float(np.sqrt(np.mean(moves**2))) if len(moves) else np.nan
    return Associations(list(pairs.values()), typical)


def measured(wave: Survey) -> Iterator[Measured]:
    """Give numbers and scales one column, and others one a level. Most gaps come first."""
    layout = evidence.own_responses(wave).layout
    shares = layout.shares(evidence.own_responses(wave).levels, wave.weights)
    for place in np.argsort(-wave.gaps.sum(axis=0), kind="stable").tolist():
        question, own = wave.questions[place], shares[layout.bits(place)]
        if place in layout.numbers or np.isfinite(question.ranks).any():
            yield Measured(place, question.name, question.ranks)
            continue
        for level in np.argsort(-own, kind="stable")[: MOST_LEVELS if len(own) > 2 else 1]:
            if own[level] >= LEAST_SHARE:
                name = f"{question.name} = {question.level_names[level]}"
                yield Measured(place, name, np.eye(len(own))[level])


def _correlations(table: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Correlate each two rows of `table` where both are known. Also return the weight of that."""
    known = np.isfinite(table)
    first_known = table[np.arange(len(table)), known.argmax(axis=1), None]
    x, weighted = np.where(known, table - first_known, 0), known * weights.astype(np.float64)
    totals = weighted @ known.T
    with np.errstate(divide="ignore", invalid="ignore"):
        means, squares = x @ weighted.T / totals, x**2 @ weighted.T / totals
        deviations = np.sqrt(np.where(squares > (1 + 1e-9) * means**2, squares - means**2, np.nan))
        return ((x * weights) @ x.T / totals - means * means.T) / deviations / deviations.T, totals

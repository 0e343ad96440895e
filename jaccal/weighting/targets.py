"""A codebook's targets, laid on a survey: each row's levels, and then its weight."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from jaccal.codebook.codebook import Codebook
from jaccal.errors import InputError, brief, some, suggest
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import PENDING
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey
from jaccal.weighting import nets, overview, raking
from jaccal.weighting.overview import Share, Weighting

COLUMN = "raked_weight"
ROUNDING, MOST_ROUNDING = 0.005, 0.02  # Of a share that was given in whole percents, and of a sum.
LEAST_POPULATION = 200  # Unless the sample is smaller. A lesser sum is one of mistyped percents.
MET = 1e-5  # How near its target a share is under weights that a file has rounded.
NO_LEVEL = -1
Filled = tuple[int, Ints, Question, Ints]  # A question's place, some rows, and their answers.


@dataclass(frozen=True)
class Sample:
    """One completed copy's rows."""

    levels: Ints  # By row: its group, and then its level in each margin. All NO_LEVEL if left out.
    weights: Floats

    def take(self, rows: Ints | Bools) -> "Sample":
        """Return some of the rows."""
        return Sample(self.levels[rows], self.weights[rows])

    @property
    def crossed(self) -> Ints:
        """Each row's level in each margin, told apart from that level in the other groups."""
        groups, levels = self.levels[:, :1].astype(np.int64), self.levels[:, 1:]
        is_in = (groups >= 0) & (self.weights[:, None] > 0)
        return np.where(is_in, groups * (levels.max(axis=0) + 1) + levels, NO_LEVEL)


class Targets:
    """The population's margins. It numbers the groups of `rake_within` as it meets them."""

    def __init__(self, book: Codebook) -> None:
        self._book, self.within = book, book.raked_within
        self.names = [*filter(None, [self.within]), *book.targets]
        self._groups: dict[str, int] = {}

    def check(self, wave: Survey) -> None:
        """Refuse, before any gap is filled, what no fill would mend."""
        self._totals(len(wave) * wave.pieces)
        for name in self.names:
            if name not in wave.numbers:
                raise InputError(
                    f"Raking needs the question {name!r}.{suggest(name, wave.numbers)}"
                )
        for name, targets in self._book.targets.items():
            answers = wave.cells[wave.routed[:, wave.numbers[name]] >= 0, wave.numbers[name]]
            if wave.pieces == 1:
                levels = self._levels(wave[name], answers)
                _refuse_empty(name, targets, np.bincount(levels, minlength=len(targets)), "")

    def levels(
        self, wave: Survey, may_lack: Bools, noun: str, fills: Iterable[Filled] = ()
    ) -> Ints:
        """Return a `Sample`'s levels, in the survey's order of rows.

        Those who `may_lack` an answer are left out if they do, and so are previews and tests.
        The `noun` says what the survey's ids are.
        """
        places = [wave.numbers[name] for name in self.names]
        levels = np.zeros((len(wave), 1 + len(self._book.targets)), np.int16)
        own = levels[:, -len(places) :]
        own[:] = NO_LEVEL
        given = ((p, np.flatnonzero(wave.routed[:, p] >= 0), wave.questions[p]) for p in places)
        answered = [(p, rows, question, wave.cells[rows, p]) for p, rows, question in given]
        for place, rows, question, answers in (*answered, *fills):
            if place in places:
                own[rows, places.index(place)] = self._levels(question, answers)
        lacking = (own == NO_LEVEL) & ~(may_lack | wave.is_trial)[:, None]
        for column in np.flatnonzero(lacking.any(axis=0)):
            rows = lacking[:, column]
            raise InputError(
                f"Raking needs everybody's answer to {self.names[column]!r}, and some have none, "
                f"such as {noun} {wave.ids.filter(rows).min()!s}. `jaccal impute` fills "
                "gaps, but not skips. If these blanks are gaps, say "
                '`blank = "gap"` under that question.',
                quotes=True,
            )
        levels[(levels == NO_LEVEL).any(axis=1)] = NO_LEVEL
        return levels

    def weights(self, sample: Sample) -> Floats:
        """Rake each group's weights."""
        shares, population = self._totals(len(sample.weights))
        is_in, weights = (sample.levels[:, 0] >= 0) & (sample.weights > 0), 0.0 * sample.weights
        for own, levels in zip(shares, sample.levels[:, 1:].T, strict=True):
            is_in &= own[levels] > 0
        for label, number in self._groups.items() if self.within else [("", 0)]:
            rows = np.flatnonzero(is_in & (sample.levels[:, 0] == number))
            if len(rows) or not self.within:
                where = f" where {self.within!r} is {brief(label)!r}" if self.within else ""
                weights[rows] = self._raked(sample.take(rows), shares, population, where)
        return weights

    def are_met(self, sample: Sample) -> bool:
        """Whether its weights are raked to these targets."""
        sample = sample.take(sample.weights > 0)
        if (sample.levels == NO_LEVEL).any():
            return False
        shares, population = self._totals(len(sample.weights))
        for number in np.unique(sample.levels[:, 0]):
            group = sample.take(sample.levels[:, 0] == number)
            total, most = group.weights.sum(), group.weights.max() / group.weights.mean()
            misses = np.abs(self._shares(group) - np.concatenate(shares)).max()
            excess = abs(total / (population or total) - 1), most - (self._book.max_weight or most)
            if max(misses, *excess) > MET:
                return False
        return True

    def described(self, samples: Sequence[Sample], raked: Floats, start: str | None) -> Weighting:
        """Sum up the `raked` weights, which are by imputation and row."""
        book, pairs = self._book, list(zip(samples, raked, strict=True))
        before = np.mean([self._shares(own) for own in samples], axis=0)
        after = np.mean([self._shares(Sample(own.levels, new)) for own, new in pairs], axis=0)
        wanted = np.concatenate(self._totals(raked.shape[1])[0])
        names = ((name, level) for name, levels in book.targets.items() for level in levels)
        figures = np.c_[before, after, wanted].round(9).tolist()
        margins = [Share(*name, *own) for name, own in zip(names, figures, strict=True)]
        count, total = int((raked[0] > 0).sum()), math.fsum(raked[0])
        counts = count, raked.shape[1] - count, total
        least, most, effect = overview.spread([own[own > 0] for own in raked])
        spread = least, most, effect, count / effect
        return Weighting(start, self.within, book.max_weight, margins, *counts, *spread)

    def _levels(self, question: Question, answers: Ints) -> Ints:
        """Return the level of each of some answers, or its group."""
        name, own = question.name, nets.declared(self._book, question.name)
        if question.scale.kind == "multi" and not own:
            raise InputError(
                f"{name!r} is a multi-select. Rake by `nets` of it, with one for each."
            )
        used, by_row = np.unique(answers, return_inverse=True)
        if name == self.within and not own:
            labels = [question.shown(answer).strip() for answer in used]
            return np.array([self._group(label) for label in labels], int)[by_row]
        labels = list(own if name == self.within else self._book.targets[name])
        marks = nets.members(question, labels, own)[used]
        what = "net" if name == self.within else "target"
        if len(lacking := used[~marks.any(axis=1)]):
            shown = [brief(question.shown(answer).strip()) for answer in lacking]
            raise InputError(
                f"{name!r} has no {what} for {some(map(repr, shown))}, which respondents gave."
                f"{suggest(shown[0], labels)} Add one, join it to another answer in `nets`, or "
                "list it under `missing` to have it filled.",
                quotes=True,
            )
        for row in np.flatnonzero(marks.sum(axis=1) > 1):
            both = " and ".join(repr(labels[level]) for level in np.flatnonzero(marks[row]))
            answer = brief(question.shown(used[row]))
            raise InputError(f"The {what}s {both} of {name!r} overlap in {answer!r}.", quotes=True)
        numbers = [*map(self._group, labels)] if name == self.within else range(len(labels))
        return np.asarray(np.take(numbers, marks.argmax(axis=1)[by_row]))

    def _group(self, label: str) -> int:
        return self._groups.setdefault(label.casefold(), len(self._groups))

    def _raked(
        self, sample: Sample, shares: list[Floats], population: float | None, where: str
    ) -> Floats:
        book, levels = self._book, sample.levels[:, 1:]
        for (name, targets), own in zip(book.targets.items(), levels.T, strict=True):
            _refuse_empty(name, targets, np.bincount(own, minlength=len(targets)), where)
        total = population or math.fsum(sample.weights)
        mean = total / len(levels)
        try:
            cap = (book.max_weight or math.inf) * mean
            return raking.raked(levels, sample.weights, [total * own for own in shares], cap)
        except raking.Unreachable as error:
            if error.least_cap is None:
                raise InputError(
                    f"No positive weights meet the targets of {some(map(repr, book.targets))} "
                    f"together{where}, as the sample lacks some combinations of their levels. "
                    "Join levels in `nets`, or drop a question's targets.",
                    quotes=bool(where),
                ) from None
            least = math.floor(10 * error.least_cap / mean + 1.01) / 10
            raise InputError(
                f"The targets cannot be met{where} with max_weight = {book.max_weight:g}. Raise it "
                f"to {least:g} or more, or join the rare levels in `nets`.",
                quotes=bool(where),
            ) from None

    def _shares(self, sample: Sample) -> Floats:
        sample = sample.take(sample.levels[:, 0] >= 0)
        margins = zip(sample.levels[:, 1:].T, self._book.targets.values(), strict=True)
        sums = [np.bincount(own, sample.weights, len(targets)) for own, targets in margins]
        return np.asarray(np.concatenate(sums) / sample.weights.sum())

    def _totals(self, rows: int) -> tuple[list[Floats], float | None]:
        """Return each margin's shares, and the population's size if any margin is in counts."""
        shares, sizes = [], dict[str, float]()
        for name, targets in self._book.targets.items():
            total, slack = sum(targets.values()), min(ROUNDING * len(targets), MOST_ROUNDING) - 1e-9
            if not any(abs(total / whole - 1) < slack for whole in (1, 100)):
                if total < min(rows, LEAST_POPULATION) or total < 2:
                    raise InputError(
                        f"The targets of {name!r} add up to {total:.6g}. Give shares that add up "
                        "to 1 or to 100, or the population's counts."
                    )
                sizes[name] = total
            shares.append(np.array([*targets.values()]) / total)
        if sizes and max(sizes.values()) > (1 + ROUNDING) * min(sizes.values()):
            sums = some(f"{total:,.0f} for {name!r}" for name, total in sizes.items())
            raise InputError(f"The targets add up to different populations: {sums}.")
        return shares, next(iter(sizes.values()), None)


def may_lack(wave: Survey) -> Bools:
    """Return those whose gaps are left on purpose, as they answered nothing or too little."""
    return np.asarray(wave.left != PENDING)


def _refuse_empty(name: str, targets: dict[str, float], counts: Ints, where: str) -> None:
    pairs = zip(targets.items(), counts, strict=True)
    if empty := [repr(level) for (level, target), count in pairs if target and not count]:
        raise InputError(
            f"{name!r} has a target for {some(empty)}, and no respondent there{where}. Join it to "
            "another level in `nets`.",
            quotes=bool(where),
        )

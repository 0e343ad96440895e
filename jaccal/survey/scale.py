"""From a question's answers to a bounded number of levels, and to its bits for the similarity.

Usually each answer is a level. Numbers are banded, the rarest of very many answers share a level,
and an uncommon mix of ticks joins the common mix that is most like it. A level is split wherever a
rule tells its answers apart, so rules need only know levels.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from jaccal.arrays import Bools, Floats, Ints
from jaccal.survey import lore, spelling
from jaccal.survey.answers import Answers, choices_of, with_labelled
from jaccal.survey.codebook import Kind, Match, QuestionSpec
from jaccal.survey.multiselect import MOST_OPTIONS
from jaccal.survey.table import Column

LEAST_BANDS, MOST_BANDS = 5, 20
MOST_MIXES = 40
RARE = "\0rare"


@dataclass(frozen=True)
class Level:
    """Answers that models and rules treat alike."""

    group: str
    marks: tuple[bool, ...]  # Whether each of the rules' tests of this question holds.
    name: str


@dataclass(frozen=True)
class Scale:
    """A question's coding. It is fitted to the first table and kept for later waves."""

    kind: Kind
    own: tuple[str, ...]  # The keys that have a level to themselves.
    lumps: bool  # Whether the other keys share one.
    edges: tuple[float, ...]  # Where each band but the first starts.
    options: tuple[str, ...]  # The keys of the ticks.
    tick_weight: float
    levels: tuple[Level, ...] = ()

    @classmethod
    def fit(cls, spec: QuestionSpec, answers: Answers, most_levels: int) -> "Scale":
        """Choose the bands, the options, or the answers that keep a level of their own."""
        assert spec.kind
        keys, counts = np.array(answers.keys, object), answers.counts
        edges: tuple[float, ...] = ()
        if spec.kind == "numeric":
            values = _numbers(answers)
            edges = _edges(values[~np.isnan(values)], counts[~np.isnan(values)], most_levels)
            keys, counts = keys[np.isnan(values)], counts[np.isnan(values)]
        most = min(most_levels, MOST_MIXES) if spec.kind == "multi" else most_levels
        own = tuple(keys[np.argsort(-counts, kind="stable")[:most]])
        options, weight = _ticks(spec, answers)
        return cls(spec.kind, own, len(keys) > most, edges, options, weight)

    def assign(self, answers: Answers, marks: Bools, column: Column) -> tuple["Scale", Ints]:
        """Return each answer's level, and the scale with any levels that this table adds."""
        places = {(level.group, level.marks): place for place, level in enumerate(self.levels)}
        fitted = len(places)
        identities = zip(self._groups(answers), map(tuple, marks.tolist()), strict=True)
        level_of = np.array([places.setdefault(key, len(places)) for key in identities], np.int64)
        added = []
        for (group, marked), place in list(places.items())[fitted:]:
            members = np.flatnonzero(level_of == place)
            added.append(Level(group, marked, self._name(group, members, answers, column)))
        return replace(self, levels=(*self.levels, *added)), level_of

    def ticks(self, answers: Answers) -> Bools:
        """Return, by answer and option, what is ticked."""
        chosen = [choices_of(key) for key in answers.keys]
        ticks = [[option in choices for option in self.options] for choices in chosen]
        return np.array(ticks, bool).reshape(len(chosen), len(self.options))

    def _groups(self, answers: Answers) -> list[str]:
        own = set(self.own)
        if self.kind == "multi" and self.own:
            mixes = self.ticks(replace(answers, keys=self.own)).astype(float)
            ticks = self.ticks(answers).astype(float)
            differences = ticks @ (1 - mixes.T) + (1 - ticks) @ mixes.T
            nearest = zip(answers.keys, differences.argmin(axis=1), strict=True)
            return [key if key in own else self.own[mix] for key, mix in nearest]
        groups = [RARE if self.lumps and key not in own else key for key in answers.keys]
        if self.kind == "numeric":
            values = _numbers(answers)
            bands = np.searchsorted(self.edges, values, side="right")
            for answer in np.flatnonzero(~np.isnan(values)):
                groups[answer] = f"\0{bands[answer]}"
        return groups

    def _name(self, group: str, members: Ints, answers: Answers, column: Column) -> str:
        commonest = answers.texts[members[answers.counts[members].argmax()]].strip()
        if len(members) == 1:
            label = column.value_labels.get(commonest)
            return f"{commonest} ({label})" if label and label != commonest else commonest
        if self.kind == "multi":
            return f"{commonest} (or similar)"
        if group == RARE:
            return f"({len(members):,} rare answers)"
        return f"{answers.texts[members[0]].strip()} to {answers.texts[members[-1]].strip()}"


def marks_of(matches: list[Match], spec: QuestionSpec, answers: Answers, column: Column) -> Bools:
    """Return, by answer and match, whether the answer matches."""
    marks = np.zeros((len(answers.keys), len(matches)), bool)
    for place, match in enumerate(matches):
        named = set(with_labelled(column, spelling.keys_of(match.levels)))
        marks[:, place] = [
            bool(named & choices_of(key)) if spec.kind == "multi" else key in named
            for key in answers.keys
        ]
        if match.is_range:
            low = -np.inf if match.min is None else match.min
            high = np.inf if match.max is None else match.max
            marks[:, place] |= (_numbers(answers) >= low) & (_numbers(answers) <= high)
    return marks


def _numbers(answers: Answers) -> Floats:
    return spelling.numbers(pl.Series(answers.keys, dtype=pl.String)).to_numpy()


def _edges(values: Floats, counts: Ints, most_levels: int) -> tuple[float, ...]:
    """Band ascending values evenly by count. A very common value, such as 0, is a band alone."""
    bands = min(
        int(np.clip(2 * np.log2(counts.sum() / 60 + 1), LEAST_BANDS, MOST_BANDS)), most_levels
    )
    if len(values) <= bands:
        return tuple(values[1:].tolist())
    heavy = counts > counts.sum() / bands
    light = np.where(heavy, 0, counts)
    band = (light.cumsum() - light / 2) * (bands - heavy.sum()) // light.sum()
    starts = (np.diff(band) > 0) | heavy[1:] | heavy[:-1]
    return tuple(values[1:][starts].tolist())


def _ticks(spec: QuestionSpec, answers: Answers) -> tuple[tuple[str, ...], float]:
    if spec.kind == "flag":
        present = spelling.keys_of(spec.levels[-1:]) if spec.levels else []
        present = present or [key for key in answers.keys if key not in lore.UNTICKED]
        return tuple(present or ["1"]), 1.0
    if spec.kind != "multi":
        return (), 0.0
    uses: dict[str, int] = {}
    for key, count in zip(answers.keys, answers.counts.tolist(), strict=True):
        for option in choices_of(key):
            uses[option] = uses.get(option, 0) + count
    options = sorted(uses, key=lambda option: (-uses[option], option))[:MOST_OPTIONS]
    # The average answer weighs as much as a single choice does, however many options there are.
    mean_ticks = max(sum(uses.values()) / max(int(answers.counts.sum()), 1), 1)
    return tuple(options or ["none"]), max(round(64 / mean_ticks), 1) / 64

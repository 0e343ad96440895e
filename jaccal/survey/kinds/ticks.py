"""Questions that the similarity sees as ticks: a multi-select, and a flag."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from jaccal.codebook.codebook import QuestionSpec
from jaccal.runtime.arrays import Ints
from jaccal.survey import patterns, spelling
from jaccal.survey.answers import JOINER, Answers, Reading, Spelling, choices_of, option_names
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.options import MOST_OPTIONS, split
from jaccal.survey.scale import Scale
from jaccal.survey.table import Column

MOST_MIXES = 40


class Flag(Choice):
    """One member of a set: sharing it counts, and sharing its absence does not."""

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Find the answers that mean present."""
        present = spelling.keys_of(spec.levels[-1:]) if spec.levels else []
        present = present or [key for key in answers.keys if key not in patterns.UNTICKED] or ["1"]
        scale = super().scale(spec, answers, column, most_levels)
        return replace(scale, options=tuple(present), tick_weight=1.0)

    def odd(self, spec: QuestionSpec, scale: Scale, answers: Answers) -> Iterator[tuple[int, str]]:
        """Yield unusual answers that count as present."""
        for answer, key in enumerate(answers.keys if not spec.levels and scale.options[1:] else ()):
            if key in scale.options and key not in ("1", "yes", "true"):
                yield answer, "counts as present, as the flag has no `levels = [absent, present]`"


class MultiSelect(Choice):
    """A set of options, filled whole. An uncommon mix shares the nearest common one's level."""

    def read(
        self,
        name: str,
        spec: QuestionSpec,
        spellings: list[Spelling],
        codes: tuple[list[str], list[str]],
        decimal_comma: bool,
    ) -> list[Reading]:
        """Read each distinct row of its columns as a set of options."""
        gaps, skips = codes
        keys = [[cell and spelling.key_of(cell) for cell in row] for row in spellings]
        boxes = option_names(name, spec)
        box_keys, shown = spelling.keys_of(boxes), spec.levels or boxes
        spelt = spelling.by_key(shown)
        unticked = set(spelling.keys_of(spec.unticked) if spec.unticked else patterns.UNTICKED)
        if not spec.unticked and not {key for row in keys for key in row} & patterns.BOX_STATES:
            unticked = set()  # Each box holds its own label or nothing, and a label may be "No".
        silent = {None, *gaps, *skips} - unticked
        nothing = {None, *(key for key in gaps if key in patterns.PLACEHOLDERS)}
        first_box = 1 if spec.separator else 0
        joined = [frozenset[str]()] * len(keys)
        if spec.separator:
            joined = split([row[0] or "" for row in spellings], spec.separator, shown)

        read = []
        for row, typed, listed in zip(keys, spellings, joined, strict=True):
            ticks = zip(box_keys, row[first_box:], strict=True)
            chosen = frozenset(option for option, key in ticks if key not in silent | unticked)
            text = "; ".join(spelt[key] for key in spelt if key in chosen)
            if first_box and row[0] not in silent:
                chosen, text = chosen or listed, typed[0] or ""
            said_none = any(key not in silent for key in row)
            means_none = said_none or (spec.none_ticked == "answer" and nothing.issuperset(row))
            answered = bool(chosen) or (means_none and spec.none_ticked != "gap")
            skip = not chosen and any(key in skips for key in row)
            read.append(Reading(JOINER.join(sorted(chosen)), text or "(none)", skip, not answered))
        return read

    def written(
        self, name: str, spec: QuestionSpec, others: Answers, text: str, decimal_comma: bool
    ) -> tuple[str, Spelling]:
        """Tick each box, or leave it, as the other answers do."""
        boxes, first = option_names(name, spec), int(bool(spec.separator))
        (chosen,) = split([text], spec.separator or ";", spec.levels or boxes)
        cells = []
        for place, option in enumerate(spelling.keys_of(boxes), first):
            known = zip(others.keys, others.cells, strict=True)
            spelt = {option in choices_of(key): row[place] for key, row in known}
            cells.append(spelt.get(option in chosen, "1" if option in chosen else None))
        return JOINER.join(sorted(chosen)), (*[text] * first, *cells)

    def parts(self, key: str) -> frozenset[str]:
        """Return the options that are ticked."""
        return choices_of(key)

    def scale(
        self, spec: QuestionSpec, answers: Answers, column: Column, most_levels: int
    ) -> Scale:
        """Choose the mixes that keep a level, and the options that count."""
        uses = self._uses(answers)
        options = sorted(uses, key=lambda option: (-uses[option], option))[:MOST_OPTIONS]
        # The average answer weighs as much as a single choice does, however many options there are.
        mean_ticks = max(uses.total() / max(int(answers.counts.sum()), 1), 1)
        scale = super().scale(spec, answers, column, min(most_levels, MOST_MIXES))
        weight = max(round(64 / mean_ticks), 1) / 64
        return replace(scale, options=tuple(options or ["none"]), tick_weight=weight)

    def groups(self, scale: Scale, answers: Answers) -> list[str]:
        """Name each answer's own mix, or the nearest that has a level."""
        if not scale.own:
            return list(answers.keys)
        mixes, ticks = (scale.ticks(keys).astype(float) for keys in (scale.own, answers.keys))
        differences = ticks @ (1 - mixes.T) + (1 - ticks) @ mixes.T
        nearest = zip(answers.keys, differences.argmin(axis=1), strict=True)
        return [key if key in scale.own else scale.own[mix] for key, mix in nearest]

    def group_name(self, group: str, members: Ints, answers: Answers) -> str:
        """Name it by its commonest mix."""
        return f"{answers.texts[members[answers.counts[members].argmax()]].strip()} (or similar)"

    def tally(self, scale: Scale, answers: Answers) -> dict[str, tuple[str, int]]:
        """Count each option."""
        return {option: (option, count) for option, count in self._uses(answers).items()}

    def _uses(self, answers: Answers) -> Counter[str]:
        uses = Counter[str]()
        for key, count in zip(answers.keys, answers.counts.tolist(), strict=True):
            uses.update(dict.fromkeys(sorted(self.parts(key)), count))
        return uses

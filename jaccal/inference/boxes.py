"""Tick boxes that have a column each. Filling each alone would tick them all."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from jaccal.codebook.codebook import QuestionSpec
from jaccal.inference.codes import NoAnswers
from jaccal.inference.tallies import is_sparse
from jaccal.survey import patterns
from jaccal.survey.answers import option_names
from jaccal.survey.spelling import key_of, keys_of
from jaccal.survey.table import Table

MOST_VALUES = 9  # Of a box: its states, and a few codes for no answer.
STEM = re.compile(r"(?s)(.+?)___.+|(.+?) ?\(choice=.*\)|(.+?) ?\[[^\[]+\]|(.+)[_./][^_./]+")
REDCAP_BOX = re.compile(r"___(ni|inv|unk|nask|asku|navu?|msk|na|_\d{2,})$")


class _Box(NamedTuple):
    """A column that holds one mark or nothing."""

    name: str
    mark: str
    codes: list[str]

    @property
    def question(self) -> str | None:
        """The header without the mark at its end, as "Pets" of "Pets Dog" or of "Pets Dog (2)"."""
        mark = key_of(self.mark)
        for header in keys_of([self.name, re.sub(r"( \(\d+\)|\.\d+)$", "", self.name)]):
            if header == mark or (len(mark) > 2 and header.endswith(f" {mark}")):
                return header.removesuffix(mark)
        return None


def families(table: Table, names: Sequence[str]) -> dict[str, dict[str, set[str]]]:
    """Group neighbouring columns by their stem, as `Q5_1` and `Q5_2`, with each one's few keys."""
    by_stem: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for shared, run in groupby(names, stem):
        members = list(run)
        if shared and (len(members) > 1 or _is_checkbox(members[0])):
            for name in members:
                by_stem[shared][name] = set(keys_of([*table.tally(name)][:MOST_VALUES]))
    return by_stem


def guess(table: Table, names: Sequence[str]) -> dict[str, QuestionSpec]:
    """Recognise the multi-selects among some columns, and the boxes that stand alone."""
    no_answers, specs = NoAnswers(table), {}
    boxes = {name: box for name in names if (box := _box(table, name, no_answers))}
    for shared, members in families(table, names).items():
        values = set().union(*members.values())
        own = [boxes[name] for name in members if name in boxes]
        has_states = values <= {"0", "1"} or values <= {"checked", "unchecked"}
        is_marked = len(own) == sum(map(bool, members.values())) and _are_ticks(own)
        if is_marked or (has_states and all(map(_is_checkbox, members))):
            spec = _question(tuple(members), own if is_marked else [])
            specs[f"{shared} (choices)" if shared in table.positions else shared] = spec
    grouped = {column for spec in specs.values() for column in spec.columns or ()}
    for run in _runs(table, [box for name, box in boxes.items() if name not in grouped]):
        first, *rest = columns = tuple(box.name for box in run)
        spec, is_named = _question(columns, run), run[0].question is not None
        if is_named:
            spec = spec.model_copy(update={"levels": tuple(box.mark for box in run)})
        if rest and (is_named or _are_ticks(run)):
            shared = first[:-1] if first[:-1] == rest[-1][:-1] else ""
            shared = first.strip()[: -len(run[0].mark)].strip(" -:") if run[0].question else shared
            is_free = shared and shared not in (*table.positions, *specs)
            specs[shared if is_free else f"{first} to {rest[-1]}"] = spec
        elif not rest and (is_named or _is_lone_tick(table, run[0])):
            specs[first] = spec.model_copy(update={"none_ticked": "answer"})
    return specs


def _box(table: Table, name: str, no_answers: NoAnswers) -> _Box | None:
    if not table.text(name).has_nulls() or len(texts := table.tally(name)) > MOST_VALUES:
        return None
    codes = no_answers.of(name) if len(texts) > 1 else []
    marks = {key_of(text): text.strip() for text in texts if text.strip() not in codes}
    return _Box(name, min(marks.values()), codes) if len(marks) == 1 else None


def _question(columns: tuple[str, ...], boxes: list[_Box]) -> QuestionSpec:
    """Whoever has a code such as 99 in the place of ticks keeps it."""
    spec = QuestionSpec(kind="multi", columns=columns)
    codes = tuple(sorted({code for box in boxes for code in box.codes}))
    return spec.model_copy(update={"not_applicable": codes}) if codes else spec


def _are_ticks(boxes: list[_Box]) -> bool:
    """Whether the marks are ticks. The same number throughout, other than 1, is a grid's answer."""
    marks = set(keys_of(box.mark for box in boxes))
    is_grid = len(marks) == 1 and min(marks).isdecimal() and marks != {"1"}
    return len(boxes) > 1 and "0" not in marks and not is_grid


def _is_lone_tick(table: Table, box: _Box) -> bool:
    cells = table.text(box.name)
    return key_of(box.mark) in patterns.LONE_TICKS and cells.null_count() > len(cells) / 2


def _runs(table: Table, boxes: list[_Box]) -> list[list[_Box]]:
    """Group the boxes that stand side by side, and are named or marked alike."""

    def follows(box: _Box, run: list[_Box]) -> bool:
        last = run[-1]
        between = table.columns[table.positions[last.name] + 1 : table.positions[box.name]]
        if any(table.tally(column.name) for column in between):
            return False
        if box.question is not None or last.question is not None:
            is_new = key_of(box.mark) not in keys_of(other.mark for other in run)
            return box.question == last.question and is_new
        is_alike = box.mark == last.mark or box.name[:-2] == last.name[: len(box.name)][:-2]
        # A question that all answer alike has only as many blanks as any other.
        return is_alike and is_sparse(table, box.name) and is_sparse(table, last.name)

    runs: list[list[_Box]] = []
    for box in boxes:
        if not runs or not follows(box, runs[-1]):
            runs.append([])
        runs[-1].append(box)
    return runs


def stem(name: str) -> str:
    """Return the part of a name that its neighbours may share, as `Q5` of `Q5_1`."""
    match = STEM.fullmatch(name)
    return next(filter(None, match.groups())) if match else ""


def _is_checkbox(name: str) -> bool:
    return "___" in name or "(choice=" in name


def no_answers(name: str, spec: QuestionSpec) -> tuple[str, ...]:
    """Return the options of a multi-select that are REDCap's codes for no answer."""
    options = zip(option_names(name, spec), spec.columns or (), strict=True)
    return tuple(option for option, column in options if REDCAP_BOX.search(column))

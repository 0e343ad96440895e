"""Find the questions that are another's answers in fewer groups or other words, as a band is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaccal.codebook import parsing
from jaccal.codebook.parsing import quoted
from jaccal.inference.rules.sums import LEAST_EVIDENCE
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.answers import Answers

LEAST_ROWS, FIRST_ROWS = 30, 200
MOST_GROUPS, MOST_LISTED = 40, 300  # The answers of a recode, and of a source that is no number.
LEAST_UNUSUAL = 10  # Rows without the recode's commonest answer.


@dataclass(frozen=True)
class SoundAnswers:
    """A question's sound answers by row, and -1 elsewhere."""

    name: str
    answers: Answers
    cells: Ints
    is_sized: bool  # Whether its numbers are in order, and so may be cut into bands.


@dataclass(frozen=True)
class Recode:
    """A question that follows from its `source`, with the rule that says how."""

    name: str
    source: str
    rule: str


def find(columns: list[SoundAnswers]) -> Iterator[Recode]:
    """Give each recode its finest source. Of two that say the same, the later is the recode."""
    head = np.array([column.cells[:FIRST_ROWS] for column in columns]).T
    sizes = np.array([len(np.unique(c.cells[c.cells >= 0])) for c in columns], int)
    is_open = (sizes > 1) & (sizes <= MOST_GROUPS)
    for place in np.argsort(-sizes, kind="stable").tolist():
        source, is_open[place] = columns[place], False
        for other in np.flatnonzero(is_open & _may_follow(head, place)).tolist():
            if formula := _formula(source, columns[other]):
                is_open[other], name = False, columns[other].name
                yield Recode(name, source.name, f"{quoted(name)} = {formula}")


def _may_follow(head: Ints, place: int) -> Bools:
    """Screen all the columns at once: rows that agree in a source must agree in its recode."""
    rows = np.flatnonzero(head[:, place] >= 0)
    ordered = head[rows[np.argsort(head[rows, place], kind="stable")]]
    is_same = ordered[1:, place] == ordered[:-1, place]
    first, second = ordered[:-1][is_same], ordered[1:][is_same]
    return np.asarray(~((first != second) & (first >= 0) & (second >= 0)).any(axis=0))


def _formula(source: SoundAnswers, recode: SoundAnswers) -> str:
    """Write the recode as SQL, if it is one beyond chance."""
    both = (source.cells >= 0) & (recode.cells >= 0)
    width = len(recode.answers.keys)
    codes = source.cells[both].astype(np.int64) * width + recode.cells[both]
    pairs, counts = np.unique(codes, return_counts=True)
    given, groups = np.divmod(pairs, width)
    totals = np.bincount(groups, counts)
    if both.sum() < LEAST_ROWS or both.sum() - totals.max() < LEAST_UNUSUAL:
        return ""
    if len(np.unique(given)) < len(given):
        return ""
    surprise, numbers = -np.log(totals[groups] / both.sum()), source.answers.numbers[given]
    order = np.argsort(numbers)
    starts = np.flatnonzero(np.diff(groups[order])) + 1
    is_banded = source.is_sized and np.isfinite(numbers).all()
    if is_banded and len(starts) + 1 == np.count_nonzero(totals) <= len(given) / 2:
        # Each cut might have stood anywhere.
        evidence = counts @ surprise - len(starts) * np.log(2 * len(given))
        cuts = (numbers[order][starts - 1] + numbers[order][starts]) / 2
        tests = [f"{quoted(source.name)} < {cut:.12g}" for cut in cuts]
        results = groups[order][np.r_[0, starts]]
    elif len(given) <= min(MOST_LISTED, both.sum() / 3):
        evidence, results = (counts - 1) @ surprise, np.unique(groups)
        lists = (", ".join(_spelt(source, a) for a in given[groups == own]) for own in results)
        tests = [f"{quoted(source.name)} IN ({listed})" for listed in lists]
    else:
        return ""
    if evidence <= 2 * LEAST_EVIDENCE:
        return ""
    if [source.answers.keys[a] for a in given] == [recode.answers.keys[b] for b in groups]:
        return quoted(source.name)
    texts = [_spelt(recode, result) for result in results]
    cases = " ".join(f"WHEN {test} THEN {text}" for test, text in zip(tests, texts, strict=False))
    otherwise = f" ELSE {texts[-1]}" if len(texts) > len(tests) else ""
    formula = f"CASE {cases}{otherwise} END"
    return formula if len(formula) + len(recode.name) < 0.9 * parsing.LONGEST else ""


def _spelt(column: SoundAnswers, answer: int) -> str:
    if np.isfinite(number := column.answers.numbers[answer]):
        return np.format_float_positional(number, trim="-")
    return "'{}'".format(column.answers.texts[answer].strip().replace("'", "''"))

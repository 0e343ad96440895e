"""Which cells are codes for a gap or a skip, when the codebook does not say."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.inference.tallies import Tally
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey import patterns, spelling, words
from jaccal.survey.table import Table

LEAST_USES, MOST_SMALL_CODES, LEAST_QUESTIONS = 3, 6, 3
MOST_DIGITS, MOST_DIGIT_SHARE, LEAST_LAST_SHARE = 12, 0.4, 0.02
MOST_WORDED = 500  # With more distinct answers, no list was offered: only recurring ones count.
MOSTLY, USUAL_SKIPS = 0.75, 0.05
TOKEN = re.compile(r"[A-Z][A-Z_]+")  # Among numbers, this is a tool's code, such as REDCap's `NI`.


def placeholders(table: Table) -> dict[str, dict[str, bool]]:
    """Return each spelling such as `NA` that programs write for a blank, with its columns.

    It is True for those in which it does stand for one. Elsewhere a person chose or typed it.
    """
    uses = defaultdict[str, dict[str, Counter[str]]](dict)
    for name in table.positions:
        spellings = Counter[str]()
        for text, count in table.tally(name).items():
            spellings[text.strip()] += count * (text.strip().lower() in patterns.NO_VALUE_CODES)
        for text in sorted(spellings := +spellings):
            uses[text.lower()][name] = spellings
    texts = {t for own in uses.values() for spellings in own.values() for t in spellings}
    texts = {text for text in texts if text.lower() in patterns.PLACEHOLDERS}
    return {text: _stands_for_blank(table, text, uses[text.lower()]) for text in sorted(texts)}


def _is_typed(text: str, spellings: Counter[str]) -> bool:
    """Whether a column has it in other spellings too. A program keeps to one."""
    has_twin = any(other != text and other.lower() == text.lower() for other in spellings)
    return has_twin or (len(spellings) > 2 and spellings[text] < MOSTLY * spellings.total())


def _stands_for_blank(table: Table, text: str, others: dict[str, Counter[str]]) -> dict[str, bool]:
    possible = {
        name: own
        for name, spellings in others.items()
        if not _is_typed(text, spellings)
        and not _names_a_place(text, own := Tally.of(table, name, patterns.NO_VALUE_CODES))
    }
    has_blanks = {name: table.text(name).has_nulls() for name in possible}
    # R also writes `NA` in a column with empty texts. An option would keep to one set of answers.
    is_habit = text == "NA" and len({tuple(own.keys) for own in possible.values()}) > 1
    is_shared = sum(not has for has in has_blanks.values()) > 1

    def is_blank(name: str) -> bool:
        is_numeric = len(possible[name]) and np.isfinite(possible[name].numbers).all()
        return is_habit or (not has_blanks[name] and bool(is_shared or is_numeric))

    return {name: name in possible and is_blank(name) for name in others}


def _names_a_place(text: str, others: Tally) -> bool:
    """Whether it is Namibia among countries, or North America among continents."""
    is_code = np.array([bool(re.fullmatch("[A-Z]{2,4}", t.strip())) for t in others.texts], bool)
    is_pair = is_code & others.matching("^..$") & ~others.matching("^(no|si|ja|ok)$")
    return text == "NA" and is_pair.sum() > 1 and others.share(is_code) > 0.8


def declared_codes(table: Table, name: str, user: Codebook, said: QuestionSpec) -> QuestionSpec:
    """Sort the missing codes that a statistical file declares into gaps and cells to leave.

    A code is a gap if it has no label, or one that means non-response. Any other, such as "don't
    know" or "not asked", stays. So do all of them once the user has said which codes are gaps.
    """
    column = table.column(name)
    if not column.missing:
        return QuestionSpec()
    present = table.text(name).drop_nulls().unique()
    candidates = pl.concat([present, pl.Series(list(column.value_labels), dtype=pl.String)])
    candidates = candidates.unique().sort()
    values, declared = candidates.cast(pl.Float64, strict=False), candidates.is_null()
    for low, high in column.missing:
        inside = candidates == low if low == high else values.is_between(float(low), float(high))
        declared |= inside.fill_null(False)

    missing = said.missing if said.missing is not None else user.missing
    skips = said.not_applicable if said.not_applicable is not None else user.not_applicable
    settled = set(spelling.keys_of([*(missing or ()), *(skips or ()), *(said.levels or ())]))
    gaps, others = list[str](), list[str]()
    for code in candidates.filter(declared):
        label = column.value_labels.get(code, "missing")
        if not settled & set(spelling.keys_of([code, label])):
            means_gap = words.is_refusal(label) or patterns.NON_RESPONSE.search(label.lower())
            (gaps if missing is None and means_gap else others).append(code)
    return QuestionSpec(missing=(*(missing or ()), *gaps), not_applicable=(*(skips or ()), *others))


class NoAnswers:
    """Finds the values of a table that look like codes for no answer, such as -99 or "Refused"."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def of(self, name: str, settled: Collection[str] = ()) -> list[str]:
        """Return a column's likely codes, other than the keys that are `settled`."""
        cells, labels = Tally.of(self._table, name, settled), self._table.column(name).value_labels
        is_coded = 2 * np.isfinite(cells.numbers).sum() > len(cells)
        is_apart, codes = _stand_apart(cells), []
        is_near = cells.numbers / 2 < np.fmax.reduce(cells.numbers[~is_apart], initial=0)
        for at in np.flatnonzero(is_apart & is_near & np.isin(cells.numbers, (7, 8))):
            # Seven may be the days of a week, unless a 9 or other questions show it to be a code.
            is_apart[at] = "9" in cells.keys or self._apart[cells.keys[at]] >= LEAST_QUESTIONS
        is_read = np.isnan(cells.numbers) & ((cells.counts > 1) | (len(cells) <= MOST_WORDED))
        for at in np.flatnonzero(is_apart | is_read | bool(labels)):
            text = cells.texts[at].strip()
            meaning = labels.get(text, text)
            # Where many have "Not applicable", so may a gap. A real answer there would be invented.
            is_usual = not is_coded and cells.counts[at] >= USUAL_SKIPS * cells.counts.sum()
            is_code = words.is_refusal(meaning) or (words.is_not_asked(meaning) and not is_usual)
            if len(meaning) < 4 and text not in labels:  # `NC` is a place too, and `Ref` a job.
                is_code &= is_coded or meaning == "UNK"
            if text in labels:
                is_code |= is_apart[at] and (text, meaning) in self._recurring
            else:
                is_code |= is_apart[at] or bool(is_coded and TOKEN.fullmatch(text))
            is_placeholder = meaning.lower() in patterns.NO_VALUE_CODES
            if is_code or (is_placeholder and not _names_a_place(text, cells)):
                codes.append(text)
        return sorted(codes)

    @cached_property
    def _apart(self) -> Counter[str]:
        """In how many of the columns with few answers each number stands apart."""
        few = (n for n in self._table.positions if len(self._table.tally(n)) <= MOST_DIGITS)
        tallies = (Tally.of(self._table, name, ()) for name in few)
        return Counter(key for own in tallies for key in own.keeping(_stand_apart(own)).keys)

    @cached_property
    def _recurring(self) -> set[tuple[str, str]]:
        """The codes that keep one label, in any language, where the other answers differ."""
        seen = defaultdict[tuple[str, str], set[frozenset[str]]](set)
        for column in self._table.columns:
            for pair in column.value_labels.items():
                seen[pair].add(frozenset(column.value_labels.values()))
        return {
            (code, label)
            for (code, label), questions in seen.items()
            if len(questions) >= LEAST_QUESTIONS
            and not (words.is_off_scale(label) or words.is_none(label))
        }


def _stand_apart(cells: Tally) -> Bools:
    """Mark the numbers that have a code's shape, and lie well outside the run of the others."""
    numbers = cells.numbers
    is_plain = cells.matching(f"^({patterns.LIKELY_MISSING_NUMBERS.pattern})$")
    is_plain &= ~((numbers >= -9) & (numbers <= -1) & _is_scale(numbers))
    if (numbers < 0).sum() == 1:  # A panel's own code, such as -3105.
        is_plain |= (numbers < -np.nanmax(numbers)) & (numbers % 1 == 0) & (cells.counts > 1)
    is_digit = (numbers >= 7) & cells.matching(r"^\d$")
    shaped = is_plain | is_digit | cells.matching(r"^([5-8])\1+$")
    is_rest = ~shaped & np.isfinite(numbers)
    if not shaped.any() or not len(rest := numbers[is_rest]):  # Among words, the shape is enough.
        return np.asarray(is_plain & np.isnan(numbers).any())
    values = np.nan_to_num(numbers)
    beyond = np.maximum(rest.min() - values, values - rest.max())
    for side in (values < rest.min(), values > rest.max()):  # A run of codes goes by its nearest.
        if (own := side & shaped).any():
            run = own & (beyond - beyond[own].min() < 2 * own.sum())
            beyond[run] = beyond[own].min()
    # A digit is a code only above a scale that has no holes and ends abruptly, unlike a count.
    is_open_ended = (np.isnan(numbers) & cells.matching(r"\d\s*(\+|$)")).any()  # As with 10+.
    is_whole = np.ptp(rest) == len(rest) - 1 and not is_open_ended and (values > rest.max())
    is_digit &= is_whole & (cells.counts <= MOST_DIGIT_SHARE * cells.total)
    stops = cells.counts[is_rest][rest.argmax()] >= LEAST_LAST_SHARE * cells.total
    is_used = (cells.counts >= LEAST_USES) & (is_plain | (is_digit & stops))
    is_far = (beyond > np.ptp(rest) / 2) & (is_digit | (np.abs(values) > 9) | is_plain)
    is_far &= is_plain | (cells.counts > 1) | (beyond > np.ptp(rest))
    # Beside a single value, as in a tick box, only a long code is telling.
    is_long = is_plain & (np.abs(values) > 9) & (cells.counts < cells.total / 2)
    is_telling = len(rest) > 1 or is_long
    return np.asarray(shaped & (beyond > 1) & (is_used | is_far) & is_telling)


def _is_scale(numbers: Floats) -> bool:
    """Whether small negatives are too many to be codes, or mirrored, as in -2, -1, 1 and 2."""
    small = set(numbers[(numbers >= -9) & (numbers <= 5)].tolist())
    return small == {-n for n in small} or sum(n < 0 for n in small) > MOST_SMALL_CODES

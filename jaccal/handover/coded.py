"""Questions as numbers with value labels, the way SPSS and Stata users expect them."""

import string
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.codebook import sections
from jaccal.codebook.codebook import QuestionSpec
from jaccal.errors import brief, some
from jaccal.runtime.arrays import Bools
from jaccal.survey import spelling
from jaccal.survey.answers import option_names
from jaccal.survey.question import Question
from jaccal.survey.reading import gap_and_skip_codes, read_answers
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey
from jaccal.survey.table import Column, Entry, Table

TAGS = [f".{letter}" for letter in string.ascii_lowercase]  # Missing codes. A skip has the first.
SKIP_LABEL = "Not applicable"
MEASURES = {"ordinal": "ordinal", "numeric": "scale"}
TICKS = {"0": "No", "1": "Yes"}
UNLISTED = 100_000  # Answers that no list has get a code from here, by a hash of their text.


def coded(table: Table, donors: Survey, skipped: Bools) -> tuple[Table, list[str]]:
    """Code every question as the donors' survey has it. `skipped` is by row and question."""
    book, replaced, loose = donors.codebook, dict[str, list[Entry]](), []
    for place, question in enumerate(donors.questions):
        spec = book.questions[question.name]
        if members := [name for name in spec.members(question.name) if name in table.positions]:
            coder = _Coder(table, donors, question, skipped[:, place])
            replaced |= {name: [] for name in members} | {members[0]: list(coder.entries())}
            if coder.is_loose:
                loose.append(repr(brief(question.name)))

    def passed(name: str) -> Entry:
        entry, spec = table.entry(name), book.questions.get(name, QuestionSpec())
        measure = "scale" if name == book.weight else entry.column.measure
        return replace(entry, column=replace(_named(entry.column, name, spec), measure=measure))

    entries = (e for name in table.positions for e in replaced.get(name, [passed(name)]))
    note = (
        f"The codes of {some(loose)} follow the answers that this survey happens to have. To keep "
        "them in later ones, list each question's `levels`, or fill those with --donors."
    )
    return table.rearranged(entries), [note] if loose else []


def with_skips_marked(table: Table, donors: Survey, skipped: Bools) -> Table:
    """Give skips missing codes in the columns of numbers that have none, and leave the rest."""
    marked = {}
    for place, question in enumerate(donors.questions):
        name = question.name
        if name in table.positions and skipped[:, place].any() and not table.column(name).missing:
            coder = _Coder(table, donors, question, skipped[:, place])
            if coder.holds_numbers:
                marked[name] = coder.numbers(table.column(name))
    return table.rearranged(marked.get(name) or table.entry(name) for name in table.positions)


class _Coder:
    """Codes one question: the codebook's levels in their order, and then the donors' answers."""

    def __init__(self, table: Table, donors: Survey, question: Question, skipped: Bools) -> None:
        self._table, self._donors, self._question = table, donors, question
        self._name, self._spec = question.name, donors.codebook.questions[question.name]
        self._answers, self._cells = read_answers(table, self._name, donors.codebook, question.kind)
        self._text = table.text(self._spec.members(self._name)[0])
        self._column = _named(table.column(self._name), self._name, self._spec)
        self._skipped = skipped | (self._cells == NOT_APPLICABLE)
        self.is_loose = False  # Whether its codes depend on the answers that this survey has.

    def entries(self) -> Iterator[Entry]:
        """Yield its columns."""
        if self._spec.kind == "multi":
            yield from self._ticks()
            return
        column = replace(self._column, measure=MEASURES.get(str(self._spec.kind), "nominal"))
        known = self._question.answers.keeping(self._question.is_sound)
        spelt = {} if column.value_labels else spelling.by_key(self._spec.levels or ())
        for key, text in zip(known.keys, known.texts, strict=True):
            spelt.setdefault(key, text.strip())
        is_whole = pl.Series(list(spelt), dtype=pl.String).str.contains(r"^-?(0|[1-9]\d{0,8})$")
        if self._question.kind.is_quantity or (spelt and is_whole.all()):
            yield self.numbers(column)
        else:
            yield self._categories(column, spelt)

    def numbers(self, column: Column) -> Entry:
        """Keep each number. A word among them becomes a missing code."""
        texts = spelling.as_text(pl.Series(self._answers.numbers)).to_list()
        labels = {code: label for code, label in column.value_labels.items() if code not in TAGS}
        return self._entry(column, texts, labels)

    def _categories(self, column: Column, spelt: dict[str, str]) -> Entry:
        self.is_loose = not self._is_listed
        codes = {key: number for number, key in enumerate(spelt, 1)}
        for key, text in zip(self._answers.keys, self._answers.texts, strict=True):
            code = UNLISTED + zlib.crc32(key.encode()) % (9 * UNLISTED)
            while key not in codes and code in codes.values():
                code += 1
            codes.setdefault(key, code)
            spelt.setdefault(key, text.strip())
        labels = {str(codes[key]): column.value_labels.get(t, t) for key, t in spelt.items()}
        return self._entry(column, [str(codes[key]) for key in self._answers.keys], labels)

    def _ticks(self) -> Iterator[Entry]:
        """Give each option a column. The text stays beside them if it holds anything else."""
        spec, question = self._spec, self._question
        parts = [question.kind.parts(key) for key in self._answers.keys]
        shown = spec.levels or option_names(self._name, spec) or sorted(question.scale.options)
        self.is_loose, options = not (spec.columns or self._is_listed), spelling.keys_of(shown)
        wording = self._column.label or self._name
        for number, (option, text) in enumerate(zip(options, shown, strict=True), 1):
            # The option comes first, as a long label is cut at its end.
            label = f"{text}: {wording}"
            column = Column(f"{self._column.name}_{number}", label, measure="nominal")
            yield self._entry(column, [str(int(option in own)) for own in parts], TICKS)
        if spec.separator and frozenset().union(*parts) - {*options}:
            yield Entry(self._column, self._text)

    def _entry(self, column: Column, by_answer: list[str | None], labels: dict[str, str]) -> Entry:
        """Add a labelled missing code for skips, and for each text that has no number."""
        cells = pl.Series([*by_answer, None], dtype=pl.String).gather(self._cells.clip(-1))
        keys = spelling.keys(self._text, self._table.decimal_comma)
        others = pl.DataFrame({"key": keys, "text": self._text}).filter(cells.is_null())
        texts = dict(others.drop_nulls().unique().sort("text", descending=True).rows())
        gaps, skips = gap_and_skip_codes(self._spec, self._donors.codebook)
        words = (key for key in self._question.answers.keys if key in texts)
        order = list(dict.fromkeys([*skips, *gaps, *words, *sorted(texts)]))
        order = order if len(order) < len(TAGS) else sorted(texts)
        if len(order) >= len(TAGS):
            return Entry(replace(self._column, name=column.name), self._text)
        tags = {key: tag for key, tag in zip(order, TAGS[1:], strict=False) if key in texts}
        cells = cells.fill_null(keys.replace_strict(tags, default=None, return_dtype=pl.String))
        cells = cells.set(pl.Series(self._skipped) & cells.is_null(), TAGS[0])
        was = self._table.column(self._spec.members(self._name)[0]).value_labels
        labels = {code: label for code, label in labels.items() if code not in texts.values()}
        labels |= {tag: was.get(texts[key], texts[key].strip()) for key, tag in tags.items()}
        return _tagged(column, cells, labels | {TAGS[0]: SKIP_LABEL})

    @property
    def holds_numbers(self) -> bool:
        """Whether all its answers are plain numbers, and so none is a code such as `01`."""
        is_padded = self._text.str.contains(r"^0\d").any()
        has_words = np.isnan(self._answers.numbers).any()
        return not (self._spec.kind == "multi" or is_padded or has_words)

    @property
    def _is_listed(self) -> bool:
        """Whether its levels are the user's or the questionnaire's, and no guess."""
        declared = self._donors.declared
        own = declared.questions.get(self._name, QuestionSpec())
        own = sections.applied(declared, self._name, own, (), ())
        return bool(own.levels or (self._spec.levels and self._name not in self._donors.guessed))


def _named(column: Column, name: str, spec: QuestionSpec) -> Column:
    label = spec.label or column.label or (name if spec.name else "")
    return replace(column, name=spec.name or name, label=label)


def _tagged(column: Column, cells: pl.Series, labels: dict[str, str]) -> Entry:
    used = sorted({*cells.filter(cells.is_in(TAGS))})
    labels = {code: label for code, label in labels.items() if code in used or code not in TAGS}
    missing = tuple((tag, tag) for tag in used)
    return Entry(replace(column, value_labels=labels, missing=missing, holds_numbers=True), cells)

"""Read a raw, filled or multiply imputed file for estimates, as `impute` would read it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis.copies import Columns, Copies, Numbering
from jaccal.analysis.variables import Variable
from jaccal.codebook import sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.toml_file import TomlFile
from jaccal.encoding import encode
from jaccal.encoding.binding import bind
from jaccal.errors import InputError, suggest
from jaccal.formats import spss, stata
from jaccal.formats.variables import name_under
from jaccal.handover.layouts import LAYOUTS
from jaccal.inference import boxes
from jaccal.inference.guess import Completed, complete
from jaccal.inference.guess_kind import WEIGHTS
from jaccal.names import INPUT, ROW
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import Status
from jaccal.survey import patterns
from jaccal.survey.answers import option_names
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.weighting import nets
from jaccal.weighting.targets import COLUMN, Sample, Targets, may_lack

SINGLE = (
    "The gaps were filled only once, so the standard errors and the tests leave out the doubt "
    "about the fills."
)
_ADDED = {COLUMN, INPUT, ROW, *(layout.row for layout in LAYOUTS.values())}  # Beside the index.


@dataclass(frozen=True)
class Read:
    """Some questions, and the design to estimate them under."""

    variables: dict[str, Variable]
    copies: Copies
    design: Columns
    raked_to: list[str]


class Source:
    """A file. What its columns and blanks mean is judged on its first completed copy."""

    def __init__(
        self,
        table: Table,
        book: Codebook,
        origin: TomlFile | None = None,
        judged: Survey | None = None,
    ) -> None:
        """Judge the first copy, unless its rows have been `judged` already."""
        self.table, self.book = _as_declared(table, book)
        self.numbering = Numbering.of(self.table)
        first = np.isin(np.arange(table.frame.height), self.numbering.copies[0])
        one = _blanked(self.table.keeping(first), {*_ADDED, self.numbering.column})
        self._labels = bind(one, self.book).labels
        self.judged = self._labelled(judged or encode.examine(one, self.book, None, origin))
        faults = (own for own in self.judged.findings if own.fatal and own.key)
        self.warnings = [fault.describe() for fault in faults]
        self.known = {*self.judged.numbers, *self.table.positions}
        self.known |= {boxes.stem(name) for name in self.known}
        self.is_filled = bool(self.numbering.column) or COLUMN in self.table.positions

    @property
    def questions(self) -> list[str]:
        """Those that were put to respondents, or computed from their answers."""
        own = self.judged.codebook.questions
        return [
            question.name
            for question, is_asked in zip(self.judged.questions, self.judged.asked, strict=True)
            if (is_asked or own[question.name].derived) and question.answers.keys
        ]

    def named(self, wanted: str) -> str:
        """Return the codebook's name for a question or a column, which the file may spell anew."""
        known = {*self.judged.numbers, *self.table.positions}
        renamed = {new: old for old, new in self.table.own_names.items()}
        spelt = (wanted, renamed.get(wanted, wanted), *_mended(wanted))
        if (name := next((name for name in spelt if name in known), None)) is None:
            raise InputError(f"The table has no column {wanted!r}.{suggest(wanted, known)}")
        return name

    def read(self, names: Iterable[str]) -> Read:
        """Read some questions in every copy. A column that is no question is read as one."""
        book, targets = self.book, Targets(self.book)
        margins = [self.named(name) for name in targets.names] if book.targets else []
        survey = self._encoded([*names, *margins])
        is_aside = self._in_each_copy(self.judged.is_trial)
        rows = [own[~is_aside[own]] for own in self.numbering.copies]
        has_column = bool(book.targets) and COLUMN in self.table.positions
        psu = book.psu or (book.panel.person if book.panel else None)
        design = Columns(COLUMN if has_column else book.weight, book.strata, psu)
        copies = Copies.of(self.table, rows, design)
        if book.targets:
            copies = copies.raked([*self._raked(targets, survey, copies, has_column=has_column)])
        elif not book.weight and (unused := self._likely_weights()):
            self.warnings.append(f"No weight is used. To use {unused[0]!r}, name it with --weight.")
        return Read(
            dict(self._variables(self._labelled(survey), is_aside)), copies, design, [*book.targets]
        )

    def _labelled(self, survey: Survey) -> Survey:
        """Give the questionnaire's labels to the codes that the file does not label."""
        questions = (
            replace(own, value_labels=self._labels.get(own.name, {}) | own.value_labels)
            for own in survey.questions
        )
        return replace(survey, questions=tuple(questions)) if self._labels else survey

    def _encoded(self, names: list[str]) -> Survey:
        """Encode those questions and their gates, in all the copies at once."""
        judged, specs = self.judged.codebook, dict[str, QuestionSpec]()
        while names:
            if (name := names.pop()) not in specs:
                spec = judged.questions[name] if name in self.judged.numbers else self._alone(name)
                # A blank is out of every base, whether it was judged a gap or a skip.
                unjudged = dict.fromkeys(["likely_skipped_if", "likely_skipped_unless"], ())
                specs[name] = spec.model_copy(update=unjudged)
                names += [gate for condition in spec.conditions for gate in condition]
        table = self.table.with_columns({"row": pl.Series(self.table.places + 1)})
        record = judged.record and (*judged.record, *filter(None, [self.numbering.column]))
        kept = {key: getattr(judged, key) for key in ("missing", "not_applicable", "forms")}
        book = Codebook(id=(table.columns[-1].name,), record=record, questions=specs, **kept)
        extra = np.flatnonzero(self._in_each_copy(self.judged.is_trial))
        table = _blanked(table, self.table.positions, extra) if len(extra) else table
        return encode.by_codebook(table, Completed(book, {}, (), ()), None, self.book)

    def _alone(self, name: str) -> QuestionSpec:
        """Guess at a column that passes through, or that is one box of a question."""
        judged, table = self.judged.codebook, self.table
        first = table.text(name).drop_nulls()[:1]
        is_date = first.str.contains(patterns.MOMENT).any() or table.column(name).clock == "date"
        said = QuestionSpec(kind="date") if is_date else QuestionSpec(impute=True)
        lists = {key: own for key in ("missing", "not_applicable") if (own := getattr(judged, key))}
        alone = Codebook(id=(), questions={name: said}, **lists)
        return complete(table.rearranged([table.entry(name)]), alone).codebook.questions[name]

    def _variables(self, survey: Survey, is_aside: Bools) -> Iterator[tuple[str, Variable]]:
        # An answer against the routing is out of the base, and so is one lent by another form.
        counts = (survey.routed >= 0) & ~survey.is_preset(Status.NOT_APPLICABLE)
        answers = np.where(counts, survey.cells, -1)[np.argsort(survey.file_rows)].T.copy()
        answers[:, is_aside] = -1
        for (name, spec), own in zip(survey.codebook.questions.items(), answers, strict=True):
            columns = [self.table.column(column) for column in spec.members(name)]
            netted, bands = spec.nets or nets.declared(self.book, name), self.book.targets.get(name)
            is_guessed = name in self.judged.guessed
            yield (
                name,
                Variable(survey[name], spec, columns, own, netted, [*(bands or ())], is_guessed),
            )

    def _raked(
        self, targets: Targets, survey: Survey, copies: Copies, *, has_column: bool
    ) -> Iterator[Sample]:
        """Check the file's raked weights against the targets or, if it has none, rake."""
        is_excused = np.ones(len(survey), bool)
        for rows in () if has_column else copies.rows:
            is_excused[rows] = self._in_each_copy(may_lack(self.judged))[rows]
        named = replace(survey, ids=pl.Series(self.table.lines[survey.file_rows]))
        levels = targets.levels(named, is_excused[survey.file_rows], "line")
        levels = levels[np.argsort(survey.file_rows)]
        for rows, design in zip(copies.rows, copies.designs, strict=True):
            sample = Sample(levels[rows], design.weights)
            if has_column and not targets.are_met(sample):
                raise InputError(
                    f"{COLUMN!r} does not meet the codebook's targets, so those or the rows have "
                    "changed since it was made. Impute again, or drop that column to have the "
                    "weights raked afresh. For a subgroup, keep the whole file and use --by."
                )
            yield sample if has_column else Sample(sample.levels, targets.weights(sample))

    def _in_each_copy(self, marks: Bools) -> Bools:
        """Spread what was judged of each respondent over all the copies."""
        numbering, in_file = self.numbering, marks[np.argsort(self.judged.file_rows)]
        spread = np.zeros(self.table.frame.height, bool)
        for rows in (*numbering.copies, numbering.original):
            if rows is not None and len(rows) == len(in_file):
                spread[rows] = in_file
        return spread

    def _likely_weights(self) -> list[str]:
        guessed = (name for name, kind in self.judged.guessed.items() if kind.endswith(WEIGHTS))
        return [*{COLUMN} & self.table.positions.keys(), *guessed]


def _blanked(table: Table, names: Iterable[str | None], rows: Ints | None = None) -> Table:
    rows = np.arange(table.frame.height) if rows is None else rows
    nothing = pl.Series(dtype=pl.String).clear(len(rows))
    return table.with_cells((name, rows, nothing) for name in names if name)


def _as_declared(table: Table, book: Codebook) -> tuple[Table, Codebook]:
    """Undo what `--coded` and the file's format did to the columns that a codebook names."""
    named = {*book.questions, *book.named_by_rules(), *book.design.values(), *(book.id or ())}
    named |= {column for spec in book.questions.values() for column in spec.columns or ()}
    named |= {name for section in book.sections for name in section.questions}
    specs, renamed = dict(book.questions), dict[str, str]()
    for name in sorted(named):
        own = book.questions.get(name, QuestionSpec())
        own = sections.applied(book, name, own, own.members(name), ())
        if coded := _coded_ticks(table, name, own):
            specs[name] = book.questions.get(name, QuestionSpec()).model_copy(update=coded)
            renamed |= {name: f"{name} (text)"} if name in table.positions else {}
        elif name not in table.positions and (column := _column(table, own.name or name)):
            renamed[column] = name
    return table.renamed(renamed), book.model_copy(update={"questions": specs})


def _coded_ticks(table: Table, name: str, spec: QuestionSpec) -> dict[str, Any]:
    """Say how to read a multi-select, if `--coded` has given each of its options a column."""
    options = tuple(spec.levels or option_names(name, spec))
    columns = tuple(_column(table, f"{spec.name or name}_{n + 1}") for n in range(len(options)))
    has_own = set(spec.members(name)) <= set(table.positions)
    if has_own or not columns or not all(columns) or spec.kind not in (None, "multi"):
        return {}
    return {"levels": options, "columns": columns, "separator": None, "unticked": ("0",)}


def _column(table: Table, name: str) -> str | None:
    return next((own for own in (name, *_mended(name)) if own in table.positions), None)


def _mended(name: str) -> list[str]:
    return [name_under(program.RULES, name) for program in (spss, stata)]

"""An encoded survey: its questions, and one number for each cell."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from graphlib import TopologicalSorter
from typing import Annotated, TypeVar

import numpy as np
import polars as pl

from jaccal.codebook import parsing, sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import Condition, Match
from jaccal.codebook.findings import Finding
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import PENDING, Status
from jaccal.survey.changes import Changes
from jaccal.survey.decisions import Decision
from jaccal.survey.question import Question
from jaccal.survey.responses import GAP, NOT_APPLICABLE, is_open
from jaccal.survey.routing import Clause, DonorPolicy, Rules, Term

Derived = TypeVar("Derived")


@dataclass(frozen=True)
class Survey:
    """Rows are in an order that the ids fix, or else the answers, and never the file.

    That order is shuffled, so the first rows are a fair sample of the whole.
    """

    source: str
    # Complete: it names every question and its kind.
    codebook: Annotated[Codebook, "completed_codebook"]
    label: str | None
    questions: tuple[Question, ...]
    cells: Ints  # By row and question: the number of an answer, GAP or NOT_APPLICABLE.
    classes: Ints  # By row and class question, numbered as in the fitted table.
    weights: Floats  # With a mean of 1.
    ids: pl.Series
    file_rows: Ints  # Each row's place in the table.
    # What each gap or skip held, unless blank: respondent, question, text. Also each answer that
    # was corrected or repaired, with that status under `amended`.
    codes: pl.DataFrame
    table_bytes: int
    guessed: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    # As the user gave it.
    declared: Annotated[Codebook, "declared_codebook"] = field(default_factory=Codebook)
    columns: tuple[str, ...] = ()  # All the table's, questions or not.
    decisions: tuple[Decision, ...] = ()  # About its blanks.
    unheeded: tuple[Decision, ...] = ()  # Those that are not in force.
    # By row and question, the status of a blank that needs no donor; else PENDING.
    presets: Annotated[Ints | None, "preset_statuses"] = None
    passed_blanks: int = 0  # In the columns that are no questions.
    trials: Annotated[Ints, "test_rows"] = field(default_factory=lambda: np.arange(0))
    unfinished: int | None = None  # How many, if the file says.
    decimal_comma: bool = False
    units: Annotated[Ints | None, "design_units"] = None
    panel_rows: pl.DataFrame | None = None  # Each row's person and wave.
    # A hash of what tells a wave's rows from others with the same answers, where they have no ids.
    fingerprint: str = ""
    piece: int = 0  # Which of a large table's pieces it is,
    pieces: int = 1  # and how many there are.
    # If it is a first piece: how many of the table's rows each stands for, with a mean of 1.
    sampling: Floats | None = None
    changes: Changes = field(default_factory=Changes)  # If it is a wave.
    # Without ids: by row, a hash of each cell that may identify it all the same, for `forget`.
    aliases: Ints | None = None

    def __len__(self) -> int:
        """Count the respondents."""
        return len(self.cells)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each question's place, by name."""
        return {question.name: place for place, question in enumerate(self.questions)}

    @cached_property
    def given(self) -> Ints:
        """Each cell's level as the file gives it, GAP or NOT_APPLICABLE."""
        given = np.empty(self.cells.shape, np.int16)
        for place, question in enumerate(self.questions):
            cells = self.cells[:, place]
            given[:, place] = np.where(cells < 0, cells, np.r_[question.level_of, 0][cells.clip(0)])
        return given

    def is_preset(self, status: Status, questions: int | slice = slice(None)) -> Bools:
        """Return the blanks that have some status before any fill."""
        if self.presets is None:
            return np.zeros_like(self.cells[:, questions], bool)
        return np.asarray(self.presets[:, questions] == status)

    @cached_property
    def judged(self) -> Ints:
        """The `given` levels, with the likely skips as NOT_APPLICABLE."""
        if self.presets is None:
            return self.given
        return np.where(self.is_preset(Status.LIKELY_SKIPPED), np.int16(NOT_APPLICABLE), self.given)

    @cached_property
    def routed(self) -> Ints:
        """The levels once routing has settled which cells apply."""
        routed = self.rules.route(self.judged)
        routed[self.trials] = NOT_APPLICABLE
        return routed

    @property
    def amendments(self) -> pl.DataFrame:
        """The rows of `codes` that are answers which were corrected or repaired."""
        if "amended" in self.codes.columns:
            return self.codes.drop_nulls("amended")
        return self.codes.clear().with_columns(amended=pl.lit(None, pl.String))

    def said(self, name: str, book: Codebook | None = None) -> QuestionSpec:
        """Return what the declared codebook, or another, says of a question and in its sections."""
        book = book or self.declared
        own = book.questions.get(name) or QuestionSpec()
        return sections.applied(book, name, own, self.members(name), ())

    def declares(self, question: int) -> bool:
        """Whether the user or a questionnaire, and no guess, said which answers it may have."""
        own = self.said(self.questions[question].name)
        is_limited = own.valid or own.levels or own.exclusive or own.max_ticked
        return bool(is_limited) and own.write_in is not True

    def guessed_codes(self, name: str) -> tuple[str, ...]:
        """Return a question's answers that were guessed to be codes for no answer."""
        valid = self.codebook.questions[name].valid
        if not valid or self.said(name).valid or valid.given.keys() != {"unless"}:
            return ()
        return (~valid).levels

    @cached_property
    def persons(self) -> Ints:
        """Each row's person, as a number."""
        if self.panel_rows is None:
            return np.arange(len(self))
        return self.panel_rows["person"].rank("dense").to_numpy().astype(np.int64) - 1

    @cached_property
    def sources(self) -> dict[int, list[int]]:
        """What each derived question is computed from. It comes after those."""
        named = {n: q.derived for n, q in self.codebook.questions.items() if q.derived}
        places = {
            self.numbers[name]: [self.numbers[own] for own in parsing.value(formula).questions]
            for name, formula in named.items()
            if name in self.numbers
        }
        return {q: places[q] for q in TopologicalSorter(places).static_order() if q in places}

    @cached_property
    def is_stale(self) -> Bools:
        """Where a derived value was computed past a gap, or from the code that a gap holds."""
        stale, coded = np.zeros((2, *self.cells.shape), bool)
        codes = self.codes.filter(pl.col("text").str.contains(r"^\s*-?\d+\s*$"))
        codes = codes.join(self.amendments, ["respondent", "question"], "anti")
        coded[codes["respondent"].to_numpy(), codes["question"].to_numpy()] = True
        for place, own in self.sources.items():
            spec = self.codebook.questions[self.questions[place].name]
            lacking = is_open(self.routed[:, own]) & (coded[:, own] | bool(spec.ignores_blanks))
            stale[:, place] = (lacking | stale[:, own]).any(axis=1) & (self.routed[:, place] >= 0)
        return np.asarray(stale)

    @cached_property
    def rules(self) -> Rules:
        """The codebook's routing and prohibitions, over this table's levels."""
        return self.rules_with({})

    def rules_with(self, added: dict[int, Bools]) -> Rules:
        """Return the rules over further levels too. `added` has their marks, by level and test."""
        book, tests, marks = self.codebook, dict[str, dict[Match, int]](), dict[str, Bools]()
        for name, matches in book.matches().items():
            if name in self.numbers:
                tests[name] = {match: place for place, match in enumerate(matches)}
                own = [level.marks for level in self[name].scale.levels]
                more = added.get(self.numbers[name], ())
                marks[name] = np.array([*own, *more, [False] * len(matches)], bool).T.copy()

        def term(name: str, match: Match) -> Term:
            place, levels = self.numbers[name], marks[name][tests[name][match]]
            return Term(place, levels, match.if_skipped, bool(match.blank), match.is_only_blank)

        def clause(condition: Condition) -> Clause:
            return tuple(term(name, match) for name, match in condition.items())

        return Rules(
            tuple(tuple(map(clause, book.questions[q.name].conditions)) for q in self.questions),
            tuple(map(clause, book.forbidden)),
            tuple(tuple(self.numbers[name] for name in group) for group in book.linked),
            {
                self.numbers[name]: tuple(map(clause, spec.likely_skipped_if))
                for name, spec in book.questions.items()
                if spec.likely_skipped_if and name in self.numbers
            },
        )

    @property
    def policy(self) -> DonorPolicy:
        """The codebook's limits on donors."""
        book = self.codebook
        classes = tuple(self.numbers[name] for name in book.classes)
        return DonorPolicy(classes, book.min_donors, book.widen_classes, book.max_donor_uses)

    @property
    def fillable(self) -> Bools:
        """Whether each question may be filled."""
        return np.array([question.fillable for question in self.questions])

    @cached_property
    def gaps(self) -> Bools:
        """Where a question applies, or may apply, and has no answer."""
        return is_open(self.routed)

    @cached_property
    def flagged(self) -> Bools:
        """The gaps, the zeros, and the blanks that only a judgement keeps from being gaps."""
        if self.rules.declared is self.rules and self.presets is None:
            return self.gaps
        declared = self.rules.declared.route(self.given)
        zeros = self.is_preset(Status.ZERO) & (declared >= 0)
        return np.asarray((is_open(declared) | zeros) & ~self.is_trial[:, None])

    @cached_property
    def likely_skipped(self) -> Bools:
        """Where a blank is no gap only by a judgement."""
        return np.asarray(self.flagged & (self.routed == NOT_APPLICABLE))

    @property
    def is_trial(self) -> Bools:
        """Whether each row is a preview or a test, and no respondent."""
        return np.isin(np.arange(len(self)), self.trials)

    @cached_property
    def asked(self) -> Bools:
        """Whether each question was put to respondents, and not set by the survey or computed."""
        book = self.codebook
        set_aside = self.label, book.panel and book.panel.wave

        def is_asked(question: Question) -> bool:
            spec = book.questions[question.name]
            if not question.kind.is_asked or spec.derived or question.name in set_aside:
                return False
            return spec.impute or question.name in self.declared.questions

        return np.array([is_asked(question) for question in self.questions], bool)

    @cached_property
    def blank(self) -> Bools:
        """Whether each respondent answered nothing: in a panel, in any wave.

        Tools write zeros in boxes that nobody saw, and in the total of no answers.
        """
        answered = np.zeros(len(self), bool)
        for place, question in enumerate(self.questions):
            is_derived = bool(self.codebook.questions[question.name].derived)
            if is_derived or self.asked[place]:
                says = [key != ("0" if is_derived else "") for key in question.answers.keys]
                is_own = ~self.is_preset(Status.NOT_APPLICABLE, place)
                answered |= np.array([*says, False])[self.cells[:, place].clip(-1)] & is_own
        return ~np.isin(self.persons, self.persons[answered])

    @cached_property
    def left(self) -> Ints:
        """The status of all a respondent's gaps, for those who are not to be filled."""
        answered, book = (self.routed >= 0).sum(axis=1), self.codebook
        share = answered / np.maximum(answered + (self.routed == GAP).sum(axis=1), 1)
        is_blank = self.blank & (book.blank_respondents != "fill")
        reasons = [is_blank, share < (book.min_answered or 0)]
        return np.select(reasons, [Status.BLANK_RESPONDENT, Status.TOO_FEW_ANSWERS], PENDING)

    def statuses_before_filling(self, rows: Ints) -> Ints:
        """Return, by row and question, the status of a blank that is to get no donor's answer."""
        usual = np.where(self.fillable, self.left[rows, None], Status.NOT_IMPUTED)
        if self.presets is None:
            return usual
        own = self.presets[rows]
        return np.where((own == PENDING) | ((own == Status.ZERO) & ~self.fillable), usual, own)

    @property
    def columns_of_questions(self) -> list[str]:
        """The columns that hold answers."""
        return [column for name in self.numbers for column in self.members(name)]

    def members(self, name: str) -> tuple[str, ...]:
        """Return a question's columns."""
        return self.codebook.questions[name].members(name)

    def has_columns_of(self, name: str) -> bool:
        """Whether the table has all of a question's columns."""
        return all(column in self.columns for column in self.members(name))

    @property
    def donor_weights(self) -> Floats:
        """How much each row counts when a donor is drawn."""
        return self.weights if self.sampling is None else self.weights * self.sampling

    def __getitem__(self, name: str) -> Question:
        """Return a question by its name."""
        return self.questions[self.numbers[name]]

    def take(self, rows: Ints) -> "Survey":
        """Return a sample of the respondents, to fit and fill but not to write."""
        kept = {name: getattr(self, name)[rows] for name in ("cells", "classes", "weights", "ids")}
        names = "panel_rows", "units", "presets", "sampling", "aliases"
        optional = {name: getattr(self, name) for name in names}
        kept |= {name: values[rows] for name, values in optional.items() if values is not None}
        kept["trials"] = np.flatnonzero(self.is_trial[rows])
        return replace(self, file_rows=np.arange(len(rows)), codes=self.codes.clear(), **kept)

    def answers_as_in(self, other: "Survey", name: str) -> Ints:
        """Code a question's cells as another wave does, with new answers beyond its own."""
        known = {key: number for number, key in enumerate(other[name].answers.keys)}
        numbers = np.array([*(known.get(key, len(known)) for key in self[name].answers.keys), 0])
        cells = self.cells[:, self.numbers[name]]
        return np.where(cells < 0, cells, numbers[cells.clip(0)])

    def classes_as_in(self, fitted: "Survey") -> Ints:
        """Code class values as the fitted table does: by answer, or for a quantity by band."""
        classes = np.empty((len(self), len(self.codebook.classes)), np.int32)
        for place, name in enumerate(self.codebook.classes):
            levels = self.routed[:, self.numbers[name]]
            by_level = (levels < 0) | self[name].kind.is_quantity
            classes[:, place] = np.where(by_level, levels, self.answers_as_in(fitted, name))
        return classes

    def paired_with(self, earlier: "Survey") -> tuple[Ints, Ints]:
        """Pair the rows of two waves that have the same id."""
        ours, theirs = (survey.ids.to_frame("id").with_row_index() for survey in (self, earlier))
        pairs = ours.filter(pl.col("id") != "").join(theirs, "id", maintain_order="left")
        now, before = pairs.drop("id").to_numpy().T
        return now, before


def per_survey(derive: Callable[[Survey], Derived]) -> Callable[[Survey], Derived]:
    """Cache a function of a survey on that survey, like a cached property."""

    @wraps(derive)
    def cached(survey: Survey) -> Derived:
        kept, name = vars(survey), f"{derive.__module__}.{derive.__name__}"
        value: Derived = kept[name] if name in kept else kept.setdefault(name, derive(survey))
        return value

    return cached

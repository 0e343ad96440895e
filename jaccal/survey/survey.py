"""An encoded survey: its questions, and one number for each cell."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl

from jaccal.donors.eligibility import DonorPolicy
from jaccal.donors.rules import Clause, Rules, Term
from jaccal.donors.status import PENDING, Status
from jaccal.similarity.responses import GAP, GATED, NOT_APPLICABLE, Layout, Responses, is_open
from jaccal.survey import panel
from jaccal.survey.blanks.decisions import Decision
from jaccal.survey.changes import Changes
from jaccal.survey.codebook import Codebook
from jaccal.survey.conditions import Condition, Match
from jaccal.survey.edits import staleness
from jaccal.survey.edits.breaches import Breach, find_breaches
from jaccal.survey.findings import Finding
from jaccal.survey.question import Question
from jaccal.system.arrays import Bools, Floats, Ints

LARGEST = 1e100  # To models, a larger number is this one, so that its square is finite.


@dataclass(frozen=True)
class Survey:
    """Rows are in an order that the ids fix, or else the answers, and never the file.

    That order is shuffled, so the first rows are a fair sample of the whole.
    """

    source: Annotated[str, "source"]
    # Complete: it names every question and its kind.
    codebook: Annotated[Codebook, "completed_codebook"]
    label: Annotated[str | None, "label"]
    questions: Annotated[tuple[Question, ...], "questions"]
    # By row and question: the number of an answer, GAP or NOT_APPLICABLE.
    cells: Annotated[Ints, "cells"]
    # By row and class question, numbered as in the fitted table.
    classes: Annotated[Ints, "classes"]
    weights: Annotated[Floats, "weights"]  # With a mean of 1.
    ids: Annotated[pl.Series, "ids"]
    file_rows: Annotated[Ints, "file_rows"]  # Each row's place in the table.
    # What each gap or skip held, unless blank: respondent, question, text.
    codes: Annotated[pl.DataFrame, "codes"]
    table_bytes: Annotated[int, "table_bytes"]
    guessed: Annotated[dict[str, str], "guessed"]
    notes: Annotated[tuple[str, ...], "notes"]
    warnings: Annotated[tuple[str, ...], "warnings"]
    findings: Annotated[tuple[Finding, ...], "findings"] = ()
    # As the user gave it.
    declared: Annotated[Codebook, "declared_codebook"] = field(default_factory=Codebook)
    columns: Annotated[tuple[str, ...], "columns"] = ()  # All the table's, questions or not.
    decisions: Annotated[tuple[Decision, ...], "decisions"] = ()  # About its blanks.
    unheeded: Annotated[tuple[Decision, ...], "unheeded"] = ()  # Those that are not in force.
    # By row and question, the status of a blank that needs no donor; else PENDING.
    presets: Annotated[Ints | None, "preset_statuses"] = None
    passed_blanks: Annotated[int, "passed_blanks"] = 0  # In the columns that are no questions.
    trials: Annotated[Ints, "test_rows"] = field(default_factory=lambda: np.arange(0))
    unfinished: Annotated[int | None, "unfinished"] = None  # How many, if the file says.
    decimal_comma: Annotated[bool, "decimal_comma"] = False
    units: Annotated[Ints | None, "design_units"] = None
    panel_rows: Annotated[pl.DataFrame | None, "panel_rows"] = None  # Each row's person and wave.
    # A hash of what tells a wave's rows from others with the same answers, where they have no ids.
    fingerprint: Annotated[str, "fingerprint"] = ""
    piece: Annotated[int, "piece"] = 0  # Which of a large table's pieces it is,
    pieces: Annotated[int, "pieces"] = 1  # and how many there are.
    # If it is a first piece: how many of the table's rows each stands for, with a mean of 1.
    sampling: Annotated[Floats | None, "sampling"] = None
    changes: Annotated[Changes, "changes"] = field(default_factory=Changes)  # If it is a wave.
    # Without ids: by row, a hash of each cell that may identify it all the same, for `forget`.
    aliases: Annotated[Ints | None, "aliases"] = None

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
        """The same, without the blanks that nothing shows to be gaps."""
        if self.presets is None:
            return self.given
        return np.where(self.is_preset(Status.LIKELY_SKIPPED), np.int16(NOT_APPLICABLE), self.given)

    @cached_property
    def routed(self) -> Ints:
        """The levels once routing has settled which cells apply."""
        routed = self.rules.route(self.judged)
        routed[self.trials] = NOT_APPLICABLE
        return routed

    @cached_property
    def persons(self) -> Ints:
        """Each row's person, as a number."""
        if self.panel_rows is None:
            return np.arange(len(self))
        return self.panel_rows["person"].rank("dense").to_numpy().astype(np.int64) - 1

    @cached_property
    def breaches(self) -> list[Breach]:
        """The rules that its own answers break."""
        return list(find_breaches(self))

    @cached_property
    def sources(self) -> dict[int, list[int]]:
        """What each derived question is computed from. It comes after those."""
        return staleness.sources(self)

    @cached_property
    def is_stale(self) -> Bools:
        """Where a derived value was computed without one of its sources."""
        return staleness.find(self)

    @cached_property
    def responses(self) -> Responses:
        """What methods see: its questions, and then in a panel each person's other waves."""
        return panel.with_other_waves(self)

    @cached_property
    def own_responses(self) -> Responses:
        """Its questions. An answer that is new, unsound or against a rule counts as unknown."""
        sizes = [len(question.scale.options) for question in self.questions]
        fitted = np.array([question.width for question in self.questions])
        layout = Layout(
            widths=np.maximum(fitted, 1),
            compared=np.array([q.name != self.label and q.width > 0 for q in self.questions]),
            tick_questions=np.repeat(np.arange(len(sizes)), sizes),
            tick_weights=np.repeat([q.scale.tick_weight for q in self.questions], sizes),
            level_ranks=np.concatenate([q.ranks for q in self.questions]),
            numbers=np.flatnonzero([q.kind.is_quantity for q in self.questions]),
        )
        levels = self._as_evidence(
            np.where(self.routed >= fitted, GAP, self.routed).astype(np.int16)
        )
        ticks = np.zeros((len(self), sum(sizes)), bool)
        for place in np.flatnonzero(sizes):
            question, rows = self.questions[place], np.flatnonzero(levels[:, place] >= 0)
            by_answer = question.scale.ticks(question.answers.keys)
            ticks[np.ix_(rows, layout.tick_questions == place)] = by_answer[self.cells[rows, place]]
        amounts = np.full((len(self), len(layout.numbers) + bool(self.codebook.weight)), np.nan)
        amounts[:, len(layout.numbers) :] = self.weights[:, None]
        for column, place in enumerate(layout.numbers):
            rows = np.flatnonzero(levels[:, place] >= 0)
            amounts[rows, column] = self.questions[place].answers.numbers[self.cells[rows, place]]
        return Responses(levels, ticks, layout, amounts.clip(-LARGEST, LARGEST), self.units)

    def _as_evidence(self, levels: Ints) -> Ints:
        """Take out of some levels whatever would mislead a model."""
        levels[self.trials] = GAP
        levels[self.rules.shown_for_a_gap(self.routed)] = GATED
        for place in self.sources:  # Whatever a stale value routed would tell of it too.
            rows = self.is_stale[:, place]
            levels[np.ix_(rows, np.array(self.rules.follow_ups(place), int))] = GATED
            levels[rows, place] = GAP
        levels[self.is_preset(Status.NOT_APPLICABLE)] = NOT_APPLICABLE
        for breach in self.breaches:
            at = np.ix_(breach.rows, np.array(breach.questions))
            levels[at] = np.minimum(levels[at], GAP)
        return levels

    @cached_property
    def rules(self) -> Rules:
        """The codebook's routing and prohibitions, over this table's levels."""
        return self.rules_with({})

    def rules_with(self, added: dict[int, Bools]) -> Rules:
        """Return those, over further levels too. `added` has their marks, by level and test."""
        book, tests, marks = self.codebook, dict[str, dict[Match, int]](), dict[str, Bools]()
        for name, matches in book.matches().items():
            if name in self.numbers:
                tests[name] = {match: place for place, match in enumerate(matches)}
                own = [level.marks for level in self[name].scale.levels]
                more = added.get(self.numbers[name], ())
                marks[name] = np.array([*own, *more, [False] * len(matches)], bool).T.copy()

        def clause(condition: Condition) -> Clause:
            return tuple(
                Term(
                    *(self.numbers[name], marks[name][tests[name][match]], match.if_skipped),
                    if_gap=bool(match.blank),
                    is_firm=match.is_only_blank,
                )
                for name, match in condition.items()
            )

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

    @property
    def modelled(self) -> Bools:
        """Which questions of `responses` methods are to predict."""
        own = [q.fillable and not self.codebook.questions[q.name].derived for q in self.questions]
        return np.pad(own, (0, self.responses.levels.shape[1] - len(own)))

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
        book, said = self.codebook, self.declared.questions
        specs = ((q, book.questions[q.name]) for q in self.questions)
        return np.array(
            [
                q.kind.is_asked
                and (spec.impute or q.name in said)
                and not spec.derived
                and q.name not in (self.label, book.panel and book.panel.wave)
                for q, spec in specs
            ],
            bool,
        )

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
        reasons = [
            self.blank & (book.blank_respondents != "fill"),
            share < (book.min_answered or 0),
        ]
        return np.select(reasons, [Status.BLANK_RESPONDENT, Status.TOO_FEW_ANSWERS], PENDING)

    def statuses_before_filling(self, rows: Ints) -> Ints:
        """Return, by row and question, the status of a blank that is to get no donor's answer."""
        found = np.where(self.fillable, self.left[rows, None], Status.NOT_IMPUTED)
        if self.presets is None:
            return found
        own = self.presets[rows]
        return np.where((own == PENDING) | ((own == Status.ZERO) & ~self.fillable), found, own)

    @property
    def columns_of_questions(self) -> list[str]:
        """The columns that hold answers."""
        return [column for name in self.numbers for column in self.members(name)]

    def members(self, name: str) -> tuple[str, ...]:
        """Return a question's columns."""
        return self.codebook.questions[name].members(name)

    def has_columns_of(self, name: str) -> bool:
        """Whether its table has them."""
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
        kept |= {name: found[rows] for name, found in optional.items() if found is not None}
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

"""Complete a codebook: what the user said, then what the file implies, then what the cells show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.codebook import sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import Match
from jaccal.codebook.strict import overlaid
from jaccal.errors import InputError, some
from jaccal.inference import boxes, codes, joined, write_ins
from jaccal.inference.guess_kind import SENTENCE, WEIGHTS, Guess, guess_kind
from jaccal.inference.rules.equations import Arithmetic
from jaccal.inference.scales import guessing as scales
from jaccal.inference.tallies import Tally
from jaccal.survey import patterns, reading, spelling
from jaccal.survey.table import Table

MOST_QUESTIONS = 2_000
FEW_LEVELS = 12
CHOSEN = ("nominal", "multi")  # The kinds that may have an "Other".


@dataclass(frozen=True)
class Completed:
    """A codebook that names every column's question and kind, and what was guessed to get it."""

    codebook: Codebook
    guessed: dict[str, str]  # By question: its kind, with the reason if it is ignored.
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def complete(table: Table, user: Codebook, label: str | None = None) -> Completed:
    """Fill in whatever the user's codebook leaves open."""
    return _Guesser(table, user, label).completed()


def groups(table: Table, user: Codebook) -> set[str]:
    """Name the multi-selects that would be guessed if the codebook named no column."""
    return set(_Guesser(table, user.model_copy(update={"questions": {}}), None).specs)


def refuse_too_many_questions(table: Table, count: int) -> None:
    """Refuse a table that has more questions than the limit."""
    if count > MOST_QUESTIONS:
        raise InputError(
            f"{table.source} has at least {count:,} questions, and the limit is "
            f"{MOST_QUESTIONS:,}. "
            'Split the table by topic, or set `kind = "ignore"` for some in a codebook.'
        )


def guess_id(table: Table) -> tuple[str, ...]:
    """Return the first column that is named like an id and has a different value in every row."""
    for column in table.columns:
        if patterns.ID_NAME.search(column.name) and len(column.name) < SENTENCE:
            text = table.text(column.name).str.strip_chars().filter(table.is_respondent)
            if not text.has_nulls() and text.n_unique() == len(text):
                return (column.name,)
    return ()


class _Guesser:
    """Guesses about one table, in which it sees each placeholder for a blank as a blank."""

    def __init__(self, table: Table, user: Codebook, label: str | None) -> None:
        self._user, self._label, self._named = user, label, user.named_by_rules()
        self._book = overlaid(table.hints, user)
        if user.panel and user.id is None:
            self._book = self._book.model_copy(update={"id": (user.panel.person, user.panel.wave)})
        if self._book.id is None:
            self._book = self._book.model_copy(update={"id": guess_id(table)})
        self._placeholders = self._guess_placeholders(table)
        self._table = self._with_blanks(table)
        self._typed = {c: owner for c, owner in write_ins.find(self._table).items() if c != label}
        self.specs = _grouped(self._table, user, self._typed)
        self._no_answers = codes.NoAnswers(self._table)
        self._equations = Arithmetic(self._table, user)
        self._dated = {q for c in user.conditions() for q, match in c.items() if match.is_dated}
        netted = (
            (q, net) for q, spec in user.questions.items() for net in (spec.nets or {}).values()
        )
        self._dated |= {q for q, net in netted if net.is_dated}
        # The results, which `completed` gathers.
        self._questions, self._guessed = dict[str, QuestionSpec](), dict[str, str]()
        self._answers = dict[str, Tally]()
        self._with_declared_codes, self._doubtful = list[str](), defaultdict[str, list[str]](list)

    def completed(self) -> Completed:
        """Guess at every column. Call it once."""
        book, table, person = self._book, self._table, self._user.panel and self._user.panel.person
        passed = {*(book.id or ()), *(book.forms or ()), *book.design.values(), person}
        claimed = {c: name for name, spec in self.specs.items() for c in spec.members(name)}
        names = dict.fromkeys(claimed.get(column.name, column.name) for column in table.columns)
        known = names.keys() - (passed - self._named)
        refuse_too_many_questions(table, _count_sure_questions(table, known, self.specs))
        for name in (name for name in names if name in known):
            said = self._user.questions.get(name, QuestionSpec())
            spec = self.specs.get(name, QuestionSpec())
            needed = name == self._label or name in self._named or bool(said.model_fields_set)
            members = spec.members(name)
            spec = sections.applied(self._user, name, spec, members, known)
            said = sections.applied(self._user, name, said, members, known)
            self._add(name, spec, said, needed=needed)
        self._attach_write_ins(claimed)
        self._order_scales()
        missing = {"missing": (*(book.missing or ()), *self._placeholders)}
        book = book.model_copy(
            update={"questions": self._questions} | (missing if self._placeholders else {})
        )
        return Completed(book, self._guessed, tuple(self._notes()), _describe_codes(self._doubtful))

    def _attach_write_ins(self, claimed: dict[str, str]) -> None:
        """Give each ignored write-in column to the question whose "Other" it spells out."""
        for name, before in self._typed.items():
            owner = claimed.get(str(before), str(before))
            spec = self._questions.get(owner, QuestionSpec())
            if self._questions.get(name, spec).kind == "ignore" and spec.kind in CHOSEN:
                self._questions[owner] = overlaid(QuestionSpec(write_in=name), spec)

    def _order_scales(self) -> None:
        """Make ordinal the questions in words whose order the other answers show."""
        unordered = []
        for name, cells in self._answers.items():
            is_worded = np.isnan(cells.numbers).all() or self._table.column(name).value_labels
            is_nominal = self._guessed.get(name) == "nominal"
            if is_worded and is_nominal and not self._questions[name].levels:
                unordered.append(name)
        for name, scale in scales.by_relations(self._table, self._answers, unordered).items():
            self._questions[name] = overlaid(self._questions[name], scale)
            self._guessed[name] = "ordinal"

    def _guess_placeholders(self, table: Table) -> dict[str, dict[str, bool]]:
        """Return those that stand for a blank in some column, and that the user did not settle."""
        book = self._book
        if book.missing == () or "" in (book.missing or ()):
            return {}
        settled = spelling.keys_of([*(book.missing or ()), *(book.not_applicable or ())])
        candidates = codes.placeholders(table).items()
        return {t: own for t, own in candidates if any(own.values()) and t.lower() not in settled}

    def _with_blanks(self, table: Table) -> Table:
        said = [code for code in self._book.missing or () if code.lower() in patterns.PLACEHOLDERS]
        blanked = []
        for name in table.positions if said or self._placeholders else ():
            texts = [text for text, own in self._placeholders.items() if own.get(name)]
            is_blank = table.text(name).str.strip_chars().is_in([*said, *texts])
            if len(rows := is_blank.arg_true().to_numpy()) and not self._listed(name, texts):
                blanked.append((name, rows, pl.Series(dtype=pl.String).clear(len(rows))))
        table = table.with_cells(blanked) if blanked else table
        return table if table.is_respondent.all() else table.keeping(table.is_respondent)

    def _listed(self, name: str, texts: Iterable[str]) -> bool:
        """Whether the user lists one of some texts among a question's levels."""
        said = self._user.questions.get(name, QuestionSpec())
        levels = sections.applied(self._user, name, said, (), ()).levels
        return not {*spelling.keys_of(texts)}.isdisjoint(spelling.keys_of(levels or ()))

    def _add(self, name: str, spec: QuestionSpec, said: QuestionSpec, *, needed: bool) -> None:
        table, first = self._table, spec.members(name)[0]
        from_file = codes.declared_codes(table, first, self._book, said)
        if from_file.model_fields_set:
            spec = overlaid(spec, from_file)
            self._with_declared_codes.append(name)
        spec = self._with_placeholders(first, spec, said)
        gaps, skips = reading.gap_and_skip_codes(spec, self._book)
        settled = table.column(first).with_labelled([*gaps, *skips])
        listed = table.column(first).with_labelled(spelling.keys_of(said.levels or ()))
        suspects = self._codes_in(name, spec, settled)
        doubtful = [code for code in suspects if spelling.key_of(code) not in listed]
        cells = Tally.of(table, first, {*settled, *spelling.keys_of(doubtful)})
        guess = self._guess(name, spec, said, cells, needed=needed)
        spec = guess.spec
        if doubtful and spec.kind not in ("ignore", "date"):
            spec = spec.model_copy(update={"valid": ~Match(levels=tuple(doubtful))})
        elif spec.columns and spec.kind != "ignore" and said.not_applicable is None:
            doubtful = list(self.specs[name].not_applicable or ())
        if spec.columns and not spec.valid and (boxed := boxes.no_answers(name, spec)):
            spec = spec.model_copy(update={"valid": ~Match(levels=boxed)})
            doubtful += boxed
        for code in doubtful if spec.kind != "ignore" else ():
            self._doubtful[code].append(name)
        self._questions[name] = spec
        if spec.kind in ("nominal", "ordinal", "numeric") and cells and name != self._label:
            self._answers[name] = cells
        if not said.kind:
            self._guessed[name] = f"{spec.kind}: {guess.reason}".removesuffix(": ")

    def _with_placeholders(self, name: str, spec: QuestionSpec, said: QuestionSpec) -> QuestionSpec:
        """Give a question its own `missing`, if the table's would take an answer for a gap."""
        blanks = [
            text
            for text, columns in self._placeholders.items()
            if columns.get(name, True) and not self._listed(name, [text])
        ]
        is_as_usual = spec.missing is None and len(blanks) == len(self._placeholders)
        if is_as_usual or said.missing is not None:
            return spec
        own = spec.missing if spec.missing is not None else self._book.missing or ()
        return spec.model_copy(update={"missing": (*own, *blanks)})

    def _codes_in(self, name: str, spec: QuestionSpec, settled: list[str]) -> list[str]:
        """Return what looks like a code for no answer, and so is to be given to nobody."""
        is_settled = spec.columns or spec.valid or "" in (self._book.missing or ())
        if is_settled or name == self._label or (spec.kind == "ignore" and name not in self._named):
            return []
        suspects = self._no_answers.of(name, set(settled))
        return [code for code in suspects if not self._equations.take(name, code)]

    def _guess(
        self, name: str, spec: QuestionSpec, said: QuestionSpec, cells: Tally, *, needed: bool
    ) -> Guess:
        if not said.kind and name in self._dated:
            return Guess(overlaid(spec, QuestionSpec(kind="date")))
        if name in self._typed and (said.kind == "ignore" or not (needed or said.kind)):
            return Guess(overlaid(spec, QuestionSpec(kind="ignore")), "write-ins")
        if spec.kind == "ignore" and needed and not said.kind:
            spec = spec.model_copy(update={"kind": None})
        if spec.kind is None and (spec.columns or spec.separator):
            spec = spec.model_copy(update={"kind": "multi"})
        if spec.kind and (spec.kind != "multi" or spec.columns or spec.separator):
            return Guess(spec, "the export's own column" if spec.kind == "ignore" else "")
        guess = guess_kind(self._table, name, cells, needed=needed)
        if spec.kind == "multi":
            marks = (s for s in joined.SEPARATORS if any(s in text for text in cells.texts))
            separator = guess.spec.separator or next(marks, ",")
            return Guess(overlaid(QuestionSpec(separator=separator), spec))
        is_label = name == self._label and guess.spec.kind == "numeric"
        kind = "nominal" if is_label else guess.spec.kind
        if name != self._label and self._equations.is_amount(name, kind, cells):
            kind = "numeric"
        return Guess(overlaid(guess.spec, spec).model_copy(update={"kind": kind}), guess.reason)

    def _notes(self) -> Iterator[str]:
        if self._user.id is None:
            yield (
                f"Respondents are identified by {' and '.join(map(repr, self._book.id))} (--id)."
                if self._book.id
                else "No id column was found, so respondents go by their row number (--id)."
            )
        for text, columns in self._placeholders.items():
            kept = [repr(name) for name, is_blank in columns.items() if not is_blank]
            but = f", except in {some(kept, 3)}" if kept else ""
            yield f"{text!r} is read as a gap{but} (--missing '' keeps it as an answer)."
        if declared := self._with_declared_codes:
            yield (
                f"The file declares missing codes for {some(map(repr, declared))}. Those that mean "
                "non-response are gaps, and the rest stay (`jaccal codebook` lists them)."
            )
        weights = [repr(name) for name, kind in self._guessed.items() if kind.endswith(WEIGHTS)]
        if weights and not self._book.weight:
            yield f"No weight is used. To use {some(weights, 2)}, name it as a codebook's `weight`."
        unasked = [n for n, s in self._questions.items() if not s.impute and s.kind != "ignore"]
        if unasked := [name for name in unasked if name not in self._user.questions]:
            yield (
                f"The survey set {some(map(repr, unasked))} itself, so they inform fills and get "
                'none (`impute = true`). Random assignments are best set to `kind = "ignore"`.'
            )


def _count_sure_questions(table: Table, names: set[str], specs: dict[str, QuestionSpec]) -> int:
    """Count what no guess would ignore, so that a far too wide table is refused before guessing."""
    if len(names) <= MOST_QUESTIONS:
        return 0
    return sum(
        specs[name].kind != "ignore" if name in specs else table.text(name).n_unique() <= FEW_LEVELS
        for name in names
    )


def _grouped(table: Table, user: Codebook, typed: Iterable[str]) -> dict[str, QuestionSpec]:
    """Merge the user's questions with the file's and with guessed groups of tick boxes."""
    specs, named = dict(user.questions), user.named_by_rules()

    def offer(offered: dict[str, QuestionSpec]) -> None:
        for name, spec in offered.items():
            others = {c for key, s in specs.items() if key != name for c in s.members(key)}
            reserved = (others | named) - {name}
            said = specs.get(name, QuestionSpec())
            is_free = name not in others and reserved.isdisjoint(spec.members(name))
            if is_free and said.kind in (None, spec.kind, "ignore"):
                specs[name] = overlaid(spec, said)

    offer(table.hints.questions)
    taken = {c for name, s in specs.items() if s.kind or s.columns for c in s.members(name)}
    said = {n: sections.applied(user, n, QuestionSpec(), (), ()) for n in table.positions}
    taken |= {*typed, *(name for name, spec in said.items() if spec.kind or spec.blank == "zero")}
    offer(boxes.guess(table, [c.name for c in table.columns if c.name not in taken]))
    return specs


def _describe_codes(columns: dict[str, list[str]]) -> tuple[str, ...]:
    if not columns:
        return ()
    uses = (f"{code!r} in {some(map(repr, names), 3)}" for code, names in columns.items())
    listed = some(uses, 4)
    return (
        f"These look like codes for no answer, so they are kept and never donated: {listed}. To "
        f"have them filled, pass --missing {next(iter(columns))!r}. If they are answers, list them "
        "in the question's `levels`.",
    )

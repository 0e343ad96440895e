"""The draft itself: the whole table's keys, and then a table for each question or section."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jaccal.codebook import parsing, sections
from jaccal.codebook.codebook import QuestionSpec, Section
from jaccal.drafting import advice
from jaccal.drafting.advice import Advice
from jaccal.drafting.toml_text import comment, item, key, setting, suggested
from jaccal.errors import brief
from jaccal.inference import boxes
from jaccal.inference.rules.discovery import Discoveries
from jaccal.survey import spelling
from jaccal.survey.decisions import by_question
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

MOST_LEVELS_LISTED, LONGEST = 40, 80
FEW_QUESTIONS = 24  # Up to so many, a table for each is easier to edit than sections are.
JUDGED = ("likely_skipped_if", "likely_skipped_unless")

OTHER_KEYS = """\
# weight = "COLUMN"          # the survey weight, which is used only if you name it
# strata = "COLUMN"          # the sample's design, with
# psu = "COLUMN"             # its clusters
# classes = ["QUESTION"]     # donors come from the recipient's class
# linked = [["ONE", "TWO"]]  # gaps in one group share one donor
# Under a question, `impute = false` leaves its gaps, and `kind = "ignore"` passes it through.
# To set one question of a section apart, give it a table of its own."""


@dataclass(frozen=True)
class _Entry:
    """All that is to be said of one question."""

    name: str
    wording: str
    settings: dict[str, Any]
    why_ignored: str
    answers: str  # Its value labels, or its range.
    suggestions: tuple[str, ...]  # Lines of comment.
    advice: Advice | None

    def lines(self) -> Iterator[str]:
        """Yield its settings."""
        for name, value in self.settings.items():
            why = f"  # {self.why_ignored}" if name == "kind" and self.why_ignored else ""
            yield setting(name, value) + why


def draft(table: Table, survey: Survey) -> str:
    """Return TOML that repeats every guess, with what is only suspected left in comments."""
    groups = dict(_likely_groups(table, survey))
    entries = list(_entries(table, survey, {c for own in groups.values() for c in own["columns"]}))
    lines = [*_opening(table, survey), *_questions(table, entries)]
    for condition in survey.codebook.forbidden:
        lines += ["", "[[forbidden]]", *(setting(key(q), match) for q, match in condition.items())]
    for stem, settings in groups.items():
        lines += ["", "# If these are the tick boxes of one question, declare them only here:"]
        lines.append(f"# [questions.{key(stem)}]")
        lines += [line for own in settings.items() for line in suggested(*own)]
    return "\n".join(lines) + "\n"


def _questions(table: Table, entries: list[_Entry]) -> Iterator[str]:
    """Declare each question in a table or a section. Then advise on those in sections."""
    shared: list[_Entry] = []
    for alike in _grouped(entries, partial(_declaration, table, len(entries) > FEW_QUESTIONS)):
        first = alike[0]
        if len(alike) > 1:
            yield from ("", *_listing(alike), *first.lines())
            shared += alike
        else:
            yield from ("", *comment(first.wording), f"[questions.{key(first.name)}]")
            yield from (*first.lines(), *comment(first.answers), *first.suggestions)
            yield from first.advice.written() if first.advice else ()
    for alike in _grouped(shared, lambda entry: entry.suggestions):
        if suggestions := alike[0].suggestions:
            yield from (*_naming(alike), *suggestions)
    for alike in _grouped(shared, lambda entry: entry.advice and entry.advice.gist):
        if on_blanks := alike[0].advice:
            yield from _naming(alike) if alike[1:] else ["", f"[questions.{key(alike[0].name)}]"]
            yield from on_blanks.written(len(alike))


def _opening(table: Table, survey: Survey) -> Iterator[str]:
    book = survey.codebook
    title = f"A draft codebook for {table.source}. Check each guess, then run `jaccal check`."
    yield from comment(title)
    for note in (*survey.notes, *survey.warnings):
        yield from (line for part in note.split("\n") for line in comment(part))
    yield from ("", setting("version", book.version))
    for name in ("id", "forms", "record", "missing", "not_applicable"):
        if values := getattr(book, name):
            yield setting(name, values[0] if name == "id" and len(values) == 1 else values)
    yield from (*_rules(table, survey), OTHER_KEYS)
    if overrides := book.file.model_dump(exclude_none=True):
        yield from ("", "[file]", *(setting(*own) for own in overrides.items()))


def _rules(table: Table, survey: Survey) -> Iterator[str]:
    """Repeat the rules that are in force, and suggest the orderings and the panel."""
    book, discoveries = survey.codebook, Discoveries(survey)
    orderings = discoveries.orderings()
    if book.rules or orderings:
        yield "rules = ["
        yield from (f"    {item(rule).as_string()}," for rule in book.rules or ())
        if orderings:
            yield "    # These hold in every row too. Keep those that must:"
        yield from (f"    # {item(rule).as_string()}," for rule in orderings)
        yield "]"
    if book.rankings:
        yield setting("rankings", book.rankings)
    if panel := discoveries.panel(table):
        yield "# Several rows seem to be one person's, with some answers the same in all of them:"
        yield from suggested("panel", panel.model_dump())


def _entries(table: Table, survey: Survey, likely_boxes: set[str]) -> Iterator[_Entry]:
    book, decisions = survey.codebook, by_question(survey.decisions)
    summed = {name for place, names in book.edits() if place[0] == "rules" for name in names}
    totals = dict(_totals(book.rules or ()))
    for name, spec in book.questions.items():
        column, suggestions, answers = table.column(spec.members(name)[0]), list[str](), ""
        if name in survey.numbers:
            answers = _answers(survey[name])
            if name not in likely_boxes:
                suggestions += advice.on_codes(survey, survey[name])
        if name in totals:
            suggestions.append("# If it is computed, and no answer, replace its rule above with:")
            suggestions += suggested("derived", totals[name])
        yield _Entry(
            name,
            "" if spec.label or column.label == name else column.label,
            _settings(survey, name, is_in_rule=name in summed),
            survey.guessed.get(name, "").partition(": ")[2],
            answers,
            tuple(suggestions),
            advice.on_blanks(survey, name, decisions[name]) if name in decisions else None,
        )


def _settings(survey: Survey, name: str, *, is_in_rule: bool) -> dict[str, Any]:
    """Return the keys to write for one question."""
    spec, plain = survey.codebook.questions[name], QuestionSpec()
    settings = {k: v for k, v in spec if v != getattr(plain, k) and k not in JUDGED}
    if survey.guessed_codes(name):
        del settings["valid"]  # It would only repeat the guess, which a comment explains.
    if name not in survey.numbers:
        return settings
    question = survey[name]
    is_open = is_in_rule or spec.derived  # A rule may give it a value that nobody gave.
    if not is_open and (levels := spec.levels or _levels(question)):
        settings = {"kind": spec.kind, "levels": levels} | settings
    if name not in survey.guessed:
        return settings
    if len(survey.codebook.questions) > FEW_QUESTIONS and not spec.write_in:
        numbers = map(spelling.number_of, settings.get("levels", ()))
        # Codes in rising order need no list, and without one they can share a section.
        if (np.diff([-np.inf, *numbers]) > 0).all():
            settings.pop("levels", None)
    if spec.kind == "numeric" and np.isnan(question.answers.numbers[question.is_sound]).any():
        del settings["kind"]  # Once declared, it would make each word a fault.
    return settings


def _grouped(entries: list[_Entry], by: Callable[[_Entry], Hashable]) -> list[list[_Entry]]:
    """Group questions, in the order of each group's first."""
    groups = defaultdict[Hashable, list[_Entry]](list)
    for entry in entries:
        groups[by(entry)].append(entry)
    return list(groups.values())


def _declaration(table: Table, is_wide: bool, entry: _Entry) -> Hashable:
    """Return a key that is equal for questions that one section can declare."""
    can_share = is_wide and entry.settings.keys() <= {*Section.model_fields}
    can_share &= not any("derived" in line for line in entry.suggestions)
    is_literal = can_share and sections.is_literal(entry.name, table.positions)
    return tuple(entry.lines()) if is_literal else entry.name


def _listing(alike: list[_Entry]) -> Iterator[str]:
    """Open a section, with a line on each of its questions."""
    if not any(entry.wording or entry.answers for entry in alike):
        yield from _naming(alike)[1:]
        return
    yield from ("[[sections]]", "questions = [")
    for before, entry in zip([None, *alike], alike, strict=False):
        is_repeat = before and before.answers == entry.answers
        answers = "" if is_repeat else brief(entry.answers, LONGEST)
        said = comment(f"{brief(entry.wording, LONGEST)} {f'({answers})' if answers else ''}", 999)
        yield "  ".join([f"    {item(entry.name).as_string()},", *said])
    yield "]"


def _naming(alike: list[_Entry]) -> list[str]:
    return ["", "[[sections]]", setting("questions", [entry.name for entry in alike])]


def _totals(rules: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each question that a rule makes the sum of others, with that sum."""
    for rule in rules:
        test = parsing.condition(rule)
        if test.operator == "=" and test.operands[0].operator == "+":
            total = test.operands[1].question
            if total and (parts := rule.removesuffix(f" = {parsing.quoted(total)}")) != rule:
                yield total, parts


def _levels(question: Question) -> tuple[str, ...]:
    texts = question.answers.keeping(question.level_of < question.width).texts
    is_listed = question.scale.kind in ("nominal", "ordinal") and len(texts) <= MOST_LEVELS_LISTED
    return tuple(text.strip() for text in texts) if is_listed else ()


def _answers(question: Question) -> str:
    """Say what `levels` does not show."""
    if not question.answers.keys:
        return "Nobody answered."
    labels = question.value_labels.items() if question.scale.kind != "multi" else ()
    numbers = question.answers.numbers[~np.isnan(question.answers.numbers)]
    said = ["; ".join(f"{code} = {label}" for code, label in labels)]
    if question.kind.is_quantity and len(numbers):
        said.insert(0, f"From {numbers.min():.10g} to {numbers.max():.10g}.")
    return " ".join(said).strip()


def _likely_groups(table: Table, survey: Survey) -> Iterator[tuple[str, dict[str, Any]]]:
    """Find families of two-valued columns, which may be tick boxes or a yes/no grid."""
    single = [q.name for q in survey.questions if q.scale.kind in ("nominal", "ordinal")]
    for stem, members in boxes.families(table, single).items():
        values = set[str]().union(*members.values())
        if len(values) == 2 and "1" in values and values & {"0", "-1"}:
            yield stem, {"kind": "multi", "columns": list(members), "unticked": [min(values)]}

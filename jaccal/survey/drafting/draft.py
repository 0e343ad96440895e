"""The draft itself: the whole table's keys, and then a table for each question or section."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaccal.errors import brief
from jaccal.survey import boxes, sections, spelling
from jaccal.survey.blanks.decisions import by_question
from jaccal.survey.codebook import QuestionSpec, Section
from jaccal.survey.drafting import advice
from jaccal.survey.drafting.advice import Advice
from jaccal.survey.drafting.toml_text import comment, item, key, setting, suggested
from jaccal.survey.edits import parsing
from jaccal.survey.edits.discovery import Discoveries
from jaccal.survey.survey import Question, Survey
from jaccal.survey.table import Table

MOST_LEVELS_LISTED, LONGEST_WORDING = 40, 80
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
    remarks: tuple[str, ...]  # Lines of comment, which a section may share.
    extent: str
    advice: Advice | None

    def lines(self) -> Iterator[str]:
        """Yield its settings and remarks."""
        for name, value in self.settings.items():
            yield setting(name, value) + f"  # {self.why_ignored}" * bool(
                name == "kind" and self.why_ignored
            )
        yield from self.remarks


def draft(table: Table, survey: Survey) -> str:
    """Return TOML that repeats every guess, with what is only suspected left in comments."""
    book, groups = survey.codebook, dict(_likely_groups(table, survey))
    entries = list(_entries(table, survey, {c for own in groups.values() for c in own["columns"]}))
    lines = list(_opening(table, survey))
    advised = defaultdict[tuple[str, ...], list[_Entry]](list)
    for alike in _in_sections(entries, table):
        if alike[1:]:
            lines += ["", *_section(alike), *_joined(alike).lines()]
            for entry in alike:
                advised[entry.advice.lines if entry.advice else ()].append(entry)
            continue
        (entry,) = alike
        lines += ["", *comment(entry.wording), f"[questions.{key(entry.name)}]", *entry.lines()]
        lines += [*comment(entry.extent), *(entry.advice.written() if entry.advice else ())]
    for alike in (run for own, found in advised.items() if own for run in _by_evidence(found)):
        assert alike[0].advice
        names = setting("questions", [entry.name for entry in alike])
        lines += ["", "[[sections]]", names, *alike[0].advice.written(len(alike))]
    for condition in book.forbidden:
        lines += ["", "[[forbidden]]", *(setting(key(q), match) for q, match in condition.items())]
    for stem, settings in groups.items():
        lines += ["", "# If these are the tick boxes of one question, declare them only here:"]
        lines.append(f"# [questions.{key(stem)}]")
        lines += [line for own in settings.items() for line in suggested(*own)]
    return "\n".join(lines) + "\n"


def _opening(table: Table, survey: Survey) -> Iterator[str]:
    book = survey.codebook
    yield from comment(
        f"A draft codebook for {table.source}. Check each guess, then run `jaccal check`."
    )
    for note in (*survey.notes, *survey.warnings):
        yield from (line for part in note.split("\n") for line in comment(part))
    yield from ("", setting("version", book.version))
    for name in ("id", "forms", "missing", "not_applicable"):
        if values := getattr(book, name):
            yield setting(name, values[0] if name == "id" and len(values) == 1 else values)
    yield from (*_rules(table, survey), OTHER_KEYS)
    if overrides := book.file.model_dump(exclude_none=True):
        yield from ("", "[file]", *(setting(*own) for own in overrides.items()))


def _rules(table: Table, survey: Survey) -> Iterator[str]:
    """Repeat the rules that are in force, and suggest the orderings and the panel."""
    book, found = survey.codebook, Discoveries(survey)
    orderings = found.orderings()
    if book.rules or orderings:
        yield "rules = ["
        yield from (f"    {item(rule).as_string()}," for rule in book.rules or ())
        yield from ["    # These hold in every row too. Keep those that must:"] * bool(orderings)
        yield from (f"    # {item(rule).as_string()}," for rule in orderings)
        yield "]"
    if book.rankings:
        yield setting("rankings", book.rankings)
    if panel := found.panel(table):
        yield "# Several rows seem to be one person's, with some answers the same in all of them:"
        yield from suggested("panel", panel.model_dump())


def _entries(table: Table, survey: Survey, likely_boxes: set[str]) -> Iterator[_Entry]:
    book, decisions, plain = survey.codebook, by_question(survey.decisions), QuestionSpec()
    summed = {name for place, names in book.edits() if place[0] == "rules" for name in names}
    totals = dict(_totals(book.rules or ()))
    for name, spec in book.questions.items():
        column, remarks, extent = table.column(spec.members(name)[0]), list[str](), ""
        settings = {k: v for k, v in spec if v != getattr(plain, k) and k not in JUDGED}
        if advice.guessed_codes(survey, name):
            del settings["valid"]  # It would only repeat the guess, which is explained below.
        if question := name in survey.numbers and survey[name]:
            is_open = name in summed or spec.derived  # A rule may give it what nobody gave.
            if not is_open and (levels := spec.levels or _levels(question)):
                settings = {"kind": spec.kind, "levels": levels} | settings
            labels = question.value_labels.items() if not spec.columns else ()
            remarks += comment("; ".join(f"{code} = {label}" for code, label in labels))
            remarks += advice.on_codes(survey, question) * (name not in likely_boxes)
            extent = _extent(question)
        if name in totals:
            remarks.append(
                "# If it is computed, and no answer of its own, replace its rule above with:"
            )
            remarks += suggested("derived", totals[name])
        yield _Entry(
            name,
            "" if spec.label or column.label == name else column.label,
            settings,
            survey.guessed.get(name, "").partition(": ")[2],
            tuple(remarks),
            extent,
            advice.on_blanks(survey, name, decisions[name]) if name in decisions else None,
        )


def _in_sections(entries: list[_Entry], table: Table) -> list[list[_Entry]]:
    """Group the questions of which the same is said, in the order of each group's first."""
    found = defaultdict[object, list[_Entry]](list)
    for entry in entries:
        can_share = len(entries) > FEW_QUESTIONS and entry.settings.keys() <= {
            *Section.model_fields
        }
        can_share &= sections.is_literal(entry.name, table.positions)
        shared = {k: v for k, v in entry.settings.items() if k != "levels" or not _are_codes(v)}
        found[
            repr((shared, "levels" in entry.settings, entry.why_ignored, entry.remarks))
            if can_share
            else (entry.name,)
        ].append(entry)
    return list(found.values())


def _are_codes(levels: tuple[str, ...]) -> bool:
    """Whether they are numbers in their order, of which a question may well lack some."""
    return bool((np.diff([-np.inf, *map(spelling.number_of, levels)]) > 0).all())


def _joined(alike: list[_Entry]) -> _Entry:
    levels = {level: None for entry in alike for level in entry.settings.get("levels", ())}
    if not levels or not _are_codes(alike[0].settings["levels"]):
        return alike[0]
    ordered = sorted(levels, key=spelling.number_of)
    return replace(alike[0], settings=alike[0].settings | {"levels": ordered})


def _section(alike: list[_Entry]) -> Iterator[str]:
    yield "[[sections]]"
    if not any(entry.wording or entry.extent for entry in alike):
        yield setting("questions", [entry.name for entry in alike])
        return
    yield "questions = ["
    for entry in alike:
        said = comment(f"{brief(entry.wording, LONGEST_WORDING)} {entry.extent}")
        yield "  ".join([f"    {item(entry.name).as_string()},", *said[:1]])
    yield "]"


def _by_evidence(entries: list[_Entry]) -> list[list[_Entry]]:
    """Part questions that get the same advice, but for different reasons or different people."""
    found = defaultdict[object, list[_Entry]](list)
    for entry in entries:
        assert entry.advice
        own = entry.advice.decisions
        has_rule = entry.advice.lines[0].startswith("# asked_if") and len(own) == 1
        found[has_rule or tuple((d.reason, d.blanks) for d in own)].append(entry)
    return list(found.values())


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


def _extent(question: Question) -> str:
    """Say what `levels` does not show."""
    if not question.answers.keys:
        return "Nobody answered."
    numbers = question.answers.numbers[~np.isnan(question.answers.numbers)]
    is_range = question.kind.is_quantity and len(numbers)
    return f"From {numbers.min():.10g} to {numbers.max():.10g}." if is_range else ""


def _likely_groups(table: Table, survey: Survey) -> Iterator[tuple[str, dict[str, Any]]]:
    """Find families of two-valued columns, which may be tick boxes or a yes/no grid."""
    single = [q.name for q in survey.questions if q.scale.kind in ("nominal", "ordinal")]
    for stem, members in boxes.families(table, single).items():
        values = set[str]().union(*members.values())
        if len(values) == 2 and "1" in values and values & {"0", "-1"}:
            yield stem, {"kind": "multi", "columns": list(members), "unticked": [min(values)]}

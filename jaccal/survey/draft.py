"""Write a commented codebook from a table's guesses, for a person to check and edit."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import tomlkit

from jaccal.survey import lore, multiselect, routing, spelling
from jaccal.survey.answers import choices_of
from jaccal.survey.routing import Suspicion
from jaccal.survey.survey import Question, Survey
from jaccal.survey.table import Table

MOST_LEVELS_LISTED = 40
WIDTH = 96

OTHER_KEYS = """\
# weight = "COLUMN"          # the survey weight, which is never guessed
# classes = ["QUESTION"]     # donors come from the recipient's class
# linked = [["ONE", "TWO"]]  # gaps in one group share one donor
# Under a question, `impute = false` leaves its gaps, and `kind = "ignore"` passes it through."""


def draft(table: Table, survey: Survey) -> str:
    """Return TOML that repeats every guess, with what is only suspected left in comments."""
    book = survey.codebook
    lines = [
        *_comment(
            f"A draft codebook for {table.source}. Check each guess, then run `jaccal check`."
        ),
        *(line for note in survey.notes for line in _comment(note)),
        "",
        _setting("version", book.version),
    ]
    for key in ("id", "forms", "missing", "not_applicable"):
        if values := getattr(book, key):
            lines.append(_setting(key, values[0] if key == "id" and len(values) == 1 else values))
    lines.append(OTHER_KEYS)
    if overrides := book.file.model_dump(exclude_none=True):
        lines += ["", "[file]", *(_setting(key, value) for key, value in overrides.items())]

    suspicions = {found.question: found for found in routing.suspect_routing(survey)}
    groups = dict(_likely_groups(table, survey))
    boxes = {column for spec in groups.values() for column in spec["columns"]}
    for name, spec in book.questions.items():
        wording = table.column(spec.members(name)[0]).label
        lines += ["", *(_comment(wording) if wording != name else [])]
        lines.append(f"[questions.{tomlkit.key(name).as_string()}]")
        settings = spec.model_dump(exclude_defaults=True)
        reason = survey.guessed.get(name, "").partition(": ")[2]
        lines.append(_setting("kind", settings.pop("kind")) + f"  # {reason}" * bool(reason))
        if name in survey.numbers and (levels := _levels(survey[name], spec.levels)):
            settings = {"levels": levels} | settings
        lines += [
            _setting(key, value) for key, value in settings.items() if value or value is False
        ]
        if name in survey.numbers:
            labels = table.column(name).value_labels.items()
            lines += _comment("; ".join(f"{code} = {label}" for code, label in labels))
            lines += _comment(_extent(survey[name]))
        if name in survey.numbers and name not in boxes:
            lines += _code_advice(table, survey, survey[name])
        lines += _routing_advice(survey, suspicions.get(name))
    for stem, settings in groups.items():
        lines += ["", "# If these are the tick boxes of one question, replace their tables with:"]
        lines.append(f"# [questions.{tomlkit.key(stem).as_string()}]")
        lines += [line for item in settings.items() for line in _commented(_setting(*item))]
        lines += _routing_advice(survey, suspicions.get(settings["columns"][0]))
    return "\n".join(lines) + "\n"


def _setting(key: str, value: Any) -> str:
    item = tomlkit.item(list(value) if isinstance(value, tuple) else value)
    if len(item.as_string()) > WIDTH - len(key) and isinstance(item, tomlkit.items.Array):
        item.multiline(True)
    return f"{key} = {item.as_string()}"


def _comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"# {line}" for line in textwrap.wrap(printable, WIDTH)]


def _commented(setting: str) -> list[str]:
    return [f"# {line}" for line in setting.split("\n")]


def _levels(question: Question, declared: tuple[str, ...] | None) -> tuple[str, ...]:
    texts = question.answers.texts
    if (
        declared
        or question.scale.kind not in ("nominal", "ordinal")
        or len(texts) > MOST_LEVELS_LISTED
    ):
        return declared or ()
    return tuple(text.strip() for text in texts)


def _extent(question: Question) -> str:
    """Say what `levels` does not show."""
    if not question.answers.keys:
        return "Nobody answered."
    numbers = question.answers.numbers[~np.isnan(question.answers.numbers)]
    is_range = question.kind.is_quantity and len(numbers)
    return f"From {numbers.min():.10g} to {numbers.max():.10g}." if is_range else ""


def _code_advice(table: Table, survey: Survey, question: Question) -> Iterator[str]:
    labels, answers = table.column(question.name).value_labels, question.answers
    likely = [
        text
        for key, text in zip(answers.keys, answers.texts, strict=True)
        if key in lore.NO_VALUE_CODES
        or lore.NON_RESPONSE.search(labels.get(text, key).lower())
        or (not labels and _stands_apart(key, answers.keys))
    ]
    if likely and question.scale.kind != "multi":
        already = survey.codebook.questions[question.name].missing or survey.codebook.missing or ()
        yield "# These look like codes for no answer:"
        yield from _commented(_setting("missing", [*already, *likely]))


def _routing_advice(survey: Survey, suspicion: Suspicion | None) -> Iterator[str]:
    if suspicion:
        yield f"# Nobody else answered, which would explain {suspicion.blanks:,} blanks:"
        condition = tomlkit.inline_table()
        condition[suspicion.filter_question] = _opening(survey, suspicion)
        yield f"# asked_if = {condition.as_string()}"


def _stands_apart(key: str, keys: tuple[str, ...]) -> bool:
    """Whether a code such as -1 or 99 lies outside the run of the other numbers."""
    if not lore.LIKELY_MISSING_NUMBERS.fullmatch(key):
        return key.startswith("-") and _is_lone_negative(key, keys)
    code = int(key)
    return str(code + 1 if code < 0 else code - code % 10 + 6) not in keys


def _is_lone_negative(key: str, keys: tuple[str, ...]) -> bool:
    """Whether a panel's code such as -3105 is the only negative, and the farthest from zero."""
    return (
        key[1:].isdecimal()
        and len(keys) > 2
        and all(other.isdecimal() and int(other) < -int(key) for other in keys if other != key)
    )


def _opening(survey: Survey, suspicion: Suspicion) -> Any:
    """Name the filter's answers after which the question is asked."""
    filter_question = survey[suspicion.filter_question]
    keys, asked = (
        np.array(filter_question.answers.keys),
        np.array(suspicion.asked)[filter_question.level_of],
    )
    if filter_question.scale.kind == "multi":
        closed = set[str]().union(*map(choices_of, keys[~asked]))
        return sorted(set[str]().union(*map(choices_of, keys[asked])) - closed)
    if not filter_question.kind.is_quantity:
        return [text.strip() for text in np.array(filter_question.answers.texts)[asked].tolist()]
    # A band may straddle the threshold, so take the ends from those who did answer.
    cells = survey.cells[
        survey.cells[:, survey.numbers[suspicion.question]] >= 0,
        survey.numbers[filter_question.name],
    ]
    cells = cells[cells >= 0]
    answered = spelling.numbers(pl.Series(keys)).gather(cells[asked[cells]]).drop_nulls()
    if answered.is_empty():
        return keys[asked].tolist()
    ends = tomlkit.inline_table()
    ends.update({"min": answered.min()} if not asked[0] else {})
    ends.update({"max": answered.max()} if not asked[-1] or asked[0] else {})
    return ends


def _likely_groups(table: Table, survey: Survey) -> Iterator[tuple[str, dict[str, Any]]]:
    """Find families of two-valued columns, which may be tick boxes or a yes/no grid."""
    single = [q.name for q in survey.questions if q.scale.kind in ("nominal", "ordinal")]
    for stem, members in multiselect.column_families(table, single).items():
        values = set[str]().union(*members.values())
        if len(values) == 2 and "1" in values and values & {"0", "-1"}:
            yield stem, {"kind": "multi", "columns": list(members), "unticked": [min(values)]}

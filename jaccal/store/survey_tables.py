"""A survey as rows that SQL can query, and that explanations read."""

from collections import defaultdict

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook
from jaccal.codebook.conditions import in_words
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.deduction import CONSTANT
from jaccal.errors import some
from jaccal.survey.decisions import Decision, by_question
from jaccal.survey.survey import Survey

MOST_EDITS = 20  # Of one question, in an explanation.


def rows_of(survey: Survey) -> dict[str, pl.DataFrame]:
    """Return the rows for each `survey_` table."""
    book, decisions = survey.codebook, by_question(survey.decisions)
    edits, tied = _edits(survey)
    described = [
        {
            "question": place,
            "name": question.name,
            "wording": question.wording,
            "kind": question.scale.kind,
            "levels": question.level_names,
            "columns": list(book.questions[question.name].members(question.name)),
            "rules": _rules(book, question.name, decisions.get(question.name, []))
            + _shortened(edits[question.name]),
            "related": _related(book, question.name, tied[question.name]),
        }
        for place, question in enumerate(survey.questions)
    ]
    lists = dict.fromkeys(("levels", "columns", "rules", "related"), pl.List(pl.String))
    questions = pl.DataFrame(described, schema_overrides=lists)
    answers = [
        pl.DataFrame({"text": pl.Series(q.answers.texts, dtype=pl.String), "level": q.level_of})
        .with_row_index("answer")
        .with_columns(question=place)
        for place, q in enumerate(survey.questions)
    ]
    cells = np.where(survey.cells >= 0, survey.cells, survey.routed).astype(np.int32)
    rows = pl.DataFrame({"id": survey.ids, "cells": cells}).with_row_index("respondent")
    rows = rows.filter(pl.col("id") != "")  # Those have been forgotten.
    return {
        "survey_questions": questions,
        "survey_answers": pl.concat(answers),
        "survey_rows": rows,
        "survey_codes": survey.codes,
    }


def _rules(book: Codebook, name: str, decisions: list[Decision]) -> list[str]:
    """Put in words each rule that bears on filling a question."""
    rules = []
    if asked_if := book.questions[name].conditions:
        rules.append(f"It is asked only if {in_words(asked_if)}.")
    rules += [
        f"{own.evidence} So such blanks are taken as {own.reason!r}, and stay."
        for own in decisions
        if own.reason != "gap"
    ]
    if (learnt := book.questions[name].likely_skipped_if) and not decisions:
        when = f" if {in_words(learnt)}" if all(learnt) else ""
        rules.append(f"Its blanks are taken for skips{when}.")
    rules += [
        f"{other!r} in turn is asked only if {in_words(book.questions[other].conditions)}."
        for other in _filters(book, name)
        if book.questions[other].conditions
    ]
    follow_ups: dict[str, list[str]] = {}
    for other, spec in book.questions.items():
        if any(name in condition for condition in spec.conditions):
            follow_ups.setdefault(in_words(spec.conditions), []).append(repr(other))
    rules += [
        f"It is a gate: {some(names)} {'are' if names[1:] else 'is'} asked only if {condition}."
        for condition, names in follow_ups.items()
    ]
    if book.classes:
        classes = " and ".join(map(repr, book.classes))
        rules.append(f"Donors come from the respondent's class of {classes}.")
    if book.min_donors > 1:
        rules.append(f"It takes at least {book.min_donors} donors.")
    if book.max_donor_uses:
        rules.append(f"A donor gives at most {book.max_donor_uses} time(s).")
    return rules + [
        f"Gaps in {' and '.join(map(repr, g))} share one donor." for g in book.linked if name in g
    ]


def _edits(survey: Survey) -> tuple[dict[str, list[str]], dict[str, set[str]]]:
    """Return each question's rules between answers, and the questions that its first ones name."""
    book, compiler, names = survey.codebook, Compiler(survey), list(survey.numbers)
    stated = [(f"A fill never makes it so that {in_words((c,))}.", [*c]) for c in book.forbidden]
    stated += [(edit.text, [names[q] for q in edit.questions]) for _, edit in compiler.edits]
    stated += [(CONSTANT, [names[place]]) for place in compiler.constants]
    texts, tied = defaultdict[str, dict[str, None]](dict), defaultdict[str, set[str]](set)
    for text, named in stated:
        for name in named:
            texts[name][text] = None
            tied[name].update(named if len(texts[name]) <= MOST_EDITS else ())
    return {name: list(texts[name]) for name in names}, tied


def _shortened(rules: list[str]) -> list[str]:
    if len(rules) <= MOST_EDITS:
        return rules
    return [*rules[:MOST_EDITS], f"{len(rules) - MOST_EDITS:,} more rules bear on it."]


def _filters(book: Codebook, name: str) -> list[str]:
    """List a question's filter questions, and theirs in turn, nearest first."""
    reached = [name]
    for question in reached:
        reached += [other for other in book.gates(question) if other not in reached]
    return reached[1:]


def _related(book: Codebook, name: str, tied: set[str]) -> list[str]:
    groups = [group for group in book.linked if name in group]
    follow_ups = [
        q for q, spec in book.questions.items() if any(name in c for c in spec.conditions)
    ]
    return sorted(tied.union(book.classes, _filters(book, name), *groups, follow_ups) - {name})

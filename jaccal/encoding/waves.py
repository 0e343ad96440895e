"""Encode a later table as an earlier one was, and find what has changed in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaccal.codebook.codebook import Codebook
from jaccal.codebook.findings import refuse_fatal
from jaccal.encoding import breakage, corrections, drift, encode, presets, validation
from jaccal.encoding.references import check_names
from jaccal.errors import InputError
from jaccal.inference import extra_rows
from jaccal.inference.blanks.judge import LEAST_BLANKS, judge
from jaccal.inference.guess import Completed
from jaccal.inference.rules import blank_totals
from jaccal.runtime.arrays import Ints
from jaccal.statuses import PENDING, Status
from jaccal.survey import respondents
from jaccal.survey.changes import Changes
from jaccal.survey.decisions import ROUTED
from jaccal.survey.responses import GAP, GATED, NOT_APPLICABLE
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def encode_wave(
    table: Table,
    fitted: Survey,
    changes: Changes | None = None,
    *,
    strict: bool = True,
    amend: Callable[[Survey], Survey] = lambda survey: survey,
) -> Survey:
    """Encode a table with the codebook and the levels of the `fitted` one.

    A piece is given the `changes` of its whole table. Unless `strict`, as in an estimator, rows
    whose ids are blank or repeated go without ids, and `skips = "fill"` fills whatever it can.
    What `amend` takes out is gone before the wave is compared with its donors.
    """
    book, table = fitted.codebook, extra_rows.set_aside(table)
    if not strict and respondents.read_ids(table, book.id or ())[1]:
        book = book.model_copy(update={"id": ()})
    absent = (key for key, name in book.design.items() if name not in table.positions)
    book = book.model_copy(update=dict.fromkeys(absent))
    refuse_fatal(check_names(table, Codebook(id=book.id or (), panel=book.panel), None))
    completed = Completed(book, {}, (), ())
    survey = encode.by_codebook(
        table, completed, fitted.label, fitted.declared, fitted, strict=strict
    )
    refuse_fatal(survey.findings)
    if not table.positions.keys() & survey.columns_of_questions:
        raise InputError(
            f"{table.source} has none of the questions of the fitted table, {fitted.source}."
        )
    survey = blank_totals.marked(survey, fitted)
    findings = tuple(validation.check_rules_hold(survey, table))
    survey = amend(replace(survey, findings=findings, decisions=fitted.decisions))
    if not book.id:
        others = table.positions.keys() - survey.columns_of_questions - {*book.design.values()}
        survey = replace(survey, fingerprint=respondents.fingerprint(table, others))
    changes = changes or _changes(survey, table, fitted)
    is_lenient = not strict and book.skips == "fill"
    left = {d.question for d in changes.broken if d.kind == "recoded_question" or not is_lenient}
    questions = (replace(q, fillable=False) if q.name in left else q for q in survey.questions)
    survey = replace(survey, questions=tuple(questions), changes=changes)
    if book.skips == "fill":
        return replace(survey, unheeded=tuple(d for d in changes.decisions if d.reason in ROUTED))
    return _with_new_routing(survey, table) if changes.routing else survey


def _changes(wave: Survey, table: Table, fitted: Survey) -> Changes:
    returning = corrections.returning_donors(wave, fitted)
    broken = breakage.find(wave, fitted, returning)
    verdict, book = judge(wave, table, presets.told(wave, table)), wave.codebook
    # Whether a question's blanks are answers of "none" was settled by the fit, if it had any.
    had_gaps = dict(zip(fitted.numbers, fitted.gaps.sum(axis=0) >= LEAST_BLANKS, strict=True))
    skips = [own for own in verdict.decisions if own.reason != "gap"]
    heeded = {own.question for own in skips if own.reason in ROUTED or not had_gaps[own.question]}
    specs = {n: verdict.applied(n, s) if n in heeded else s for n, s in book.questions.items()}
    corrected = corrections.find(fitted, *returning)
    unfilled = [fitted.numbers[own.question] for own in broken if own.question]
    corrected = corrected[~np.isin(corrected[:, 1], unfilled)]
    return Changes(
        tuple(drift.compare(table, wave, fitted)),
        tuple(broken),
        None if specs == book.questions else book.model_copy(update={"questions": specs}),
        tuple(own for own in skips if own.question in heeded),
        corrected if len(corrected) else None,
        _brings_a_level(fitted, corrected, *returning),
    )


def _brings_a_level(fitted: Survey, corrected: Ints, rows: Ints, cells: Ints) -> bool:
    """Whether it is the donors' own table, in which a new answer has taken an old one's place."""
    if not len(corrected) or len(rows) < breakage.MOST * len(fitted):
        return False
    gone = corrections.withdrawn(fitted, corrections.applied(fitted, corrected))
    return any(
        (cells[:, fitted.numbers[name]] >= len(fitted[name].answers.keys)).any()
        for name in gone
        if fitted[name].kind.tally(fitted[name].scale, fitted[name].answers)
    )


def _with_new_routing(wave: Survey, table: Table) -> Survey:
    """Leave the blanks that a first run would. The fit's levels know nothing of the new filters."""
    assert wave.changes.routing
    judged = encode.with_codebook(wave, table, wave.changes.routing).routed
    is_left = (wave.routed < 0) & (wave.routed != NOT_APPLICABLE) & (judged == NOT_APPLICABLE)
    is_left |= (wave.routed == GAP) & (judged == GATED)
    others = PENDING if wave.presets is None else wave.presets
    statuses = np.where(is_left, Status.LIKELY_SKIPPED, others).astype(np.int8)
    return replace(wave, presets=statuses, decisions=(*wave.decisions, *wave.changes.decisions))

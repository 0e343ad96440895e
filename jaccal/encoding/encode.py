"""From a table and a codebook to an encoded survey."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.codebook import sections
from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.findings import Finding, refuse_fatal
from jaccal.codebook.toml_file import TomlFile
from jaccal.constraints.faults import with_sound_edits
from jaccal.encoding import analyses, forms, presets, validation
from jaccal.encoding.binding import bind
from jaccal.encoding.references import check_names, check_rules, without_faulty
from jaccal.errors import InputError
from jaccal.inference import extra_rows
from jaccal.inference.blanks import coded
from jaccal.inference.blanks.judge import judge
from jaccal.inference.guess import Completed, complete, refuse_too_many_questions
from jaccal.inference.rules import blank_totals, discovery
from jaccal.runtime.arrays import Ints
from jaccal.statuses import PENDING, Status
from jaccal.survey import respondents
from jaccal.survey.answers import Answers
from jaccal.survey.kinds import KINDS
from jaccal.survey.matching import Matcher
from jaccal.survey.question import Question
from jaccal.survey.reading import read_answers
from jaccal.survey.scale import UNSOUND
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

MOST_LEVELS, LEAST_LEVELS = 100, 8  # Of one question, before its rarest answers share a level.
MOST_LABELS = 1_000
VIEW_BYTES = 16  # What Polars spends on a cell of text, beyond what it reports.
MOST_LEVELS_IN_ALL = 6_000  # The models hold a matrix of this size squared.
Unedited = Callable[[Survey], Survey]
"""Hides the answers that a reviewer corrects, as those need not keep the file's totals."""


def encode(
    table: Table,
    codebook: Codebook,
    label: str | None = None,
    origin: TomlFile | None = None,
    unedited: Unedited | None = None,
) -> Survey:
    """Encode a table, guessing what the codebook leaves open. Refuse it with every fatal fault."""
    survey = examine(table, codebook, label, origin, unedited)
    refuse_fatal(survey.findings)
    if not survey.questions:
        raise InputError(
            f"{table.source} has no column that looks like a question: all hold ids, dates or free "
            "text. Check the separator, or declare the questions (`jaccal codebook` drafts them)."
        )
    return survey


def examine(
    table: Table,
    codebook: Codebook,
    label: str | None = None,
    origin: TomlFile | None = None,
    unedited: Unedited | None = None,
) -> Survey:
    """Encode as much as can be, and list every fault, fatal or not, in the survey's findings."""
    table = extra_rows.set_aside(table)
    findings = check_names(table, codebook, label)
    codebook = without_faulty(codebook, findings)
    bound = bind(table, codebook)
    completed = complete(table, bound.codebook, label)
    notes = (*bound.notes, *completed.notes)
    warnings = (*bound.warnings, *completed.warnings)
    completed = replace(completed, notes=notes, warnings=warnings)
    faults = [
        *check_rules(completed.codebook, label),
        *sections.check(codebook, {*table.positions, *completed.codebook.questions}),
    ]
    completed = replace(completed, codebook=without_faulty(completed.codebook, faults))
    survey = by_codebook(table, completed, label, codebook)
    if skipping := coded.as_skips(survey):
        book = survey.codebook
        book = book.model_copy(update={"questions": book.questions | skipping})
        survey = by_codebook(table, replace(completed, codebook=book), label, codebook)
    survey, misuses = with_sound_edits(survey, codebook)
    discovered = discovery.Discovered.of(unedited(survey) if unedited else survey, codebook)
    survey = blank_totals.marked(_judged(discovered.honoured(survey), table))
    survey = replace(survey, notes=(*survey.notes, *discovered.notes(survey.codebook)))
    findings += [*faults, *misuses, *survey.findings]
    findings += validation.check_data(survey, table, bound.codebook)
    findings += validation.check_conditions(survey, table, codebook)
    findings += analyses.check(survey)
    placed = (origin.placed(finding) if origin else finding for finding in findings)
    return replace(survey, findings=tuple(placed))


def encode_like(table: Table, judged: Survey) -> Survey:
    """Encode a large table's first piece, by what was guessed and judged on a wider sample."""
    completed = Completed(judged.codebook, judged.guessed, (), judged.warnings)
    survey = by_codebook(extra_rows.set_aside(table), completed, judged.label, judged.declared)
    taken = {name: getattr(judged, name) for name in ("notes", "findings", "decisions", "unheeded")}
    return replace(survey, **taken)


def with_codebook(survey: Survey, table: Table, book: Codebook) -> Survey:
    """Put into effect a codebook that differs only in its routing. The levels are made anew."""
    return _settled(_with_levels(replace(survey, codebook=book), table, None), table, None)


def _judged(survey: Survey, table: Table) -> Survey:
    """Judge the blanks, and put that into effect unless they are all to be filled."""
    verdict, book = judge(survey, table, presets.told(survey, table)), survey.codebook

    def is_heeded(name: str) -> bool:  # Boxes stay partly blank however they are filled.
        return book.skips != "fill" or bool(book.questions[name].columns)

    specs = {n: verdict.applied(n, s) if is_heeded(n) else s for n, s in book.questions.items()}
    survey = replace(
        survey,
        decisions=tuple(own for own in verdict.decisions if is_heeded(own.question)),
        unheeded=tuple(
            own for own in verdict.decisions if not is_heeded(own.question) and own.reason != "gap"
        ),
    )
    if specs == book.questions:
        return survey
    return with_codebook(survey, table, book.model_copy(update={"questions": specs}))


def by_codebook(
    table: Table,
    completed: Completed,
    label: str | None,
    declared: Codebook,
    fitted: Survey | None = None,
    *,
    strict: bool = True,
) -> Survey:
    """Encode a table whose codebook is complete, with the levels of a `fitted` one if given."""
    book = completed.codebook
    names = [name for name, spec in book.questions.items() if spec.kind != "ignore"]
    refuse_too_many_questions(table, len(names))
    read = [read_answers(table, n, book, KINDS[str(book.questions[n].kind)]) for n in names]
    cells = np.array([numbers for _, numbers in read], np.int32).reshape(-1, table.frame.height).T
    lent = forms.settle(cells, table, book)
    most = _most_levels([len(answers.keys) for answers, _ in read])
    questions = [
        _question(table, name, book.questions[name], answers, label, fitted, most)
        for name, (answers, _) in zip(names, read, strict=True)
    ]

    ids, id_faults = respondents.read_ids(table, book.id or ())
    weights, weight_faults = respondents.read_weights(table, book.weight)
    units, unit_faults = respondents.read_units(table, book)
    order = respondents.canonical_order(ids if book.id else None, cells, weights, units)
    panel_rows, panel_faults = respondents.read_panel(table, book, strict=strict)
    findings: list[Finding] = [*id_faults, *weight_faults, *unit_faults, *panel_faults]
    chances = table.piece.chances if table.piece else None
    survey = Survey(
        source=table.source,
        codebook=book,
        label=label,
        questions=tuple(questions),
        cells=np.ascontiguousarray(cells[order]),
        classes=np.empty((len(order), 0), np.int32),
        weights=respondents.scaled(weights[order]),
        ids=ids.gather(order),
        file_rows=order,
        codes=_codes(table, book, names, cells[order], order),
        table_bytes=int(table.frame.estimated_size())
        + VIEW_BYTES * table.frame.height * table.frame.width,
        guessed=completed.guessed,
        notes=(*table.guesses, *completed.notes, *respondents.describe_tests(table)),
        warnings=completed.warnings,
        findings=tuple(findings),
        declared=declared,
        columns=tuple(table.positions),
        presets=np.where(lent[order], Status.NOT_APPLICABLE, PENDING).astype(np.int8)
        if lent.any()
        else None,
        passed_blanks=sum(
            int(table.blanks[table.positions[name]])
            for name, spec in book.questions.items()
            if spec.kind == "ignore" and name in table.positions
        ),
        trials=np.flatnonzero((respondents.tests(table) | ~table.is_respondent)[order]),
        unfinished=int(respondents.marked(table, "unfinished").sum())
        if "unfinished" in table.marks
        else None,
        units=None if units is None else units[order],
        decimal_comma=table.decimal_comma,
        panel_rows=None if panel_rows is None else panel_rows[order],
        piece=table.piece.number if table.piece else 0,
        pieces=table.piece.count if table.piece else 1,
        sampling=None if chances is None else respondents.scaled(1 / chances[order]),
        aliases=None if book.id else respondents.aliases(table)[order],
    )
    survey = presets.without_hidden_boxes(_with_levels(survey, table, fitted))
    return _settled(presets.with_zeros(survey, table), table, fitted)


def _question(
    table: Table,
    name: str,
    spec: QuestionSpec,
    answers: Answers,
    label: str | None,
    fitted: Survey | None,
    most_levels: int,
) -> Question:
    """Make a question with its scale. `_with_levels` then gives its answers their levels."""
    kind, column = KINDS[str(spec.kind)], table.column(spec.members(name)[0])
    sound = answers.keeping(Matcher(kind, answers, column).sound(name, spec))
    most = MOST_LABELS if name == label else most_levels
    scale = fitted[name].scale if fitted else kind.scale(spec, sound, column, most)
    present = any(member in table.positions for member in spec.members(name))
    fillable = name == label if label else spec.impute and present and kind.is_asked
    wording = spec.label or column.label
    return Question(name, wording, answers, scale, np.arange(0), 0, fillable, column.value_labels)


def _settled(survey: Survey, table: Table, fitted: Survey | None) -> Survey:
    survey = presets.with_skips(survey, table)
    return replace(survey, classes=survey.classes_as_in(fitted or survey))


def _with_levels(survey: Survey, table: Table, fitted: Survey | None) -> Survey:
    """Give each answer its level: its kind's group, split wherever a rule tells answers apart."""
    book, questions, tests = survey.codebook, [], survey.codebook.matches()
    for question in survey.questions:
        name, kind, answers = question.name, question.kind, question.answers
        spec, scale = book.questions[name], question.scale
        matcher = Matcher(kind, answers, table.column(spec.members(name)[0]))
        judged = zip(kind.groups(scale, answers), matcher.sound(name, spec), strict=True)
        groups = [group if is_sound else UNSOUND for group, is_sound in judged]
        scale, level_of = kind.assign(
            replace(scale, levels=scale.levels if fitted else ()),
            groups,
            matcher.marks(tests[name]),
            answers,
            matcher.column,
        )
        own = sum(level.group != UNSOUND for level in scale.levels)
        width = fitted[name].width if fitted else own
        questions.append(replace(question, scale=scale, level_of=level_of, width=width))
    return replace(survey, questions=tuple(questions))


def _most_levels(sizes: list[int]) -> int:
    """Return the largest cap on one question's levels that keeps the total within its limit."""
    caps = range(MOST_LEVELS, LEAST_LEVELS, -1)
    fits = (cap for cap in caps if np.minimum(sizes, cap).sum() <= MOST_LEVELS_IN_ALL)
    return next(fits, LEAST_LEVELS)


def _codes(
    table: Table, book: Codebook, names: list[str], cells: Ints, order: Ints
) -> pl.DataFrame:
    frames = [
        pl.DataFrame(schema={"respondent": pl.Int32, "question": pl.Int32, "text": pl.String})
    ]
    for place, name in enumerate(names):
        rows = np.flatnonzero(cells[:, place] < 0).astype(np.int32)
        text = table.text(book.questions[name].members(name)[0])
        if text.null_count() == len(rows) and book.questions[name].kind != "multi":
            continue  # Its gaps are its blanks.
        if (text := text.gather(order[rows])).null_count() < len(text):
            at = {"respondent": rows, "question": np.full(len(rows), place, np.int32)}
            frames.append(pl.DataFrame(at | {"text": text}).drop_nulls())
    return pl.concat(frames)

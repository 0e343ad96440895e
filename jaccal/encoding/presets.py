"""The blanks whose fate is settled before any fill: those that stay, and those that are zeros."""

from dataclasses import replace

import numpy as np

from jaccal.codebook.codebook import Proof, QuestionSpec
from jaccal.runtime.arrays import Bools
from jaccal.statuses import PENDING, Status
from jaccal.survey import patterns, spelling
from jaccal.survey.kinds import KINDS
from jaccal.survey.matching import Matcher
from jaccal.survey.reading import read_answers
from jaccal.survey.responses import GAP, is_open
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def told(survey: Survey, table: Table) -> Bools:
    """Return the gaps that are sure: they hold a code that means one, or a panel has the answer."""
    is_sure = np.zeros(survey.cells.shape, bool)
    for (place, text), own in survey.codes.partition_by("question", "text", as_dict=True).items():
        name = survey.questions[place].name
        column = table.column(survey.codebook.questions[name].members(name)[0])
        # A file may declare a code as missing, and not say why.
        is_vague = bool(column.missing) and text.strip() not in column.value_labels
        if not is_vague and spelling.key_of(text) not in patterns.PLACEHOLDERS:
            is_sure[own["respondent"].to_numpy(), place] = True
    for name in survey.codebook.panel.constant if survey.codebook.panel else ():
        # A constant is often asked in a person's first wave alone, and is then carried over.
        known = survey.persons[survey.cells[:, survey.numbers[name]] >= 0]
        is_sure[:, survey.numbers[name]] |= np.isin(survey.persons, known)
    return np.asarray(is_sure & (survey.cells == GAP))


def without_hidden_boxes(survey: Survey) -> Survey:
    """Read "no ticks" as a gap if the filter is a gap, since tools write zeros in hidden boxes."""
    for place in survey.rules.order:
        keys = survey.questions[place].answers.keys
        if "" in keys and survey.rules.asked_if[place]:
            cells, routed = survey.cells.copy(), survey.routed
            is_empty = (cells[:, place] == keys.index("")) & (routed[:, place] >= 0)
            cells[is_empty & ~survey.rules.is_asked(place, routed), place] = GAP
            survey = replace(survey, cells=cells)
    return survey


def with_zeros(survey: Survey, table: Table) -> Survey:
    """Mark the blanks that were read as 0. Where the question may not apply, they stay gaps."""
    book = survey.codebook
    zeroed = [
        q for q in survey.rules.order if book.questions[survey.questions[q].name].blank == "zero"
    ]
    if not zeroed:
        return survey
    cells, questions = survey.cells.copy(), list(survey.questions)
    is_zero = np.zeros(cells.shape, bool)
    for place in zeroed:
        name, as_it_is = questions[place].name, dict(book.questions)
        as_it_is[name] = as_it_is[name].model_copy(update={"blank": None})
        plain = book.model_copy(update={"questions": as_it_is})
        _, before = read_answers(table, name, plain, questions[place].kind)
        is_zero[:, place] = (before[survey.file_rows] == GAP) & (cells[:, place] >= 0)
    nobody = replace(survey, cells=np.where(is_zero, GAP, cells)).blank | survey.is_trial
    for place in zeroed:
        is_asked = survey.rules.is_asked(place, replace(survey, cells=cells).routed)
        cells[is_zero[:, place] & (nobody | ~is_asked), place] = GAP
        answers = questions[place].answers
        counts = np.bincount(cells[cells[:, place] >= 0, place], minlength=len(answers.keys))
        questions[place] = replace(questions[place], answers=replace(answers, counts=counts))
    others = PENDING if survey.presets is None else survey.presets
    presets = np.where(is_zero & ~nobody[:, None], Status.ZERO, others).astype(np.int8)
    return replace(survey, cells=cells, questions=tuple(questions), presets=presets)


def with_skips(survey: Survey, table: Table) -> Survey:
    """Mark the blanks for which a question's `likely_skipped_unless` finds no proof."""
    specs = [survey.codebook.questions[question.name] for question in survey.questions]
    if not any(spec.likely_skipped_unless for spec in specs):
        return survey
    sure, declared = told(survey, table), survey.rules.declared
    presets = (
        np.full(sure.shape, PENDING, np.int8) if survey.presets is None else survey.presets.copy()
    )
    levels, shown = declared.route(survey.given), (survey.cells >= 0) | sure
    for place, spec in enumerate(specs):
        for proof in spec.likely_skipped_unless:
            unproven = ~(_holds(proof, survey, table, shown) | declared.is_followed(place, levels))
            is_skipped = unproven & is_open(levels[:, place]) & ~sure[:, place]
            presets[is_skipped, place] = Status.LIKELY_SKIPPED
    return replace(survey, presets=presets)


def _holds(proof: Proof, survey: Survey, table: Table, shown: Bools) -> Bools:
    count = np.zeros(len(survey), int)
    for name in proof.questions:
        if name in survey.numbers and not proof.test:
            count += shown[:, survey.numbers[name]]
        elif name in survey.numbers and proof.test:
            own, cells = survey[name], survey.cells[:, survey.numbers[name]]
            passes = Matcher(own.kind, own.answers, own.column)(proof.test)
            count += np.r_[passes, False][cells.clip(-1)]
        elif proof.test and proof.test.is_dated:  # A date that passes through.
            book = survey.codebook.model_copy(update={"questions": {name: QuestionSpec()}})
            days, cells = read_answers(table, name, book, KINDS["date"])
            passes = Matcher(KINDS["date"], days, table.column(name))(proof.test)
            count += np.r_[passes, False][cells[survey.file_rows].clip(-1)]
    return count >= proof.at_least

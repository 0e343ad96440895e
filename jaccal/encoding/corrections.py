"""Donors who come again in a wave, with some of their answers corrected at the source."""

from dataclasses import replace

import numpy as np

from jaccal.runtime.arrays import Ints
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey

# Ids may start again in each file. So rows with the donors' ids count as the same people only if
# nearly all of them have kept most of their answers, or most of them have kept all.
MOST_CHANGED, LEAST_ALIKE, LEAST_SAME = 0.25, 0.9, 0.5
MOST_ANSWERS = 200  # A column with more is text or a quantity, in which every answer is rare.


def returning_donors(wave: Survey, donors: Survey) -> tuple[Ints, Ints]:
    """Return the donors that a wave holds, and their cells now, numbered as the donors' are."""
    now, then = wave.paired_with(donors)
    cells = np.empty((len(now), len(donors.questions)), np.int32)
    for name, place in donors.numbers.items():
        is_there = name in wave.numbers and wave.has_columns_of(name)
        cells[:, place] = (
            wave.answers_as_in(donors, name)[now] if is_there else donors.cells[then, place]
        )
    changed = (cells != donors.cells[then]).sum(axis=1)
    is_alike = changed <= max(MOST_CHANGED * cells.shape[1], 1)
    are_theirs = max(is_alike.sum() / LEAST_ALIKE, (changed == 0).sum() / LEAST_SAME) >= len(then)
    return (then, cells) if are_theirs else (then[:0], cells[:0])


def find(donors: Survey, rows: Ints, cells: Ints) -> Ints:
    """List each cell that is to change. An answer that the fit lacks becomes a gap."""
    known = np.array([len(question.answers.keys) for question in donors.questions])
    cells = np.where(cells >= known, GAP, cells)
    at = np.nonzero(cells != donors.cells[rows])
    return np.column_stack([rows[at[0]], at[1], cells[at]])


def applied(donors: Survey, corrections: Ints) -> Survey:
    """Return the donors as they are now. An answer that nobody holds keeps its number."""
    rows, places, answers = corrections.T
    cells, questions = donors.cells.copy(), list(donors.questions)
    cells[rows, places] = answers
    for place in np.unique(places):
        own, column = questions[place].answers, cells[:, place]
        counts = np.bincount(column[column >= 0], minlength=len(own.keys))
        questions[place] = replace(questions[place], answers=replace(own, counts=counts))
    corrected = replace(donors, cells=cells, questions=tuple(questions))
    return replace(corrected, classes=corrected.classes_as_in(corrected))


def withdrawn(then: Survey, now: Survey) -> dict[str, dict[str, str]]:
    """Return, by question and key, the answers that were corrected until nobody holds them.

    An answer whose last holder has only left the table was no mistake, and is not among them.
    A table in pieces has each rare answer's holders among its donors, who leave once corrected.
    """
    stayed = now.paired_with(then)[1] if then.codebook.id else np.arange(len(then))
    by_question = {}
    for name in then.numbers.keys() & now.numbers.keys():
        old, cells = then[name].answers, then.cells[stayed, then.numbers[name]]
        if now.pieces > 1 and not now[name].kind.is_quantity and len(old.keys) <= MOST_ANSWERS:
            cells = then.cells[:, then.numbers[name]]
        held = now[name].answers.held.keys
        gone = {old.keys[a]: old.texts[a] for a in np.unique(cells[cells >= 0])}
        by_question[name] = {key: gone[key] for key in sorted(gone.keys() - {*held})}
    return {name: by_question[name] for name in then.numbers if by_question.get(name)}

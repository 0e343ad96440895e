"""Signs that a delivery is broken, so that filling it would give wrong answers or none."""

import numpy as np
from scipy.special import bdtrc

from jaccal.encoding.drift import Tally, levels_changed
from jaccal.errors import some
from jaccal.runtime.arrays import Ints
from jaccal.survey.changes import Drift
from jaccal.survey.question import Question
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey

UNLIKELY, LEAST_ANSWERS = 1e-5, 5  # By chance, and however unlikely.
EMPTY, MOST = 0.95, 0.5  # Shares of a question's cells.


def find(now: Survey, before: Survey, returning: tuple[Ints, Ints] | None = None) -> list[Drift]:
    """Compare a table with the one that it follows.

    If that one is to give the answers, `returning` are its rows that come again, and their cells.
    """
    asked = [name for name in before.numbers if before.asked[before.numbers[name]]]
    lost = [name for name in asked if not {*before.members(name)} <= {*now.columns}]
    signs = []
    if len(lost) > MOST * len(asked):
        message = f"{len(lost):,} of {len(asked):,} questions are gone: {some(map(repr, lost))}."
        signs.append(Drift("most_questions_lost", "", message))
    for name in (name for name in before.numbers if name in now.numbers and name not in lost):
        is_compared = now.has_columns_of(name) and name != now.label
        if is_compared and (sign := _of_question(now, before, name, returning)):
            signs.append(sign)
    return signs


def _of_question(
    now: Survey, before: Survey, name: str, returning: tuple[Ints, Ints] | None
) -> Drift | None:
    """Tell whether a question has gone blank, or else seems recoded."""
    new, old = now[name], before[name]
    gaps, asked = _gaps(now, name)
    gaps_before, asked_before = _gaps(before, name)
    panel = now.codebook.panel
    is_carried = panel and name in panel.constant
    is_empty = new.fillable and not is_carried and gaps >= EMPTY * asked
    if is_empty and _is_sure(gaps, asked, gaps_before, asked_before):
        message = f"{name!r} is blank for {gaps:,} of {asked:,}, where most used to answer it."
        return Drift("empty_question", name, message)
    # A column such as the month is new in each wave, and that harms nothing.
    is_ruled = name in now.codebook.named_by_rules() and not (panel and name == panel.wave)
    is_needed = (gaps and new.fillable) or is_ruled
    # Files may come by area. With no donors to give the last file's one answer, that is harmless.
    if not is_needed or np.count_nonzero(old.answers.counts) < (1 if returning else 2):
        return None
    changed, returned = _changed(before, name, returning)
    answers, answers_before = int(new.answers.counts.sum()), old.answers.counts.sum()
    if 0 < changed <= MOST * returned and returned >= MOST * answers_before:
        return None  # Some of the donors' own answers were corrected.
    strange = _strangers(new, old)
    # Good and Turing: as many answers are new by chance as were given just once.
    by_chance = 1 if old.kind.is_quantity else int((old.answers.counts == 1).sum())
    is_recoded = strange > MOST * answers and _is_sure(strange, answers, by_chance, answers_before)
    is_recoded |= changed > max(MOST * returned, LEAST_ANSWERS)
    added, gone = levels_changed(new, old)
    count = min(sum(count for _, count in added.values()), answers)
    is_recoded |= bool(returning and gone) and _is_sure(count, answers, by_chance, answers_before)
    if not is_recoded:
        return None
    message = f"{name!r} seems recoded, from {_examples(gone, old)} to {_examples(added, new)}."
    return Drift("rescaled_question" if old.kind.is_quantity else "recoded_question", name, message)


def _gaps(survey: Survey, name: str) -> tuple[int, int]:
    levels = survey.routed[:, survey.numbers[name]]
    return int((levels == GAP).sum()), int((levels >= GAP).sum())


def _changed(before: Survey, name: str, returning: tuple[Ints, Ints] | None) -> tuple[int, int]:
    """Count the returning donors who now give another answer, and all who give one."""
    if not returning:
        return 0, 0
    (rows, cells), place = returning, before.numbers[name]
    then, now = before.cells[rows, place], cells[:, place]
    both = (then >= 0) & (now >= 0)
    return int((then != now)[both].sum()), int(both.sum())


def _strangers(new: Question, old: Question) -> int:
    """Count the answers that the earlier table had nothing like."""
    held = old.answers.held
    known = {part for key in held.keys for part in old.kind.parts(key)}
    is_known = np.array([new.kind.parts(key) <= known for key in new.answers.keys], bool)
    if old.kind.is_quantity and len(sizes := held.numbers[np.isfinite(held.numbers)]):
        is_known |= (new.answers.numbers >= sizes.min()) & (new.answers.numbers <= sizes.max())
    return int(new.answers.counts[~is_known].sum())


def _examples(levels: Tally, question: Question) -> str:
    """Quote a few of some levels or, if there are none, the question's first and last answers."""
    texts = question.answers.held.texts
    ends = list(dict.fromkeys([*texts[:1], *texts[-1:]]))
    return some(map(repr, [text for text, _ in levels.values()] or ends), 3)


def _is_sure(count: int, total: int, count_before: int, total_before: int) -> bool:
    """Whether a count is far beyond what the earlier rate would give."""
    rate = min((count_before + 3) / max(total_before, 1), 1)  # The rule of three.
    return count >= LEAST_ANSWERS and bool(bdtrc(count - 1, total, rate) < UNLIKELY)

"""What methods see of a survey: its answers as arrays, without whatever would mislead them."""

import numpy as np

from jaccal.constraints.breaches import breaches
from jaccal.encoding import panel
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import Status
from jaccal.survey.responses import GAP, GATED, LARGEST, NOT_APPLICABLE, Layout, Responses
from jaccal.survey.survey import Survey, per_survey


@per_survey
def responses(survey: Survey) -> Responses:
    """Return its questions, and then in a panel each person's other waves."""
    return with_earlier(survey)


def with_earlier(*tables: Survey) -> Responses:
    """Return the first table's `responses`. In a panel, its persons may have rows in the others."""
    if not tables[0].codebook.panel:
        return own_responses(tables[0])
    return panel.with_other_waves(tables, [*map(own_responses, tables)])


def modelled(survey: Survey) -> Bools:
    """Return which questions of `responses` methods are to predict."""
    own = [q.fillable and not survey.codebook.questions[q.name].derived for q in survey.questions]
    return np.pad(own, (0, responses(survey).levels.shape[1] - len(own)))


@per_survey
def own_responses(survey: Survey) -> Responses:
    """Return its questions. An answer that is new, unsound or against a rule is unknown."""
    sizes = [len(question.scale.options) for question in survey.questions]
    fitted = np.array([question.width for question in survey.questions])
    layout = Layout(
        widths=np.maximum(fitted, 1),
        compared=np.array([q.name != survey.label and q.width > 0 for q in survey.questions]),
        tick_questions=np.repeat(np.arange(len(sizes)), sizes),
        tick_weights=np.repeat([q.scale.tick_weight for q in survey.questions], sizes),
        level_ranks=np.concatenate([q.ranks for q in survey.questions]),
        numbers=np.flatnonzero([q.kind.is_quantity for q in survey.questions]),
    )
    known = np.where(survey.routed >= fitted, GAP, survey.routed).astype(np.int16)
    levels = _as_evidence(survey, known)
    ticks = np.zeros((len(survey), sum(sizes)), bool)
    for place in np.flatnonzero(sizes):
        question, rows = survey.questions[place], np.flatnonzero(levels[:, place] >= 0)
        by_answer = question.scale.ticks(question.answers.keys)
        ticks[np.ix_(rows, layout.tick_questions == place)] = by_answer[survey.cells[rows, place]]
    amounts = np.full((len(survey), len(layout.numbers) + bool(survey.codebook.weight)), np.nan)
    amounts[:, len(layout.numbers) :] = survey.weights[:, None]
    for column, place in enumerate(layout.numbers):
        rows = np.flatnonzero(levels[:, place] >= 0)
        amounts[rows, column] = survey.questions[place].answers.numbers[survey.cells[rows, place]]
    return Responses(levels, ticks, layout, amounts.clip(-LARGEST, LARGEST), survey.units)


def _as_evidence(survey: Survey, levels: Ints) -> Ints:
    """Take out of some levels whatever would mislead a model."""
    levels[survey.trials] = GAP
    levels[survey.rules.shown_for_a_gap(survey.routed)] = GATED
    for place in survey.sources:  # Whatever a stale value routed would tell of it too.
        rows = survey.is_stale[:, place]
        levels[np.ix_(rows, np.array(survey.rules.follow_ups(place), int))] = GATED
        levels[rows, place] = GAP
    levels[survey.is_preset(Status.NOT_APPLICABLE)] = NOT_APPLICABLE
    for breach in breaches(survey):
        at = np.ix_(breach.rows, np.array(breach.questions))
        levels[at] = np.minimum(levels[at], GAP)
    return levels

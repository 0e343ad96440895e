"""Which questions matter to which: their mutual information, less what chance alone gives."""

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.survey.responses import Responses

RELATED_QUESTIONS = 15  # More add nothing, and this keeps a wide table's cost linear.
RELEVANCE_POWER = 1.3  # Many weak questions repeat what one strong question says.
RELEVANCE_FLOOR = 1e-4  # In nats. With no evidence either way, questions count alike.


def relevance(responses: Responses, follow_ups: dict[int, tuple[int, ...]]) -> Floats:
    """Return, for each question, weights over the others that add up to 1 and are mostly 0.

    Follow-ups have none for their filter: whether they apply is known only where the filter is.
    """
    layout, levels = responses.layout, responses.levels
    ones, given = layout.one_hot(levels), (levels >= 0).astype(np.float32)
    joint, both = ones.T @ ones, np.maximum(given.T @ given, 1)
    margins = layout.totals(joint)  # Of each level, among those who answered each question.
    spread = layout.spread(margins)
    independent = spread * spread.T / layout.spread(layout.spread(both).T)
    terms = joint * np.log((joint + 1e-9) / (independent + 1e-9))
    seen = layout.totals((margins > 0).T.astype(np.float32))
    freedom = np.maximum(seen - 1, 0) * np.maximum(seen.T - 1, 0)
    information = (layout.totals(layout.totals(terms).T) - freedom / 2) / both

    weights = (np.maximum(information, 0) + RELEVANCE_FLOOR) ** RELEVANCE_POWER * layout.compared
    np.fill_diagonal(weights, 0)
    for question, behind in follow_ups.items():
        weights[question, behind] = 0
    weakest = np.argsort(-weights, axis=1, kind="stable")[:, RELATED_QUESTIONS:]
    np.put_along_axis(weights, weakest, 0, axis=1)
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30), np.float32)

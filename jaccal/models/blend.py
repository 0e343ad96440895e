"""Log-linear pooling of several parts' probabilities, fitted to hidden answers.

What is pooled is each part's evidence: its log ratio to the overall shares. The weights need not
add up to 1, so the result is as sure as the hidden answers warrant; and where no part knows
anything, the overall shares come through unchanged. Arrays of opinions are by part, cell and level,
with the overall shares as the last part.
"""

import numpy as np
from scipy.special import softmax

from jaccal.runtime.arrays import Floats, Ints

PRIOR_CELLS = 100  # How firmly a small table's weights stay at the prior.
NEWTON_STEPS = 4
FLOOR = 0.005  # So that no part has a veto. It goes by the root of a share.
LEAST_CHANCE = 1e-9
USUAL_TRUST, TRUST_DEVIATION = 0.8, 0.2  # The prior for the weight of a number's equation.


def pool(opinions: Floats, weights: Floats) -> Floats:
    """Return the pooled probabilities, by cell and level."""
    base, evidence = _logs(opinions)
    return np.asarray(softmax(base + np.tensordot(weights, evidence, 1), axis=-1))


def fit(opinions: Floats, truth: Ints, prior: Floats) -> Floats:
    """Return the weights, none negative, under which the cells' true levels are likeliest."""
    base, evidence = _logs(opinions)
    weights, observed = prior.astype(np.float64), evidence[:, np.arange(len(truth)), truth]
    for _ in range(NEWTON_STEPS):
        weighted = evidence * softmax(base + np.tensordot(weights, evidence, 1), axis=-1)
        means = weighted.sum(axis=2)
        slope = (means - observed).sum(axis=1) + PRIOR_CELLS * (weights - prior)
        curvature = np.tensordot(weighted, evidence, ((1, 2), (1, 2))) - means @ means.T
        curvature += PRIOR_CELLS * np.eye(len(prior))
        free = (weights > 0) | (slope < 0)
        change = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        weights[free] = np.maximum(weights[free] - change, 0)
    return weights


def mix(own: Floats, other: Floats, trust: Floats) -> Floats:
    """Return a weighted mean of two expectations of a number, or the other if the own is NaN."""
    return np.where(np.isnan(own), other, trust * own + (1 - trust) * other)


def trust(count: int, questions: Ints, truth: Floats, own: Floats, other: Floats) -> Floats:
    """Return, for each of `count` questions, the weight in `mix` that restores its cells best."""
    weights, usable = np.full(count, USUAL_TRUST), np.isfinite(truth + own + other)
    for question in np.unique(questions[usable]):
        cells = usable & (questions == question)
        apart, left = (own - other)[cells], (truth - mix(own, other, weights[question]))[cells]
        firmness = np.mean(left**2) / TRUST_DEVIATION**2 + 1e-300
        weights[question] += apart @ left / (apart @ apart + firmness)
    return weights.clip(0, 1)


def _logs(opinions: Floats) -> tuple[Floats, Floats]:
    """Return the log shares, and each part's evidence. A share of 0 marks a level as padding."""
    logs = np.log(opinions + FLOOR * np.sqrt(opinions[-1]) + LEAST_CHANCE, dtype=np.float32)
    return np.where(opinions[-1] > 0, logs[-1], -np.inf), logs[:-1] - logs[-1]

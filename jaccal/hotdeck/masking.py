"""Choose answers to hide, in the same missingness patterns as the table's own gaps.

Whoever withholds their income withholds their poverty ratio too. Hidden alone, either would be
restored from the other, and the score would promise what no real gap can keep.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.responses import Responses, is_open

LEAST_CORRELATION, LEAST_TOGETHER = 0.25, 10  # Of two questions' gaps, for them to go together.
LEAST_SCORE = 4  # The same correlation, in standard errors.
MOST_LOST = 0.25  # Of any one question's answers.


def like_its_gaps(
    responses: Responses, targets: Bools, share: float, random: np.random.Generator
) -> Bools:
    """Return the cells to hide, which hold about `share` of the targets' answers.

    In each block of questions, some rows take on the gaps of another row that has some there.
    """
    levels, hidden = responses.levels, np.zeros(responses.levels.shape, bool)
    gaps = is_open(levels)
    patterns = gaps[(levels >= 0).any(axis=1)]  # Blank respondents are filled from shares alone.
    blocks = _blocks(patterns)
    taken, with_gaps = np.zeros(len(levels), bool), np.unique(blocks[patterns.any(axis=0)])
    for block in sorted(np.unique(blocks[targets]), key=lambda block: block not in with_gaps):
        members = np.flatnonzero(blocks == block)
        own, scored = patterns[:, members], targets[members]
        own = own[own[:, scored].any(axis=1)] if len(members) > 1 else np.ones((1, 1), bool)
        rates = own[:, scored].mean(axis=0)
        hosts = random.permutation(np.flatnonzero((levels[:, members[scored]] >= 0).any(axis=1)))
        # A row's own gaps would come on top of the copied ones, so those with fewest go first.
        # A question with no gaps is hidden for later waves' sake, and keeps out of the way.
        burden = gaps[np.ix_(hosts, members)].sum(axis=1) if block in with_gaps else taken[hosts]
        hosts = hosts[np.argsort(burden, kind="stable")]
        wanted = len(hosts) * min(share / rates.mean(), MOST_LOST / rates.max())
        hosts = hosts[: min(int(wanted + random.random()), len(hosts) - 1)]
        hidden[np.ix_(hosts, members)] = own[random.integers(len(own), size=len(hosts))]
        taken[hosts] |= block in with_gaps
    return hidden & ~gaps


def _blocks(gaps: Bools) -> Ints:
    """Return each question's block: those of one block have gaps that go together."""
    count, marks = max(len(gaps), 1), gaps.astype(np.float32)
    together, rates = marks.T @ marks, marks.sum(axis=0) / count
    deviations = np.sqrt(rates * (1 - rates))
    covariance = together / count - np.outer(rates, rates)
    least = max(LEAST_CORRELATION, LEAST_SCORE / np.sqrt(count))
    linked = (covariance > least * np.outer(deviations, deviations)) & (together >= LEAST_TOGETHER)
    return np.asarray(connected_components(linked, directed=False)[1])

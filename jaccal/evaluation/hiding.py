"""Choose known answers to hide, by each of Rubin's three mechanisms."""

import numpy as np

from jaccal.names import Mechanism
from jaccal.runtime.arrays import Bools, Ints

ODDS = 4  # How many times likelier to go missing an answer is in the exposed group.
DRIVER_SHARE = 0.15  # Of the questions: under MAR they stay whole, and decide the others' gaps.


def hidden_cells(
    levels: Ints, targets: Bools, mechanism: Mechanism, share: float, random: np.random.Generator
) -> Bools:
    """Hide about `share` of each target question's answers.

    Under MCAR every answer has the same chance. Under MAR the chance depends on the answer to
    another question, which is never hidden. Under NMAR it depends on the answer itself.
    """
    count = levels.shape[1]
    varied = np.flatnonzero([len(np.unique(column[column >= 0])) > 1 for column in levels.T])
    drivers = random.permutation(varied)[: max(1, int(DRIVER_SHARE * count))]
    hidden = np.zeros(levels.shape, bool)
    for question in np.flatnonzero(targets):
        known = levels[:, question] >= 0
        if not known.any() or (mechanism == "mar" and question in drivers):
            continue
        risk = np.ones(len(levels))
        if mechanism == "nmar":
            risk[_about_half(levels[:, question], random)] = ODDS
        elif mechanism == "mar" and len(drivers):
            risk[_about_half(levels[:, random.choice(drivers)], random)] = ODDS
        chance = share * risk / risk[known].mean()
        hidden[:, question] = known & (random.random(len(levels)) < chance)
    return hidden


def _about_half(column: Ints, random: np.random.Generator) -> Bools:
    """Split the respondents by their level, as evenly as a random order of levels allows."""
    levels, counts = np.unique(column[column >= 0], return_counts=True)
    order = random.permutation(len(levels))
    cut = np.abs(counts[order].cumsum() - counts.sum() / 2)[: max(len(levels) - 1, 1)].argmin()
    return np.isin(column, levels[order[: cut + 1]])

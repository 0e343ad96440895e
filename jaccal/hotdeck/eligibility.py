"""Who may give to whom: imputation classes, linked questions, and the cap on a donor's use."""

import numpy as np

from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey.responses import GAP, NOT_APPLICABLE, is_open
from jaccal.survey.routing import DonorPolicy


def in_class(
    answered: Bools, theirs: Ints, donors: Ints, policy: DonorPolicy
) -> tuple[Bools, Bools]:
    """Return the donors in each recipient's class, and which recipients needed a wider one.

    `theirs` and `donors` hold the class questions' values. A recipient whose value is unknown is
    matched on the rest. The mask has a single row if there are no classes.
    """
    if not policy.classes:
        return answered[None], np.zeros(len(theirs), bool)
    kinds, kind_of = np.unique(theirs, axis=0, return_inverse=True)
    eligible, widened = np.zeros((len(kinds), len(donors)), bool), np.zeros(len(kinds), bool)
    short = np.arange(len(kinds))
    for depth in policy.depths:
        wanted = kinds[short, None, :depth]
        eligible[short] = answered & ((wanted == donors[:, :depth]) | is_open(wanted)).all(axis=2)
        widened[short] = depth < len(policy.classes)
        short = short[eligible[short].sum(axis=1) < policy.min_donors]
    return eligible[kind_of], widened[kind_of]


def fit_for_link(eligible: Bools, theirs: Ints, donors: Ints, filled: Bools) -> Bools:
    """Narrow the donors to those who can supply all of each recipient's gaps in a linked group.

    The arguments hold the group's levels. A donor must match what was `filled` so far, and also
    what the recipient answered, if any donor does.
    """
    able, alike = np.ones((2, len(theirs), len(donors)), bool)
    for member, (mine, offered) in enumerate(zip(theirs.T, donors.T, strict=True)):
        same = mine[:, None] == offered
        able &= ~(is_open(mine)[:, None] & is_open(offered))
        able &= same | ~filled[:, member, None]
        alike &= same | (mine < 0)[:, None]
        alike &= ~((mine == GAP)[:, None] & (offered == NOT_APPLICABLE))
    able &= eligible
    alike &= able
    return np.where(alike.any(axis=1, keepdims=True), alike, able)

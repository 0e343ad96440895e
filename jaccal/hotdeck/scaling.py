"""Give an amount in a donor's proportion, where too few donors are of the recipient's size."""

import numpy as np

from jaccal.codebook.formula import decimals_of, rounded, sized
from jaccal.constraints.deduction import Deduced
from jaccal.hotdeck.choosing import Chooser
from jaccal.hotdeck.shifts import Shift
from jaccal.hotdeck.state import FillState
from jaccal.models.proportions import LEAST_MARGIN, logs
from jaccal.runtime.arrays import Ints
from jaccal.statuses import Status

LEAST_LIKE = 5  # Donors with an amount that would be usual for the recipient.
RULE = "No donor is of a like size, so it is in a donor's proportion to {!r}."


def scale(state: FillState, chooser: Chooser, question: int) -> None:
    """Fill those of a question's waiting rows that need it. The rest go on waiting."""
    edits, amounts = state.how.edits, state.block.donors.amounts_of(question)
    is_bound = question in state.links or question in edits.constants
    if amounts is None or is_bound or state.facts.allowance is not None:
        return
    rows: Ints = state.waiting(question)
    for proportion in state.how.proportions[question]:
        sizes = sized(state.rows.values(proportion.size)[rows])
        own, rows, sizes = rows[sizes > 0], rows[~(sizes > 0)], sizes[sizes > 0, None]
        ratios = logs(amounts) - logs(sizes)
        low, high = np.add(proportion.usual, (-LEAST_MARGIN / 2, LEAST_MARGIN / 2))
        is_alone = ((ratios > low) & (ratios < high)).sum(axis=1) < LEAST_LIKE
        if not len(own := own[is_alone]):
            continue
        theirs = sized(state.facts.donor_values[proportion.size])
        decimals = int(decimals_of(amounts[np.isfinite(amounts)]).max(initial=0))
        values = sizes[is_alone] * amounts / np.where(theirs > 0, theirs, np.nan)
        values = rounded(values + state.how.shifts.get(question, Shift()).amount, decimals)
        levels = edits.domains[question].level_of(values)
        valid = chooser.in_class(question, own)[0] & chooser.in_proportion(question, own, values)
        valid &= np.isfinite(values) & edits.fits(state.rows.take(own), question, values, levels)
        able = np.flatnonzero(valid.any(axis=1))
        if not len(own := own[able]):
            continue
        values, valid = values[able], valid[able]
        if state.how.choice == "best":
            middle = np.nanmedian(np.where(valid, values, np.nan), axis=1, keepdims=True)
            donors = np.where(valid, np.abs(values - middle), np.inf).argmin(axis=1)
        else:
            order = np.argsort(amounts / np.where(theirs > 0, theirs, np.nan), kind="stable")
            donors = order[chooser.sampler.spread((valid * state.block.weights)[:, order])]
        at = np.arange(len(own)), donors
        text = RULE.format(state.how.names[proportion.size])
        state.compute(question, Deduced(own, values[at], levels[able][at], text), Status.PRORATED)
        state.outcome.donors[own, question] = donors

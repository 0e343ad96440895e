"""Give an amount in a donor's proportion, where too few donors are of the recipient's size."""

import numpy as np

from jaccal.donors.choosing import Chooser
from jaccal.donors.edits.deduction import Deduced
from jaccal.donors.edits.formula import decimals_of, rounded, sized
from jaccal.donors.ledger import Ledger
from jaccal.donors.proportions import LEAST_MARGIN, logs
from jaccal.donors.status import Status
from jaccal.system.arrays import Ints

LEAST_LIKE = 5  # Donors with an amount that would be usual for the recipient.
RULE = "No donor is of a like size, so it is in a donor's proportion to {!r}."


def scale(ledger: Ledger, chooser: Chooser, question: int) -> None:
    """Fill those of a question's waiting rows that need it. The rest go on waiting."""
    edits, amounts = ledger.how.edits, ledger.block.donors.amounts_of(question)
    is_bound = question in ledger.links or question in edits.constants
    if amounts is None or is_bound or ledger.facts.allowance is not None:
        return
    rows: Ints = ledger.waiting(question)
    for proportion in ledger.how.proportions.get(question, ()):
        sizes = sized(ledger.rows.values(proportion.size)[rows])
        own, rows, sizes = rows[sizes > 0], rows[~(sizes > 0)], sizes[sizes > 0, None]
        ratios = logs(amounts) - logs(sizes)
        low, high = np.add(proportion.usual, (-LEAST_MARGIN / 2, LEAST_MARGIN / 2))
        is_alone = ((ratios > low) & (ratios < high)).sum(axis=1) < LEAST_LIKE
        if not len(own := own[is_alone]):
            continue
        theirs = sized(ledger.facts.donor_values[proportion.size])
        decimals = int(decimals_of(amounts[np.isfinite(amounts)]).max(initial=0))
        values = rounded(sizes[is_alone] * amounts / np.where(theirs > 0, theirs, np.nan), decimals)
        levels = edits.domains[question].level_of(values)
        valid = chooser.in_class(question, own)[0] & chooser.in_proportion(question, own, values)
        valid &= np.isfinite(values) & edits.fits(ledger.rows.take(own), question, values, levels)
        able = np.flatnonzero(valid.any(axis=1))
        if not len(own := own[able]):
            continue
        values, valid = values[able], valid[able]
        chances = valid * ledger.block.weights
        if ledger.how.choice == "best":
            middle = np.nanmedian(np.where(valid, values, np.nan), axis=1, keepdims=True)
            chances = np.where(valid, -np.abs(values - middle), -np.inf)
        else:
            chances = chances / chances.sum(axis=1, keepdims=True)
        at = np.arange(len(own)), (donors := chooser.dice(chances, own))
        text = RULE.format(ledger.how.names[proportion.size])
        ledger.compute(question, Deduced(own, values[at], levels[able][at], text), Status.PRORATED)
        ledger.outcome.donors[own, question] = donors

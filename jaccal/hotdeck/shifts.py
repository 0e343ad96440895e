"""Delta adjustment: those who did not answer are assumed to differ from donors who are like them.

It acts inside the chain, as in SAS's MNAR ADJUST, so a respondent's other draws follow.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaccal.hotdeck.block import Block, Prediction
from jaccal.models.amounts import NumberDistribution, mean
from jaccal.runtime.arrays import Bools, Floats, nearest


@dataclass(frozen=True)
class Shift:
    """One question's adjustment."""

    amount: float = 0.0  # Added to a number.
    moves: Floats | None = None  # Otherwise, by level and level: what each chance is turned into.

    def applied(
        self, block: Block, question: int, predicted: Prediction, supply: Floats, eligible: Bools
    ) -> Prediction:
        """Shift a prediction, within each row's `supply` of levels and its `eligible` donors."""
        chances, numbers = predicted.probabilities, predicted.numbers
        if self.moves is not None:
            moved = chances @ self.moves * (supply > 0)
            moved = np.where(moved.any(axis=1, keepdims=True), moved, chances)
            return replace(predicted, probabilities=moved / moved.sum(axis=1, keepdims=True))
        theirs, width = block.donors.amounts_of(question), chances.shape[1]
        if not numbers or theirs is None or not (is_given := np.isfinite(theirs)).any():
            return predicted
        # A level is drawn by `chances`, and then a number within it.
        factors = chances / numbers.by_level(width).clip(min=1e-30)
        weights = numbers.chances * np.take_along_axis(factors, numbers.levels, axis=1)

        low, high = block.range_of(question, eligible)
        amounts = (numbers.amounts + self.amount).clip(low[:, None], high[:, None])
        values, firsts = np.unique(theirs[is_given], return_index=True)
        level_of = block.donors.levels[is_given, question][firsts]
        levels = np.where(np.isnan(amounts), numbers.levels, level_of[nearest(values, amounts)])
        expected = numbers.expected + mean(amounts - numbers.amounts, weights)
        numbers = NumberDistribution(levels, amounts, weights, expected)
        offered = block.bands(question, supply / supply.sum(axis=1, keepdims=True))
        numbers = numbers.within(supply > 0, offered)
        return replace(predicted, probabilities=numbers.by_level(width), numbers=numbers)

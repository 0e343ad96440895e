"""Some recipients, and the pool of donors that they draw on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaccal.donors.amounts import Outlook
from jaccal.similarity import answers
from jaccal.similarity.constants import Constants
from jaccal.similarity.measures import Located, Measure
from jaccal.similarity.responses import Responses
from jaccal.system.arrays import Floats, Ints

BARRED = np.float32(-1e12)  # Added to the closeness of a donor who may not give.


@dataclass(frozen=True)
class Block:
    """Its matrices are recipients by donors, and are computed when first wanted."""

    recipients: Responses
    donors: Responses
    weights: Floats  # Of the donors, with a mean near 1.
    measure: Measure
    constants: Constants

    @cached_property
    def located(self) -> tuple[Located, Located]:
        """The recipients and the donors, ready to be compared."""
        return self.measure.locate(self.recipients), self.measure.locate(self.donors)

    @cached_property
    def similarity(self) -> Floats:
        """The chosen Jaccard similarity."""
        return self.measure.between(*self.located)

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """The intersection and union behind the initial estimate."""
        recipients, donors = self.located
        return answers.counts(recipients.sets, donors.sets)

    @cached_property
    def overlap(self) -> Floats:
        """How many questions both answered."""
        recipients, donors = self.located
        return recipients.sets.answered @ donors.sets.answered.T

    @cached_property
    def trusted_similarity(self) -> Floats:
        """The similarity, lowered where it rests on few answers."""
        return self.overlap / (self.overlap + self.constants.thin_overlap) * self.similarity

    @cached_property
    def donor_bits(self) -> Floats:
        """The donors' answers, 1-of-c."""
        return self.donors.layout.one_hot(self.donors.levels)

    def reweighted(self, weights: Floats) -> "Block":
        """Return it under other weights, with the matrices that it has computed: none uses them."""
        block = replace(self, weights=weights)
        vars(block).update(vars(self) | {"weights": weights})
        return block

    def offers(self, question: int) -> Floats:
        """Return each donor's answer, 1-of-c, times the donor's weight."""
        return self.donor_bits[:, self.donors.layout.bits(question)] * self.weights[:, None]

    def bands(self, question: int, chances: Floats) -> Outlook:
        """Spread the chance of each of a number's bands over the donors' numbers in it."""
        numbers = self.donors.amounts_of(question)
        assert numbers is not None
        return Outlook.of_bands(chances, self.donors.levels[:, question], numbers)

    def votes(self, question: int) -> Floats:
        """Return the offers, shared evenly among donors who differ only in this answer.

        Calibration fills a recipient's gap with its likeliest answer, in effect, and so draws it
        nearer to those who gave that one. Twins must not be told apart by what they are asked.
        """
        offers, column = self.offers(question), self.donors.levels[:, question]
        others = self._fingerprints - column.astype(np.uint64) * self._multipliers[question]
        _, twins = np.unique(others, return_inverse=True)
        pooled = np.zeros_like(offers)
        np.add.at(pooled, twins, offers)
        return np.asarray(
            pooled[twins] / np.bincount(twins, column >= 0).clip(min=1)[twins, None], np.float32
        )

    @cached_property
    def _multipliers(self) -> Ints:
        random = np.random.default_rng(0)
        return np.asarray(random.integers(2**64, size=self.donors.levels.shape[1], dtype=np.uint64))

    @cached_property
    def _fingerprints(self) -> Ints:
        """A hash of each donor's row from which one question's term can be taken out."""
        return np.asarray(self.donors.levels.astype(np.uint64) @ self._multipliers)


@dataclass(frozen=True)
class Request:
    """A call for one question's probabilities."""

    question: int
    rows: Ints  # Among the block's recipients.
    known: Responses  # Of those rows by now: answers, deductions and draws.
    barred: Floats  # 0 or BARRED, by donor, or by row and donor.

    @property
    def levels(self) -> Ints:
        """The levels that are known."""
        return self.known.levels


@dataclass(frozen=True)
class Prediction:
    """A method's answer to a request."""

    probabilities: Floats  # By row and level.
    closeness: Floats  # By row and donor, with `barred` added.
    parts: tuple[Floats, ...] = ()  # Where several parts were blended, each one's probabilities.
    outlook: Outlook | None = None  # For a number, if the method knows more than its band.


Predict = Callable[[Request], Prediction]

"""Some recipients, and the pool of donors that they draw on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np

from jaccal.models.amounts import NumberDistribution, band_slices
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks
from jaccal.similarity import answers
from jaccal.similarity.estimate import ratio
from jaccal.similarity.measures import Measure
from jaccal.survey.responses import Responses

THIN_OVERLAP = 2  # A similarity that rests on this many shared answers counts half.
Value = TypeVar("Value")
STRIP_PAIRS = 2**18  # So many are compared at once, and stay in the cache.
BARRED = np.float32(-1e12)  # Added to the closeness of a donor who may not give.


@dataclass(frozen=True)
class Pairs:
    """Matrices of recipients by donors."""

    similarity: Floats
    trusted: Floats  # The similarity, lowered where it rests on few answers.
    initial: Floats
    overlap: Ints  # How many questions both answered.


@dataclass(frozen=True)
class Block:
    """Recipients and their donors. The matrices that compare them are computed on first use."""

    recipients: Responses
    donors: Responses
    weights: Floats  # Of the donors, with a mean near 1.
    measure: Measure
    # What has been worked out from the donors alone. Blocks with the same donors may share it.
    memo: dict[Hashable, Any] = field(default_factory=dict)
    # Under Python 3.11, a `cached_property` would let only one thread at a time compute its own.
    _pairs: list[Pairs] = field(default_factory=list)
    _predictions: dict[Hashable, Any] = field(default_factory=dict)

    def of_donors(self, name: Hashable, compute: Callable[[], Value]) -> Value:
        """Work something out once, if it depends on neither the recipients nor the weights."""
        if name not in self.memo:
            self.memo[name] = compute()
        value: Value = self.memo[name]
        return value

    @property
    def pairs(self) -> Pairs:
        """The comparisons of the recipients with the donors."""
        if not self._pairs:
            self._pairs.append(self._compare())
        return self._pairs[0]

    def _compare(self) -> Pairs:
        donors = self.of_donors("located", lambda: self.measure.locate(self.donors))
        is_same, shape = self.recipients is self.donors, (len(self.recipients), len(self.donors))
        recipients = donors if is_same else self.measure.locate(self.recipients)
        similarity, trusted, initial = (np.empty(shape, np.float32) for _ in range(3))
        overlap = np.empty(shape, np.int16)
        for rows in chunks(shape[0], max(STRIP_PAIRS // shape[1], 64)):
            own = recipients.take(rows)
            counts = answers.counts(own.sets, donors.sets)
            ratio(*counts, out=initial[rows])
            similarity[rows] = self.measure.between(own, donors, counts)
            overlap[rows] = both = own.sets.answered @ donors.sets.answered.T
            both /= np.add(both, THIN_OVERLAP, out=trusted[rows])
            np.multiply(both, similarity[rows], out=trusted[rows])
        return Pairs(similarity, trusted, initial, overlap)

    @property
    def similarity(self) -> Floats:
        """The chosen Jaccard similarity."""
        return self.pairs.similarity

    @property
    def donor_bits(self) -> Floats:
        """The donors' answers, 1-of-c."""
        return self.of_donors("bits", lambda: self.donors.layout.one_hot(self.donors.levels))

    def closeness(self, rows: Ints, barred: Floats) -> Floats:
        """Rank the donors of some rows, by a similarity that counts less if it rests on little."""
        closeness = self.pairs.trusted.take(rows, axis=0)
        closeness += barred
        return closeness

    def remembering(self, predictor: Callable[[], "Predict"]) -> "Predict":
        """Answer each request once for all the imputations. It may not depend on the weights."""
        predict = cache(predictor)

        def remembered(asked: Request) -> Prediction:
            known = (asked.rows, asked.known.levels, asked.known.amounts)
            key = asked.question, *(own.tobytes() for own in known if own is not None)
            if self._predictions.get(asked.question, (None,))[0] != key:
                self._predictions[asked.question] = key, predict()(asked)
            return cast(Prediction, self._predictions[asked.question][1])

        return remembered

    def reweighted(self, weights: Floats) -> "Block":
        """Return it under other weights, with the matrices that it has computed: none uses them."""
        return replace(self, weights=weights)

    def offers(self, question: int) -> Floats:
        """Return each donor's answer, 1-of-c, times the donor's weight."""
        return self.donor_bits[:, self.donors.layout.bits(question)] * self.weights[:, None]

    def bands(self, question: int, chances: Floats) -> NumberDistribution:
        """Spread the chance of each of a number's bands over the donors' numbers in it."""
        numbers = self.donors.amounts_of(question)
        assert numbers is not None
        cut = partial(band_slices, self.donors.levels[:, question], numbers, chances.shape[1])
        return NumberDistribution.of_bands(chances, self.of_donors(("bands", question), cut))

    def range_of(self, question: int, eligible: Bools) -> tuple[Floats, Floats]:
        """Return the least and the greatest number among each row's eligible donors."""
        numbers = self.donors.amounts_of(question)
        assert numbers is not None
        valid = np.where(eligible, numbers, np.nan)
        low = np.fmin.reduce(valid, axis=1, initial=np.inf)
        high = np.fmax.reduce(valid, axis=1, initial=-np.inf)
        return np.fmin(low, high), np.fmax(low, high)

    def votes(self, question: int) -> Floats:
        """Return the offers, shared evenly among donors who differ only in this answer.

        Calibration fills a recipient's gap with its likeliest answer, in effect, and so draws it
        nearer to those who gave that one. Donors who are otherwise identical must count alike.
        """
        offers, column = self.offers(question), self.donors.levels[:, question]
        twins, count = self.of_donors(("twins", question), lambda: self._twins(question))
        if count == len(twins):
            return offers
        width, answered = offers.shape[1], column >= 0
        pooled = np.bincount(twins * width + column.clip(0), self.weights * answered, count * width)
        shares = pooled.reshape(count, width) / np.bincount(twins, answered).clip(min=1)[:, None]
        return np.asarray(shares.astype(np.float32)[twins])

    def _twins(self, question: int) -> tuple[Ints, int]:
        """Group the donors by a hash of their rows, from which one question's term is taken."""
        levels, random = self.donors.levels, np.random.default_rng(0)
        factors = np.asarray(random.integers(2**64, size=levels.shape[1], dtype=np.uint64))
        hashes = self.of_donors("hashes", lambda: levels.astype(np.uint64) @ factors)
        others = hashes - levels[:, question].astype(np.uint64) * factors[question]
        distinct, twins = np.unique(others, return_inverse=True)
        return twins, len(distinct)


@dataclass(frozen=True)
class Request:
    """A call for one question's probabilities."""

    question: int
    rows: Ints  # Among the block's recipients.
    known: Responses  # Of those rows by now: answers, deductions and draws.
    barred: Floats  # 0 or BARRED, by donor, or by row and donor.


@dataclass(frozen=True)
class Prediction:
    """A method's predictive distribution, and its ranking of the donors."""

    probabilities: Floats  # By row and level.
    closeness: Floats | None  # By row and donor, with `barred` added. None leaves it to the block.
    parts: tuple[Floats, ...] = ()  # Where several parts were blended, each one's probabilities.
    numbers: NumberDistribution | None = None  # If the method knows more of a number than its band.


Predict = Callable[[Request], Prediction]

"""`auto`: a vote of the donors who agree where it matters, blended with models of the table."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from jaccal.donors import blend, votes
from jaccal.donors.block import Block, Predict, Prediction, Request
from jaccal.donors.holdout import Holdout, HoldoutGuesses, Training
from jaccal.donors.methods.method import Method
from jaccal.donors.predictors import PREDICTORS
from jaccal.donors.predictors.ensemble import Ensemble, Forecast
from jaccal.similarity.responses import is_open
from jaccal.system.arrays import Bools, Floats

KS = (12, 30, 75, 180)
VOTE, VOTE_PRIOR = "donors' vote", 0.25
LEAST_ROWS_FOR_MODELS = 20  # With fewer, the donors decide alone.
REFIT_SHARE = 0.01  # Predictors that lost less of the table to the holdout are kept as they are.


@dataclass(frozen=True)
class Auto(Method):
    """K and the blend come from the table's own hidden cells."""

    name = "auto"
    ensemble: Annotated[Ensemble, "ensemble"]
    k: Annotated[int, "k"]
    weights: Annotated[Floats, "blend"]  # Of the vote, then of each predictor.

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Try every K on the holdout, and keep the K and the blend with the least log loss."""
        holdout, ks = Holdout(training), (training.k,) if training.k else KS
        answers = np.count_nonzero(training.responses.levels[:, training.targets] >= 0)
        tables = [replace(training, responses=holdout.responses)]
        if len(holdout.truth) > REFIT_SHARE * answers:
            tables.append(training)
        ensembles = Ensemble.fit_each(tables, list(PREDICTORS.values()))
        prior = np.array([VOTE_PRIOR, *(kind.prior for kind in PREDICTORS.values())])
        sources, floor = _Sources(ensembles[0], holdout.block), training.constants.blend_floor
        opinions = holdout.collect(lambda asked: sources.ask(asked, ks)[1], len(ks) + len(prior))

        def parts(index: int) -> Floats:
            return opinions[[index, *range(len(ks), len(opinions))]]

        def choose(cells: Bools) -> tuple[int, Floats]:
            if len(training.responses) < LEAST_ROWS_FOR_MODELS:
                return 0, np.eye(len(prior))[0]
            hidden = holdout.truth[cells], holdout.weights[cells]
            fits = [blend.fit(parts(i)[:, cells], *hidden, prior, floor) for i in range(len(ks))]
            best = int(np.argmin([loss for _, loss in fits]))
            return best, fits[best][0]

        (best, weights), held_out = holdout.tune(
            choose, lambda choice: blend.pool(parts(choice[0]), choice[1], floor)
        )
        return cls(ensembles[-1], ks[best], weights), held_out

    def refit(self, training: Training) -> Self:
        """Fit the same predictors under other weights."""
        kinds = [type(predictor) for predictor in self.ensemble.predictors]
        return replace(self, ensemble=Ensemble.fit_each([training], kinds)[0])

    def predictor(self, block: Block) -> Predict:
        """Prepare to answer requests about one block."""
        sources = _Sources(self.ensemble, block)

        def predict(asked: Request) -> Prediction:
            closeness, parts = sources.ask(asked, (self.k,))
            pooled = blend.pool(np.stack(parts), self.weights, block.constants.blend_floor)
            return Prediction(pooled, closeness, tuple(parts[:-1]))

        return predict

    @property
    def voters(self) -> int:
        """How many donors vote."""
        return self.k

    @property
    def blend(self) -> dict[str, float]:
        """The name and weight of each part of a prediction."""
        names = (VOTE, *(predictor.name for predictor in self.ensemble.predictors))
        return dict(zip(names, self.weights.tolist(), strict=True))


class _Sources:
    """One block's donors and predictors, ready to be asked about any question."""

    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        self._ensemble, self._block, self._layout = ensemble, block, block.donors.layout
        self._forecast = Forecast(ensemble.predictors, block.recipients)
        self._guessers = [i for i, found in enumerate(ensemble.predictors) if found.guesses_gaps]
        levels, constants = block.donors.levels, block.constants
        guesses = np.mean([ensemble.predictors[i].predict(levels) for i in self._guessers], axis=0)
        guesses = constants.guess_weight * guesses * self._layout.spread(is_open(levels))
        self._donors = np.ascontiguousarray((block.donor_bits + guesses).T)
        self._jaccard = block.overlap / (block.overlap + constants.thin_overlap)
        self._jaccard *= constants.jaccard_weight * block.similarity

    def ask(self, asked: Request, ks: tuple[int, ...]) -> tuple[Floats, list[Floats]]:
        """Return the donors' closeness; and their vote for each K, each predictor's, the shares."""
        layout, own, block = self._layout, self._layout.bits(asked.question), self._block
        weights = layout.spread(self._ensemble.relevance[asked.question])
        bits = np.flatnonzero(weights)
        questions, levels = layout.owners[bits], asked.levels
        guesses = self._forecast(asked, bits)[self._guessers].mean(axis=0)
        said = levels[:, questions] == bits - layout.starts[questions]
        completed = np.where(is_open(levels[:, questions]), guesses, said)
        closeness = (completed * weights[bits]) @ self._donors[bits]
        closeness += self._jaccard[asked.rows]
        closeness += asked.barred
        offers = block.votes(asked.question)
        tallies = votes.tapered(closeness, offers, ks, block.constants.guessed_tie)
        # A tapered vote of K is worth about K / 2 equal ones. One more goes by the overall shares.
        shares = self._ensemble.shares[own]
        smoothed = [(t * k + 2 * shares) / (k + 2) for t, k in zip(tallies, ks, strict=True)]
        return closeness, [
            *smoothed,
            *self._forecast(asked, own),
            np.tile(shares, (len(levels), 1)),
        ]

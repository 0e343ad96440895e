"""`auto`: a vote of the donors who agree where it matters, blended with models of the table.

A blend that is tuned for hits shrinks relationships, so draws come from its equations alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from jaccal.donors import blend, votes
from jaccal.donors.amounts import Outlook
from jaccal.donors.block import Block, Predict, Prediction, Request
from jaccal.donors.draws import Draw
from jaccal.donors.equations.chain import Equations
from jaccal.donors.holdout import Holdout, HoldoutGuesses, Training
from jaccal.donors.methods.method import Method
from jaccal.donors.predictors import PREDICTORS
from jaccal.donors.predictors.ensemble import Ensemble, Forecast
from jaccal.donors.predictors.network import Network
from jaccal.similarity.responses import Responses, is_open
from jaccal.system.arrays import Bools, Floats
from jaccal.system.threads import in_parallel

KS = (20, 50, 120, 300)
VOTE, VOTE_PRIOR = "donors' vote", 0.2
NETWORK_ROWS = 50_000  # With this many rows, half the prior moves to the network.
LEAST_ROWS_FOR_MODELS = 20  # With fewer, the donors decide alone.

Choice = tuple[int, Floats, Floats]  # The place of K, and the weights and trust of an `Auto`.


@dataclass(frozen=True)
class Auto(Method):
    """K and the blend come from the table's own hidden cells."""

    name = "auto"
    ensemble: Annotated[Ensemble, "ensemble"]
    k: Annotated[int, "k"]
    weights: Annotated[Floats, "blend"]  # Of the vote, each predictor and the equations.
    # By question: the weight of its equation's expectation, beside that of the blend's bands.
    trust: Annotated[Floats, "trust_in_equations"]

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Try every K on the holdout, and keep the K and the blend with the least log loss."""
        # The vote leans so little on the similarity that the holdout needs no calibration.
        ranking = "initial" if training.similarity == "calibrated" else training.similarity
        holdout = Holdout(replace(training, similarity=ranking))
        ensemble = Ensemble.fit(replace(training, responses=holdout.responses))
        jobs: list[Callable[[], Any]] = [
            lambda: ensemble.continued(training),
            lambda: cls._tuned(training, holdout, ensemble),
        ]
        whole, (tuned, held_out) = in_parallel(lambda job: job(), jobs)
        return replace(tuned, ensemble=whole), held_out

    @classmethod
    def _tuned(
        cls, training: Training, holdout: Holdout, ensemble: Ensemble
    ) -> tuple[Self, HoldoutGuesses]:
        ks = (training.k,) if training.k else KS
        prior = np.array([VOTE_PRIOR, *(p.prior for p in PREDICTORS.values()), Equations.prior])
        lean = len(training.responses) / (len(training.responses) + NETWORK_ROWS)
        prior *= 1 - lean
        prior[1 + [*PREDICTORS].index(Network.name)] += lean
        sources, floor = _Sources(ensemble, holdout.block), training.constants.blend_floor
        opinions = np.zeros((len(ks) + len(prior), *holdout.shape), np.float32)
        own = np.full(len(holdout.truth), np.nan)
        for cells, asked in holdout.requests():
            _, found, outlook = sources.ask(asked, ks)
            opinions[:, cells, : found[0].shape[1]] = found
            own[cells] = outlook.expected if outlook else np.nan

        def parts(index: int) -> Floats:
            return opinions[[index, *range(len(ks), len(opinions))]]

        def choose(cells: Bools) -> Choice:
            if len(training.responses) < LEAST_ROWS_FOR_MODELS:
                return 0, np.eye(len(prior))[0], np.zeros(len(training.targets))
            hidden = holdout.truth[cells], holdout.weights[cells]
            fits = [blend.fit(parts(i)[:, cells], *hidden, prior, floor) for i in range(len(ks))]
            best = int(np.argmin([loss for _, loss in fits]))
            bands = holdout.expected(blend.pool(parts(best), fits[best][0], floor))
            numbers = (values[cells] for values in (holdout.amounts, own, bands))
            trust = blend.trust(len(training.targets), holdout.questions[cells], *numbers)
            return best, fits[best][0], trust

        def predict(choice: Choice) -> tuple[Floats, Floats]:
            pooled = blend.pool(parts(choice[0]), choice[1], floor)
            return pooled, blend.mix(own, holdout.expected(pooled), choice[2][holdout.questions])

        (best, weights, trust), held_out = holdout.tune(choose, predict)
        return cls(ensemble, ks[best], weights, trust), held_out

    def refit(self, training: Training) -> Self:
        """Refit the equations. To them a survey weight is an input, and weighs nothing."""
        found = self.ensemble.equations.for_draws(training)
        return replace(self, ensemble=replace(self.ensemble, equations=found))

    def predictor(self, block: Block) -> Predict:
        """Prepare to answer requests about one block."""
        sources = _Sources(self.ensemble, block)

        def predict(asked: Request) -> Prediction:
            closeness, parts, outlook = sources.ask(asked, (self.k,))
            pooled = blend.pool(np.stack(parts), self.weights, block.constants.blend_floor)
            outlook = outlook if self._has_models else None
            if outlook:
                bands = block.bands(asked.question, pooled).expected
                expected = blend.mix(outlook.expected, bands, self.trust[asked.question])
                outlook = replace(outlook, expected=expected)
            return Prediction(pooled, closeness, tuple(parts[:-1]), outlook)

        return predict

    def sampler(self, block: Block, draw: Draw) -> tuple[Responses, Predict]:
        """Draw from each question's equation, given the row's other answers and draws."""
        if not self._has_models:
            return super().sampler(block, draw)

        def predict(asked: Request) -> Prediction:
            chances, outlook = _ask_equation(self.ensemble, asked.question, asked.known)
            closeness = block.pairs.trusted[asked.rows] + asked.barred
            return Prediction(chances, closeness, outlook=outlook)

        return self.ensemble.equations.complete(block.recipients, draw), predict

    @property
    def voters(self) -> int:
        """How many donors vote."""
        return self.k

    @property
    def unsettled(self) -> list[int] | None:
        """The questions whose equations did not settle."""
        return self.ensemble.equations.unsettled.tolist() if self._has_models else None

    @property
    def blend(self) -> dict[str, float]:
        """The name and weight of each part of a prediction."""
        names = (VOTE, *(predictor.name for predictor in self.ensemble.predictors), Equations.name)
        return dict(zip(names, self.weights.tolist(), strict=True))

    @property
    def _has_models(self) -> bool:
        return len(self.ensemble.equations.completed.T) >= LEAST_ROWS_FOR_MODELS


def _ask_equation(
    ensemble: Ensemble, question: int, known: Responses
) -> tuple[Floats, Outlook | None]:
    """Return its chances of each level, and for a number its outlook."""
    outlook, shares = ensemble.equations.outlook(question, known), ensemble.shares
    shares = shares[known.layout.bits(question)]
    if outlook is None:
        return np.tile(shares, (len(known), 1)), None
    return outlook.by_level(len(shares)), outlook if question in known.layout.numbers else None


class _Sources:
    """One block's donors and predictors, ready to be asked about any question."""

    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        self._ensemble, self._block, self._layout = ensemble, block, block.donors.layout
        self._forecast = Forecast([p.predict for p in ensemble.predictors], block.recipients)
        self._guessers = [i for i, found in enumerate(ensemble.predictors) if found.guesses_gaps]
        self._donors = block.of_donors("guessed", self._guessed_donors)

    def _guessed_donors(self) -> Floats:
        """Return, by bit and donor, the answers with guesses in their gaps."""
        block, predictors = self._block, self._ensemble.predictors
        levels = block.donors.levels
        if block.donors is block.recipients:
            found = self._forecast.predictions[self._guessers]
        else:
            found = np.array([predictors[i].predict(levels) for i in self._guessers])
        unknown = self._layout.spread(is_open(levels))
        guesses = block.constants.guess_weight * found.mean(axis=0) * unknown
        return np.ascontiguousarray((block.donor_bits + guesses).T)

    def ask(
        self, asked: Request, ks: tuple[int, ...]
    ) -> tuple[Floats, list[Floats], Outlook | None]:
        """Return the donors' closeness, the opinions, and for a number its equation's outlook.

        The opinions are the vote for each K, each predictor's, the equation's, and the shares.
        """
        layout, own, block = self._layout, self._layout.bits(asked.question), self._block
        weights = layout.spread(self._ensemble.relevance[asked.question])
        bits = np.flatnonzero(weights)
        questions, levels = layout.owners[bits], asked.levels
        forecast = self._forecast(asked, np.r_[bits, own])
        guesses = forecast[self._guessers, :, : len(bits)].mean(axis=0)
        said = levels[:, questions] == bits - layout.starts[questions]
        completed = np.where(is_open(levels[:, questions]), guesses, said)
        closeness = block.pairs.trusted[asked.rows]
        closeness *= block.constants.jaccard_weight
        closeness += (completed * weights[bits]) @ self._donors[bits]
        closeness += asked.barred
        offers = block.votes(asked.question)
        tallies = votes.steep(closeness, offers, ks, block.constants.guessed_tie)
        # Such a vote of K is worth about K / 3 equal ones. One more goes by the overall shares.
        shares = self._ensemble.shares[own]
        smoothed = [(t * k + 3 * shares) / (k + 3) for t, k in zip(tallies, ks, strict=True)]
        # A weight is relative to its batch, and the likeliest answer must not depend on that.
        chances, outlook = _ask_equation(
            self._ensemble, asked.question, asked.known.without_design()
        )
        overall = np.tile(shares, (len(levels), 1))
        return closeness, [*smoothed, *forecast[:, :, len(bits) :], chances, overall], outlook

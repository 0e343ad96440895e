"""`auto`: the models of `jaccal.models`, pooled.

A pool that is tuned for accuracy shrinks relationships, so draws come from those models alone that
have a `draw_weight`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from jaccal.hotdeck.block import Block, Predict, Prediction, Request
from jaccal.hotdeck.holdout import Holdout, HoldoutGuesses
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.methods.vote import WaryKnn
from jaccal.models import MODELS, blend
from jaccal.models.amounts import NumberDistribution
from jaccal.models.conditional import Ask, ConditionalModel
from jaccal.models.draws import Draw
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey.responses import Responses

SLIGHT_LOSS = 0.02  # A holdout that takes less of the answers is not worth a second fit.
Opinions = tuple[Floats, NumberDistribution | None]
"""Each model's chances and then the shares, by row and level; and the models' numbers, mixed."""


@dataclass(frozen=True)
class Auto(Method):
    """The weights come from the table's own hidden cells."""

    name = "auto"

    models: Annotated[tuple[ConditionalModel, ...], MODELS]
    shares: Floats
    weights: Floats
    trust: Floats  # By question: the weight of the models' number against the pool's bands.
    k: int | None  # If there is one, a vote of so many donors is the pool's last part.

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Weigh the models on the holdout. In a table too small for any, the donors vote."""
        kinds = [kind for kind in MODELS.values() if len(training.responses) >= kind.least_rows]
        kinds = [kind for kind in kinds if not (kind.is_costly and training.is_for_draws)]
        if not kinds:
            vote, held_out = WaryKnn.fit(
                replace(training, k=training.k or ConditionalModel.least_rows)
            )
            return cls((), training.shares, np.ones(1), np.zeros(0), vote.k), held_out
        holdout = Holdout(training)
        hidden = replace(training, responses=holdout.responses, is_rough=holdout.loss > SLIGHT_LOSS)
        models = tuple(map(hidden.fitted, kinds))
        tuning, held_out = _tuned(models, hidden, holdout)
        models = tuple(model.continued(training) for model in models)
        return cls(models, training.shares, *tuning, training.k), held_out

    def refit(self, training: Training) -> Self:
        """Refit the models that draws come from."""
        drawing = self._draw_weights
        models = (m.for_draws(training) if m.name in drawing else m for m in self.models)
        return replace(self, models=tuple(models)) if drawing else self

    def predictor(self, block: Block) -> Predict:
        """Pool all the models."""
        vote = WaryKnn(self.k).predictor(block) if self.k else None
        priors = [model.prior for model in self.models]
        ask = _asker(
            [own.asker(block.recipients) for own in self.models], priors, self.shares, vote
        )

        def predict(asked: Request) -> Prediction:
            # A weight is relative to its batch, and the likeliest answer must not depend on that.
            opinions, numbers = ask(replace(asked, known=asked.known.without_design()))
            pooled = blend.pool(opinions, self.weights)
            if numbers:
                bands = block.bands(asked.question, pooled).expected
                expected = blend.mix(numbers.expected, bands, self.trust[asked.question])
                numbers = replace(numbers, expected=expected)
            return Prediction(pooled, None, tuple(opinions[:-1]), numbers)

        return predict

    def for_draws(self, block: Block, draw: Draw | None) -> tuple[Responses, Predict]:
        """Pool the drawing models, given the row's other answers and draws."""
        if not (models := [model for model in self.models if model.name in self._draw_weights]):
            return super().for_draws(block, draw)
        rows = block.recipients
        each = (own.drawing(rows, draw) if draw else (rows, own.asker(rows)) for own in models)
        starts, asks = zip(*each, strict=True)
        start = next((own for own in starts if own is not rows), rows)
        weights = [*self._draw_weights.values()]
        ask = _asker(asks, weights, self.shares)

        def predict(asked: Request) -> Prediction:
            opinions, numbers = ask(asked)
            if len(models) == 1:
                return Prediction(opinions[0], None, (), numbers)
            pooled = blend.pool(opinions, np.array(weights))
            return Prediction(pooled, None, tuple(opinions[:-1]), numbers)

        return start, predict

    @property
    def voters(self) -> int | None:
        """How many donors vote."""
        return self.k

    @property
    def unsettled(self) -> list[int] | None:
        """The questions whose models did not settle."""
        return sorted({q for own in self.models for q in own.unsettled}) if self.models else None

    @property
    def trace(self) -> Floats | None:
        """The first of its models' chains."""
        return next((model.trace for model in self.models if model.trace is not None), None)

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List what its models chose to predict a question from."""
        return list(dict.fromkeys(term for model in self.models for term in model.terms(question)))

    def blend(self, *, is_drawn: bool) -> dict[str, float]:
        """Return the name and weight of each part of a prediction."""
        if is_drawn and len(self._draw_weights) > 1:
            return self._draw_weights
        names = (*(model.name for model in self.models), "donors' vote")
        return dict(zip(names, self.weights.tolist(), strict=False))

    @property
    def _draw_weights(self) -> dict[str, float]:
        """Where no model has a weight of its own, those of `best`."""
        total = sum(model.draw_weight for model in self.models)
        weights = [m.draw_weight / total for m in self.models] if total else self.weights.tolist()
        return {model.name: own for model, own in zip(self.models, weights, strict=False) if own}


def _asker(
    asks: Sequence[Ask],
    weights: Sequence[float],
    shares: Floats,
    vote: Predict | None = None,
) -> Callable[[Request], Opinions]:
    def opinions(asked: Request) -> Opinions:
        answers = [ask(asked.question, asked.rows, asked.known) for ask in asks]
        usual = np.tile(shares[asked.known.layout.bits(asked.question)], (len(asked.rows), 1))
        numbers = [(a.numbers, w) for a, w in zip(answers, weights, strict=True) if a and a.numbers]
        votes = [vote(asked).probabilities] if vote else []
        chances = np.stack([*(own.chances if own else usual for own in answers), *votes, usual])
        return chances, NumberDistribution.mixture(numbers) if numbers else None

    return opinions


def _tuned(
    models: Sequence[ConditionalModel], training: Training, holdout: Holdout
) -> tuple[tuple[Floats, Floats], HoldoutGuesses]:
    """Return the weights and trust that restore the hidden cells best, and how well they do."""
    priors, k = [model.prior for model in models], training.k
    vote = WaryKnn(k).predictor(holdout.block) if k else None
    ask = _asker([own.asker(holdout.sample) for own in models], priors, training.shares, vote)
    priors = [*priors, min(priors)] if k else priors
    opinions = np.zeros((len(priors) + 1, *holdout.shape), np.float32)
    own = np.full(len(holdout.truth), np.nan)
    for cells, asked in holdout.requests():
        said, numbers = ask(replace(asked, known=asked.known.without_design()))
        opinions[:, cells, : said.shape[2]] = said
        own[cells] = numbers.expected if numbers else np.nan

    def choose(cells: Bools) -> tuple[Floats, Floats]:
        weights = blend.fit(opinions[:, cells], holdout.truth[cells], np.array(priors))
        bands = holdout.expected(blend.pool(opinions, weights))
        numbers = (values[cells] for values in (holdout.amounts, own, bands))
        return weights, blend.trust(len(training.targets), holdout.questions[cells], *numbers)

    def predict(tuning: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        pooled = blend.pool(opinions, tuning[0])
        return pooled, blend.mix(own, holdout.expected(pooled), tuning[1][holdout.questions])

    return holdout.tune(choose, predict)

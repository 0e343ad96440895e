"""`auto`: a vote of the donors who agree where it matters, blended with models of the table.

A blend that is tuned for accuracy shrinks relationships, so draws come from those models alone that
have a `draw_weight`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from jaccal.hotdeck import votes
from jaccal.hotdeck.block import Block, Predict, Prediction, Request
from jaccal.hotdeck.holdout import Holdout, HoldoutGuesses
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.relevance import relevance
from jaccal.models import MODELS, blend
from jaccal.models.amounts import NumberDistribution
from jaccal.models.conditional import ConditionalModel, Distribution, Forecast, RowModel
from jaccal.models.draws import Draw
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import Responses, is_open

KS = (20, 50, 120, 300)
VOTE, VOTE_PRIOR = "donors' vote", 0.2
LARGE_ROWS = 50_000  # With this many rows, the priors are halfway to those of a large table.
LEAST_ROWS_FOR_MODELS = 20  # With fewer, the donors decide alone.
JACCARD_WEIGHT = 0.3  # In ranking donors, beside 1 for agreement on the related questions.
GUESS_WEIGHT = 0.9  # Of a guess at a donor's gap, beside 1 for a real answer.
TIE = 0.01  # A donor this much farther than the K-th still votes, as guesses could split a tie.
Tuning = tuple[int, Floats, Floats]  # The place of K, and the weights and trust of an `Auto`.


@dataclass(frozen=True)
class Ensemble:
    """The models, which questions matter to which, and each level's share."""

    models: Annotated[tuple[ConditionalModel, ...], MODELS]
    relevance: Floats
    shares: Floats

    @classmethod
    def of(cls, models: Sequence[ConditionalModel], training: Training) -> "Ensemble":
        """Take models that were fitted to a table."""
        shares = training.responses.layout.shares(training.responses.levels, training.weights)
        return cls(tuple(models), relevance(training.responses), shares)

    @classmethod
    def fit(cls, training: Training) -> "Ensemble":
        """Fit the models of whole rows side by side. The others may start from their guesses."""
        kinds = [kind for kind in MODELS.values() if issubclass(kind, RowModel)]
        first = cls.of([*in_parallel(lambda kind: kind.fit(training), kinds)], training)
        fitted, guided = {m.name: m for m in first.models}, replace(training, guess=first.guess)
        models = (fitted.get(name) or kind.fit(guided) for name, kind in MODELS.items())
        return replace(first, models=tuple(models))

    def guess(self, levels: Ints) -> Floats:
        """Return a probability for every bit of some rows, to stand in for their gaps."""
        guessers = (own for own in self.models if isinstance(own, RowModel) and own.guesses_gaps)
        return self.averaged([own.predict_bits(levels) for own in guessers])

    def averaged(self, guesses: list[Floats], bits: Ints | slice = slice(None)) -> Floats:
        """Return the mean of some guesses or, with none, the shares."""
        return np.asarray(np.mean(guesses, axis=0) if guesses else self.shares[None, bits])

    def opinions(
        self, asked: Request, answers: Sequence[Distribution | None], weights: Sequence[float]
    ) -> tuple[list[Floats], NumberDistribution | None]:
        """Return some models' chances and then the shares; and their numbers, mixed by weight."""
        shares = np.tile(self.shares[asked.known.layout.bits(asked.question)], (len(asked.rows), 1))
        numbers = [(a.numbers, w) for a, w in zip(answers, weights, strict=True) if a and a.numbers]
        chances = [own.chances if own else shares for own in answers]
        return [*chances, shares], NumberDistribution.mixture(numbers) if numbers else None


@dataclass(frozen=True)
class Auto(Method):
    """K and the blend come from the table's own hidden cells."""

    name = "auto"

    ensemble: Ensemble
    k: int
    weights: Floats  # Of the vote, and of each model.
    trust: Floats  # By question: the weight of the models' number against the blend's bands.
    has_models: bool

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, HoldoutGuesses]:
        """Try every K on the holdout, and keep the K and the blend with the least log loss."""
        # The vote leans so little on the similarity that the holdout needs no calibration.
        ranking = "initial" if training.similarity == "calibrated" else training.similarity
        holdout = Holdout(replace(training, similarity=ranking))
        ensemble = Ensemble.fit(replace(training, responses=holdout.responses))
        jobs: list[Callable[[], Any]] = [
            lambda: Ensemble.of([model.continued(training) for model in ensemble.models], training),
            lambda: cls._tuned(training, holdout, ensemble),
        ]
        whole, (tuned, held_out) = in_parallel(lambda job: job(), jobs)
        return replace(tuned, ensemble=whole), held_out

    @classmethod
    def _tuned(
        cls, training: Training, holdout: Holdout, ensemble: Ensemble
    ) -> tuple[Self, HoldoutGuesses]:
        ks, rows = (training.k,) if training.k else KS, len(training.responses)
        priors = np.array([(VOTE_PRIOR, 0), *((m.prior, m.large_prior) for m in ensemble.models)])
        lean, has_models = rows / (rows + LARGE_ROWS), rows >= LEAST_ROWS_FOR_MODELS
        prior = priors[:, 0] * (1 - lean) + priors[:, 1] * lean
        opinions, own = _held_out_opinions(ensemble, holdout, ks)

        def parts(index: int) -> Floats:
            return opinions[[index, *range(len(ks), len(opinions))]]

        def choose(cells: Bools) -> Tuning:
            if not has_models:
                return 0, np.eye(len(prior))[0], np.zeros(len(training.targets))
            hidden = holdout.truth[cells], holdout.weights[cells]
            fits = [blend.fit(parts(i)[:, cells], *hidden, prior) for i in range(len(ks))]
            best = int(np.argmin([loss for _, loss in fits]))
            bands = holdout.expected(blend.pool(parts(best), fits[best][0]))
            numbers = (values[cells] for values in (holdout.amounts, own, bands))
            trust = blend.trust(len(training.targets), holdout.questions[cells], *numbers)
            return best, fits[best][0], trust

        def predict(tuning: Tuning) -> tuple[Floats, Floats]:
            pooled = blend.pool(parts(tuning[0]), tuning[1])
            return pooled, blend.mix(own, holdout.expected(pooled), tuning[2][holdout.questions])

        (best, weights, trust), held_out = holdout.tune(choose, predict)
        return cls(ensemble, ks[best], weights, trust, has_models), held_out

    def refit(self, training: Training) -> Self:
        """Refit the models that draws come from."""
        guided, drawing = replace(training, guess=self.ensemble.guess), self._drawing
        fitted = self.ensemble.models
        models = (m.for_draws(guided) if m.draw_weight or not drawing else m for m in fitted)
        return replace(self, ensemble=replace(self.ensemble, models=tuple(models)))

    def predictor(self, block: Block) -> Predict:
        """Prepare to answer requests about one block."""
        sources = _Sources(self.ensemble, block)

        def predict(asked: Request) -> Prediction:
            closeness, parts, numbers = sources.ask(asked, (self.k,))
            pooled = blend.pool(np.stack(parts), self.weights)
            if not self.has_models:
                numbers = None
            elif numbers:
                bands = block.bands(asked.question, pooled).expected
                expected = blend.mix(numbers.expected, bands, self.trust[asked.question])
                numbers = replace(numbers, expected=expected)
            return Prediction(pooled, closeness, tuple(parts[:-1]), numbers)

        return predict

    def for_draws(self, block: Block, draw: Draw) -> tuple[Responses, Predict]:
        """Draw from the drawing models, given the row's other answers and draws."""
        if not (self.has_models and (models := self._drawing)):
            return super().for_draws(block, draw)
        start, weights = block.recipients, [*self._draw_weights.values()]
        for model in models:
            start = model.first_draws(start, draw)
        asks = [model.asker(start) for model in models]

        def predict(asked: Request) -> Prediction:
            answers = [ask(asked.question, asked.rows, asked.known) for ask in asks]
            parts, numbers = self.ensemble.opinions(asked, answers, weights)
            closeness = block.pairs.trusted[asked.rows] + asked.barred
            if len(models) == 1:
                return Prediction(parts[0], closeness, (), numbers)
            pooled = blend.pool(np.stack(parts), np.array(weights))
            return Prediction(pooled, closeness, tuple(parts[:-1]), numbers)

        return start, predict

    @property
    def voters(self) -> int:
        """How many donors vote."""
        return self.k

    @property
    def unsettled(self) -> list[int] | None:
        """The questions whose models did not settle."""
        places = {place for model in self.ensemble.models for place in model.unsettled}
        return sorted(places) if self.has_models else None

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List what its models chose to predict a question from."""
        models = self.ensemble.models if self.has_models else ()
        return list(dict.fromkeys(term for model in models for term in model.terms(question)))

    def blend(self, *, is_drawn: bool) -> dict[str, float]:
        """Return the name and weight of each part of a prediction."""
        if is_drawn and self.has_models and len(self._drawing) > 1:
            return self._draw_weights
        names = (VOTE, *(model.name for model in self.ensemble.models))
        return dict(zip(names, self.weights.tolist(), strict=True))

    @property
    def _drawing(self) -> list[ConditionalModel]:
        return [model for model in self.ensemble.models if model.draw_weight]

    @property
    def _draw_weights(self) -> dict[str, float]:
        total = sum(model.draw_weight for model in self._drawing)
        return {model.name: model.draw_weight / total for model in self._drawing}


def _held_out_opinions(
    ensemble: Ensemble, holdout: Holdout, ks: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """Return the opinions on the hidden cells, and the models' expectation of each number."""
    sources = _Sources(ensemble, holdout.block)
    opinions = np.zeros((len(ks) + len(ensemble.models) + 1, *holdout.shape), np.float32)
    expected = np.full(len(holdout.truth), np.nan)
    for cells, asked in holdout.requests():
        _, said, numbers = sources.ask(asked, ks)
        opinions[:, cells, : said[0].shape[1]] = said
        expected[cells] = numbers.expected if numbers else np.nan
    return opinions, expected


class _Sources:
    """One block's donors and models, ready to be asked about any question."""

    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        self._ensemble, self._block, self._layout = ensemble, block, block.donors.layout
        self._asks = [model.asker(block.recipients) for model in ensemble.models]
        self._guessers = [
            ask
            for ask, model in zip(self._asks, ensemble.models, strict=True)
            if isinstance(ask, Forecast) and isinstance(model, RowModel) and model.guesses_gaps
        ]
        self._donors = block.of_donors("guessed", self._guessed_donors)

    def _guessed_donors(self) -> Floats:
        """Return, by bit and donor, the answers with guesses in their gaps."""
        block, levels = self._block, self._block.donors.levels
        if block.donors is block.recipients:
            guesses = self._ensemble.averaged([own.predictions for own in self._guessers])
        else:
            guesses = self._ensemble.guess(levels)
        guesses = GUESS_WEIGHT * guesses * self._layout.spread(is_open(levels))
        return np.ascontiguousarray((block.donor_bits + guesses).T)

    def ask(
        self, asked: Request, ks: tuple[int, ...]
    ) -> tuple[Floats, list[Floats], NumberDistribution | None]:
        """Return the donors' closeness, the opinions, and for a number the models' distribution.

        The opinions are the vote for each K, each model's, and the shares.
        """
        layout, ensemble, block = self._layout, self._ensemble, self._block
        weights = layout.spread(ensemble.relevance[asked.question])
        bits = np.flatnonzero(weights)
        questions, levels = layout.owners[bits], asked.known.levels
        guesses = [own.of_bits(asked.rows, asked.known, bits) for own in self._guessers]
        said = levels[:, questions] == bits - layout.starts[questions]
        completed = np.where(is_open(levels[:, questions]), ensemble.averaged(guesses, bits), said)

        closeness = block.pairs.trusted[asked.rows]
        closeness *= JACCARD_WEIGHT
        closeness += (completed * weights[bits]) @ self._donors[bits]
        closeness += asked.barred
        tallies = votes.steep(closeness, block.votes(asked.question), ks, TIE)
        # Such a vote of K is worth about K / 3 equal ones. One more goes by the overall shares.
        shares = ensemble.shares[layout.bits(asked.question)]
        smoothed = [(t * k + 3 * shares) / (k + 3) for t, k in zip(tallies, ks, strict=True)]
        # A weight is relative to its batch, and the likeliest answer must not depend on that.
        known = asked.known.without_design()
        answers = [ask(asked.question, asked.rows, known) for ask in self._asks]
        opinions, numbers = ensemble.opinions(asked, answers, [m.prior for m in ensemble.models])
        return closeness, [*smoothed, *opinions], numbers

"""`auto`: a vote of the donors who agree where it matters, blended with models of the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jaccal.arrays import Bools, Floats
from jaccal.donors import blend, votes
from jaccal.donors.block import Ballot, Block, Request
from jaccal.donors.models.forecast import Forecast
from jaccal.donors.models.panel import Panel
from jaccal.donors.rehearsal import HeldOut, Rehearsal, Training
from jaccal.similarity.responses import is_open

KS = (12, 30, 75, 180)
PARTS = ("donors' vote", *Panel.NAMES)
PRIOR_BLEND = np.array([0.25, 0.18, 0.35, 0.27])
JACCARD_WEIGHT = 0.3  # Beside 1 for agreement on the related questions.
THIN_OVERLAP = 2  # A similarity that rests on this many shared answers counts half.
GUESS_WEIGHT = 0.9  # Of a model's guess at a donor's gap, beside 1 for a real answer.
LEAST_ROWS_FOR_MODELS = 20  # With fewer, the donors decide alone.
REFIT_SHARE = 0.01  # Models that lost less of the table to the rehearsal are kept as they are.


@dataclass(frozen=True)
class Auto:
    """K and the blend come from the table's own hidden cells."""

    panel: Panel
    k: int
    weights: Floats

    @classmethod
    def fit(cls, training: Training) -> tuple["Auto", HeldOut]:
        """Rehearse with every K, and keep the K and the blend with the least log loss."""
        rehearsal, ks = Rehearsal(training), (training.k,) if training.k else KS
        answers = np.count_nonzero(training.responses.levels[:, training.targets] >= 0)
        tables = [replace(training, responses=rehearsal.responses)]
        if len(rehearsal.truth) > REFIT_SHARE * answers:
            tables.append(training)
        panels = Panel.fit_each(tables)
        jury = _Jury(panels[0], rehearsal.block)
        opinions = rehearsal.collect(lambda asked: jury.hear(asked, ks)[1], len(ks) + len(PARTS))

        def parts(index: int) -> Floats:
            return opinions[[index, *range(len(ks), len(opinions))]]

        def choose(cells: Bools) -> tuple[int, Floats]:
            if len(training.responses) < LEAST_ROWS_FOR_MODELS:
                return 0, np.eye(len(PARTS))[0]
            hidden = rehearsal.truth[cells], rehearsal.weights[cells]
            fits = [blend.fit(parts(i)[:, cells], *hidden, PRIOR_BLEND) for i in range(len(ks))]
            best = int(np.argmin([loss for _, loss in fits]))
            return best, fits[best][0]

        (best, weights), held_out = rehearsal.tune(
            choose, lambda choice: blend.pool(parts(choice[0]), choice[1])
        )
        return cls(panels[-1], ks[best], weights), held_out

    def refit(self, training: Training) -> "Auto":
        """Fit the models under other weights."""
        return replace(self, panel=Panel.fit_each([training])[0])

    def poll(self, block: Block) -> Callable[[Request], Ballot]:
        """Prepare to answer requests about one block."""
        jury = _Jury(self.panel, block)

        def ballot(request: Request) -> Ballot:
            closeness, parts = jury.hear(request, (self.k,))
            return Ballot(blend.pool(np.stack(parts), self.weights), closeness, tuple(parts[:-1]))

        return ballot

    @property
    def blend(self) -> dict[str, float]:
        """The name and weight of each part of a ballot."""
        return dict(zip(PARTS, self.weights.tolist(), strict=True))


class _Jury:
    """One block's donors and models, ready to be asked about any question."""

    def __init__(self, panel: Panel, block: Block) -> None:
        self._panel, self._block, self._layout = panel, block, block.donors.layout
        self._forecast = Forecast(panel.models, block.recipients)
        levels = block.donors.levels
        guesses = np.mean([model.predict(levels) for model in panel.guessers], axis=0)
        completed = block.donor_bits + GUESS_WEIGHT * guesses * self._layout.spread(is_open(levels))
        self._donors = np.ascontiguousarray(completed.T)
        self._jaccard = block.overlap / (block.overlap + THIN_OVERLAP)
        self._jaccard *= JACCARD_WEIGHT * block.similarity

    def hear(self, request: Request, ks: tuple[int, ...]) -> tuple[Floats, list[Floats]]:
        """Return the donors' closeness; and their vote for each K, each model's, and the shares."""
        layout, own = self._layout, self._layout.bits(request.question)
        weights = layout.spread(self._panel.relevance[request.question])
        bits = np.flatnonzero(weights)
        questions, levels = layout.owners[bits], request.levels
        guesses = self._forecast(request, bits)[-len(self._panel.guessers) :].mean(axis=0)
        said = levels[:, questions] == bits - layout.starts[questions]
        completed = np.where(is_open(levels[:, questions]), guesses, said)
        closeness = (completed * weights[bits]) @ self._donors[bits]
        closeness += self._jaccard[request.rows]
        closeness += request.barred

        tallies = votes.tapered(closeness, self._block.votes(request.question), ks)
        # A tapered vote of K is worth about K / 2 equal ones. One more goes by the overall shares.
        shares = self._panel.shares[own]
        smoothed = [
            (tally * k + 2 * shares) / (k + 2) for tally, k in zip(tallies, ks, strict=True)
        ]
        return closeness, [
            *smoothed,
            *self._forecast(request, own),
            np.tile(shares, (len(levels), 1)),
        ]

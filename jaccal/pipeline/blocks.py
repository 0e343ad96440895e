"""Filling as independent blocks of work, which may run in any order and anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat

import numpy as np

from jaccal import progress
from jaccal.arrays import Bools, Floats, Ints
from jaccal.donors.block import Block
from jaccal.donors.filler import Cast, Choice, Filler, Terms
from jaccal.donors.fills import Evidence, Fills, Status, joined
from jaccal.donors.methods import Method
from jaccal.donors.plan import Plan
from jaccal.donors.rehearsal import Training
from jaccal.pipeline.budget import Budget
from jaccal.pipeline.fit import Fit, donor_weights
from jaccal.pipeline.settings import Settings
from jaccal.similarity.measures import Measure
from jaccal.similarity.responses import Responses
from jaccal.survey.survey import Survey
from jaccal.system.threads import in_parallel, one_blas_thread

MOST_RECIPIENTS = 1250


@dataclass(frozen=True)
class Kit:
    """What all the blocks of one imputation share."""

    measure: Measure
    method: Method
    terms: Terms


@dataclass(frozen=True)
class Work:
    """One block, with all its own data."""

    imputation: int
    number: int
    rows: Ints
    pool: Ints
    recipients: Responses
    donors: Responses
    weights: Floats
    cast: Cast
    seed: int


@dataclass(frozen=True)
class Done:
    """One block's result, with rows numbered as in the whole tables."""

    imputation: int
    number: int
    fills: Fills
    evidence: list[Evidence]


def run_block(kit: Kit, work: Work) -> Done:
    """Fill one block. On one BLAS thread, it gives the same bits wherever it runs."""
    with one_blas_thread():
        block = Block(work.recipients, work.donors, work.weights, kit.measure)
        random = np.random.default_rng([work.seed, work.imputation, work.number])
        filler = Filler(block, work.cast, kit.terms, kit.method.poll(block), random)
        fills = filler.fill().renumbered(work.rows, work.pool)
    evidence = [found.renumbered(work.rows, work.pool) for found in filler.evidence]
    return Done(work.imputation, work.number, fills, evidence)


def cut(plan: Plan, survey: Survey, rows: Ints) -> list[tuple[Ints, Ints]]:
    """Group rows into blocks, each given as its recipients and its pool."""
    homes = plan.place(survey.responses.take(rows), survey.classes[rows])
    order = np.argsort(homes, kind="stable")
    found, starts = np.unique(homes[order], return_index=True)
    most = min(MOST_RECIPIENTS, max(plan.size // 3, 1))
    return [
        (part, plan.pool(home))
        for home, members in zip(found, np.split(rows[order], starts[1:]), strict=False)
        for part in np.array_split(members, -(-len(members) // most))
    ]


@dataclass(frozen=True)
class Filling:
    """The job of filling one wave from one fit. The wave may be the fitted survey itself."""

    fit: Fit
    wave: Survey
    settings: Settings
    keep_evidence: bool = False
    settled: Bools | None = None  # Rows whose fills are published already.

    @property
    def imputations(self) -> range:
        """The imputations' numbers."""
        return range(1, 1 + (self.settings.imputations or 1))

    @cached_property
    def blocks(self) -> list[tuple[Ints, Ints]]:
        """Each block's recipients and pool."""
        gaps = self.wave.gaps & self.wave.fillable if self.wave.label else self.wave.gaps
        wanted = gaps.any(axis=1) if self.settled is None else gaps.any(axis=1) & ~self.settled
        return cut(self.fit.plan, self.wave, np.flatnonzero(wanted)) if wanted.any() else []

    @property
    def workers(self) -> int:
        """How many blocks the memory allows at once."""
        return Budget.of(self.wave, self.settings).workers

    def kit(self, imputation: int) -> Kit:
        """Prepare an imputation. For multiple imputation, that refits the models."""
        fitted, method = self.fit.survey, self.fit.tuned.method
        choice: Choice = "balanced" if self.settings.draws else "best"
        if self.settings.imputations:
            choice, seed = "independent", int(self._random(imputation).integers(2**32))
            weights = self._weights(imputation)
            method = method.refit(Training(fitted.responses, weights, fitted.fillable, seed=seed))
        mixed = [np.bincount(q.level_of, minlength=max(q.width, 1)) > 1 for q in fitted.questions]
        terms = Terms(
            self.wave.rules,
            self.wave.policy,
            self.wave.fillable,
            np.concatenate(mixed),
            choice,
            self.wave.codebook.blank_respondents != "leave",
            self.keep_evidence or self.wave.label is not None,
        )
        return Kit(self.fit.measure, method, terms)

    def works(self, imputation: int, skip: frozenset[int] = frozenset()) -> Iterator[Work]:
        """Cut out each block's data when it is asked for."""
        fitted, wave, weights = self.fit.survey, self.wave, self._weights(imputation)
        for number, ((rows, pool), allowance) in enumerate(
            zip(self.blocks, self._allowances(), strict=False)
        ):
            if number not in skip:
                cast = Cast(
                    wave.given[rows],
                    wave.classes[rows],
                    wave.weights[rows],
                    fitted.classes[pool],
                    allowance,
                )
                recipients, donors = wave.responses.take(rows), fitted.responses.take(pool)
                yield Work(
                    imputation,
                    number,
                    rows,
                    pool,
                    recipients,
                    donors,
                    weights[pool],
                    cast,
                    self.settings.seed,
                )

    def run(self) -> "Filled":
        """Fill every block on this machine's cores."""
        results, total = [], len(self.blocks) * len(self.imputations)
        for imputation in self.imputations if self.blocks else ():
            for done in in_parallel(
                partial(run_block, self.kit(imputation)), self.works(imputation), self.workers
            ):
                results.append(done)
                progress.advance("fill", len(results), total)
        fills = [
            joined([Fills.none(), *(done.fills for done in results if done.imputation == number)])
            for number in self.imputations
        ]
        found = [evidence for done in results for evidence in done.evidence]
        chances = {
            question: joined([e for e in found if e.question == question])
            for question in sorted({e.question for e in found})
        }
        return Filled.of(
            self.wave, fills, {q: (e.rows, e.chances) for q, e in chances.items()}, total
        )

    def _random(self, imputation: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, imputation, *b"resample"])

    def _weights(self, imputation: int) -> Floats:
        """Weigh the donors. Multiple imputation resamples them, by the Bayesian bootstrap."""
        weights = donor_weights(self.fit.survey, self.fit.tuned.weighted)
        if not self.settings.imputations:
            return weights
        resampled = self._random(imputation).standard_exponential(len(weights), np.float32)
        return np.asarray(weights * resampled.clip(min=1e-6))

    def _allowances(self) -> Iterator[Ints | None]:
        """Share each donor's cap among the blocks that hold the donor, so none can exceed it."""
        cap = self.wave.codebook.max_donor_uses
        if cap is None:
            yield from repeat(None)
            return
        holders = np.bincount(np.concatenate([pool for _, pool in self.blocks]))
        turn = np.arange(len(holders))
        for _, pool in self.blocks:
            yield (cap + turn[pool] % holders[pool]) // holders[pool]
            turn[pool] += 1


@dataclass(frozen=True)
class Filled:
    """The fills of each imputation, in the file's order."""

    imputations: list[Fills]
    chances: dict[int, tuple[Ints, Floats]]  # By question, where kept: rows, and each level's.
    blocks: int

    @classmethod
    def of(
        cls, wave: Survey, fills: list[Fills], chances: dict[int, tuple[Ints, Floats]], blocks: int
    ) -> "Filled":
        """Put fills in order. A classification speaks of its label alone."""
        ordered = []
        for found in fills:
            kept = np.flatnonzero((found.statuses != Status.NOT_IMPUTED) | (wave.label is None))
            order = kept[np.lexsort((found.questions[kept], wave.file_rows[found.rows[kept]]))]
            ordered.append(found.take(order))
        return cls(ordered, chances, blocks)

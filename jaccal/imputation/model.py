"""All that is needed to fill a wave and to explain its cells. It holds donors' answers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

import numpy as np
import polars as pl

from jaccal.constraints.compiling import Compiler
from jaccal.encoding import analyses, evidence
from jaccal.hotdeck.holdout import HoldoutGuesses
from jaccal.hotdeck.methods import METHODS
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation.budget import Budget, threads_within
from jaccal.imputation.fills import Fills
from jaccal.imputation.published import Published, described
from jaccal.models import MODELS, proportions
from jaccal.models.proportions import Proportion
from jaccal.models.training import Training
from jaccal.names import DEFAULT_MEMORY, MethodName, SimilarityName
from jaccal.runtime.arrays import Floats
from jaccal.runtime.threads import one_blas_thread
from jaccal.similarity.measures import MEASURES, Measure
from jaccal.survey.survey import Survey

FIT_VERSION = 3  # Raise it whenever a fit, or the classes that hold one, change.


def fitted_by() -> list[str]:
    """Say what a fit depends on in the code. One that was stored by other code is made again."""
    return [str(FIT_VERSION), *MODELS]


@dataclass(frozen=True)
class FitSettings:
    """The settings that a fit depends on."""

    method: MethodName = "auto"
    similarity: SimilarityName = "calibrated"
    k: int | None = None
    seed: int = 0
    memory: str = DEFAULT_MEMORY
    is_for_draws: bool = False  # Whether it may do without what only the likeliest answers need.

    def budget(self, survey: Survey) -> Budget:
        """Return what the memory allows."""
        return Budget.of(survey, self.memory, self.method)

    def for_tuning(self, survey: Survey) -> "FitSettings":
        """Return them as tuning needs them. A small table has one fit, whatever its fill."""
        is_large = any(own.is_costly and len(survey) >= own.least_rows for own in MODELS.values())
        return self if is_large and self.method == "auto" else replace(self, is_for_draws=False)

    def for_similarity(self) -> "FitSettings":
        """Return them for a similarity that is used as it is, and so is calibrated at length."""
        return replace(self, method="knn")

    @property
    def ranking(self) -> SimilarityName:
        """The similarity to compute. Methods that take no Jaccard vote need no calibration."""
        return self.similarity if self.method in ("auto", "knn") else "initial"


@dataclass(frozen=True)
class Tuned:
    """A fitted method, and how it did on answers that were hidden from it."""

    settings: FitSettings
    method: Annotated[Method, METHODS]
    held_out: HoldoutGuesses
    fitted_by: list[str] = field(default_factory=fitted_by)


@dataclass(frozen=True)
class Model:
    """The donors, how to find and choose among them, and the waves that they filled."""

    survey: Annotated[Survey, "donors"]
    measure: Annotated[Measure, "similarity", MEASURES]
    neighbourhoods: Neighbourhoods
    tuned: Annotated[Tuned, "tuning"]
    last_wave: Survey | None = None  # None for the donors themselves.
    last_fills: Fills | None = None  # None before any wave.
    earlier: tuple[Published, ...] = ()  # Waves before that, newest first.

    @property
    def parts(self) -> tuple[object, ...]:
        """Its fields, in their order."""
        fit = self.survey, self.measure, self.neighbourhoods, self.tuned
        return *fit, self.last_wave or self.survey, self.last_fills, self.earlier

    @cached_property
    def published(self) -> tuple[Published, ...]:
        """All the values that it remembers, newest first."""
        if not (self.last_fills and self.last_fills.gaps.height):
            return self.earlier
        last = Published.of(self.last_wave or self.survey, self.survey, self.last_fills)
        return last, *self.earlier

    def after(
        self,
        wave: Survey,
        fills: Fills,
        pieces: Iterable[Published] = (),
        recalled: Iterable[Published] = (),
    ) -> "Model":
        """Remember a wave and its later pieces, and the respondents that only earlier waves had.

        Without ids, a row of an older file would only be mistaken for somebody else's.
        """
        known, earlier = ["id", "fingerprint"], [*pieces]
        seen = pl.concat([described(wave, wave.numbers), *(own.rows for own in earlier)])[known]
        for own in chain(recalled, self.published) if wave.codebook.id else ():
            is_new = ~own.rows[known].to_struct().is_in(seen.to_struct().implode())
            if fills.settings.is_like(own.settings) and is_new.any():
                earlier.append(own.keeping(is_new.to_numpy()).without_evidence())
                seen = seen.vstack(earlier[-1].rows[known])
        last_wave = None if wave is self.survey else wave
        return replace(self, last_wave=last_wave, last_fills=fills, earlier=tuple(earlier))

    def refitted(self, seed: int, resampling: Floats | None = None) -> Method:
        """Return the method, learnt again under the survey weights times any bootstrap weights."""
        survey = self.survey
        weights = survey.donor_weights if resampling is None else survey.donor_weights * resampling
        training = Training(
            evidence.responses(survey),
            weights,
            evidence.modelled(survey),
            seed=seed,
            classes=survey.policy.classes,
            resampling=resampling,
            follow_ups=survey.rules.behind,
            computed=Compiler(survey).computed,
            analyses=analyses.of(survey),
        )
        with one_blas_thread(), threads_within(survey, self.tuned.settings.memory):
            return self.tuned.method.refit(training)

    def resampled(self, seed: int, imputation: int) -> tuple[Method, Floats]:
        """Return one imputation's method and donors' weights, under the Bayesian bootstrap."""
        random = np.random.default_rng([seed, imputation, *b"resample"])
        bootstrap = random.standard_exponential(len(self.survey), np.float32).clip(min=1e-6)
        method = self.refitted(int(random.integers(2**32)), bootstrap)
        self._traces[seed, imputation] = method.trace
        return method, self.survey.donor_weights * bootstrap

    def trace(self, seed: int, imputation: int) -> Floats | None:
        """Return one imputation's chain. It is run again if it ran elsewhere."""
        if (seed, imputation) not in self._traces and self.tuned.method.trace is not None:
            self.resampled(seed, imputation)
        return self._traces.get((seed, imputation))

    @cached_property
    def _traces(self) -> dict[tuple[int, int], Floats | None]:
        return {}

    @property
    def unsettled(self) -> list[str] | None:
        """The questions whose chained equations did not settle; None if the method has none."""
        places = self.tuned.method.unsettled
        names = {place: name for name, place in self.survey.numbers.items()}
        return None if places is None else [names[place] for place in places if place in names]

    @property
    def terms(self) -> dict[str, list[str]]:
        """Each question's terms as fitted, after any of the analyses that its draws keep."""
        names, declared = [*self.survey.numbers], analyses.of(self.survey)
        # Beyond the questions lie a panel's other waves, and then the survey's weight.
        count = evidence.responses(self.survey).levels.shape[1]
        names += ["another wave"] * (count - len(names)) + ["the weight"]
        terms = {}
        for name, place in self.survey.numbers.items():
            kept = (
                ":".join(own.text for own in term)
                for analysis in declared
                for term in analysis.terms
                if place in (analysis.outcome.question, *analysis.predictors) and len(term) > 1
            )
            chosen = (":".join(names[q] for q in term) for term in self.tuned.method.terms(place))
            terms[name] = list(dict.fromkeys([*kept, *chosen]))
        return terms

    @cached_property
    def proportions(self) -> dict[int, tuple[Proportion, ...]]:
        """The numbers that keep a proportion to others among the donors."""
        return proportions.find(evidence.own_responses(self.survey))

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """What blocks work out from the donors, where all the survey is one pool."""
        return {}

    @cached_property
    def drawing_method(self) -> Method:
        """The method for a single draw. Its donors are not resampled, so shares stay exact."""
        return self.refitted(self.tuned.settings.seed)

"""All that is needed to fill a wave and to explain its cells. It holds donors' answers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

import polars as pl

from jaccal.donors import proportions
from jaccal.donors.holdout import HoldoutGuesses, Training
from jaccal.donors.methods import METHODS
from jaccal.donors.methods.method import Method
from jaccal.donors.neighbourhoods import Neighbourhoods
from jaccal.donors.proportions import Proportion
from jaccal.model.fills import Fills
from jaccal.model.published import Published, described
from jaccal.names import DEFAULT_MEMORY, MethodName, SimilarityName
from jaccal.similarity.constants import Constants
from jaccal.similarity.measures import MEASURES, Measure
from jaccal.survey.edits.compiling import Compiler
from jaccal.survey.survey import Survey
from jaccal.system.arrays import Floats
from jaccal.system.threads import one_blas_thread


@dataclass(frozen=True)
class FitSettings:
    """The settings that a fit depends on."""

    method: Annotated[MethodName, "method"] = "auto"
    similarity: Annotated[SimilarityName, "similarity"] = "calibrated"
    k: Annotated[int | None, "k"] = None
    seed: Annotated[int, "seed"] = 0
    memory: Annotated[str, "memory"] = DEFAULT_MEMORY
    constants: Annotated[Constants, "constants"] = field(default_factory=Constants)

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

    settings: Annotated[FitSettings, "settings"]
    method: Annotated[Method, "method", METHODS]
    held_out: Annotated[HoldoutGuesses, "held_out"]


@dataclass(frozen=True)
class Model:
    """The donors, how to find and choose among them, and the waves that they filled."""

    survey: Annotated[Survey, "donors"]
    measure: Annotated[Measure, "similarity", MEASURES]
    neighbourhoods: Annotated[Neighbourhoods, "neighbourhoods"]
    tuned: Annotated[Tuned, "tuning"]
    last_wave: Annotated[Survey | None, "last_wave"] = None  # None for the donors themselves.
    last_fills: Annotated[Fills | None, "last_fills"] = None  # None before any wave.
    earlier: Annotated[tuple[Published, ...], "earlier"] = ()  # Waves before that, newest first.

    @cached_property
    def published(self) -> tuple[Published, ...]:
        """All the values that it remembers, newest first."""
        if not (self.last_fills and self.last_fills.gaps.height):
            return self.earlier
        return Published.of(
            self.last_wave or self.survey, self.survey, self.last_fills
        ), *self.earlier

    def after(
        self,
        wave: Survey,
        fills: Fills,
        pieces: Iterable[Published] = (),
        recalled: Iterable[Published] = (),
    ) -> "Model":
        """Remember a wave and its later pieces, beside those who were in earlier ones alone.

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
        """Return the method, learnt again under the survey weights times any factors of luck."""
        constants, survey = self.tuned.settings.constants, self.survey
        weights = survey.donor_weights if resampling is None else survey.donor_weights * resampling
        training = Training(survey.responses, weights, survey.modelled, constants, seed=seed)
        training = replace(training, classes=survey.policy.classes, resampling=resampling)
        follow_ups = {place: survey.rules.follow_ups(place) for place in survey.rules.filters}
        training = replace(training, computed=Compiler(survey).computed, follow_ups=follow_ups)
        with one_blas_thread():
            return self.tuned.method.refit(training)

    @property
    def unsettled(self) -> list[str] | None:
        """The questions whose chained equations did not settle; None if the method has none."""
        places = self.tuned.method.unsettled
        names = {place: name for name, place in self.survey.numbers.items()}
        return None if places is None else [names[place] for place in places if place in names]

    @cached_property
    def proportions(self) -> dict[int, tuple[Proportion, ...]]:
        """The numbers that keep a proportion to others among the donors."""
        return proportions.find(self.survey.own_responses)

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """What blocks work out from the donors, where all the survey is one pool."""
        return {}

    @cached_property
    def drawing_method(self) -> Method:
        """The method for a single draw. Its donors are not resampled, so shares stay exact."""
        return self.refitted(self.tuned.settings.seed)

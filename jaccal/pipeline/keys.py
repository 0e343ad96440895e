"""What stages pass to one another: the names of their results."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Tuned
from jaccal.imputation.published import Published
from jaccal.similarity.measures import Measure
from jaccal.survey.survey import Survey

Value_co = TypeVar("Value_co", covariant=True)
WAVE_PARTS = ("last_wave", "last_fills", "earlier")
PARTS = ("donors", "similarity", "neighbourhoods", "tuning", *WAVE_PARTS)


class Key(str, Generic[Value_co]):
    """The name under which a run keeps a value of some type."""


@dataclass(frozen=True)
class FitKeys:
    """The results that together are a model. One from an earlier run also remembers its waves."""

    survey: Key[Survey]
    calibrate: Key[Measure]
    plan: Key[Neighbourhoods]
    tune: Key[Tuned]
    last_wave: Key[Survey] | None = None
    last_fills: Key[Fills] | None = None
    earlier: Key[tuple[Published, ...]] | None = None
    corrected: int = 0  # How many of the donors' answers the wave has corrected,
    withdrawn: dict[str, list[str]] = field(default_factory=dict)  # and those that none holds now.

    @classmethod
    def of(cls, parts: dict[str, str]) -> "FitKeys":
        """Take them from the names that the store gives to a model's parts."""
        named = zip(cls.__match_args__, PARTS, strict=False)
        keys: dict[str, Any] = {name: Key(parts[part]) for name, part in named if part in parts}
        return cls(**keys)

    @property
    def parts(self) -> dict[str, str]:
        """The keys, by those names."""
        return {part: key for part, key in zip(PARTS, vars(self).values(), strict=False) if key}

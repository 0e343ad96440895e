"""The plan of an evaluation."""

from itertools import product
from typing import Annotated

from pydantic import Field

from jaccal.codebook.strict import Strict
from jaccal.names import Mechanism


class Design(Strict):
    """Which answers to hide, and how often."""

    mechanisms: Annotated[tuple[Mechanism, ...], Field(min_length=1)] = ("mcar", "mar", "nmar")
    share: Annotated[float, Field(gt=0, le=0.6)] = 0.2
    repeats: Annotated[int, Field(ge=2, le=10_000)] = 3
    rows: Annotated[int, Field(ge=20)] = 2000  # A larger table is sampled, afresh for each repeat.

    @property
    def trials(self) -> list[tuple[Mechanism, int]]:
        """Each trial's mechanism and repeat."""
        return list(product(dict.fromkeys(self.mechanisms), range(self.repeats)))

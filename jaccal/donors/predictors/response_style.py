"""Response style: some people keep to the ends of every scale, and some to its middle."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
import scipy.sparse

from jaccal.donors.holdout import Training
from jaccal.similarity.responses import Layout
from jaccal.system.arrays import Floats, Ints


@dataclass(frozen=True)
class ResponseStyle:
    """A point of a scale is likelier for whoever favours it on other scales of that length.

    The other models must learn this for each pair of questions. Here it is one figure for all.
    """

    name: ClassVar[str] = "response style"
    prior: ClassVar[float] = 0.15
    guesses_gaps: ClassVar[bool] = False

    layout: Annotated[Layout, "layout"]
    shares: Annotated[Floats, "shares"]

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn what is usual."""
        layout = training.responses.layout
        return cls(layout, layout.shares(training.responses.levels, training.weights))

    def predict(self, levels: Ints) -> Floats:
        """Scale each share by how often the row chose that point, over how often others do."""
        layout, ranked = self.layout, np.isfinite(self.layout.ranks)
        lengths = layout.spread(layout.totals(ranked.astype(np.float32)))
        bits = np.flatnonzero(ranked & (lengths > 2) & ~np.isin(layout.owners, layout.numbers))
        _, point = np.unique(lengths[bits] * len(ranked) + layout.ranks[bits], return_inverse=True)
        points = scipy.sparse.csr_array(
            (np.ones(len(bits), np.float32), (bits, point)), (len(ranked), len(bits))
        )
        shown = layout.spread((levels >= 0) & layout.compared)
        chosen, usual = (
            np.asarray(by_bit * shown @ points @ points.T)
            for by_bit in (layout.one_hot(levels), self.shares)
        )
        return layout.normalised(self.shares * (chosen + 1) / (usual + 1))

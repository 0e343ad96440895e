"""Response style: some people keep to the ends of every scale, and some to its middle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from jaccal.models.conditional import RowModel
from jaccal.models.training import Training
from jaccal.runtime.arrays import Floats, Ints
from jaccal.survey.responses import Layout


@dataclass(frozen=True)
class ResponseStyle(RowModel):
    """A point of a scale is likelier for whoever favours it on other scales of that length.

    The other models must learn this for each pair of questions. Here it is one figure for all.
    """

    name = "response style"
    prior = 0.2

    layout: Layout
    shares: Floats

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn each level's overall share."""
        return cls(training.responses.layout, training.shares)

    def predict_bits(self, levels: Ints) -> Floats:
        """Scale each share by how often the row chose that point, over how often others do."""
        layout, ranked = self.layout, np.isfinite(self.layout.ranks)
        lengths = layout.spread(layout.totals(ranked.astype(np.float32)))
        bits = np.flatnonzero(ranked & (lengths > 2) & ~np.isin(layout.owners, layout.numbers))
        _, point = np.unique(lengths[bits] * len(ranked) + layout.ranks[bits], return_inverse=True)
        marks = np.ones(len(bits), np.float32)
        points = scipy.sparse.csr_array((marks, (bits, point)), (len(ranked), len(bits)))
        shown = layout.spread((levels >= 0) & layout.compared)
        chosen = np.asarray(layout.one_hot(levels) * shown @ points @ points.T)
        usual = np.asarray(self.shares * shown @ points @ points.T)
        return layout.normalised(self.shares * (chosen + 1) / (usual + 1))

"""Response style: some people keep to the ends of every scale, and some to its middle."""

from dataclasses import dataclass
from functools import cached_property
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
        layout, (bits, points) = self.layout, self._points
        given = np.where(layout.compared, levels, -1).take(layout.owners[bits], axis=1)
        chosen = (given == bits - layout.starts[layout.owners[bits]]).astype(np.float32)
        usual = self.shares[bits] * (given >= 0)
        chosen, usual = (np.asarray(own @ points @ points.T) for own in (chosen, usual))
        odds = np.tile(self.shares, (len(levels), 1))
        odds[:, bits] *= (chosen + 1) / (usual + 1)
        return layout.normalised(odds)

    @cached_property
    def _points(self) -> tuple[Ints, scipy.sparse.csr_array]:
        """The bits that are on scales and, by each, its point on the scales of that length."""
        layout, ranked = self.layout, np.isfinite(self.layout.ranks)
        lengths = layout.spread(layout.totals(ranked.astype(np.float32)))
        bits = np.flatnonzero(ranked & (lengths > 2) & ~np.isin(layout.owners, layout.numbers))
        _, point = np.unique(lengths[bits] * len(ranked) + layout.ranks[bits], return_inverse=True)
        marks = np.ones(len(bits), np.float32), (np.arange(len(bits)), point)
        return bits, scipy.sparse.csr_array(marks, (len(bits), len(bits)))

"""A Gaussian model of bits, which completes a row with the conditional mean of its unknown ones."""

from dataclasses import dataclass

import numpy as np

from jaccal.runtime.arrays import Floats
from jaccal.similarity import cone

AXES = 256  # Keeps a row's cost linear in its width. The rest is mostly noise.
STEPS = 12  # Of conjugate gradients. The ridge keeps them few.
RIDGE = 1.3  # In units of the noise in the covariance.


@dataclass(frozen=True)
class BitModel:
    """Means, and the covariance `axes @ axes.T + ridge * I` of the bits times `scale`."""

    mean: Floats
    scale: Floats
    axes: Floats
    ridge: float
    steps: int

    @classmethod
    def fit(
        cls,
        ones: Floats,
        observed: Floats,
        weights: Floats,
        mean: Floats,
        scale: Floats,
        most_axes: int = AXES,
        steps: int = STEPS,
    ) -> "BitModel":
        """Estimate each covariance from the rows that have both bits.

        Such a matrix is not semidefinite, so its negative part is dropped. The ridge is about the
        size of its noise, which for d bits and m rows a pair has a spectral norm of sqrt(d / m)
        variances.
        """
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        known = observed * root
        centred = (ones - mean) * scale * known
        rows_per_pair = known.T @ known + 1
        covariance = centred.T @ centred / rows_per_pair
        spread = max(float(covariance.diagonal().mean()), 1e-3)
        ridge = RIDGE * spread * np.sqrt(len(mean) / np.median(rows_per_pair))
        axes = np.ascontiguousarray(cone.project(covariance)[:, :most_axes])
        return cls(mean, scale, axes, float(ridge), steps)

    def scores(self, ones: Floats, observed: Floats) -> Floats:
        """Return each row's expected position along the axes, given its observed bits."""
        residual = (ones - self.mean) * self.scale * observed
        direction, size = residual.copy(), _row_dot(residual, residual)
        scores = np.zeros((len(ones), self.axes.shape[1]), np.float32)
        for _ in range(self.steps):
            along = direction @ self.axes
            image = along @ self.axes.T * observed + self.ridge * direction
            length = size / (_row_dot(direction, image) + 1e-20)
            scores += length * along
            residual -= length * image
            before, size = size, _row_dot(residual, residual)
            direction = residual + size / (before + 1e-20) * direction
        return scores

    def means(self, ones: Floats, observed: Floats) -> Floats:
        """Return the conditional mean of every bit. Only those of unobserved bits are of use."""
        return self.mean + self.scores(ones, observed) @ self.axes.T / self.scale


def _row_dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", a, b))[:, None]

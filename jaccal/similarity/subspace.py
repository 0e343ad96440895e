"""Projection onto the cone by following the positive eigenvectors of a slowly changing matrix.

A calibrated matrix usually has a rank of a few hundred whatever its size, so a few thin products
do the work of a full decomposition.
"""

import numpy as np
import scipy.linalg

from jaccal.runtime.arrays import Floats
from jaccal.similarity import cone
from jaccal.similarity.blas import matmul, squared_norm

FIRST_WIDTH = 192
GUARD_SHARE, LEAST_GUARD = 0.2, 32  # Spare vectors past the rank: they speed the last ones up.
WIDEST_SHARE = 0.36  # Of the matrix's size. Beyond it a full decomposition is as quick.
LANCZOS_STEPS = 12


class TooWide(Exception):
    """The positive eigenvectors are too many to be worth following."""


class Subspace:
    """Ritz vectors for the largest eigenvalues of `matrix`, which the caller changes in place."""

    values: Floats
    vectors: Floats
    _residuals: Floats  # Squared norms.

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self._random = np.random.default_rng(0)
        self._extra_guard = 0
        self._lowest = self._noise(1)[:, 0]
        self._rotate(matmul(matrix, self._noise(FIRST_WIDTH)))

    def refine(self, degree: int = 2) -> None:
        """Damp all that lies below the subspace with a Chebyshev polynomial, then rotate."""
        image = matmul(self.matrix, self.vectors)
        floor = self._lowest_eigenvalue()
        ceiling = max(float(np.einsum("ij,ij->j", image, self.vectors).min()), floor)
        centre, radius = (ceiling + floor) / 2, (ceiling - floor) / 2
        # Each term is scaled by radius**k, so that a radius of zero needs no special case.
        before, now = self.vectors, image - centre * self.vectors
        for _ in range(degree - 1):
            before, now = now, 2 * (matmul(self.matrix, now) - centre * now) - radius**2 * before
        self._rotate(now)

    def resize(self, rank: int) -> bool:
        """Keep room for `rank` vectors and their guard. Return whether the subspace grew."""
        width = len(self.values)
        wanted = rank + max(LEAST_GUARD, int(GUARD_SHARE * rank)) + self._extra_guard
        if width - rank >= (wanted - rank) // 2:
            self.values, self.vectors = self.values[:wanted], self.vectors[:, :wanted].copy()
            self._residuals = self._residuals[:wanted]
            return False
        self._widen(wanted - width if rank < width else width // 2)
        return True

    def add_guard(self) -> None:
        """Keep more spare vectors from now on."""
        self._extra_guard += LEAST_GUARD
        self._widen(LEAST_GUARD)

    def _widen(self, extra: int) -> None:
        """Add `extra` random directions, drawn towards the top of what the subspace leaves out."""
        if len(self.values) + extra > WIDEST_SHARE * len(self.matrix):
            raise TooWide
        fresh, floor = self._noise(extra), self._lowest_eigenvalue()
        for _ in range(3):
            fresh -= matmul(self.vectors, matmul(self.vectors.T, fresh))
            fresh = matmul(self.matrix, fresh) - floor * fresh
            fresh /= np.abs(fresh).max()
        fresh -= matmul(self.vectors, matmul(self.vectors.T, fresh))
        self._rotate(np.hstack([self.vectors, fresh]))

    def factor(self) -> Floats:
        """Return `F` such that `F @ F.T` approximates the matrix's projection onto the cone."""
        return cone.factor_of(self.values, self.vectors)

    def error(self) -> float:
        """Estimate that approximation's error, to first order in the Ritz residuals."""
        positive = np.maximum(self.values, 0)
        reach = positive / np.maximum(positive - min(self.values[-1], 0), 1e-30)
        return float(np.sqrt(2 * np.sum(self._residuals * reach**2)))

    def is_complete(self, slack: float) -> bool:
        """Prove that no positive eigenvalue lies outside the subspace.

        Cholesky shows that the approximation, with `slack` added to the eigenvalues within the
        subspace and nothing outside it, is at least the matrix in every direction.
        """
        above = matmul(self.vectors * (np.maximum(self.values, 0) + slack), self.vectors.T)
        above -= self.matrix
        return cone.is_definite(above)

    def _rotate(self, block: Floats) -> None:
        """Take the best approximate eigenvectors within the block's span (Rayleigh-Ritz)."""
        basis = _orthonormal(block)
        image = matmul(self.matrix, basis)
        self.values, turn = cone.decompose(matmul(basis.T, image))
        turn = np.ascontiguousarray(turn)
        self.vectors = matmul(basis, turn)
        residuals = matmul(image, turn) - self.vectors * self.values
        self._residuals = np.einsum("ij,ij->j", residuals, residuals)

    def _lowest_eigenvalue(self) -> float:
        """Bound the spectrum from below by a few Lanczos steps, resumed from the last call's."""
        basis = np.zeros((LANCZOS_STEPS, len(self.matrix)), np.float32)
        images, step = np.zeros_like(basis), self._lowest
        for k in range(LANCZOS_STEPS):
            for _ in range(2):
                step = step - np.einsum("k,ki->i", np.einsum("ki,i->k", basis, step), basis)
                step /= max(np.sqrt(squared_norm(step[None])), 1e-30)
            basis[k] = step
            images[k] = step = scipy.linalg.blas.sgemv(1.0, self.matrix.T, step)
        values, turn = scipy.linalg.eigh(matmul(basis, images.T))
        self._lowest = np.einsum("k,ki->i", turn[:, 0], basis)
        residual = np.einsum("k,ki->i", turn[:, 0], images) - values[0] * self._lowest
        return float(values[0] - np.sqrt(squared_norm(residual[None])))

    def _noise(self, width: int) -> Floats:
        return self._random.standard_normal((len(self.matrix), width), dtype=np.float32)


def _orthonormal(block: Floats) -> Floats:
    """Orthonormalise by Cholesky QR, several times quicker than Householder where it is safe."""
    block = block / np.maximum(np.abs(block).max(axis=0), np.finfo(block.dtype).tiny)
    for _ in range(2):
        gram = matmul(block.T, block)
        upper, failed = scipy.linalg.lapack.spotrf(gram)
        if failed:
            break
        block = matmul(block, scipy.linalg.lapack.strtri(upper)[0])
        if np.min(upper.diagonal() ** 2 / gram.diagonal()) > 0.1:
            return block
    basis: Floats = scipy.linalg.qr(block, mode="economic", check_finite=False)[0]
    return basis

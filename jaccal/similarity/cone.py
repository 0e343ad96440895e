"""The cone of positive semidefinite matrices: membership, and projection by full decomposition."""

import numpy as np
import scipy.linalg

from jaccal.runtime.arrays import Floats


def project(matrix: Floats) -> Floats:
    """Return `F` such that `F @ F.T` is the semidefinite matrix nearest to a symmetric one.

    That matrix keeps the positive eigenvalues. The paper's Theorem 4 clips singular values, which,
    being never negative, would change nothing. The columns come largest first.
    """
    return factor_of(*decompose(matrix))


def decompose(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues in descending order, and their eigenvectors."""
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return values[::-1], vectors[:, ::-1]


def factor_of(values: Floats, vectors: Floats) -> Floats:
    """Scale the eigenvectors of the positive eigenvalues, which are in descending order."""
    rank = int((values > 0).sum())
    return np.ascontiguousarray(vectors[:, :rank] * np.sqrt(values[:rank]))


def is_definite(scratch: Floats, shift: float = 0.0) -> bool:
    """Prove by Cholesky that `scratch + shift * I` is positive definite. Overwrites `scratch`."""
    scratch[np.diag_indices_from(scratch)] += shift
    try:
        scipy.linalg.cho_factor(scratch.T, lower=True, overwrite_a=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        return False
    return True

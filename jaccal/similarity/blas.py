"""Products on SciPy's BLAS.

NumPy and SciPy each ship an OpenBLAS whose idle threads spin, so a loop that alternates between
the two has them fight for the cores. The fast solver needs SciPy's single-precision LAPACK, and so
takes its products from SciPy too.
"""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from jaccal.runtime.arrays import Floats


def matmul(a: Floats, b: Floats) -> Floats:
    """Return `a @ b` in row-major order, copying neither if it is contiguous in either order."""
    if a.shape[1] == 0:
        return np.zeros((a.shape[0], b.shape[1]), a.dtype)
    gemm: Any = get_blas_funcs("gemm", (a, b))
    turn_a, turn_b = not a.flags.c_contiguous, not b.flags.c_contiguous
    product: Floats = gemm(
        1.0, b if turn_b else b.T, a if turn_a else a.T, trans_a=turn_b, trans_b=turn_a
    )
    return product.T


def squared_norm(matrix: Floats) -> float:
    """Return the sum of squares. Rows are added in double precision."""
    return float(np.einsum("ij,ij->i", matrix, matrix).sum(dtype=np.float64))

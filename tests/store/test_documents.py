import numpy as np
import pytest

from jaccal.imputation import documents


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_a_symmetric_matrix_comes_back_whole_from_half_the_room(dtype):
    square = (1000 * np.random.default_rng(0).random((200, 200))).astype(dtype)
    sizes = []
    for matrix in (square, square + square.T):
        body, parts = documents.pack(matrix)
        found = documents.unpack(np.ndarray, body, parts)
        assert found.dtype == dtype and found.flags.writeable and np.array_equal(found, matrix)
        sizes.append(len(parts[0]))
    assert sizes[1] < 0.7 * sizes[0]

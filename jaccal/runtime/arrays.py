"""Names for the kinds of array that the stages pass each other, and chunking to bound memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def chunks(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def nearest(ascending: Floats, wanted: Floats) -> Ints:
    """Return the place of the value that is nearest to each wanted one."""
    return np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, wanted)

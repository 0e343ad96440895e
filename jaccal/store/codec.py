"""Dataclasses to JSON and back, with their arrays and frames beside it as Parquet. No pickles.

Decoding builds only the classes that the expected type names.
"""

import io
import json
import types
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from jaccal.arrays import Bools

PLAIN = (str, int, float, bool, type(None))
LEAST_HALVED = 100  # From this many rows, a symmetric matrix is kept as its lower triangle.


def encode(value: Any) -> tuple[str, list[bytes]]:
    """Return the JSON, and the Parquet parts that it refers to by number."""
    parts: list[bytes] = []

    def part(frame: pl.DataFrame) -> int:
        buffer = io.BytesIO()
        frame.write_parquet(buffer, compression_level=1, statistics=False)
        parts.append(buffer.getvalue())
        return len(parts) - 1

    def plain(item: Any) -> Any:
        if isinstance(item, PLAIN):
            return item
        if isinstance(item, np.ndarray):
            halved = item.ndim == 2 and len(item) >= LEAST_HALVED and np.array_equal(item, item.T)
            values = pl.DataFrame({"values": item[_lower(len(item))] if halved else item.ravel()})
            return {"part": part(values), "symmetric" if halved else "shape": item.shape}
        if isinstance(item, pl.DataFrame | pl.Series):
            return {"part": part(item if isinstance(item, pl.DataFrame) else item.to_frame())}
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json", exclude_unset=True)
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, tuple | list):
            return [plain(inner) for inner in item]
        if is_dataclass(item):
            members = {field.name: plain(getattr(item, field.name)) for field in fields(item)}
            return {"class": type(item).__name__} | members
        return item.item()  # A NumPy scalar.

    return json.dumps(plain(value)), parts


def decode(kind: Any, body: str, parts: list[bytes]) -> Any:
    """Rebuild a value of the given type."""

    def build(kind: Any, item: Any) -> Any:
        if not isinstance(item, dict | list):
            return item
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, types.UnionType):
            named = isinstance(item, dict) and item.get("class")
            return build(next((k for k in arguments if k.__name__ == named), arguments[0]), item)
        if isinstance(item, list):
            kinds = (
                arguments if origin is tuple and ... not in arguments else arguments[:1] * len(item)
            )
            return origin(map(build, kinds, item))
        if origin is dict:
            return {key: build(arguments[1], inner) for key, inner in item.items()}
        if is_dataclass(kind) and isinstance(kind, type):
            hints = _hints(kind)
            return kind(**{key: build(hints[key], item[key]) for key in item if key != "class"})
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_validate(item)
        frame = pl.read_parquet(io.BytesIO(parts[item["part"]]))
        if "symmetric" in item:
            return _mirrored(frame.to_series().to_numpy(), item["symmetric"][0])
        if "shape" in item:
            return frame.to_series().to_numpy(writable=True).reshape(item["shape"])
        return frame.to_series() if kind is pl.Series else frame

    return build(kind, json.loads(body))


def _lower(side: int) -> Bools:
    return np.tri(side, dtype=bool)


def _mirrored(triangle: NDArray[Any], side: int) -> NDArray[Any]:
    matrix, lower = np.empty((side, side), triangle.dtype), _lower(side)
    matrix[lower] = matrix.T[lower] = triangle
    return matrix


_hints = cache(get_type_hints)

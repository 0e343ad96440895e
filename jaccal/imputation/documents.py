"""Records as JSON, with their arrays and frames beside it as Parquet. Nothing is a pickle.

A field is stored under its name, or under the one that it gives, as in
`edges: Annotated[Floats, "band_edges"]`. For a survey, its fills and a calibration those names are
the format, so a field that is renamed must give its old one. A field that holds one of several
classes gives the dictionary that lists them, each under its `name`.
"""

import io
import json
import math
import types
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Annotated, Any, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from pydantic import BaseModel

LEAST_HALVED = 100  # From this many rows, a symmetric matrix is kept as its lower triangle.
MOST_POOLED = 4096  # Smaller arrays of one type share a part, as each part has its overhead.


def pack(value: Any, *, shares: bool = True) -> tuple[str, list[bytes]]:
    """Return the JSON, and the Parquet parts that it refers to by number.

    An array that two fields hold is written once if it `shares`. Equal values may then differ here.
    """
    parts: list[bytes] = []
    pools: dict[str, tuple[int, list[Any], list[int]]] = {}  # The part, its arrays and their ends.

    written: dict[int, tuple[Any, Any]] = {}

    def once(item: Any) -> Any:
        if id(item) not in written:
            written[id(item)] = item, plain(item)
        return written[id(item)][1]

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray) and item.size <= MOST_POOLED:
            if item.dtype.str not in pools:
                pools[item.dtype.str] = len(parts), [], [0]
                parts.append(b"")
            number, arrays, ends = pools[item.dtype.str]
            arrays.append(item.ravel())
            ends.append(ends[-1] + item.size)
            return {"part": number, "start": ends[-2], "shape": item.shape}
        if isinstance(item, np.ndarray):
            halved = item.ndim == 2 and len(item) >= LEAST_HALVED and np.array_equal(item, item.T)
            values = item[np.tri(len(item), dtype=bool)] if halved else item.ravel()
            layout = "symmetric" if halved else "shape"
            return plain(pl.Series("values", values)) | {layout: item.shape}
        if isinstance(item, pl.DataFrame | pl.Series):
            parts.append(_parquet(item))
            return {"part": len(parts) - 1}
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json", exclude_unset=True)
        if not is_dataclass(item):
            return item.item()  # A NumPy scalar.
        kind = getattr(type(item), "name", None)
        stored = _stored(cast(Any, type(item)))
        members = {key: getattr(item, name) for key, (name, _) in stored.items()}
        return ({"kind": kind} if isinstance(kind, str) else {}) | members

    body = json.dumps(value, default=once if shares else plain)
    for number, arrays, _ in pools.values():
        parts[number] = _parquet(pl.Series("values", np.concatenate(arrays)))
    return body, parts


def unpack(kind: Any, body: str, parts: Sequence[bytes]) -> Any:
    """Rebuild a value. Only the classes that its type names are ever built."""

    @cache
    def pool(number: int) -> Any:
        return pl.read_parquet(io.BytesIO(parts[number])).to_series().to_numpy()

    def build(kind: Any, item: Any) -> Any:
        origin, arguments = get_origin(kind), get_args(kind)
        if not isinstance(item, dict | list):
            return item
        if origin is Annotated:
            listed = arguments[-1] if isinstance(arguments[-1], dict) else None
            if listed and isinstance(item, list):
                return tuple(build(listed[member["kind"]], member) for member in item)
            return build(listed[item["kind"]] if listed else arguments[0], item)  # type: ignore[call-overload]
        if origin in (Union, types.UnionType):
            return build(arguments[0], item)
        if isinstance(item, list):
            is_fixed = origin is tuple and ... not in arguments
            return origin(map(build, arguments if is_fixed else arguments[:1] * len(item), item))
        if origin is dict:
            return {key: build(arguments[1], inner) for key, inner in item.items()}
        if isinstance(kind, type) and is_dataclass(kind):
            known = ((key, *field) for key, field in _stored(kind).items() if key in item)
            return kind(**{name: build(hint, item[key]) for key, name, hint in known})
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_validate(item)
        if "start" in item:
            values = pool(item["part"])[item["start"] :][: math.prod(item["shape"])]
            return values.reshape(item["shape"]).copy()
        frame = pl.read_parquet(io.BytesIO(parts[item["part"]]))
        if "symmetric" in item:
            values = frame.to_series().to_numpy()
            lower = np.tri(item["symmetric"][0], dtype=np.bool_)
            matrix = np.empty(lower.shape, values.dtype)
            matrix[lower] = matrix.T[lower] = values
            return matrix
        if "shape" in item:
            return frame.to_series().to_numpy(writable=True).reshape(item["shape"])
        return frame.to_series() if kind is pl.Series else frame

    return build(kind, json.loads(body))


def _parquet(values: pl.DataFrame | pl.Series) -> bytes:
    buffer = io.BytesIO()
    pl.DataFrame(values).write_parquet(buffer, compression_level=1, statistics=False)
    return buffer.getvalue()


@cache
def _stored(kind: type) -> dict[str, tuple[str, Any]]:
    """Map each stored name to its field's name and type."""
    hints = get_type_hints(kind, include_extras=True)
    stored = {}
    for field in fields(kind):
        marks = getattr(hints[field.name], "__metadata__", ())
        key = next((mark for mark in marks if isinstance(mark, str)), field.name)
        stored[key] = field.name, hints[field.name]
    return stored

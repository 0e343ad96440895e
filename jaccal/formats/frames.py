"""Tables in memory: Polars and pandas frames, and NumPy arrays."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from jaccal.errors import InputError, InputTypeError, JaccalError
from jaccal.runtime.arrays import Ints
from jaccal.survey.spelling import as_text, from_text
from jaccal.survey.table import Cells, Column, Table, unique_names

Objects = Mapping[str, Mapping[str | None, Any]]
"""The original Python object behind each text, by column."""
Changes = Mapping[int, tuple[Ints, list[Any]]]  # By column: some rows, and their new values.


@contextmanager
def as_bad_input() -> Iterator[None]:
    """Give the errors with which libraries refuse a user's data the class of jaccal's own."""
    try:
        yield
    except JaccalError:
        raise
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except (ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(str(error)) from None


@as_bad_input()
def as_frame(data: Any) -> Any:
    """Return a frame as it is, and anything else as an array with rows and columns."""
    if scipy.sparse.issparse(data):
        raise InputTypeError(
            "Sparse input is not supported here: use `jaccal.estimate_jaccard` for sets."
        )
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    if not isinstance(data, pl.DataFrame) and not _is_pandas(data):
        array = np.asarray(data)
        # NumPy would turn the numbers and NaNs in a list of mixed rows into text.
        is_mixed = isinstance(data, list) and array.dtype.kind == "U"
        data = np.asarray(data, object) if is_mixed else array
        if data.ndim != 2:
            raise InputError(
                f"Expected a 2D table of respondents by questions, got shape {data.shape}. "
                "Reshape your data with `array.reshape(-1, 1)` if it has a single question."
            )
        if data.dtype.kind == "c":
            raise InputError("Complex data not supported.")
    for size, what in zip(data.shape, ("sample", "feature"), strict=True):
        if not size:
            raise InputError(
                f"Found 0 {what}(s) (shape={data.shape}) while a minimum of 1 is required."
            )
    return data


@as_bad_input()
def table_of(data: Any, names: list[str] | None = None) -> Table:
    """Read a frame or an array. An array's columns are named `x0`, `x1` and so on."""
    data = as_frame(data)
    own = [f"x{i}" for i in range(data.shape[1])] if isinstance(data, np.ndarray) else data.columns
    names = names or unique_names([str(name) for name in own])
    columns = data if isinstance(data, pl.DataFrame) else _columns(data, len(names))
    frame = pl.DataFrame([series.alias(str(place)) for place, series in enumerate(columns)])
    rows = np.arange(len(frame))
    table = Table("the table", frame, tuple(map(Column, names)), (tuple(names),), rows)
    if not _is_pandas(data) or list(data.index) == rows.tolist():
        return table
    return replace(table, row_labels=(pl.Series(list(map(str, data.index))),))


def _columns(data: Any, count: int) -> Iterator[pl.Series]:
    """Convert the columns of an array or a pandas frame. An ordered `Categorical` is an `Enum`."""
    for place in range(count):
        cells = _series(_values_of(data, place))
        if _is_pandas(data) and getattr(dtype := data.dtypes.iloc[place], "ordered", False):
            cells = cells.cast(pl.Enum([*dict.fromkeys(map(str, map(_text, dtype.categories)))]))
        yield cells


def _values_of(data: Any, place: int) -> Any:
    """Return one column as an array, with None or NaN for a blank."""
    if isinstance(data, np.ndarray):
        return data[:, place]
    if isinstance(data, pl.DataFrame):
        return np.fromiter(data.to_series(place), object)
    column = data.iloc[:, place]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    return np.where(column.isna(), None, column.astype(object))


def objects_by_text(data: Any, table: Table, names: Iterable[str]) -> Objects:
    """Keep each spelling's own object, so that a fill has the type that the donor's cell had."""
    pairs = ((n, table.text(n), _values_of(data, table.positions[n])) for n in names)
    return {name: dict(zip(texts, values, strict=True)) for name, texts, values in pairs}


def with_cells(data: Any, table: Table, cells: Iterable[Cells], known: Objects) -> Any:
    """Return a copy of a frame or an array with some cells set from text, in its own types."""
    if isinstance(data, pl.DataFrame):
        frame = table.with_cells(cells).frame
        return frame.rename(dict(zip(frame.columns, data.columns, strict=True)))
    changes = {}
    for name, rows, texts in cells:
        objects = known.get(name, {})
        if not objects.keys() >= {*texts}:  # A rule may give a value that no donor has.
            objects = {**_objects_like(data, table, name, texts), **objects}
        changes[table.positions[name]] = rows, [objects[text] for text in texts]
    return _pandas_with(data, changes) if _is_pandas(data) else _array_with(data, changes)


def like(data: Any, frame: pl.DataFrame, rows: Ints) -> Any:
    """Return a frame about some rows of `data`: if that is pandas, so is this, with its index."""
    if not _is_pandas(data):
        return frame
    return sys.modules["pandas"].DataFrame(frame.to_dict(as_series=False), data.index[rows])


def _objects_like(data: Any, table: Table, name: str, texts: pl.Series) -> dict[str | None, Any]:
    """Convert texts to the types of a column's other cells, as a saved model keeps no objects."""
    own = {t: v for t, v in objects_by_text(data, table, [name])[name].items() if t is not None}
    samples = list(own.values()) or _values_of(data, table.positions[name])[:1]
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in samples)
    parsed: dict[str | None, Any] = {text: text for text in texts}
    for dtype in (pl.Float64(), pl.Int64(), pl.Boolean()) if are_numbers else ():
        values = from_text(texts, dtype)
        spelt = zip(texts, values, as_text(values), strict=True)
        parsed |= {text: value for text, value, again in spelt if again == text}
    return parsed | own


def _array_with(data: Any, changes: Changes) -> Any:
    """Copy an array with new values, in a wider type if they need one."""
    dtype = data.dtype
    new = [value for _, values in changes.values() for value in values]
    if new and dtype.kind == "U":
        dtype = np.result_type(dtype, np.array(new, str).dtype)
    elif dtype.kind in "biuf" and any(isinstance(value, str) for value in new):
        dtype = np.dtype(object)
    array = data.astype(dtype)
    for place, (rows, values) in changes.items():
        array[rows, place] = values
    return array


def _pandas_with(data: Any, changes: Changes) -> Any:
    frame = data.copy()
    for place, (rows, values) in changes.items():
        column = frame.iloc[:, place].copy()
        if column.dtype == "category":
            known = column.cat.categories
            unseen = [value for value in dict.fromkeys(values) if value not in known]
            column = column.cat.add_categories(unseen) if unseen else column
        try:
            column.iloc[rows] = values
        except (TypeError, ValueError):  # Such as a batch whose text column is all NaN.
            column = column.astype(object)
            column.iloc[rows] = values
        frame.isetitem(place, column)
    return frame


def _is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _series(values: Any) -> pl.Series:
    if values.dtype.kind in "biuf":
        return pl.Series(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _text(value: Any) -> str | None:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

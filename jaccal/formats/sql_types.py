"""Carry columns from DuckDB to Polars and back, in their own types.

A type that Polars lacks, or would alter, travels as the text that DuckDB gives it.
"""

import re
from dataclasses import replace

import duckdb
import polars as pl
from duckdb.sqltypes import DuckDBPyType

from jaccal.errors import InputError, some
from jaccal.places.duckdb_files import Connection, quoted, stream
from jaccal.survey.table import Clock, Column, Table

# Polars gives back the KEPT types unchanged, and holds the RENAMED ones as another type.
KEPT = re.compile(
    r"boolean|u?(tiny|small|big)int|u?integer|float|double|decimal|varchar|blob|date|"
    r"timestamp(_ms|_ns| with time zone)?"
)
RENAMED = re.compile(r"hugeint|uuid|enum|time|timestamp_s")
NESTED = ("list", "array", "struct", "map")
CLOCKS: dict[str, Clock] = {"date": "date", "timestamp": "moment", "time": "time"}
# Polars has no infinite date, and no 24:00.
IN_RANGE = {
    "date": "{0} BETWEEN '0001-01-01' AND '9999-12-31'",
    "moment": "isfinite({0}) AND year({0}) BETWEEN 1 AND 9999",
    "time": "{0} < '24:00'",
}


def table_of(rows: duckdb.DuckDBPyRelation, source: str) -> Table:
    """Read a relation."""
    selected = []
    described: list[tuple[str, Clock]] = []
    for name, kind in zip(rows.columns, rows.types, strict=True):
        cell, clock = quoted(name), _clock(kind)
        fits = _is_made_of(kind, KEPT) or RENAMED.fullmatch(kind.id)
        if fits and not (clock and _any(rows, f"NOT ({IN_RANGE[clock].format(cell)})")):
            is_kept = _is_made_of(kind, KEPT) and "JSON" not in str(kind)
            selected.append(cell)
            described.append(("" if is_kept else str(kind), ""))
            continue
        text = f"{cell}::{_carrier(kind)}::VARCHAR"
        if _any(rows, f"{_restored(text, kind)} IS DISTINCT FROM {cell}"):
            raise InputError(
                f"In {source}, the column {name!r} has values of type {kind} that cannot be "
                "carried unchanged. Read a view that casts it, or leaves it out."
            )
        selected.append(f"{text} AS {cell}")
        described.append((str(kind), clock))
    table = Table.of(pl.DataFrame(rows.project(", ".join(selected))), source)
    columns = (
        replace(column, sql_type=kind, clock=clock)
        for column, (kind, clock) in zip(table.columns, described, strict=True)
    )
    return replace(table, columns=tuple(columns))


def select(connection: Connection, table: Table) -> tuple[str, list[str]]:
    """Return a query for a table's cells in their own types, and a note if any is renamed."""
    wanted, names, taken = table.named_frame().columns, [], set[str]()
    for name in wanted:
        names.append(name or "column")
        while names[-1].casefold() in taken:
            names[-1] += "_"
        taken.add(names[-1].casefold())
    cells, frame = [], table.frame.cast({pl.Null: pl.String})  # DuckDB has no type for nothing.
    for place, (column, name) in enumerate(zip(table.columns, names, strict=True)):
        cell = quoted(str(place))
        if kind := _type_of(connection, column):
            # Another wave's answer may be one that the type, such as an enum, cannot hold.
            connection.register("jaccal_cells", stream(frame[:, place : place + 1]))
            lost = f"{cell} IS NOT NULL AND {_restored(cell, kind)} IS NULL"
            if not _any(connection.sql("FROM jaccal_cells"), lost):
                cell = _restored(cell, kind)
        cells.append(f"{cell} AS {quoted(name)}")
    connection.register("jaccal_cells", stream(frame))
    renamed = [f"{a!r} to {b!r}" for a, b in zip(wanted, names, strict=True) if a != b]
    note = f"DuckDB ignores case in names, so these are renamed: {some(renamed)}."
    return f"SELECT {', '.join(cells)} FROM jaccal_cells", [note] if renamed else []


def _is_made_of(kind: DuckDBPyType, plain: re.Pattern[str]) -> bool:
    if kind.id not in NESTED:
        return bool(plain.fullmatch(kind.id))
    members = [member for _, member in kind.children if isinstance(member, DuckDBPyType)]
    return bool(members) and all(_is_made_of(m, plain) and not _clock(m) for m in members)


def _clock(kind: DuckDBPyType) -> Clock:
    name = "time" if kind.id == "interval" else kind.id
    return next((clock for start, clock in CLOCKS.items() if name.startswith(start)), "")


def _carrier(kind: DuckDBPyType) -> str:
    """Plain text would not say which of a union's members a value is."""
    return "JSON" if re.search(r"\b(UNION|VARIANT)\b", str(kind)) else "VARCHAR"


def _restored(cell: str, kind: DuckDBPyType) -> str:
    carried = f"{cell}::JSON" if _carrier(kind) == "JSON" else cell
    return f"TRY_CAST({carried} AS {kind})"


def _type_of(connection: Connection, column: Column) -> DuckDBPyType | None:
    """Parse a type, so that a file's metadata can put nothing else into a query."""
    try:
        return connection.sqltype(column.sql_type) if column.sql_type else None
    except duckdb.Error:
        return None  # One that the input's database defined for itself.


def _any(rows: duckdb.DuckDBPyRelation, condition: str) -> bool:
    return rows.aggregate(f"count(*) FILTER ({condition})").fetchall() != [(0,)]

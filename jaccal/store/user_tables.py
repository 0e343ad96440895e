"""Tables in the user's own DuckDB files, as an input or an output."""

from pathlib import Path

import polars as pl

from jaccal.errors import InputError, some, suggest
from jaccal.store.connection import Connection, connect, stream


def read(path: Path, name: str | None, wait: float) -> pl.DataFrame:
    """Read a table or a view. With no name, the file must have just one."""
    with connect(path, wait, write=False) as connection:
        known = _tables(connection)
        if name is None and len(known) != 1:
            raise InputError(
                f"{path} has {len(known)} tables ({some(known)}). Name one with --table."
            )
        if name is not None and name not in known:
            hint = suggest(name, known) or f" It has {some(known)}."
            raise InputError(f"{path} has no table {name!r}.{hint}")
        quoted = known[name] if name else next(iter(known.values()))
        return pl.DataFrame(connection.sql(f"FROM {quoted}"))


def write(path: Path, name: str, frame: pl.DataFrame, wait: float) -> list[str]:
    """Create or replace a table. Return a note on any column that had to be renamed."""
    taken, names = set[str](), []
    for wanted in frame.columns:
        names.append(wanted or "column")
        while names[-1].casefold() in taken:
            names[-1] += "_"
        taken.add(names[-1].casefold())
    columns = ", ".join(f"c{place} AS {_quoted(name)}" for place, name in enumerate(names))
    cells = pl.DataFrame([series.alias(f"c{place}") for place, series in enumerate(frame)])
    with connect(path, wait, write=True) as connection:
        target = _tables(connection).get(name, _quoted(name))
        connection.register("jaccal_cells", stream(cells))
        connection.execute(
            f"CREATE OR REPLACE TABLE {target} AS SELECT {columns} FROM jaccal_cells"
        )
    renamed = [f"{a!r} to {b!r}" for a, b in zip(frame.columns, names, strict=True) if a != b]
    return [f"DuckDB ignores case in names, so these are renamed: {some(renamed)}."] * bool(renamed)


def _tables(connection: Connection) -> dict[str, str]:
    """Map each table's name, with its schema unless that is `main`, to its quoted form."""
    rows = connection.sql(
        "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
    )
    return {
        name if schema == "main" else f"{schema}.{name}": f"{_quoted(schema)}.{_quoted(name)}"
        for schema, name in rows.fetchall()
    }


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

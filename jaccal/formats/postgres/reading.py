"""Copy a table, a view or a query out of PostgreSQL, as Parquet."""

from functools import partial

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError, some, suggest
from jaccal.formats import parquet
from jaccal.formats.postgres.session import Connected, transact
from jaccal.formats.snapshot import Snapshot
from jaccal.formats.table_names import Relation, TableName
from jaccal.places.addresses import Address
from jaccal.places.duckdb_files import quoted
from jaccal.survey.table import Clock, Column, unique_names

# These travel as they are. Any other type travels as its text, from which it is restored.
PLAIN = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "bytea"}
CLOCKS: dict[str, Clock] = {
    "date": "date",
    "timestamp": "moment",
    "time": "time",
    "interval": "time",
}


def take_snapshot(address: Address, options: FileOptions, wait: float) -> Snapshot:
    """Read all the rows in one transaction: by primary key, if a table has one."""
    return transact(Connected, address, wait, partial(_snapshot, options), write=False)


def _snapshot(options: FileOptions, session: Connected) -> Snapshot:
    rows, relation = source(session, options)
    # One row of nulls, which has the columns' names and types and costs no reading.
    no_rows = f"(SELECT * FROM {rows} AS t LIMIT 0)"
    nulls = f"(SELECT t.* FROM (SELECT) AS one LEFT JOIN {no_rows} AS t ON true)"
    listed = session.rows(f"SELECT json_object_keys(row_to_json(t.*)) FROM {nulls} AS t")
    names = [name for (name,) in listed]
    cells = [quoted(name) for name in names]
    kinds = [*session.columns(relation).values()] if relation else _kinds(session, nulls, cells)
    selected, columns = [], []
    for name, cell, kind in zip(unique_names(names), cells, kinds, strict=True):
        base = "" if kind.endswith("]") else kind.partition("(")[0]  # An array has no base type.
        clock: Clock = CLOCKS.get(base.partition(" ")[0], "")
        if kind in PLAIN or (clock in ("date", "moment") and _is_usual(session, rows, cell)):
            selected.append(cell)
            columns.append(Column(name, postgres_type=kind))
        else:
            selected.append(f"{cell}::text AS {cell}")
            is_number = base == "numeric"
            columns.append(Column(name, holds_numbers=is_number, clock=clock, postgres_type=kind))
    order = _primary_key(session, relation) if relation else ""
    stream = session.stream(f"SELECT {', '.join(selected)} FROM {rows} AS t {order}")
    return parquet.snapshot_of(session.address, stream, columns)


def source(session: Connected, options: FileOptions) -> tuple[str, Relation | None]:
    """Return what to select from, and the table or view if it is one."""
    if options.subquery:
        return options.subquery, None
    if not options.table:
        raise InputError(f"Say what to read from {session.address}, with --table or --query.")
    if relation := session.find(TableName.parse(options.table)):
        return relation.sql, relation
    listed = session.rows(
        "SELECT table_name::text FROM information_schema.tables "
        "WHERE table_schema = ANY (current_schemas(false)) ORDER BY 1"
    )
    known = [name for (name,) in listed]
    hint = suggest(options.table, known) or (f" It has {some(known)}." if known else "")
    raise InputError(f"{session.address} has no table {options.table!r}.{hint}")


def _kinds(session: Connected, nulls: str, cells: list[str]) -> list[str]:
    asked = ", ".join(f"pg_typeof(t.{cell})::text AS {cell}" for cell in cells)
    return list(session.rows(f"SELECT {asked} FROM {nulls} AS t")[0])


def _is_usual(session: Connected, rows: str, cell: str) -> bool:
    """Whether all of a column's dates are ones that Polars can hold, as `infinity` is not."""
    odd = f"{cell} NOT BETWEEN '0001-01-01' AND '9999-12-31'"
    return not session.rows(f"SELECT 1 FROM {rows} AS t WHERE {odd} LIMIT 1")


def _primary_key(session: Connected, relation: Relation) -> str:
    keys = session.rows(
        "SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid "
        f"AND attnum = ANY (indkey) WHERE indrelid = {relation.oid} AND indisprimary "
        "ORDER BY array_position(indkey::int2[], attnum)"
    )
    return f"ORDER BY {', '.join(quoted('t', name) for (name,) in keys)}" if keys else ""

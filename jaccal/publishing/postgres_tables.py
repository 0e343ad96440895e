"""PostgreSQL as a database to write tables into."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import ClassVar

import polars as pl

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import brief, some
from jaccal.formats.postgres import reading
from jaccal.formats.postgres.session import Connected, transact
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import Relation, TableName
from jaccal.places.addresses import Address
from jaccal.places.duckdb_files import quoted
from jaccal.publishing.session import Result, Session, Staged
from jaccal.survey.spelling import as_text
from jaccal.survey.table import Column, Table

MOST_COLUMNS, LONGEST_NAME = 1600, 63  # The latter in bytes.
SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
ROWS_AT_ONCE, FIRST_USER_OID = 200_000, 16384
# The types that Polars sends as they are. Any other goes as text, to be cast by the server.
SENT: dict[pl.DataType, str] = {
    pl.Boolean(): "boolean",
    pl.Int16(): "smallint",
    pl.Int32(): "integer",
    pl.Int64(): "bigint",
    pl.Float32(): "real",
    pl.Float64(): "double precision",
    pl.String(): "text",
    pl.Binary(): "bytea",
}


@dataclass(frozen=True)
class Postgres:
    """A database, and how long to wait for a lock in it."""

    address: Address
    wait: float
    most_columns: ClassVar[int | None] = MOST_COLUMNS
    longest_name: ClassVar[int | None] = LONGEST_NAME

    def transact(self, work: Callable[[Session], Result], *, write: bool = False) -> Result:
        """Do some work in one transaction."""
        return transact(_Writing, self.address, self.wait, work, write=write)


class _Writing(Connected):
    """The `Session` of PostgreSQL."""

    json_type, exact_number, overriding = "jsonb", "numeric", "OVERRIDING SYSTEM VALUE"

    def source(self, options: FileOptions) -> str:
        return reading.source(self, options)[0]

    def touched(self, rows: str) -> set[Hashable]:
        """Planning a query locks just the tables that it reads."""
        self.run("SAVEPOINT planning")
        self.run(f"EXPLAIN SELECT FROM {rows} AS t")
        locked = self.rows(
            "SELECT system_identifier, current_database()::text, relation::int8 "
            "FROM pg_control_system(), pg_locks WHERE pid = pg_backend_pid() "
            f"AND relation::int8 >= {FIRST_USER_OID}"
        )
        self.run("ROLLBACK TO planning")
        return set(locked)

    def referrers(self, relation: Relation) -> dict[int, str]:
        """Pass over a key that takes no action, and is checked only at the commit."""
        return dict(
            self.rows(
                "SELECT conrelid::int8, conrelid::regclass::text AS name FROM pg_constraint "
                f"WHERE contype = 'f' AND confrelid IN ({_family([relation])}) "
                f"AND conrelid NOT IN ({_family([relation])}) "
                "AND NOT (condeferred AND confdeltype = 'a')"
            )
        )

    def triggers(self, relation: Relation) -> list[tuple[str, str, str]]:
        return self.rows(
            "SELECT tgname::text, split_part(pg_get_triggerdef(t.oid), ' ON ', 1), prosrc "
            "FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal "
            f"AND tgenabled IN ('O', 'A') AND tgrelid IN ({_family([relation])}) UNION ALL "
            "SELECT rulename::text, split_part(pg_get_ruledef(oid), ' TO ', 1), "
            "pg_get_ruledef(oid) "
            f"FROM pg_rewrite WHERE ev_class = {relation.oid} AND ev_enabled IN ('O', 'A')"
        )

    def changed(self, own: Collection[Relation]) -> list[str]:
        """Go by the locks that writing takes and, where the server keeps them, by its counts."""
        self.run("SET CONSTRAINTS ALL IMMEDIATE")
        rows = " + ".join(
            f"pg_stat_get_xact_tuples_{done}(c.oid)" for done in ("inserted", "updated", "deleted")
        )
        tables = self.rows(
            "SELECT DISTINCT c.oid::regclass::text FROM pg_locks "
            "JOIN pg_class c ON c.oid = relation AND relkind IN ('r', 'm', 'f') "
            f"WHERE pid = pg_backend_pid() AND c.oid::int8 >= {FIRST_USER_OID} "
            "AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') "
            f"AND relpersistence != 't' AND c.oid NOT IN ({_family(own)}) "
            f"AND ({rows} > 0 OR mode = 'AccessExclusiveLock' OR relkind = 'f' "
            "OR NOT current_setting('track_counts')::boolean) ORDER BY 1"
        )
        return [name for (name,) in tables]

    def stage(self, name: str, rows: Rows, notes: list[str]) -> list[Staged]:
        def sent(frame: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame([c if c.dtype in SENT else as_text(c).alias(c.name) for c in frame])

        top = rows.top
        staged = [
            Staged(own, self._type_of(column, c.dtype), quoted(c.name), SENT.get(c.dtype, "text"))
            for own, column, c in zip(_names(top, notes), top.columns, top.frame, strict=True)
        ]
        declared = ", ".join(f"{column.cell} {column.held_as}" for column in staged)
        self.run(f"CREATE TEMP TABLE {name} ({declared}) ON COMMIT DROP")
        for frame in rows.frames():
            for part in frame.iter_slices(ROWS_AT_ONCE):
                self.copy(sent(part), name)
        return staged

    def claim(self, name: TableName, columns: dict[str, str], *, afresh: bool) -> Relation:
        """Keep a table that is there, with its types, grants, indexes and views."""
        # Two runs that publish one table take turns, even if it is not there yet.
        self.rows("SELECT 1 FROM pg_advisory_xact_lock(hashtext($1))", str(name).lower())
        if not self.find(name):
            exists = "SELECT 1 FROM pg_namespace WHERE nspname = $1"
            if name.schema and not self.rows(exists, name.schema):
                self.run(f"CREATE SCHEMA {quoted(name.schema)}")
            declared = ", ".join(f"{quoted(column)} {kind}" for column, kind in columns.items())
            self.run(f"CREATE TABLE {quoted(*name.parts)} ({declared})")
        relation = self.find(name)
        assert relation
        self.run(f"LOCK TABLE {relation.own_rows} IN EXCLUSIVE MODE")
        return relation

    def unsized(self, kind: str) -> str:
        return str(self.rows("SELECT format_type(to_regtype($1), -1)", kind)[0][0])

    def _type_of(self, column: Column, dtype: pl.DataType) -> str:
        """Keep the input's type if this database has it. The server's parser vouches for it."""
        kind = column.postgres_type
        is_safe = kind and not any(mark in kind for mark in ("--", "/*"))
        if is_safe and self.rows("SELECT 1 WHERE to_regtype($1) IS NOT NULL", kind):
            return kind
        if dtype in SENT:
            return SENT[dtype]
        if isinstance(dtype, pl.Datetime):
            return "timestamptz" if dtype.time_zone else "timestamp"
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision}, {dtype.scale})"
        if dtype.is_integer():
            return "numeric" if dtype in (pl.UInt64, pl.Int128) else "bigint"
        clocks = (pl.Date, "date"), (pl.Time, "time"), (pl.Duration, "interval")
        return next((name for clock, name in clocks if dtype == clock), "text")


def _family(relations: Collection[Relation]) -> str:
    """Select the oids of some tables and of their partitions."""
    return " UNION ".join(
        f"SELECT {own.oid}::oid UNION SELECT relid::oid FROM pg_partition_tree({own.oid}::oid)"
        for own in relations
    )


def _names(top: Table, notes: list[str]) -> list[str]:
    """Shorten long names in the middle, as a grid's questions differ at their ends."""
    wanted, names = replace(top, frame=top.frame.clear()).named_frame().columns, list[str]()
    for name in wanted:
        tags = chain([""], (f" ({number})" for number in count(2)))
        options = (_shortened(name or "column", tag) for tag in tags)
        names.append(next(own for own in options if own not in (*names, *SYSTEM_COLUMNS)))
    if renamed := [f"{a!r} to {b!r}" for a, b in zip(wanted, names, strict=True) if a != b]:
        notes.append(f"PostgreSQL cannot take these names, so they are changed: {some(renamed)}.")
    return names


def _shortened(name: str, tag: str) -> str:
    options = chain([name], (brief(name, size) for size in range(LONGEST_NAME, 2, -1)))
    return next(own + tag for own in options if len((own + tag).encode()) <= LONGEST_NAME)

"""A user's DuckDB file as a database to write tables into."""

import json
import re
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from jaccal.codebook.codebook import FileOptions
from jaccal.formats import database, sql_types
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import Relation, TableName
from jaccal.places import duckdb_files, faults
from jaccal.places.duckdb_files import Connection, quoted
from jaccal.publishing.session import Result, Session, Staged

# DuckDB 1.0's files cannot hold these.
NEWER_TYPES = re.compile(r"\b(VARIANT|TUPLE|STRUCT(?!\())\b")


@dataclass(frozen=True)
class DuckDBFile:
    """A file, and how long to wait for whoever holds it."""

    path: Path
    wait: float
    reader: str = duckdb_files.OLDEST_READER  # The oldest DuckDB that is to read a new file.
    most_columns: ClassVar[int | None] = None
    longest_name: ClassVar[int | None] = None

    @classmethod
    def new(cls, path: Path, rows: Rows) -> "DuckDBFile":
        """Take a file that is yet to be made, for some rows."""
        is_newer = any(NEWER_TYPES.search(column.sql_type) for column in rows.top.columns)
        return cls(path, 0, "latest" if is_newer else duckdb_files.OLDEST_READER)

    def transact(self, work: Callable[[Session], Result], *, write: bool = False) -> Result:
        """Do some work in one transaction."""
        with database.connected(
            self.path, self.wait, write=write, reader=self.reader
        ) as connection:
            connection.begin()
            result = work(_Writing(connection, self.path))
            connection.commit()
        return result


class _Writing:
    """The `Session` of DuckDB."""

    json_type, exact_number, overriding = "JSON", "DOUBLE", ""

    def __init__(self, connection: Connection, path: Path) -> None:
        self._connection, self._path = connection, path

    def run(self, sql: str) -> None:
        self._connection.execute(sql)

    def rows(self, sql: str, *texts: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, texts).fetchall()

    def find(self, name: TableName) -> Relation | None:
        found = self.rows(
            "SELECT database_name, schema_name, name, oid, is_table, comment FROM ("
            "SELECT *, table_name AS name, table_oid AS oid, true AS is_table FROM duckdb_tables() "
            "UNION ALL BY NAME "
            "SELECT *, view_name AS name, view_oid AS oid, false AS is_table FROM duckdb_views()) "
            "WHERE database_name = current_database() AND NOT internal "
            "AND lower(schema_name) = lower($1) AND lower(name) = lower($2)",
            *(name.schema or "main", name.table),
        )
        if not found:
            return None
        *parts, oid, is_table, comment = found[0]
        return Relation(oid, quoted(*parts), is_table, quoted(*parts), comment)

    def columns(self, relation: Relation) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE {relation.sql}")}

    def source(self, options: FileOptions) -> str:
        return database.source(self._connection, self._path, options)

    def touched(self, rows: str) -> set[Hashable]:
        """Read them off the plan. The optimiser might find that it can do without one."""
        self.run("PRAGMA disable_optimizer")
        ((_, plan),) = self.rows(f"EXPLAIN (FORMAT json) FROM {rows}")
        self.run("PRAGMA enable_optimizer")
        file = faults.real(self._path).stat()
        return {(file.st_dev, file.st_ino, name) for name in _scanned(json.loads(plan))}

    def referrers(self, relation: Relation) -> dict[int, str]:
        return dict(
            self.rows(
                "SELECT c.table_oid, c.table_name FROM duckdb_constraints() c "
                "JOIN duckdb_tables() t "
                "ON (t.schema_oid, lower(t.table_name)) = (c.schema_oid, lower(referenced_table)) "
                f"WHERE t.table_oid = {relation.oid}"
            )
        )

    def triggers(self, relation: Relation) -> list[tuple[str, str, str]]:
        return self.rows(
            "SELECT trigger_name, event_manipulation, g.sql FROM duckdb_triggers() g "
            f"JOIN duckdb_tables() USING (schema_oid, table_name) WHERE table_oid = {relation.oid}"
        )

    def changed(self, own: Collection[Relation]) -> list[str]:
        """List none: DuckDB's foreign keys change no rows, and triggers were checked beforehand."""
        return []

    def stage(self, name: str, rows: Rows, notes: list[str]) -> list[Staged]:
        query, remarks = sql_types.select(self._connection, rows.top)
        notes += remarks
        self.run(f"CREATE TEMP TABLE {name} AS {query}")
        return [
            Staged(own, kind, quoted(own), kind) for own, kind, *_ in self.rows(f"DESCRIBE {name}")
        ]

    def claim(self, name: TableName, columns: dict[str, str], *, afresh: bool) -> Relation:
        """Give a table that is replaced the new rows' types. The file is held already."""
        if not (relation := self.find(name)) or afresh:
            ((catalogue,),) = self.rows("SELECT current_database()")  # A schema may have its name.
            schema = quoted(catalogue, name.schema or "main")
            declared = ", ".join(f"{quoted(column)} {kind}" for column, kind in columns.items())
            self.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            table = relation.sql if relation else f"{schema}.{quoted(name.table)}"
            self.run(f"CREATE OR REPLACE TABLE {table} ({declared})")
            relation = self.find(name)
        assert relation
        return relation

    def unsized(self, kind: str) -> str:
        return kind

    def digest(self, relation: Relation) -> str:
        return database.snapshot_of(self._connection, self._path, relation.sql).digest


def _scanned(nodes: list[dict[str, Any]]) -> Iterator[str]:
    for node in nodes:
        yield from filter(None, [node["extra_info"].get("Table")])
        yield from _scanned(node["children"])

"""A connection to PostgreSQL, and its faults in a user's words."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from jaccal.errors import InputError, JaccalError, TransientError, brief
from jaccal.system.addresses import Address, scrubbed
from jaccal.system.duckdb_files import quoted

# Values are spelt alike, and rows come in the same order, whatever the server's own settings.
SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "client_encoding": "UTF8",
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",
    "client_min_messages": "error",
}
# Classes of SQLSTATE: the connection, a deadlock, resources, a lock, a shutdown, and the disk.
PASSING = ("08", "40", "53", "55P03", "57", "58")
# A refusal to connect has no SQLSTATE. These are libpq's own words, and the server's in English.
REFUSED = re.compile(
    r"authenticat|no password supplied|pg_hba\.conf|does not exist|permission denied|not permitted"
    r"|invalid |certificate|does not support SSL"
)
FIRST_USER_OID, CONNECT_SECONDS = 16384, 20


@dataclass(frozen=True)
class Relation:
    """A table or a view."""

    oid: int
    sql: str  # Its quoted name.
    is_table: bool


class Session:
    """One transaction at a time."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._cursor = connection, connection.cursor()

    def close(self) -> None:
        """Hang up, which undoes whatever is not committed."""
        self._cursor.close()
        self._connection.close()

    def run(self, sql: str) -> None:
        """Run a statement. It holds no text of a user's but quoted names."""
        self._cursor.adbc_statement.set_sql_query(sql)
        self._cursor.adbc_statement.execute_update()

    def rows(self, sql: str, *texts: str) -> list[tuple[Any, ...]]:
        """Run a small query, with texts for its $1, $2 and so on."""
        with self._connection.cursor() as cursor:
            if texts:
                cursor.adbc_statement.set_sql_query(sql)
                bound = pl.DataFrame([[text] for text in texts], orient="col")
                cursor.adbc_statement.bind_stream(bound.__arrow_c_stream__())
                return pl.DataFrame(cursor.adbc_statement.execute_query()[0]).rows()
            return pl.DataFrame(cursor.execute(sql).fetch_arrow()).rows()

    def stream(self, sql: str) -> pl.LazyFrame:
        """Run a large query, whose rows come as they are wanted."""
        return pl.scan_arrow_c_stream(self._cursor.execute(sql).fetch_arrow())

    def copy(self, frame: pl.DataFrame, temporary_table: str) -> None:
        """Add rows to a temporary table, which is made if need be."""
        self._cursor.adbc_ingest(
            temporary_table, frame.__arrow_c_stream__(), "create_append", temporary=True
        )

    def find(self, name: str) -> Relation | None:
        """Look up `table` or `schema.table`: as it is spelt, or else in lower case as SQL would."""
        for spelling in (name, name.lower()):
            for candidate in dict.fromkeys([quoted(spelling), quoted(*spelling.split(".", 1))]):
                found = self.rows(
                    "SELECT c.oid::int8, n.nspname::text, c.relname::text, relkind IN ('r', 'p') "
                    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                    "WHERE c.oid = to_regclass($1)",
                    candidate,
                )
                for oid, schema, table, is_table in found:
                    return Relation(oid, quoted(schema, table), is_table)
        return None

    def columns(self, relation: Relation) -> dict[str, str]:
        """Return each column's type as it was declared."""
        return dict(
            self.rows(
                "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
                f"WHERE attrelid = {relation.oid} AND attnum > 0 AND NOT attisdropped "
                "ORDER BY attnum"
            )
        )

    def touched(self, rows: str) -> set[tuple[Any, ...]]:
        """Identify all that a query reads, through views too: planning it locks just those."""
        self.run(f"EXPLAIN SELECT FROM {rows} AS t")
        return set(
            self.rows(
                "SELECT system_identifier, current_database()::text, relation::int8 "
                "FROM pg_control_system(), pg_locks WHERE pid = pg_backend_pid() "
                f"AND relation::int8 >= {FIRST_USER_OID}"
            )
        )

    def digest(self, relation: Relation) -> str:
        """Hash a table's columns and rows, in whatever order the rows lie.

        It lets the server read in parallel, so nothing that needs an order may follow it.
        """
        self.run("SET LOCAL max_parallel_workers_per_gather TO DEFAULT")
        (found,) = self.rows(
            "SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0))::text "
            f"FROM {relation.sql} AS t"
        )
        return hashlib.sha256(repr((self.columns(relation), found)).encode()).hexdigest()


@contextmanager
def transaction(address: Address, *, write: bool) -> Iterator[Session]:
    """Connect, and commit at the end. All that is read is one snapshot."""
    problem = f"Cannot {'write to' if write else 'read'} {address}"
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            f"{problem}, as its driver is missing. Install jaccal with its extra, as in "
            "`pip install '.[postgres]'`."
        ) from None
    connection = None
    try:
        connection = dbapi.connect(_with_timeout(address.revealed()), autocommit=True)
        session = Session(connection)
        session.run("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        for name, value in SETTINGS.items():
            session.run(f"SET LOCAL {name} = '{value}'")
        yield session
        session.run("COMMIT")
    except JaccalError:
        raise
    except (dbapi.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _explained(problem, error, is_connected=connection is not None) from None
    finally:
        if connection:
            with suppress(dbapi.Error, RuntimeError):
                session.close()


def _with_timeout(uri: str) -> str:
    is_set = "connect_timeout=" in uri or "PGCONNECT_TIMEOUT" in os.environ
    return uri if is_set else f"{uri}{'?&'['?' in uri]}connect_timeout={CONNECT_SECONDS}"


def _explained(problem: str, error: BaseException, *, is_connected: bool) -> JaccalError:
    state, said = getattr(error, "sqlstate", None) or "", scrubbed(str(error))
    said = re.split(r"Query was:|\nLINE \d|\nDETAIL|\nCONTEXT|SQLSTATE", said)[0]
    reason = brief(re.split(r"(?:ERROR|FATAL): +|\[libpq\] ", said)[-1], 300).rstrip(". ")
    if not is_connected and REFUSED.search(said):
        return InputError(
            f"{problem}: {reason}. Check the address, and the password there, in PGPASSWORD or in "
            "~/.pgpass."
        )
    if state.startswith(PASSING) or not (state or "ERROR: " in said):
        return TransientError(f"{problem}: {reason}.")
    return InputError(f"{problem}: {reason}.", quotes=True)

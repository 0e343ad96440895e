"""A connection to PostgreSQL, and its faults in a user's words."""

import hashlib
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

import polars as pl

from jaccal.errors import BusyError, InputError, JaccalError, TransientError, brief
from jaccal.formats.table_names import Relation, TableName
from jaccal.places.addresses import Address
from jaccal.places.duckdb_files import quoted
from jaccal.places.retries import retried
from jaccal.places.secrets import scrubbed
from jaccal.runtime import progress

Result = TypeVar("Result")
# Values are spelt alike, and rows come in the same order, whatever the server's own settings. The
# time zone and the order of day and month stay, as they decide what a user's query selects.
SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "client_encoding": "UTF8",
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",
    "client_min_messages": "error",
}
# Classes of SQLSTATE: the connection, a deadlock, resources, a shutdown, and the disk.
PASSING = ("08", "40", "53", "57", "58")
# A refusal to connect has no SQLSTATE. These are libpq's own words, and the server's in English.
REFUSED = re.compile(
    r"authenticat|no password supplied|pg_hba\.conf|does not exist|permission denied|not permitted"
    r"|invalid |certificate|does not support SSL"
)
LOCKED = "55P03"
CONNECT_SECONDS, QUIET_SECONDS, POLL_SECONDS, CANCEL_SECONDS = 20, 1.0, 0.1, 5
LONGEST_TIMEOUT = 2**31 - 1  # In milliseconds.


class _LockedError(TransientError):
    """Somebody held a lock for longer than the transaction would wait."""


class Connected:
    """A connection, for one transaction."""

    def __init__(self, connection: Any, address: Address) -> None:
        self._connection, self._cursor, self.address = connection, connection.cursor(), address

    def cancel(self) -> None:
        """Stop the statement that is under way. Another thread may call it."""
        self._connection.adbc_cancel()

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

    def find(self, name: TableName) -> Relation | None:
        """Look a name up: as it is spelt, or else in lower case as SQL would."""
        spellings = quoted(".".join(name.parts)), quoted(*name.parts)
        for candidate in dict.fromkeys([*spellings, *map(str.lower, spellings)]):
            found = self.rows(
                "SELECT c.oid::int8, n.nspname::text, c.relname::text, relkind::text, "
                "obj_description(c.oid, 'pg_class') "
                "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                "WHERE c.oid = to_regclass($1)",
                candidate,
            )
            for oid, schema, table, kind, comment in found:
                sql = quoted(schema, table)
                own_rows = f"ONLY {sql}" if kind == "r" else sql
                return Relation(oid, sql, kind in "rp", own_rows, comment)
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

    def digest(self, relation: Relation) -> str:
        """Hash a table's columns and rows, in whatever order the rows lie."""
        self.run("SAVEPOINT hashing")
        self.run("SET LOCAL TimeZone = 'UTC'")
        self.run("SET LOCAL max_parallel_workers_per_gather TO DEFAULT")
        (totals,) = self.rows(
            "SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0))::text "
            f"FROM {relation.sql} AS t"
        )
        self.run("ROLLBACK TO hashing")
        return hashlib.sha256(repr((self.columns(relation), totals)).encode()).hexdigest()


Kind = TypeVar("Kind", bound=Connected)


@retried
def transact(
    kind: type[Kind],
    address: Address,
    seconds: float,
    work: Callable[[Kind], Result],
    *,
    write: bool,
) -> Result:
    """Do some work in one transaction, waiting for so many seconds for any lock.

    All that is read is one snapshot.
    """
    with suppress(_LockedError):
        return _Transaction(address, min(seconds, QUIET_SECONDS), write).run(kind, work)
    if seconds > QUIET_SECONDS:
        progress.say(f"Waiting up to {seconds:g} s for a lock that somebody holds in {address}.")
        with suppress(_LockedError):
            return _Transaction(address, seconds - QUIET_SECONDS, write).run(kind, work)
    raise BusyError(
        f"Somebody holds a lock in {address}, and {seconds:g} s of waiting did not free it. End "
        "that transaction (the view pg_locks shows it), or raise --wait, and run again."
    )


class _Transaction:
    """A transaction on its own thread, since Ctrl-C cannot reach a thread inside the driver."""

    def __init__(self, address: Address, lock_seconds: float, write: bool) -> None:
        self._address, self._write = address, write
        milliseconds = max(int(min(1000 * lock_seconds, LONGEST_TIMEOUT)), 1)  # 0 means no limit.
        self._settings = SETTINGS | {"lock_timeout": str(milliseconds)}
        if write:
            self._settings["DateStyle"] = "ISO, YMD"  # So that 01/02/2026 is not guessed at.
        self._session: Connected | None = None
        self._is_cancelled = False

    def run(self, kind: type[Kind], work: Callable[[Kind], Result]) -> Result:
        outcome = Future[Result]()

        def attempt() -> None:
            try:
                outcome.set_result(self._attempt(kind, work))
            except BaseException as error:  # noqa: BLE001 - the caller's thread raises it
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        try:
            while not wait([outcome], POLL_SECONDS).done:
                pass
        except BaseException:
            self._is_cancelled = True
            for _ in range(CANCEL_SECONDS):
                if self._session and not outcome.done():
                    with suppress(Exception):  # It may just have hung up.
                        self._session.cancel()
                    wait([outcome], 1)
            raise
        return outcome.result()

    def _attempt(self, kind: type[Kind], work: Callable[[Kind], Result]) -> Result:
        problem = f"Cannot {'write to' if self._write else 'read'} {self._address}"
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise InputError(
                f"{problem}, as its driver is missing. Install jaccal with its extra, as in "
                "`pip install '.[postgres]'`."
            ) from None
        try:
            connection = dbapi.connect(_with_timeout(self._address.revealed()), autocommit=True)
            session = self._session = kind(connection, self._address)
            mode = "" if self._write else " ISOLATION LEVEL REPEATABLE READ READ ONLY"
            session.run(f"BEGIN{mode}")
            for name, value in self._settings.items():
                session.run(f"SET LOCAL {name} = '{value}'")
            result = work(session)
            session.run("ROLLBACK" if self._is_cancelled else "COMMIT")
        except (dbapi.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise _explained(problem, error, is_connected=self._session is not None) from None
        finally:
            if self._session:
                with suppress(dbapi.Error, RuntimeError):
                    self._session.close()
        return result


def _with_timeout(uri: str) -> str:
    is_set = "connect_timeout=" in uri or "PGCONNECT_TIMEOUT" in os.environ
    return uri if is_set else f"{uri}{'&' if '?' in uri else '?'}connect_timeout={CONNECT_SECONDS}"


def _explained(problem: str, error: BaseException, *, is_connected: bool) -> JaccalError:
    state, said = getattr(error, "sqlstate", None) or "", scrubbed(str(error))
    said = re.split(r"Query was:|\nLINE \d|\nDETAIL|\nCONTEXT|SQLSTATE", said)[0]
    reason = brief(re.split(r"(?:ERROR|FATAL): +|\[libpq\] ", said)[-1], 300).rstrip(". ")
    if not is_connected and REFUSED.search(said):
        return InputError(
            f"{problem}: {reason}. Check the address, and the password there, in PGPASSWORD or in "
            "~/.pgpass."
        )
    if state == LOCKED:
        return _LockedError(problem)
    if state.startswith(PASSING) or not (state or "ERROR: " in said):
        return TransientError(f"{problem}: {reason}.")
    return InputError(f"{problem}: {reason}.", quotes=True)

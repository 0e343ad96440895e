"""Free a store's disk space."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from jaccal.errors import BusyError
from jaccal.places import faults
from jaccal.places.duckdb_files import detach, literal
from jaccal.places.privacy import copy_access
from jaccal.store import runs
from jaccal.store.connection import Connection
from jaccal.store.store import Store

# Nothing reads these once a run has ended. They only make a rerun quicker.
HEAVY_STAGES = ["ingest", "estimate", "evaluate"]


@dataclass(frozen=True)
class Pruned:
    """What a prune did."""

    artefacts: int
    runs: int
    bytes_before: int
    bytes_after: int


def prune(store: Store, older_than_days: float = 0, *, forget: bool = False) -> Pruned:
    """Drop the heavy artefacts of old runs, and all that old unfinished runs left.

    With `forget`, drop the old runs themselves, and all that no newer run uses. DuckDB never gives
    space back, so what stays is copied to a new file, which replaces the old one under its lock.
    """
    before, cutoff = _size(store.path), runs.now() - timedelta(days=older_than_days)
    with faults.explaining("write", store.path), store.holding() as connection:
        dropped = rewrite(store, connection, cutoff, forget=forget)
    return Pruned(dropped["artefacts"], dropped["runs"], before, _size(store.path))


def expire(store: Store, job: str, days: float, spared: str | None) -> None:
    """Drop all the answers that a job's old runs hold, but for one run that serves as donors.

    Their records stay, with the hashes by which the job knows that it has cleaned their inputs.
    """
    with faults.explaining("write", store.path), store.holding() as connection:
        runs.mark_dead(store, connection)
        rows = connection.execute(
            "SELECT run FROM runs WHERE job = ? AND started < ? AND state != 'running' "
            "AND run::VARCHAR IS DISTINCT FROM ? "
            "AND (run IN (SELECT run FROM stages) OR error NOTNULL)",
            [job, runs.now() - timedelta(days=days), spared],
        )
        if old := [run for (run,) in rows.fetchall()]:
            rewrite(store, connection, datetime.min, expired=old)


def rewrite(
    store: Store,
    connection: Connection,
    cutoff: datetime,
    *,
    forget: bool = False,
    expired: Sequence[int] = (),
) -> dict[str, int]:
    """Replace the store by a copy of what is to stay. Count the rows left behind in each table."""
    runs.mark_dead(store, connection)
    connection.execute("CHECKPOINT")
    for leftover in store.path.parent.glob(f".{glob.escape(store.path.name)}.*.new*"):
        leftover.unlink(missing_ok=True)
    with store.blank_twin() as twin:
        copy_access(store.path, twin)
        connection.execute(f"ATTACH {literal(twin)} AS twin")
        _choose(connection, cutoff, forget, expired)
        dropped = _copy(connection)
        connection.execute(
            "INSERT INTO twin.runs SELECT * REPLACE (NULL AS error, CASE WHEN summary NOTNULL THEN "
            "json_object('expired', true, 'rows', summary->'rows', 'digests', summary->'digests') "
            "END AS summary) FROM runs WHERE list_contains(?::INTEGER[], run)",
            [list(expired)],
        )
        connection.execute("CHECKPOINT twin")
        connection.execute("DETACH twin")
        _swap(connection, twin, store.path)
    return dropped


def _swap(connection: Connection, twin: Path, path: Path) -> None:
    """Replace the store under its lock or, as Windows insists, just after letting go of it."""
    try:
        twin.replace(path)
    except PermissionError:
        written = path.stat().st_mtime_ns
        detach(connection)
        if path.stat().st_mtime_ns != written or Path(f"{path}.wal").exists():
            raise BusyError(f"{path} changed while it was pruned. Try again.") from None
        twin.replace(path)


def _choose(connection: Connection, cutoff: datetime, forget: bool, expired: Sequence[int]) -> None:
    """List what is to stay, in the temporary tables `kept_runs` and `kept_keys`."""
    connection.execute(
        """
        CREATE TEMP TABLE kept_runs AS
        SELECT *, started >= $cutoff OR state = 'running' AS is_recent FROM runs
        WHERE (is_recent OR NOT $forget) AND NOT list_contains($expired::INTEGER[], run)
        """,
        {"cutoff": cutoff, "forget": forget, "expired": list(expired)},
    )
    connection.execute(
        """
        CREATE TEMP TABLE kept_keys AS
        SELECT DISTINCT key
        FROM (SELECT run, stage, key FROM stages UNION ALL FROM model_parts)
        JOIN kept_runs USING (run)
        WHERE is_recent OR (summary IS NOT NULL AND NOT list_contains(?, split_part(stage, ' ', 1)))
        """,
        [HEAVY_STAGES],
    )


def _copy(connection: Connection) -> dict[str, int]:
    """Copy the rows to keep, and count those left behind in each table."""
    tables = connection.execute(
        "SELECT table_name, list(column_name) FROM duckdb_columns() JOIN duckdb_tables() USING "
        "(database_name, table_name) WHERE database_name = 'twin' GROUP BY ALL"
    ).fetchall()
    connection.execute("UPDATE twin.last_run SET number = (FROM last_run)")
    for table in ("passes", "quarantined", "forgotten", "copies"):
        connection.execute(f"INSERT INTO twin.{table} FROM {table}")
    dropped = {}
    for table, columns in tables:
        if by := next((column for column in ("run", "key") if column in columns), None):
            kept = f"{by} IN (SELECT {by} FROM kept_{by}s)"
            connection.execute(f"INSERT INTO twin.{table} FROM {table} WHERE {kept}")
            left = connection.sql(f"SELECT count(*) FROM {table} WHERE NOT {kept}")
            dropped[table] = left.fetchall()[0][0]
    return dropped


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, Path(f"{path}.wal")) if file.exists())

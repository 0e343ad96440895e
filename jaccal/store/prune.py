"""Free a store's disk space."""

import glob
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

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
    before = _size(store.path)
    with store.writing() as connection:
        runs.mark_dead(store, connection)
        connection.commit()
        connection.execute("CHECKPOINT")
        for leftover in store.path.parent.glob(f".{glob.escape(store.path.name)}.*.new*"):
            leftover.unlink(missing_ok=True)
        cutoff = runs.now() - timedelta(days=older_than_days)
        with store.blank_twin() as twin:
            # ATTACH takes no parameter, and so the path goes in as an escaped literal.
            connection.execute("ATTACH '{}' AS twin".format(str(twin).replace("'", "''")))
            _choose(connection, cutoff, forget)
            dropped = _copy(connection)
            connection.execute("CHECKPOINT twin")
            connection.execute("DETACH twin")
            twin.chmod(store.path.stat().st_mode)
            twin.replace(store.path)
        connection.begin()
    return Pruned(dropped["artefacts"], dropped["runs"], before, _size(store.path))


def _choose(connection: Connection, cutoff: object, forget: bool) -> None:
    connection.execute(
        """
        CREATE TEMP TABLE kept_runs AS
        SELECT *, started >= $cutoff OR state = 'running' AS is_recent FROM runs
        WHERE is_recent OR NOT $forget
        """,
        {"cutoff": cutoff, "forget": forget},
    )
    connection.execute(
        """
        CREATE TEMP TABLE kept_keys AS
        SELECT DISTINCT key FROM stages JOIN kept_runs USING (run)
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
    dropped = {}
    for table, columns in tables:
        if by := next((column for column in ("run", "key") if column in columns), None):
            kept = f"{by} IN (SELECT {by} FROM kept_{by}s)"
            connection.execute(f"INSERT INTO twin.{table} FROM {table} WHERE {kept}")
            dropped[table] = connection.sql(
                f"SELECT count(*) FROM {table} WHERE NOT {kept}"
            ).fetchall()[0][0]
    return dropped


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, Path(f"{path}.wal")) if file.exists())

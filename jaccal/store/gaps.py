"""A wave's fills in the store: rows of the table `gaps`, added a block at a time."""

from collections.abc import Mapping

import polars as pl

from jaccal.imputation.fill import BlockId
from jaccal.imputation.fills import COMPUTED, EVIDENCE, NUMBER_EVIDENCE, OUTCOME, Fills
from jaccal.places.duckdb_files import stream
from jaccal.runtime.arrays import Ints
from jaccal.store import artefacts
from jaccal.store.connection import Connection, insert
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


def save(store: Store, key: str, blocks: Mapping[BlockId, pl.DataFrame]) -> None:
    """Store blocks in one transaction, but none that another run has stored meanwhile."""
    empty = OUTCOME.to_frame().with_columns(
        **dict.fromkeys(EVIDENCE, pl.lit(None, pl.List(pl.Int16))),
        **dict.fromkeys(NUMBER_EVIDENCE, pl.lit(None, pl.Float64)),
        **dict.fromkeys(COMPUTED, pl.lit(None, pl.String)),
    )
    with store.writing() as connection:
        new = [rows for place, rows in blocks.items() if _claim(connection, key, place)]
        rows = pl.concat([empty, *new], how="diagonal_relaxed")
        insert(connection, "gaps", rows.with_columns(key=pl.lit(key)))


def finished_blocks(store: Store, key: str) -> set[BlockId]:
    """Return the blocks that are stored."""
    rows = store.query("FROM finished_blocks WHERE key = ?", key)
    return {(row["imputation"], row["block"]) for row in rows}


def load(
    store: Store, key: str, wave: Survey, *, explained: bool = False, rows: Ints | None = None
) -> Fills:
    """Load a finished stage's fills, or some rows'. A label's probabilities always come too."""
    lists = EVIDENCE if explained else EVIDENCE[: wave.label is not None]
    columns = [*OUTCOME, *(f"if({name}[1] IS NULL, NULL, {name}) AS {name}" for name in lists)]
    if explained:
        columns += NUMBER_EVIDENCE
    with store.reading() as connection:
        fills: Fills = artefacts.load(store, key, Fills)
        computed = "SELECT 1 FROM gaps WHERE key = ? AND coalesce(value, rule) NOTNULL LIMIT 1"
        if connection.execute(computed, [key]).fetchall():
            columns += COMPUTED
        sql = f"SELECT {', '.join(columns)} FROM gaps WHERE key = ?"
        if rows is not None:
            connection.register("wanted", stream(pl.DataFrame({"respondent": rows})))
            sql += " AND respondent IN (FROM wanted)"
        gaps = pl.DataFrame(connection.sql(sql, params=[key]))
        connection.unregister("wanted")
    return fills.with_gaps(wave, [gaps])


def _claim(connection: Connection, key: str, place: BlockId) -> bool:
    added = connection.execute(
        "INSERT INTO finished_blocks SELECT $1, $2, $3 WHERE NOT EXISTS "
        "(FROM finished_blocks WHERE key = $1 AND imputation = $2 AND block = $3)",
        [key, *place],
    )
    return added.fetchall() == [(1,)]

"""What became of each gap, stored block by block."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from jaccal.arrays import Floats, Ints
from jaccal.donors.fills import Evidence, Fills
from jaccal.store.connection import Connection, insert
from jaccal.store.store import Store
from jaccal.system.duckdb_files import stream

EVIDENCE = ("chances", "parts", "neighbours", "overlap", "initial", "similarity")
CARRIED_OVER = -1  # The block that holds fills published by an earlier run.


def save(
    store: Store, key: str, blocks: Mapping[tuple[int, int], tuple[Fills, list[Evidence]]]
) -> None:
    """Store blocks, given by imputation and number, in one transaction."""
    frames = {block: _rows(block[0], *found) for block, found in blocks.items()}
    with store.writing() as connection:
        new = [rows for block, rows in frames.items() if _claim(connection, key, *block)]
        if new:
            insert(
                connection,
                "gaps",
                pl.concat(new, how="diagonal_relaxed").with_columns(key=pl.lit(key)),
            )


def carry_over(store: Store, key: str, earlier: str, now: Ints, before: Ints) -> None:
    """Copy the fills of rows `before` of an earlier run to the rows `now` of this one."""
    with store.writing() as connection:
        if _claim(connection, key, 0, CARRIED_OVER):
            connection.register("pairs", stream(pl.DataFrame({"now": now, "respondent": before})))
            connection.execute(
                "INSERT INTO gaps SELECT gaps.* REPLACE (? AS key, now AS respondent) "
                "FROM gaps JOIN pairs ON pairs.respondent = gaps.respondent WHERE key = ?",
                [key, earlier],
            )


def finished_blocks(store: Store, key: str) -> dict[int, frozenset[int]]:
    """Return the blocks that are stored, by imputation."""
    sql = (
        "SELECT imputation, list(block) AS blocks FROM finished_blocks "
        "WHERE key = ? AND block >= 0 GROUP BY imputation"
    )
    return {row["imputation"]: frozenset(row["blocks"]) for row in store.query(sql, key)}


def fills(store: Store, key: str, imputation: int) -> Fills:
    """Load one imputation's fills."""
    with store.reading() as connection:
        found = connection.execute(
            "SELECT respondent, question::SMALLINT, status, donor, coalesce(probability, 'nan') "
            "FROM gaps WHERE key = ? AND imputation = ?",
            [key, imputation],
        ).fetchnumpy()
    return Fills(*map(np.asarray, found.values()))


def chances(store: Store, key: str, question: int) -> dict[int, tuple[Ints, Floats]]:
    """Load each level's probability for the gaps of one question; nothing if none was filled."""
    with store.reading() as connection:
        found = connection.execute(
            "SELECT respondent, chances FROM gaps "
            "WHERE key = ? AND question = ? AND chances[1] IS NOT NULL",
            [key, question],
        ).fetchnumpy()
    rows = np.asarray(found["respondent"])
    return {question: (rows, np.stack(list(found["chances"])))} if len(rows) else {}


def _claim(connection: Connection, key: str, imputation: int, block: int) -> bool:
    """Mark a block as finished, unless another run that shares the store has done so."""
    added = connection.execute(
        "INSERT INTO finished_blocks SELECT $1, $2, $3 WHERE NOT EXISTS "
        "(FROM finished_blocks WHERE key = $1 AND imputation = $2 AND block = $3)",
        [key, imputation, block],
    )
    return added.fetchall() == [(1,)]


def _rows(imputation: int, found: Fills, evidence: list[Evidence]) -> pl.DataFrame:
    rows = pl.DataFrame(
        {
            "respondent": found.rows,
            "question": found.questions.astype(np.int32),
            "status": found.statuses,
            "donor": found.donors,
            "probability": pl.Series(found.probabilities, nan_to_null=True),
        }
    ).with_columns(imputation=imputation)
    if not evidence:
        return rows.with_columns(pl.lit(None, pl.List(pl.Int16)).alias(name) for name in EVIDENCE)
    reasons = pl.DataFrame(
        {
            "respondent": np.concatenate([e.rows for e in evidence]).astype(np.int32),
            "question": np.concatenate(
                [np.full(len(e.rows), e.question, np.int32) for e in evidence]
            ),
            "chances": _lists([e.chances.astype(np.float32) for e in evidence]),
            "parts": _lists([_thousandths(e.parts) for e in evidence]),
            "neighbours": _lists([e.neighbours for e in evidence]),
            "overlap": _lists([e.overlap.astype(np.int16) for e in evidence]),
            "initial": _lists([_thousandths(e.initial) for e in evidence]),
            "similarity": _lists([_thousandths(e.similarity) for e in evidence]),
        }
    )
    return rows.join(reasons, on=["respondent", "question"], how="left", maintain_order="left")


def _thousandths(values: Floats) -> Ints:
    return np.round(1000 * values.reshape(len(values), -1)).astype(np.int16)


def _lists(arrays: Sequence[Floats | Ints]) -> pl.Series:
    """Stack matrices of any widths as one column of lists."""
    if not arrays[0].shape[1]:
        return pl.repeat(None, sum(map(len, arrays)), dtype=pl.List(pl.Int16), eager=True)
    return pl.concat([pl.Series(array).arr.to_list() for array in arrays])

"""A stage's result, under a key made from all that determines it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from jaccal.errors import InputError
from jaccal.imputation import documents
from jaccal.runtime.arrays import chunks
from jaccal.store.connection import Connection, insert
from jaccal.store.store import Store

PIECE_BYTES = 2**23  # DuckDB holds several copies of a value while it writes it.


def key_of(*inputs: Any) -> str:
    """Hash a stage's name, its algorithm's version, its settings and its inputs' keys or values."""
    body, parts = documents.pack(inputs, shares=False)
    digest = hashlib.sha256(json.dumps(json.loads(body), sort_keys=True).encode())
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]


def save(
    store: Store,
    key: str,
    stage: str,
    value: Any,
    tables: Mapping[str, pl.DataFrame],
    then: Callable[[], object] = lambda: None,
) -> None:
    """Store a value, and any rows for the queryable tables, in one transaction.

    It is packed before the store is held, and `then` is called before that is let go.
    """
    packed = documents.pack(value)
    with store.holding():
        with store.writing() as connection:
            # Another run may have stored the same meanwhile.
            if not connection.execute("SELECT 1 FROM artefacts WHERE key = ?", [key]).fetchall():
                put(connection, key, stage, packed, tables)
        then()


def put(
    connection: Connection,
    key: str,
    stage: str,
    packed: tuple[str, list[bytes]],
    tables: Mapping[str, pl.DataFrame],
) -> None:
    """Store what `documents.pack` gave, and the rows, within the caller's transaction."""
    body, parts = packed
    pieces = [
        (key, number, piece.start // PIECE_BYTES, part[piece])
        for number, part in enumerate(parts)
        for piece in chunks(len(part), PIECE_BYTES)
    ]
    frame = pl.DataFrame(pieces, ["key", "part", "piece", "parquet"], orient="row")
    insert(connection, "artefact_parts", frame)
    for table, rows in tables.items():
        insert(connection, table, rows.with_columns(key=pl.lit(key)))
    connection.execute("INSERT INTO artefacts VALUES (?, ?, ?)", [key, stage, body])


def load(store: Store, key: str, kind: Any) -> Any:
    """Load a value of the given type."""
    with store.reading() as connection:
        bodies = connection.execute("SELECT body FROM artefacts WHERE key = ?", [key]).fetchall()
        pieces = connection.execute(
            "SELECT part, piece, parquet FROM artefact_parts WHERE key = ?", [key]
        ).fetchall()
    if not bodies:
        raise InputError(f"{store.path} has no artefact {key}. It may have been pruned: run again.")
    parts: dict[int, list[bytes]] = {}
    for number, _, piece in sorted(pieces):
        parts.setdefault(number, []).append(piece)
    return documents.unpack(kind, bodies[0][0], [b"".join(part) for part in parts.values()])

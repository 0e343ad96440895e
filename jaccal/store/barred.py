"""Keyed hashes of the ids that were forgotten, by which later runs leave those people out."""

import hashlib
import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.runtime.arrays import Bools
from jaccal.store.connection import Connection
from jaccal.store.store import Store
from jaccal.survey.spelling import key_of


@dataclass(frozen=True)
class Barred:
    """Each id is barred from tables like those that had it: another survey may use it too."""

    secret: str
    entries: tuple[tuple[str, tuple[str, ...]], ...]  # An id's hash, and its table's columns.

    @classmethod
    def of(cls, store: Store) -> "Barred | None":
        """Read those of a store, if it has any."""
        rows = store.query("FROM forgotten ORDER BY ALL")
        entries = tuple((row["digest"], tuple(row["columns"])) for row in rows)
        return cls(rows[0]["secret"], entries) if rows else None

    def among(self, ids: pl.Series, columns: Collection[str]) -> Bools:
        """Return which of a table's ids are barred."""
        names = {*map(key_of, columns)}
        digests = {
            digest
            for digest, theirs in self.entries
            if 2 * len(names.intersection(map(key_of, theirs))) > min(len(names), len(theirs))
            or not theirs
        }
        if not digests:
            return np.zeros(len(ids), bool)
        return np.array([bool(id_) and _digest(self.secret, id_) in digests for id_ in ids], bool)


def add(connection: Connection, id_: str, layouts: Collection[tuple[str, ...]]) -> None:
    """Bar an id from tables with some columns, or from all if it was found in none."""
    secret = _secret(connection)
    digest = _digest(secret, id_)
    if layouts or not connection.execute("FROM forgotten WHERE digest = ?", [digest]).fetchall():
        for columns in layouts or [()]:
            row = secret, digest, columns or (None,)  # As `insert` stores an empty list.
            connection.execute(
                "INSERT INTO forgotten SELECT ?, ?, ?::VARCHAR[] EXCEPT FROM forgotten", row
            )


def remove(connection: Connection, id_: str) -> bool:
    """Let an id in again. Return whether it was barred."""
    digest = _digest(_secret(connection), id_)
    deleted = connection.execute("DELETE FROM forgotten WHERE digest = ?", [digest])
    return deleted.fetchall() != [(0,)]


def _secret(connection: Connection) -> str:
    rows = connection.execute("SELECT secret FROM forgotten LIMIT 1").fetchall()
    return str(rows[0][0]) if rows else secrets.token_hex(32)


def _digest(secret: str, id_: str) -> str:
    return hmac.digest(secret.encode(), id_.encode(), hashlib.sha256).hex()

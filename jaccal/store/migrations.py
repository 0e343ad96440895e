"""The store's format version, and the steps from each to the next.

To change a table or a stored name, append a step here, and add a store of the new format to
`tests/releases`. Every older one must still open.
"""

from collections.abc import Callable
from functools import partial
from importlib.resources import files

import duckdb

from jaccal.store import from_format_1
from jaccal.store.connection import Connection


def _run_script(connection: Connection, name: str) -> None:
    connection.execute(files("jaccal.store").joinpath(name).read_text("utf-8"))


def _to_format_2(connection: Connection) -> None:
    _run_script(connection, "format_2.sql")
    from_format_1.rename_artefacts(connection)


STEPS: list[Callable[[Connection], object]] = [
    _to_format_2,
    partial(_run_script, name="format_3.sql"),
]
"""`STEPS[0]` takes format 1 to format 2, and so on."""


def current_version() -> int:
    """Return the format that this release writes."""
    return 1 + len(STEPS)


def stored_version(connection: Connection) -> int | None:
    """Return a file's format, or None if it is not a store."""
    try:
        ((version,),) = connection.execute("SELECT max(version) FROM jaccal_format").fetchall()
    except duckdb.CatalogException:
        return None
    return None if version is None else int(version)


def create(connection: Connection) -> None:
    """Lay out an empty file as a store of the current format."""
    connection.begin()
    _run_script(connection, "schema.sql")
    upgrade(connection)
    connection.commit()


def upgrade(connection: Connection) -> None:
    """Take every step that a store still lacks, within the caller's transaction."""
    for step in STEPS[(stored_version(connection) or 1) - 1 :]:
        step(connection)
        connection.execute("UPDATE jaccal_format SET version = version + 1")

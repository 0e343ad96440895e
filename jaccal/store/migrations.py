"""The store's format version, and the steps from each to the next.

To change a table, or the fields of a dataclass that artefacts hold, append a step here and add a
store of the new format to `tests/store/fixtures`. Every older fixture must still open.
"""

from collections.abc import Callable
from importlib.resources import files

from jaccal.store.connection import Connection


def _script(name: str) -> Callable[[Connection], object]:
    return lambda connection: connection.execute(
        files("jaccal.store").joinpath(name).read_text("utf-8")
    )


STEPS: list[Callable[[Connection], object]] = [_script("format_2.sql")]
"""`STEPS[0]` takes format 1 to format 2, and so on."""


def current_version() -> int:
    """Return the format that this release writes."""
    return 1 + len(STEPS)


def stored_version(connection: Connection) -> int | None:
    """Return a file's format, or None if it is not a store."""
    marked = "SELECT count(*) FROM information_schema.tables WHERE table_name = 'jaccal_format'"
    if connection.execute(marked).fetchall() != [(1,)]:
        return None
    ((version,),) = connection.execute("SELECT max(version) FROM jaccal_format").fetchall()
    return None if version is None else int(version)


def create(connection: Connection) -> None:
    """Lay out an empty file as a store of the current format."""
    connection.begin()
    _script("schema.sql")(connection)
    upgrade(connection)
    connection.commit()


def upgrade(connection: Connection) -> None:
    """Take every step that a store still lacks, within the caller's transaction."""
    for step in STEPS[(stored_version(connection) or 1) - 1 :]:
        step(connection)
        connection.execute("UPDATE jaccal_format SET version = version + 1")

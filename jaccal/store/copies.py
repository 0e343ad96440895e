"""Files that may hold respondents' answers and that no run's summary lists, for `forget`."""

from collections.abc import Iterator, Sequence

from jaccal.errors import JaccalError
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.places import text
from jaccal.places.addresses import Place, place
from jaccal.store.connection import Connection
from jaccal.store.store import Store

REPORTS, QUARANTINED, SCREENS = "reports", "copies in quarantine", "findings and scores"


def record(store: Store, kind: str, path: Place, run: int | None = None) -> None:
    """Note a file, and the run that it tells of if there is one."""
    with store.writing() as connection:
        row = [kind, str(path.absolute()), run]
        connection.execute("INSERT INTO copies SELECT ?, ?, ? EXCEPT FROM copies", row)


def holding(
    connection: Connection, runs: list[int], ids: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield the kind and the path of each that tells of some runs, or that may have some ids."""
    for kind, path, run in connection.execute("FROM copies ORDER BY ALL").fetchall():
        if run in runs or (run is None and _may_have(place(path), ids)):
            yield kind, path


def _may_have(path: Place, ids: Sequence[str]) -> bool:
    """Search a text file for the ids. Any other may not parse, and is taken to have them."""
    try:
        if not path.exists():
            return False
        if files.READERS.get(path.suffix.lower()) != "delimited":
            return True
        copy = Snapshot.of_file(path)
        encoding = text.encoding_of(copy.opened(), None)
        content = "".join(text.blocks(copy.opened(), str(path), encoding))
    except JaccalError:
        return True
    return any(id_ in content for id_ in ids)

"""Set a bad input aside. It is copied, with its error, and the original is never touched."""

import shutil
from pathlib import Path

from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.jobs import history
from jaccal.jobs.job import Job
from jaccal.places.addresses import Place, is_postgres
from jaccal.places.privacy import Readers
from jaccal.publishing import publish
from jaccal.store import copies
from jaccal.store.store import Store


def holds(job: Job, source: Place, digest: str) -> bool:
    """Whether this content was set aside, under the settings and the codebook of now."""
    if not job.quarantine:
        return False
    sql = "FROM quarantined WHERE job = ? AND input = ? AND input_hash = ? AND setup = ?"
    return bool(history.query(job, sql, str(source), digest, history.setup_of(job, source, digest)))


def add(job: Job, snapshot: Snapshot, error: str) -> Place:
    """Copy an input into quarantine, with its error beside it. Return where the copy is."""
    assert job.quarantine
    source, digest = snapshot.path, snapshot.digest
    is_table = is_postgres(source) or files.is_database(source)
    name = f"{job.name}.parquet" if is_table else source.name
    copy = job.quarantine / name
    if copy.exists() and publish.digest_of(copy) != digest:  # An earlier one stays too.
        copy = job.quarantine / f"{Path(name).stem}.{digest[:12]}{Path(name).suffix}"

    def write(path: Path) -> None:
        with path.open("wb") as file:
            shutil.copyfileobj(snapshot.opened(), file)

    why = job.quarantine / f"{copy.name}.error.txt"
    publish.check_writable([copy, why], [source])
    writers = {copy: write, why: lambda path: path.write_text(f"{error}\n", "utf-8")}
    publish.publish(writers, Readers.of(source))
    store = Store.open(job.store, job.wait, create=True)
    for path in writers:
        copies.record(store, copies.QUARANTINED, path)
    with store.writing() as connection:
        row = [job.name, str(source), digest, history.setup_of(job, source, digest)]
        connection.execute("INSERT INTO quarantined VALUES (?, ?, ?, ?)", row)
    return copy


def release(job: Job, source: Place) -> None:
    """Forget that an input was set aside, now that it has been cleaned."""
    if job.quarantine:
        with Store.open(job.store, job.wait).writing() as connection:
            connection.execute(
                "DELETE FROM quarantined WHERE job = ? AND input = ?", [job.name, str(source)]
            )

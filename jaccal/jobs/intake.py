"""Which of a job's inputs have arrived."""

import glob
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from jaccal.errors import BusyError, InputError
from jaccal.jobs.job import Job
from jaccal.places import faults
from jaccal.places.addresses import Address, Place


@contextmanager
def alone(job: Job, wait: float | None = None) -> Iterator[None]:
    """Keep other passes of this job out, whoever starts them. The lock dies with its process."""
    wait = job.wait if wait is None else wait
    lock = FileLock(job.store.with_name(f".{job.store.name}.{job.name}.lock"), timeout=wait)
    with faults.explaining("write", job.store.parent):
        try:
            lock.acquire()
        except Timeout:
            raise BusyError(
                f"Another pass of the job {job.name!r} is still under way after {wait:g} s."
            ) from None
    try:
        yield
    finally:
        lock.release()


def is_under_way(job: Job) -> bool:
    """Whether a pass of this job is running."""
    with suppress(BusyError), alone(job, 0):
        return False
    return True


def arrivals(job: Job) -> tuple[list[Place], list[Place]]:
    """Return the inputs that are ready, oldest first, and those still being written.

    A file is ready once it has stood unchanged for `settle_seconds`, and no process here has it
    open for writing. An object is there whole or not at all, and a database always is.
    """
    if isinstance(job.source, Address):
        if not job.is_pattern:
            return [job.source], []
        from jaccal.places import objects

        listed = objects.listing(job.source)
        return [Address(name) for name in sorted(listed, key=lambda name: listed[name][0])], []
    with faults.explaining("read"):
        if job.is_pattern:
            os.scandir(job.drop_folder).close()  # A missing folder is an error, not "no inputs".
            paths = [job.folder / name for name in glob.glob(job.input, root_dir=job.folder)]  # noqa: PTH207
            paths = [path for path in paths if path.is_file() and not path.name.startswith("~$")]
        elif job.source.is_file():
            paths = [job.source]
        else:
            raise InputError(f"Cannot read {job.source}: there is no such file.")
    before = _times_and_sizes(paths)
    newest = max((modified for modified, _ in before.values()), default=0)
    time.sleep(min(max(newest + job.settle_seconds - time.time(), 0), job.settle_seconds))
    after = _times_and_sizes(paths)
    busy = _open_for_writing() if paths else set()
    ready = [p for p in after if before.get(p) == after[p] and str(faults.real(p)) not in busy]
    ready.sort(key=lambda path: (after[path], path))
    return [*ready], [*sorted(set(after) - set(ready))]


def clashes(job: Job, sources: Sequence[Place]) -> dict[Place, InputError]:
    """Find the inputs that would overwrite each other's files, as `a.csv` and `a.xlsx` may."""
    claims: dict[str, list[Place]] = defaultdict(list)
    for place, source in enumerate(sources):
        # A name with the content's hash in it is shared only by the same content.
        named = job.outputs_for(source, f"{place:012}")
        replaced = [named.output] if job.write == "replace" else []
        for path in (*replaced, *named.files.values()):
            name = os.path.normcase(faults.real(path)) if isinstance(path, Path) else path
            claims[name].append(source)
    return {
        source: InputError(
            f"{source} and {other} would both be written to {path}, so neither was cleaned. "
            "Rename one, or put {name} or {hash} in the job's outputs."
        )
        for path, claimants in reversed(claims.items())
        for source in claimants
        for other in claimants
        if other != source
    }


def _times_and_sizes(paths: list[Path]) -> dict[Path, tuple[float, int]]:
    marks = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            marks[path] = status.st_mtime, status.st_size
    return marks


def _open_for_writing() -> set[str]:
    """List such files. Only Linux tells how a file was opened, so elsewhere any use counts."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", None) != "r" and not file.path.endswith((".duckdb", ".ddb"))
    }

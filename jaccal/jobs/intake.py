"""Which of a job's inputs are ready, and which of those are new."""

import glob
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from jaccal.errors import BusyError, InputError
from jaccal.jobs.job import Job
from jaccal.pipeline.settings import Settings
from jaccal.store.store import Store


@contextmanager
def alone(job: Job) -> Iterator[None]:
    """Keep other passes of this job out, whoever starts them. The lock dies with its process."""
    lock = FileLock(job.store.with_name(f".{job.store.name}.{job.name}.lock"), timeout=job.wait)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(
            f"Another pass of the job {job.name!r} is still under way after {job.wait:g} s."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write beside {job.store}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def arrivals(job: Job) -> tuple[list[Path], list[Path]]:
    """Return the inputs that are ready, oldest first, and those still being written.

    A file is ready once it has stood unchanged for `settle_seconds`, and no process here has it
    open for writing.
    """
    if not job.is_pattern:
        found = [job.folder / job.input]
        if not found[0].is_file():
            raise InputError(f"Cannot read {found[0]}: there is no such file.")
    else:
        found = [job.folder / name for name in glob.glob(job.input, root_dir=job.folder)]  # noqa: PTH207
        found = [path for path in found if path.is_file() and not path.name.startswith("~$")]
    before = _marks(found)
    newest = max((modified for modified, _ in before.values()), default=0)
    time.sleep(min(max(newest + job.settle_seconds - time.time(), 0), job.settle_seconds))
    after, busy = _marks(found), _open_for_writing() if found else set()
    ready = [p for p in after if before.get(p) == after[p] and str(p.resolve()) not in busy]
    return sorted(ready, key=lambda path: (after[path], path)), sorted(set(after) - set(ready))


def new_work(job: Job, source: Path) -> tuple[Path, Settings] | None:
    """Return an input's output and settings; or None if this job has cleaned its content."""
    digest = job.digest_of(source)
    done = "FROM runs WHERE job = ? AND input_hash = ? AND state = 'completed'"
    if job.store.exists() and Store.open(job.store, job.wait).query(done, job.name, digest):
        return None
    return work_for(job, source, digest)


def work_for(job: Job, source: Path, digest: str) -> tuple[Path, Settings]:
    """Return an input's output and settings, and make the folders that they name."""
    output, settings = job.settings_for(source, digest)
    for path in (output, settings.flags, settings.report):
        if isinstance(path, Path):
            with suppress(OSError):  # The run's own check says what is wrong.
                path.parent.mkdir(parents=True, exist_ok=True)
    return output, settings


def _marks(paths: list[Path]) -> dict[Path, tuple[float, int]]:
    marks = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            marks[path] = status.st_mtime, status.st_size
    return marks


def _open_for_writing() -> set[str]:
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r" and not file.path.endswith((".duckdb", ".ddb"))
    }

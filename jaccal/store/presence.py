"""Whether a run is still alive: it holds a lock beside the store, which dies with its process.

A process id would not do, as each container has ids and a host name of its own. Call all of these
while holding the store, so that no run can start or end meanwhile.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from jaccal.errors import TransientError
from jaccal.store.store import Store


@contextmanager
def held(store: Store, run: int) -> Iterator[None]:
    """Show a run as alive."""
    lock = FileLock(_path(store, run), timeout=0)
    try:
        lock.acquire()
    except OSError as error:
        raise TransientError(f"Cannot write beside {store.path}: {error}.") from None
    try:
        yield
    finally:
        lock.release()
        clear(store, run)


def is_alive(store: Store, run: int) -> bool:
    """Whether the run's lock is held, or cannot be tried."""
    if not _path(store, run).exists():
        return False
    try:
        with FileLock(_path(store, run), timeout=0):
            return False
    except OSError:  # A timeout is one.
        return True


def clear(store: Store, run: int) -> None:
    """Remove the lock's file."""
    _path(store, run).unlink(missing_ok=True)


def _path(store: Store, run: int) -> Path:
    return store.path.with_name(f".{store.path.name}.{run}.running")

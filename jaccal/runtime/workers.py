"""Run a long series of tasks on this process's threads, or give all but one a worker process.

Threads cost nothing to start, but take turns with the interpreter between NumPy's calls.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from jaccal.errors import TransientError

Work = TypeVar("Work", bound=Callable[[Any], Any])
Delegate = Callable[[Work], Work]
"""Turns a function into one that has a worker do the same, and waits for it."""

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")

_at_hand: dict[str, Callable[[Any], Any]] = {}  # In a worker: the last function that it was sent.


@dataclass(frozen=True)
class Workers:
    """How many tasks run at once, and where. The caller starts `count` threads in either case."""

    count: int
    are_processes: bool = False

    @contextmanager
    def started(self, *modules: str) -> Iterator[Delegate[Any]]:
        """Start any processes, which import some modules while the caller prepares their work.

        They end with this scope, or with this process if it is killed. This process takes a
        task itself when they are all busy.
        """
        if not self.are_processes or multiprocessing.current_process().daemon:
            yield lambda work: work
            return
        import cloudpickle
        import loky  # Unlike the standard library's pool, it never runs the user's script again.

        theirs, ours = multiprocessing.Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(
            self.count - 1, initializer=_follow, initargs=(theirs, modules), env=ONE_THREAD
        )
        away = threading.Semaphore(self.count - 1)

        def delegate(work: Callable[[Any], Any]) -> Callable[[Any], Any]:
            name, pickled = uuid.uuid4().hex, cloudpickle.dumps(work)
            here = cache(lambda: pickle.loads(pickled))

            def call(item: Any) -> Any:
                if not away.acquire(blocking=False):
                    # Copies share nothing with the items that other threads are pickling.
                    return here()(pickle.loads(pickle.dumps(item)))
                try:
                    # The function holds a whole model, so it is sent only where it is missing.
                    results = pool.submit(_do, name, None, item).result()
                    return (results or pool.submit(_do, name, pickled, item).result())[0]
                except loky.BrokenProcessPool:
                    raise TransientError(
                        "A worker was killed, perhaps for want of memory. Run again, with a lower "
                        "--memory if this recurs."
                    ) from None
                finally:
                    away.release()

            return call

        with theirs, ours:
            try:
                pool.submit(int)  # The first task starts them all.
                yield delegate
            finally:
                pool.shutdown(kill_workers=True)


def _follow(parent: Connection, modules: tuple[str, ...]) -> None:
    """Leave Ctrl-C to the parent, and end when it does."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            parent.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
    for name in modules:
        import_module(name)


def _do(name: str, pickled: bytes | None, item: Any) -> list[Any]:
    """Return the result in a list, which is empty if this worker lacks the function."""
    if name not in _at_hand and pickled:
        _at_hand.clear()
        _at_hand[name] = pickle.loads(pickled)
    return [_at_hand[name](item)] if name in _at_hand else []

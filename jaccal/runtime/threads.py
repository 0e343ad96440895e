"""Parallel work whose result does not depend on the number of cores."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import joblib
import scipy.linalg  # noqa: F401 - loaded now, so that the limit covers SciPy's BLAS too
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# OpenBLAS computes on unused lanes of its registers, and so raises this flag beside a right result.
warnings.filterwarnings("ignore", "invalid value encountered in matmul", RuntimeWarning, "jaccal")

_lock, _limit = threading.Lock(), ExitStack()
_holders: list[None] = []  # One entry for each caller inside `one_blas_thread`.
_allowed = ContextVar("allowed", default=0)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())


def cores() -> int:
    """Count the cores that this process and its container may use, within `OMP_NUM_THREADS`."""
    count, asked = _usable_cores(), os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(count, int(asked))) if asked.isdigit() else count


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is the whole process's, so the last to leave lifts it."""
    with _lock:
        if not _holders:
            _limit.enter_context(_blas().limit(limits=1))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Hold `in_parallel` to so many threads, where it would take one for each core."""
    token = _allowed.set(min(threads, _allowed.get() or cores()))
    try:
        yield
    finally:
        _allowed.reset(token)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Yield `work(item)` in order, computed on threads that run only a little ahead."""
    workers = workers or _allowed.get() or cores()
    items = iter(items)
    first = list(islice(items, 2))
    items = chain(first, items)
    if workers == 1 or len(first) == 1:
        with one_blas_thread():
            yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

"""Run block tasks on this machine or on a Dask cluster. Workers never open the store."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from jaccal.errors import InputError
from jaccal.imputation.fill import BlockInput, BlockResult, BlockWork, Runner
from jaccal.runtime.workers import Workers
from jaccal.tasks.redaction import discreet

Content = TypeVar("Content")


class Sealed(Generic[Content]):
    """Hides a task's data from Prefect, which would otherwise walk, copy and describe all of it."""

    def __init__(self, content: Content) -> None:
        self.content = content

    def take(self) -> Content:
        """Empty it, as Prefect holds on to a task's arguments and result until the flow ends."""
        content = self.content
        del self.content
        return content


Future = PrefectFuture[Sealed[BlockResult]]


@task(cache_policy=NO_CACHE, persist_result=False)
@discreet
def fill_block(work: Sealed[BlockWork], block: Sealed[BlockInput]) -> Sealed[BlockResult]:
    """Fill one block. It has no side effect, so it may safely run twice."""
    return Sealed(work.content(block.content))


def block_runner(cluster: str | None, workers: Workers) -> AbstractContextManager[Runner]:
    """Start the workers, and yield a function that runs blocks on them."""
    return _here(workers) if cluster is None else _dask().on_cluster(cluster, workers.count)


def check_cluster(cluster: str | None) -> None:
    """Fail now if a cluster is named but cannot be used."""
    if cluster is not None:
        _dask().check_reachable(cluster)


def submitted(
    runner: TaskRunner[Any],
    work: Any,
    blocks: Iterable[BlockInput],
    window: int,
    wait: Callable[[Future], object] = lambda _: None,
) -> Iterator[BlockResult]:
    """Yield each block's result, with no more than `window` submitted ahead."""
    pending: deque[tuple[Future, Sealed[BlockInput]]] = deque()

    def oldest() -> BlockResult:
        future, block = pending.popleft()
        wait(future)
        result = future.result().take()
        block.take()
        return result

    for block in map(Sealed, blocks):
        pending.append((runner.submit(fill_block, {"work": work, "block": block}), block))
        if len(pending) >= window:
            yield oldest()
    while pending:
        yield oldest()


@contextmanager
def _here(workers: Workers) -> Iterator[Runner]:
    count = workers.count
    started = workers.started(BlockInput.__module__)

    def run(work: BlockWork, blocks: Iterable[BlockInput]) -> Iterator[BlockResult]:
        sealed = Sealed(delegate(work))
        yield from submitted(runner, sealed, blocks, 3 * count)
        sealed.take()  # It holds a model, of which each piece and imputation has its own copy.

    with started as delegate, ThreadPoolTaskRunner[Any](max_workers=count) as runner:
        yield run


def _dask() -> Any:
    if not find_spec("prefect_dask"):
        raise InputError(
            "--cluster needs Dask. Install jaccal with its extra, as in `pip install '.[dask]'`."
        )
    return import_module("jaccal.tasks.cluster")

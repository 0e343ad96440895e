"""Block tasks on Dask, through `prefect-dask`."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import distributed
from distributed.comm.addressing import get_address_host
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from jaccal.errors import BusyError, InputError, TransientError
from jaccal.imputation.fill import BlockInput, BlockResult, BlockWork, Runner
from jaccal.tasks.workers import Future, Sealed, submitted

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
POLL_SECONDS = 5
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def check_reachable(address: str) -> None:
    """Fail before any long block if the scheduler is away, or its workers could not report back."""
    if address == "local":
        return
    try:
        with distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False):
            pass
    except OSError:
        raise BusyError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS} s. Start one "
            "(`dask scheduler`), or leave out --cluster, and run again."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{address!r} is not a scheduler's address, such as tcp://HOST:8786 ({error})."
        ) from None
    api = urlsplit(get_current_settings().api.url or "").hostname
    if get_address_host(address) not in LOOPBACK and api in LOOPBACK:
        raise InputError(
            "Workers on other machines report to Prefect, so set PREFECT_API_URL to a server that "
            "they can reach."
        )


@contextmanager
def on_cluster(address: str, workers: int) -> Iterator[Runner]:
    """Connect to a scheduler, or start a local one on loopback."""
    with ExitStack() as stack:
        try:
            if address == "local":
                local = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    worker_dashboard_address="127.0.0.1:0",
                    silence_logs=logging.CRITICAL,
                )
                address = stack.enter_context(local).scheduler_address
            options = {"timeout": CONNECT_SECONDS, "set_as_default": False}
            runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs=options))
            yield partial(_run, runner)
        except (OSError, CancelledError, distributed.KilledWorker) as error:
            raise TransientError(
                f"The Dask cluster at {address} failed ({type(error).__name__}). Finished blocks "
                "are stored, so run again once it is back."
            ) from None


def _run(
    runner: DaskTaskRunner, work: BlockWork, blocks: Iterable[BlockInput]
) -> Iterator[BlockResult]:
    client = runner.client
    threads = _threads(client)
    # A task rather than a scatter, so that the scheduler can replace it if its holder dies.
    held = client.submit(copy, Sealed(work), pure=False)

    def wait(future: Future) -> None:
        while not _is_done(client, future):
            _threads(client)

    return submitted(runner, held, blocks, 3 * threads, wait)


def _threads(client: distributed.Client) -> int:
    """Count the workers' threads, waiting a while if there are none."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise BusyError(
            f"The Dask scheduler has had no worker for {WORKER_SECONDS} s. Start some (`dask "
            "worker ADDRESS`), and run again."
        ) from None
    return max(1, sum(client.nthreads().values()))


def _is_done(client: distributed.Client, future: Any) -> bool:
    try:
        with client.as_current():
            distributed.wait(future.wrapped_future, timeout=POLL_SECONDS)
    except TimeoutError:
        return False
    return True

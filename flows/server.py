"""A Prefect server for flows that were given none.

It runs on a thread of this process, on loopback, so nothing can outlive the command. Prefect's own
temporary server is a subprocess, which is slower to start and is orphaned by a kill.
"""

import atexit
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import httpx
from filelock import FileLock
from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from jaccal import progress
from jaccal.errors import BusyError, TransientError
from jaccal.startup import starting_up
from jaccal.tasks.stage import last_task_run

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

START_SECONDS, STOP_SECONDS = 120, 15
HISTORY_SECONDS = 5.0


class ServedFlow(Flow[Parameters, Result]):
    """A flow that brings a server if it is called without one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the flow."""
        with prefect_api():
            return super().__call__(*args, **kwargs)


def flow(name: str) -> Callable[[Callable[Parameters, Result]], Flow[Parameters, Result]]:
    """Make a flow. Its result stays out of Prefect's storage."""
    return lambda function: ServedFlow(function, name=name, persist_result=False)


@contextmanager
def prefect_api() -> Iterator[None]:
    """Make sure that a Prefect API answers: the one that is set, or else the embedded one."""
    if FlowRunContext.get():
        yield
        return
    url = get_current_settings().api.url
    with nullcontext() if url else temporary_settings({"api.url": embedded_server()}):
        try:
            with get_client(sync_client=True) as client:
                fault = client.api_healthcheck()
            if fault:
                raise _away(url, fault)
            yield
        except httpx.TransportError as error:
            raise _away(url, error) from None
        finally:
            if not url:
                _keep_history()


@cache
def embedded_server(port: int = 0, *, full: bool = False) -> str:
    """Start the server, and return its API's address. A `full` one has a scheduler and a page."""
    progress.advance("start Prefect")
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    with starting_up(), _first_in_line():
        _serve(listener, url, full)
    return url


def _serve(listener: socket.socket, url: str, full: bool) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    with temporary_settings({"server.ui.api_url": url}):
        app = create_app(ephemeral=not full, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],), name="prefect", daemon=True)
    thread.start()
    deadline = time.monotonic() + START_SECONDS
    while not server.started:
        if not thread.is_alive() or time.monotonic() > deadline:
            raise TransientError(
                f"Prefect's server did not start from {get_current_settings().home}. Check that "
                "the folder has room, set PREFECT_HOME to another, or pass --direct."
            )
        time.sleep(0.02)

    def stop() -> None:
        """Stop before the interpreter does: native threads that call into it then would abort."""
        logging.disable()  # Services complain of being cancelled.
        server.should_exit = True
        thread.join(STOP_SECONDS)

    atexit.register(stop)


@contextmanager
def _first_in_line() -> Iterator[None]:
    """Let one process at a time migrate Prefect's database, and redo a creation that was killed."""
    home = Path(get_current_settings().home)
    home.mkdir(parents=True, exist_ok=True)
    unfinished = home / "jaccal-creating-database"
    with FileLock(home / "jaccal.lock"):
        if unfinished.exists():
            for part in ("prefect.db", "prefect.db-wal", "prefect.db-shm", "memo_store.toml"):
                (home / part).unlink(missing_ok=True)
        if not (home / "prefect.db").exists():
            unfinished.touch()
        yield
        unfinished.unlink(missing_ok=True)


def _keep_history() -> None:
    """Wait until the server has recorded the task runs, which reach it as events."""
    EventsWorker.drain_all(timeout=HISTORY_SECONDS)
    APILogWorker.drain_all(timeout=HISTORY_SECONDS)
    deadline = time.monotonic() + HISTORY_SECONDS
    with get_client(sync_client=True) as client, suppress(httpx.HTTPError):
        while last_task_run and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                state = client.read_task_run(last_task_run[0]).state
                if state and state.is_final():
                    break
            time.sleep(0.05)
    last_task_run.clear()


def _away(url: str | None, fault: Exception) -> BusyError:
    return BusyError(
        f"Prefect's server at {url} does not answer ({fault}). Start it, unset PREFECT_API_URL to "
        "use an embedded one, or pass --direct."
    )

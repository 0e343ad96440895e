"""A Prefect server for flows that were given none.

It runs on a thread of this process, on loopback, so nothing can outlive the command. Prefect's own
temporary server is a subprocess, which is slower to start and is orphaned by a kill.
"""

import atexit
import contextvars
import logging
import shutil
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import prefect
from filelock import FileLock, Timeout
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from jaccal.errors import BusyError, TransientError
from jaccal.places import faults
from jaccal.places.privacy import PRIVATE_FOLDER
from jaccal.runtime import progress
from jaccal.runtime.startup import starting_up
from jaccal.tasks.stage import last_task_run

START_SECONDS, STOP_SECONDS = 120, 15
HISTORY_SECONDS = 5.0
OR_ELSE = "Set PREFECT_HOME to another folder, or pass --direct."


@cache
def embedded_server(port: int = 0, *, full: bool = False) -> str:
    """Start the server, and return its API's address. A `full` one has a scheduler and a page."""
    progress.advance("start Prefect")
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    with starting_up(), _own_folder() as folder:
        # Whatever the user has set for a server of their own must not reach this one.
        own: dict[Any, Any] = {
            "server.database.connection_url": f"sqlite+aiosqlite:///{folder / 'prefect.db'}",
            "server.database.migrate_on_start": False,
            "server.register_blocks_on_start": False,
            "server.memoize_block_auto_registration": False,
            "server.api.auth_string": None,
            "server.api.base_path": None,
            "server.ui.api_url": url,
        }
        with temporary_settings(own):
            _serve(listener, folder, full)
    return url


def keep_history() -> None:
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


def _serve(listener: socket.socket, folder: Path, full: bool) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not full, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    work = server.run, [listener]
    settings = contextvars.copy_context()
    thread = threading.Thread(target=settings.run, args=work, name="prefect", daemon=True)
    thread.start()
    deadline = time.monotonic() + START_SECONDS
    while not server.started:
        if not thread.is_alive() or time.monotonic() > deadline:
            raise TransientError(
                f"Prefect's server did not start from {folder}, which may be full. {OR_ELSE}"
            )
        time.sleep(0.02)

    def stop() -> None:
        """Stop before the interpreter does: native threads that call into it then would abort."""
        logging.disable()  # Services complain of being cancelled.
        server.should_exit = True
        thread.join(STOP_SECONDS)

    atexit.register(stop)


@contextmanager
def _own_folder() -> Iterator[Path]:
    """Yield the folder of this server's database, which one process at a time may lay out.

    The user's own `prefect.db` is never touched: it may be of an older or a newer Prefect.
    """
    home = Path(get_current_settings().home).absolute()
    folder = home / "jaccal" / f"prefect-{prefect.__version__}"
    lock = FileLock(folder.with_name(f"{folder.name}.lock"), START_SECONDS)
    database = folder / "prefect.db"
    try:
        folder.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        lock.acquire()
        if not database.exists():
            shutil.rmtree(folder, ignore_errors=True)  # A killed process left it half made.
            folder.mkdir(exist_ok=True)
            (draft := folder / "draft.db").write_bytes(empty_database())
            draft.rename(database)
        database.touch()
    except Timeout:
        raise BusyError(
            f"Another jaccal has been starting Prefect for too long. {OR_ELSE}"
        ) from None
    except OSError as error:
        lock.release()
        fault = faults.explained(error, "write", folder)
        raise type(fault)(f"{fault} {OR_ELSE}") from None
    try:
        yield folder
    finally:
        lock.release()


def empty_database() -> bytes:
    """Lay out Prefect's tables as they are now. Its hundred migrations would take seconds."""
    from prefect.server.database.orm_models import Base
    from sqlalchemy import create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with closing(sqlite3.connect(":memory:")) as memory:
        with create_engine("sqlite://", creator=lambda: memory).begin() as connection:
            for table in Base.metadata.tables.values():
                connection.execute(CreateTable(table))
                for index in table.indexes:  # Some are declared twice.
                    connection.execute(CreateIndex(index, if_not_exists=True))
        return memory.serialize()

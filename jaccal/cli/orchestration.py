"""Bring in Prefect for a command: quietly, and only once the input has passed a first look."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from jaccal.system.addresses import Place
from jaccal.system.startup import starting_up

if TYPE_CHECKING:
    from jaccal.chain.settings import Settings

QUICK_TO_READ = 20 * 10**6  # Bytes. A larger file may be stored already, and is left to the flow.


def flows(*, quiet: bool = True) -> ModuleType:
    """Import the flows. Prefect still sends its logs to the server, but not to the terminal."""
    if quiet:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_DEBUG_LEVEL", "CRITICAL")
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    with nullcontext() if "jaccal.flows" in sys.modules else starting_up():
        from jaccal import flows as module

    logging.getLogger("jaccal").propagate = False
    return module


@contextmanager
def flows_for(
    command: str,
    source: Place,
    output: Place | None,
    settings: "Settings",
    label: str | None = None,
    job: str | None = None,
) -> Iterator[ModuleType]:
    """Import the flows, unless the paths, the store or a small input are at fault.

    A server that is running needs no start, so there the flow finds a bad input, and shows it.
    """
    from jaccal.chain import first_look
    from jaccal.chain.stages import InMemory
    from jaccal.store.store import Store

    stages = InMemory.of(command, source, output, settings, job, is_recorded=True)
    if settings.store.exists() or settings.donors:
        Store.open(settings.store, settings.wait)
    is_quick = isinstance(source, Path) and (
        not source.is_file() or source.stat().st_size < QUICK_TO_READ
    )
    is_wanted = is_quick and not settings.is_wave and not os.environ.get("PREFECT_API_URL")
    with first_look.taken(stages, label) if is_wanted else nullcontext():
        del stages
        yield flows()

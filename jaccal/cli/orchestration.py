"""Bring in Prefect for a command: quietly, and only once the input has passed its preflight."""

import logging
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from jaccal.places.addresses import Place
from jaccal.runtime.startup import starting_up

if TYPE_CHECKING:
    from jaccal.pipeline.run import Preread
    from jaccal.pipeline.settings import Settings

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


def preflight(
    command: str,
    source: Place,
    output: Place | None,
    settings: "Settings",
    label: str | None = None,
    job: str | None = None,
    preread: "Preread | None" = None,
) -> "Preread | None":
    """Refuse the paths, the store or a small input before Prefect starts. Return what was read.

    A running server costs no start-up, so then the flow is left to find and show a bad input.
    """
    from jaccal.pipeline import reading
    from jaccal.pipeline.run import Run
    from jaccal.store.store import Store

    run = Run(command, source, output, settings, job, preread, reads_store=True)
    if settings.store.exists() or settings.donors:
        Store.open(settings.store, settings.wait)
    if not isinstance(source, Path) or settings.is_wave or os.environ.get("PREFECT_API_URL"):
        return preread
    is_large = source.is_file() and source.stat().st_size >= QUICK_TO_READ
    return preread if is_large else reading.preflight(run, label)

"""Tell somebody that a pass went wrong, through Apprise or one of Prefect's notification blocks."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger
from prefect.blocks.core import Block

from jaccal.errors import CheckError
from jaccal.jobs.health import discreetly
from jaccal.jobs.job import Job
from jaccal.runtime import progress

LONGEST = 1500  # Characters. Chat services refuse much more.


@contextmanager
def on_failure(job: Job) -> Iterator[None]:
    """Send one message to each of the job's recipients, if a pass raises."""
    try:
        yield
    except Exception as error:
        what = "was stopped by a gate" if isinstance(error, CheckError) else "failed"
        text = discreetly(error)
        if len(text) > LONGEST:
            text = f"{text[: LONGEST // 2]}\n…\n{text[-LONGEST // 2 :]}"
        for number, target in enumerate(job.notify, 1):
            if fault := _send(target.get_secret_value(), f"jaccal: {job.name} {what}", text):
                warning = f"The notice to `notify` number {number} was not sent: {fault}."
                get_run_logger().warning("%s", warning)
                progress.say(warning)
        raise


def _send(target: str, title: str, text: str) -> str | None:
    """Return what went wrong, if anything. An address is often a secret, and is never repeated."""
    import apprise

    target = os.path.expandvars(target)
    logging.getLogger("apprise").disabled = True
    try:
        if "://" in target:
            service = apprise.Apprise()
            if not service.add(target):
                return "Apprise does not know such an address"
            is_sent = service.notify(
                text, title, apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT
            )
            return None if is_sent else "the service did not take it"
        block: Any = Block.load(target)
        block.notify(text, subject=title)
    except Exception as error:  # noqa: BLE001 - no notice may hide the failure that it tells of
        return f"it ended in {type(error).__name__}"
    return None

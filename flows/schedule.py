"""Serve a job on its schedule."""

import logging
from pathlib import Path

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.schedules import Cron
from prefect.settings import get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from jaccal import progress
from jaccal.errors import InputError
from jaccal.flows.job import job_flow
from jaccal.flows.server import embedded_server, prefect_api
from jaccal.jobs.job import Job

USUAL_PORT = 4200


def serve(path: Path, port: int | None = None) -> None:
    """Register the job's deployment, and run it until stopped."""
    job = Job.read(path)
    if not job.cron:
        raise InputError(f'{path} has no schedule. Add one, such as cron = "0 2 * * *".')
    job.read_codebook()
    given = get_current_settings().api.url
    url = given or _local_server(port)
    with temporary_settings({"api.url": url}), prefect_api():
        page = (given and get_current_settings().ui_url) or url.removesuffix("/api")
        progress.say(
            f"Serving {job.name!r} at {job.cron!r} ({job.timezone}). Its page: {page}/deployments"
        )
        logging.getLogger("prefect.runner").setLevel(logging.WARNING)
        job_flow.serve(
            name=job.name,
            parameters={"job": str(path.absolute())},
            schedule=Cron(job.cron, timezone=job.timezone),
            # A pass that is under way does all that the next one would, so that one is dropped.
            global_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


def _local_server(port: int | None) -> str:
    try:
        return embedded_server(USUAL_PORT if port is None else port, full=True)
    except (OSError, OverflowError) as error:
        if port is not None:
            raise InputError(f"Cannot listen on port {port} ({error}). Choose another.") from None
        return embedded_server(full=True)

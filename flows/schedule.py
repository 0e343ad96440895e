"""Serve a job on its schedule."""

import logging
import re
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType
from prefect.types.names import BANNED_CHARACTERS

from jaccal.codebook.findings import Finding
from jaccal.codebook.toml_file import TomlFile
from jaccal.errors import InputError
from jaccal.flows.job import job_flow
from jaccal.flows.served import prefect_api
from jaccal.flows.server import embedded_server
from jaccal.jobs import history, intake
from jaccal.jobs.job import Job
from jaccal.runtime import progress

USUAL_PORT = 4200
UNDER_WAY = ["PENDING", "RUNNING", "CANCELLING"]


def serve(path: Path, port: int | None = None) -> None:
    """Register the job's deployment, and run it until stopped."""
    job = Job.read(path)
    schedule = _schedule(job, path)
    job.read_codebook()
    name = re.sub("|".join(BANNED_CHARACTERS), "-", job.name)
    given = get_current_settings().api.url
    url = given or _local_server(port)
    with temporary_settings({"api.url": url}), prefect_api():
        page = (given and get_current_settings().ui_url) or url.removesuffix("/api")
        progress.say(
            f"Serving {job.name!r} at {job.cron!r} ({job.timezone}). Its page: {page}/deployments"
        )
        _recover(job, name)
        logging.getLogger("prefect.runner").setLevel(logging.WARNING)
        job_flow.serve(
            name=name,
            parameters={"job": str(path.absolute())},
            schedule=schedule,
            # A pass that is under way does all that the next one would, so that one is dropped.
            global_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


def _schedule(job: Job, path: Path) -> Schedule:
    if not job.cron:
        raise InputError(f'{path} has no schedule. Add one, such as cron = "0 2 * * *".')
    try:
        return Cron(job.cron, timezone=job.timezone)
    except ValueError:
        message = (
            f"Prefect cannot schedule cron = {job.cron!r}. It takes numbers, names, lists, ranges "
            "and steps; L for a month's last day; and 5#2 for its second Friday."
        )
        finding = TomlFile.read(path).placed(Finding(message, True, key=("cron",)))
        raise InputError(finding.describe()) from None


def _local_server(port: int | None) -> str:
    try:
        return embedded_server(USUAL_PORT if port is None else port, full=True)
    except (OSError, OverflowError) as error:
        if port is not None:
            raise InputError(f"Cannot listen on port {port} ({error}). Choose another.") from None
        return embedded_server(full=True)


def _recover(job: Job, name: str) -> None:
    """Take up after a `serve` that was killed: free its pass's slot, and make that pass again.

    To Prefect such a pass is still running. The job's lock knows better, as it died with it.
    """
    if intake.is_under_way(job):
        progress.say("Waiting for the pass that is under way.")
    with (
        intake.alone(job, 60 * job.timeout_minutes + job.wait),
        get_client(sync_client=True) as client,
    ):
        try:
            deployment = client.read_deployment_by_name(f"{job_flow.name}/{name}")
        except ObjectNotFound:
            return
        ours = {"deployment_id": {"any_": [deployment.id]}, "state": {"type": {"any_": UNDER_WAY}}}
        dead = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(ours))
        for run in dead:
            client.set_flow_run_state(run.id, Crashed(message="Its process was killed."), True)
        if limit := deployment.global_concurrency_limit:
            freed = GlobalConcurrencyLimitUpdate(active_slots=0)
            client.update_global_concurrency_limit(limit.name, freed)
        if dead or history.was_interrupted(job):
            progress.say("The last pass was cut short, so another starts now.")
            client.create_flow_run_from_deployment(deployment.id)

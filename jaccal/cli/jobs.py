"""The commands on a job: one pass, `serve` and `status`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from jaccal.cli import orchestration, terminal
from jaccal.cli.options import Json
from jaccal.cli.summaries import of_run
from jaccal.errors import CheckError

if TYPE_CHECKING:
    from jaccal.flows.job import JobOutcome
    from jaccal.jobs.agenda import Entry
    from jaccal.jobs.health import Status
    from jaccal.pipeline.settings import Settings

WOULD = {
    "clean": "Would clean",
    "skip": "Would skip",
    "wait": "Would wait for",
    "quarantined": "Would skip",
    "fail": "Would fail on",
}


def make_pass(job: Path, settings: "Settings", *, force: bool, dry_run: bool, json: bool) -> None:
    """Clean a job's new inputs once, or say what that would do."""
    from jaccal.jobs.agenda import Agenda
    from jaccal.jobs.job import Job

    if dry_run:
        terminal.present(Agenda(Job.read(job, settings), force).foreseen(), _of_agenda, json=json)
        return
    if not Job.parse(job, settings).notify:
        Job.read(job, settings)  # With nobody to tell, a bad codebook need not wait for Prefect.
    terminal.present(orchestration.flows().job_flow(job, settings, force), _of_pass, json=json)


def serve(job: Path, /, *, port: int | None = None) -> None:
    """Run a job on its schedule, until stopped.

    Parameters
    ----------
    job
        The job file.
    port
        For the local Prefect server, if PREFECT_API_URL is not set. Default 4200, or any free one.
    """
    from jaccal.jobs.job import Job

    Job.read(job)
    orchestration.flows(quiet=False)
    from jaccal.flows import schedule

    schedule.serve(job, port)


def status(job: Path, /, *, json: Json = False) -> None:
    """Give a job's last success, its backlog and its next run. Exit 3 if it is unhealthy.

    Parameters
    ----------
    job
        The job file.
    """
    from jaccal.jobs import health
    from jaccal.jobs.job import Job

    state = health.status(Job.read(job))
    terminal.present(state, _of_status, json=json)
    if not state.healthy:
        raise CheckError(f"The job {state.job!r} is unhealthy.")


def _of_pass(outcome: "JobOutcome") -> Iterator[str]:
    """Say what became of each of a job's inputs."""
    for summary in outcome.cleaned:
        yield from of_run(summary)
    yield from (f"Skipped {name}: its content was cleaned before." for name in outcome.skipped)
    yield from (f"Waiting for {name}: it is still being written." for name in outcome.waiting)
    yield from (f"Skipped {name}: it is in quarantine." for name in outcome.quarantined)
    yield from (f"Wrote {name}." for name in outcome.tables)
    if not any(vars(outcome).values()):
        yield "No file matches the job's input."


def _of_agenda(items: list["Entry"]) -> Iterator[str]:
    yield from (f"{WOULD[item.action]} {item.input}: {item.reason.rstrip('.')}." for item in items)
    if not items:
        yield "No file matches the job's input."


def _of_status(health: "Status") -> Iterator[str]:
    def when(moment: datetime | None, otherwise: str) -> str:
        return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else otherwise

    yield f"The job {health.job!r} is {'healthy' if health.healthy else 'unhealthy'}."
    yield from (f"  {line}" for problem in health.problems for line in problem.splitlines())
    run = f", run {health.last_run}" if health.last_run else ""
    yield f"Last success: {when(health.last_success, 'none')}{run}."
    yield f"Last pass: {when(health.last_pass, 'none')}."
    yield f"Next run: {when(health.next_run, 'none is scheduled')}."
    yield f"Backlog: {len(health.backlog):,} input(s)."
    yield from (f"  {item.input}: {item.reason.rstrip('.')}." for item in health.backlog)
    yield from (f"In quarantine: {name}." for name in health.quarantined)

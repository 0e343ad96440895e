"""The record of a job's passes, and whether the job is well."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim

from jaccal.errors import CheckError, JaccalError
from jaccal.jobs import history, intake
from jaccal.jobs.agenda import Agenda, Entry
from jaccal.jobs.job import Job
from jaccal.store import runs
from jaccal.store.store import Store

LATENESS = timedelta(minutes=15)  # A scheduled pass that has not begun by then was missed.


@dataclass(frozen=True)
class Status:
    """What `jaccal status --json` prints. Times are in UTC."""

    job: str
    healthy: bool
    problems: list[str]
    last_success: datetime | None  # When a run last published.
    last_run: int | None
    last_pass: datetime | None
    next_run: datetime | None
    backlog: list[Entry]
    quarantined: list[str]


@contextmanager
def recorded_pass(job: Job) -> Iterator[None]:
    """Record a pass and how it ends. Only the first and the last are kept."""
    store, key = Store.open(job.store, job.wait, create=True), [job.name, runs.now()]
    with store.writing() as connection:
        connection.execute(
            "DELETE FROM passes WHERE job = $1 "
            "AND started > (SELECT min(started) FROM passes WHERE job = $1)",
            key[:1],
        )
        connection.execute("INSERT INTO passes (job, started) VALUES (?, ?)", key)

    def end(store: Store, error: str | None) -> None:
        with store.writing() as connection:
            connection.execute(
                "UPDATE passes SET finished = ?, error = ? WHERE job = ? AND started = ?",
                [runs.now(), error, *key],
            )

    try:
        yield
    except Exception as error:
        with suppress(JaccalError):
            end(store.hurried(), discreetly(error))
        raise
    end(store, None)


def discreetly(error: Exception) -> str:
    """Say what went wrong, in words that quote no respondent."""
    if isinstance(error, JaccalError) and not error.quotes:
        return str(error)
    return f"It ended in {type(error).__name__}: see `jaccal runs`, or what the command printed."


def silence(job: Job) -> CheckError | None:
    """Apply the gate `max_quiet_hours`, from the last new input, or else the first pass."""
    if (most := job.gates.max_quiet_hours) is None:
        return None
    rows = history.query(
        job,
        "SELECT max(seen) AS seen FROM ("
        "SELECT min(started) AS seen FROM runs WHERE job = $1 AND input_hash IS NOT NULL "
        "GROUP BY input_hash UNION ALL SELECT min(started) FROM passes WHERE job = $1 "
        "HAVING NOT EXISTS (FROM runs WHERE job = $1 AND input_hash IS NOT NULL))",
    )
    since = rows[0]["seen"] if rows else None
    if since is None or (hours := (runs.now() - since) / timedelta(hours=1)) <= most:
        return None
    return CheckError(
        f"Nothing new has come to {job.input} for {hours:.1f} hours, "
        f"over max_quiet_hours = {most:g}."
    )


def status(job: Job) -> Status:
    """Look at the last pass, the schedule and the inputs."""
    problems, items = [], []
    try:
        items = Agenda(job).foreseen()
    except JaccalError as error:
        problems.append(f"The inputs cannot be listed. {error}")
    problems += [item.reason for item in items if item.action == "fail"]
    backlog = [item for item in items if item.action in ("clean", "wait", "fail")]
    last = next(iter(history.query(job, "FROM passes WHERE job = ? ORDER BY started DESC")), None)
    if not (problems or items or history.has_run(job)):
        problems.append(f"No input has ever matched {job.input}. Check its spelling.")
    set_aside = [item.input for item in items if item.action == "quarantined"]
    problems += [
        f"The output of {source} is out of date, as its correction is in quarantine."
        for source in set_aside
        if history.was_published(job, source)
    ]
    if last:
        problems += _problems_of_pass(job, last)
    if not problems and not backlog and (quiet := silence(job)):
        problems.append(str(quiet))
    success = history.last_success(job)
    return Status(
        job.name,
        not problems,
        problems,
        success["finished"] if success else None,
        success["run"] if success else None,
        last["started"] if last else None,
        _next_run(job, runs.now()),
        backlog,
        [*map(str, set_aside)],
    )


def _problems_of_pass(job: Job, last: dict[str, Any]) -> Iterator[str]:
    """Say if the last pass hangs or has failed, or if the next one was missed."""
    if intake.is_under_way(job):
        deadline = last["started"] + timedelta(minutes=job.timeout_minutes)
        if not last["finished"] and runs.now() > deadline:
            yield (
                f"The pass of {last['started']:%Y-%m-%d %H:%M} UTC is still under way, past "
                f"timeout_minutes = {job.timeout_minutes:g}. Stop its process."
            )
        return
    if last["error"] or not last["finished"]:
        yield f"The last pass failed. {last['error'] or 'It was cut short.'}"
    due = _next_run(job, last["finished"] or last["started"])
    if due and runs.now() > due + LATENESS:
        yield f"The pass of {due:%Y-%m-%d %H:%M} UTC was missed. Is `serve` running?"


def _next_run(job: Job, after: datetime) -> datetime | None:
    if not job.cron:
        return None
    local = after.replace(tzinfo=UTC).astimezone(ZoneInfo(job.timezone))
    due = next(CronSim(job.cron, local), None)
    return due and due.astimezone(UTC).replace(tzinfo=None)

"""A job: clean whichever of its inputs have no up-to-date output."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from prefect import get_run_logger
from prefect.utilities.timeout import timeout

from jaccal.diagnostics.summary import Summary
from jaccal.errors import BusyError, JaccalError, in_full
from jaccal.flows import notices
from jaccal.flows.fill import impute_flow
from jaccal.flows.served import flow, tell_operator
from jaccal.formats.snapshot import Snapshot
from jaccal.jobs import health, history, intake, quarantine, tables
from jaccal.jobs.agenda import Agenda, Entry
from jaccal.jobs.job import Job
from jaccal.pipeline.run import Preread
from jaccal.pipeline.settings import Settings
from jaccal.store import prune
from jaccal.store.store import Store
from jaccal.tasks.redaction import standing_for


@dataclass(frozen=True)
class JobOutcome:
    """What one pass over a job's inputs did."""

    cleaned: list[Summary] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # Their content was cleaned before.
    waiting: list[str] = field(default_factory=list)  # They are still being written.
    quarantined: list[str] = field(default_factory=list)  # An earlier pass set them aside.
    tables: list[str] = field(default_factory=list)  # The banners that it wrote.


class _OverdueError(TimeoutError):
    """A pass ran out of time."""


@flow("jaccal-job")
def job_flow(job: Path, settings: Settings | None = None, force: bool = False) -> JobOutcome:
    """Clean each new input of a job file, whose settings give way to any that are set here.

    If an input fails, the others are done before the error is raised. With `force`, those that are
    done already are cleaned again.
    """
    parsed = Job.parse(job, settings)
    with notices.on_failure(parsed), intake.alone(parsed), health.recorded_pass(parsed):
        try:
            with timeout(60 * parsed.timeout_minutes, _OverdueError):
                return _pass(Job.read(job, settings), force)
        except _OverdueError:
            raise BusyError(
                f"The pass took longer than timeout_minutes = {parsed.timeout_minutes:g}, and was "
                "stopped. Finished work is kept. Run again, or raise that limit."
            ) from None


def _pass(job: Job, force: bool) -> JobOutcome:
    agenda, outcome, faults = Agenda(job, force), JobOutcome(), list[Exception]()
    passed_over = {
        "skip": outcome.skipped,
        "wait": outcome.waiting,
        "quarantined": outcome.quarantined,
    }
    done = list[Entry]()
    for item in _entries(agenda, outcome.cleaned):
        try:
            if item.action == "clean":
                assert agenda.snapshot
                outcome.skipped[:] = (name for name in outcome.skipped if name != str(item.input))
                outcome.cleaned.append(_clean(job, agenda.snapshot))
            elif item.action == "fail":
                raise agenda.errors[item.input]
            else:
                passed_over[item.action].append(str(item.input))
            done += [item] if item.action in ("clean", "skip") else []
        except Exception as error:  # noqa: BLE001 - raised below, once the others are done
            get_run_logger().error("%s was not cleaned.", item.input)
            faults.append(error)
    for banner, item, place in tables.due(job, done):
        try:
            for warning in tables.write(job, banner, item):
                tell_operator(f"warning: {warning}")
            outcome.tables.append(str(place))
        except JaccalError as error:
            said = f"{place} was not written."
            full, redacted = f"{said} {error}", f"{said} {health.discreetly(error)}"
            faults.append(standing_for(type(error)(full), type(error)(redacted)))
    tally = (
        f"Cleaned {len(outcome.cleaned)}, skipped {len(outcome.skipped)}, "
        f"waiting for {len(outcome.waiting)}, failed {len(faults)}."
    )
    get_run_logger().info(tally)
    if not outcome.waiting and not outcome.cleaned and (quiet := health.silence(job)):
        faults.append(quiet)
    _prune(job)
    if faults:
        raise _as_one(faults, "\n".join([*map(_done, outcome.cleaned), tally]))
    return outcome


def _entries(agenda: Agenda, cleaned: list[Summary]) -> Iterator[Entry]:
    """Yield every input, and then again any that those `cleaned` meanwhile have put out of date."""
    yield from agenda
    agenda.force, seen = False, 0
    while any(agenda.job.write == "merge" or own.withdrawn for own in cleaned[seen:]):
        seen = len(cleaned)
        yield from (item for item in agenda if item.reason in (history.STALE, history.OVERWRITTEN))


def _clean(job: Job, snapshot: Snapshot) -> Summary:
    source = snapshot.path
    try:
        output, settings = job.settings_for(source, snapshot.digest)
        summary = impute_flow(source, output, settings, job.name, Preread(snapshot))
    except JaccalError as error:
        whole = in_full(error)
        is_bad = job.quarantine and getattr(whole, "blames_input", False)
        copy = quarantine.add(job, snapshot, str(whole)) if is_bad else None
        fate = f"is in quarantine, at {copy}" if copy else "was not cleaned"
        redacted = f"{source} {fate}. {health.discreetly(error)}"
        full = type(error)(f"{whole}\n{source} {fate}.") if copy else whole
        raise standing_for(full, type(error)(redacted)) from None
    quarantine.release(job, source)
    level = logging.WARNING if summary.warnings else logging.INFO
    get_run_logger().log(level, "%s", _done(summary))
    for warning in summary.warnings:
        tell_operator(f"warning: {warning}")
    return summary


def _prune(job: Job) -> None:
    if job.keep_days is not None:
        donors = history.last_success(job) if job.donors == "latest" else None
        spared = str(donors["run"]) if donors else job.donors
        prune.expire(Store.open(job.store, job.wait), job.name, job.keep_days, spared)


def _as_one(faults: list[Exception], tally: str) -> Exception:
    if bugs := [fault for fault in faults if not isinstance(fault, JaccalError)]:
        return bugs[0]
    # A passing fault decides the exit status, since only then is a retry of any use.
    kind = type(max(faults, key=lambda fault: getattr(fault, "exit_status", 1)))
    whole = kind("\n".join([*(str(in_full(fault)) for fault in faults), tally]))
    return standing_for(whole, kind("\n".join([*map(health.discreetly, faults), tally])))


def _done(summary: Summary) -> str:
    written = ", ".join(path for name, path in summary.outputs.items() if name != "store")
    message = f"Run {summary.run} cleaned {summary.input} into {written}."
    if summary.warnings:
        message += f" It has {len(summary.warnings)} warning(s): see `jaccal report {summary.run}`."
    return message

"""A job: clean whichever of its inputs are new."""

from dataclasses import dataclass, field
from pathlib import Path

from prefect import get_run_logger

from jaccal.errors import JaccalError
from jaccal.flows.fill import impute_flow
from jaccal.flows.server import flow
from jaccal.jobs import intake
from jaccal.jobs.job import Job
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.summary import Summary


@dataclass(frozen=True)
class JobOutcome:
    """What one pass over a job's inputs did."""

    cleaned: list[Summary] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # Their content was cleaned before.
    waiting: list[str] = field(default_factory=list)  # They are still being written.


@flow("jaccal-job")
def job_flow(job: Path, settings: Settings | None = None) -> JobOutcome:
    """Clean each new input of a job file, whose settings give way to any that are set here.

    If an input fails, the others are done before the error is raised.
    """
    plan, outcome, faults = Job.read(job, settings), JobOutcome(), []
    with intake.alone(plan):
        ready, waiting = intake.arrivals(plan)
        outcome.waiting.extend(map(str, waiting))
        for source in ready:
            try:
                if work := intake.new_work(plan, source):
                    outcome.cleaned.append(impute_flow(source, *work, plan.name))
                    _log(outcome.cleaned[-1])
                else:
                    outcome.skipped.append(str(source))
            except Exception as error:  # noqa: BLE001 - raised below, once the others are done
                faults.append(error)
    tally = (
        f"Cleaned {len(outcome.cleaned)}, skipped {len(outcome.skipped)}, "
        f"waiting for {len(outcome.waiting)}, failed {len(faults)}."
    )
    get_run_logger().info(tally)
    if bugs := [fault for fault in faults if not isinstance(fault, JaccalError)]:
        raise bugs[0]
    if faults:
        # A passing fault decides the exit status, since only then is a retry of any use.
        worst = max(faults, key=lambda fault: getattr(fault, "exit_status", 1))
        raise type(worst)("\n".join([*map(str, faults), tally]))
    return outcome


def _log(summary: Summary) -> None:
    log = get_run_logger()
    written = ", ".join(summary.outputs.values())
    log.info("Run %s cleaned %s into %s.", summary.run, summary.input, written)
    for warning in summary.warnings:
        log.warning("%s", warning)

"""A job: clean whichever of its inputs have no up-to-date output."""

from dataclasses import dataclass, field
from pathlib import Path

from prefect import get_run_logger

from jaccal.chain.settings import Settings
from jaccal.errors import JaccalError
from jaccal.flows.commands import impute_flow
from jaccal.flows.served import flow, tell_operator
from jaccal.jobs import history, intake
from jaccal.jobs.job import Job
from jaccal.results.summary import Summary
from jaccal.tasks.discretion import in_full, standing_for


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
    plan, outcome = Job.read(job, settings), JobOutcome()
    with intake.alone(plan):
        ready, waiting = intake.arrivals(plan)
        outcome.waiting.extend(map(str, waiting))
        clashes = intake.clashes(plan, [*ready, *waiting])
        faults: list[Exception] = [clashes[source] for source in ready if source in clashes]
        ready = [source for source in ready if source not in clashes]
        # Outputs that may change go first, as a second delivery is judged by what they hold.
        for source in sorted(ready, key=lambda source: not history.has_output(plan, source)):
            try:
                digest = plan.digest_of(source)
                if history.is_done(plan, source, digest):
                    outcome.skipped.append(str(source))
                    continue
                summary = impute_flow(source, *plan.settings_for(source, digest), plan.name)
                outcome.cleaned.append(summary)
                _log(summary)
            except Exception as error:  # noqa: BLE001 - raised below, once the others are done
                get_run_logger().error("%s was not cleaned.", source)
                faults.append(error)
    tally = (
        f"Cleaned {len(outcome.cleaned)}, skipped {len(outcome.skipped)}, "
        f"waiting for {len(outcome.waiting)}, failed {len(faults)}."
    )
    get_run_logger().info(tally)
    if faults:
        raise _as_one(faults, tally)
    return outcome


def _as_one(faults: list[Exception], tally: str) -> Exception:
    if bugs := [fault for fault in faults if not isinstance(fault, JaccalError)]:
        return bugs[0]
    # A passing fault decides the exit status, since only then is a retry of any use.
    kind = type(max(faults, key=lambda fault: getattr(fault, "exit_status", 1)))
    whole = kind("\n".join([*(str(in_full(fault)) for fault in faults), tally]))
    return standing_for(whole, kind("\n".join([*map(str, faults), tally])))


def _log(summary: Summary) -> None:
    written, count = ", ".join(summary.outputs.values()), len(summary.warnings)
    get_run_logger().info("Run %s cleaned %s into %s.", summary.run, summary.input, written)
    if count:
        get_run_logger().warning("%s warning(s): see `jaccal report %s`.", count, summary.run)
    for warning in summary.warnings:
        tell_operator(f"warning: {warning}")

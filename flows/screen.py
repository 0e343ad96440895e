"""The flow that looks for bad respondents and wrong answers, and changes nothing."""

from pathlib import Path

from jaccal import tasks
from jaccal.diagnostics.summary import Summary
from jaccal.flows.served import flow
from jaccal.pipeline.run import Preread
from jaccal.pipeline.settings import Settings
from jaccal.places.addresses import place


@flow("jaccal-screen")
def screen_flow(
    input: Path | str,
    output: Path | str,
    scores: Path | str | None = None,
    settings: Settings | None = None,
    preread: Preread | None = None,
) -> Summary:
    """Write the findings to `output`, keeping any decisions that a reviewer has put there."""
    with tasks.recorded("screen", input, None, settings or Settings(), None, preread) as run:
        named = {"findings": output, "scores": scores, "report": run.settings.report}
        tasks.check_paths(
            run, written := {kind: place(own) if own else None for kind, own in named.items()}
        )
        donors = tasks.stored_fit(run, None).survey if run.settings.is_wave else None
        table = tasks.ingest(run, donors)
        survey = tasks.encode(run, table, None, donors)
        done = tasks.find_suspects(run, table, survey, donors)
        return tasks.summarise_screen(run, survey, tasks.write_findings(run, survey, done, written))

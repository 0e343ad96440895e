"""The commands that write a result: impute, classify and similarity."""

from pathlib import Path

from jaccal.cli import jobs, orchestration, summaries, terminal
from jaccal.cli.options import (
    Amending,
    Choosing,
    Comparing,
    Direct,
    Extras,
    FileLayout,
    Input,
    Json,
    Meaning,
    Output,
    OutputTable,
    Storing,
    settings_of,
)
from jaccal.errors import InputError
from jaccal.names import ToolName


def impute(
    input: Input | None = None,
    /,
    *,
    output: Output | None = None,
    imputations: int | None = None,
    imputations_for: ToolName | None = None,
    job: Path | None = None,
    force: bool = False,
    dry_run: bool = False,
    output_table: OutputTable = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    amending: Amending | None = None,
    method: Choosing | None = None,
    extras: Extras | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Fill the gaps.

    Parameters
    ----------
    imputations
        Write this many completed tables, one below the other, for multiple imputation.
    imputations_for
        Lay those out as this tool expects them.
    job
        Take settings from a job file. With no INPUT, clean the job's new inputs once.
    force
        With --job, clean again the inputs that are done or in quarantine.
    dry_run
        With --job, list what a pass would do and why, and do none of it.
    """
    settings = settings_of(
        meaning,
        amending,
        method,
        extras,
        storing,
        layout,
        output_table=output_table,
        imputations=imputations,
        imputations_for=imputations_for,
    )
    if job and input is None:
        if direct or output:
            raise InputError("With --job, give an INPUT if you give --direct or -o.")
        jobs.make_pass(job, settings, force=force, dry_run=dry_run, json=json)
        return
    if dry_run or force:
        raise InputError("--force and --dry-run are for a job's pass: give --job, and no INPUT.")
    name, preread = None, None
    if job and input:
        from jaccal.jobs.job import Job
        from jaccal.pipeline.run import Preread

        plan = Job.read(job, settings)
        snapshot = plan.snapshot_of(input)
        preread = Preread(snapshot)
        if not output:
            plan.outputs_for(input, snapshot.digest)
        usual, settings = plan.settings_for(input, snapshot.digest)
        output, name = output or usual, plan.name
    if input is None or output is None:
        raise InputError("Give the table and where to write: jaccal impute INPUT -o OUTPUT.")
    if direct:
        from jaccal.pipeline.direct import fill

        summary = fill(input, output, settings, None, name, preread)
    else:
        preread = orchestration.preflight("impute", input, output, settings, None, name, preread)
        summary = orchestration.flows().impute_flow(input, output, settings, name, preread)
    terminal.present(summary, summaries.of_run, json=json)


def classify(
    input: Input,
    /,
    *,
    output: Output,
    label: str,
    output_table: OutputTable = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    amending: Amending | None = None,
    method: Choosing | None = None,
    extras: Extras | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Give a label to the rows that lack one, with each label's probability.

    Parameters
    ----------
    label
        The column to predict.
    """
    settings = settings_of(
        meaning, amending, method, extras, storing, layout, output_table=output_table
    )
    if direct:
        from jaccal.pipeline.direct import fill

        summary = fill(input, output, settings, label)
    else:
        preread = orchestration.preflight("classify", input, output, settings, label)
        summary = orchestration.flows().classify_flow(input, output, label, settings, preread)
    terminal.present(summary, summaries.of_run, json=json)


def similarity(
    input: Input,
    /,
    *,
    output: Output,
    top: int | None = None,
    output_table: OutputTable = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    method: Comparing | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Write the calibrated matrix (also as .npy), or each row's neighbours.

    Parameters
    ----------
    top
        List this many neighbours of each row, with their bounds and overlap.
    """
    settings = settings_of(meaning, method, storing, layout, output_table=output_table)
    if direct:
        from jaccal.pipeline.direct import compare

        summary = compare(input, output, top, settings)
    else:
        preread = orchestration.preflight("similarity", input, output, settings)
        summary = orchestration.flows().similarity_flow(input, output, top, settings, preread)
    terminal.present(summary, summaries.of_run, json=json)

"""The last stage: publish a completed table, with its flags and its report."""

from dataclasses import replace

from jaccal import progress
from jaccal.pipeline.blocks import Filled
from jaccal.pipeline.completed import completed_table, flags_table
from jaccal.pipeline.fit import Fit
from jaccal.pipeline.outputs import Outputs
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.summary import Summary
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def deliver(
    table: Table,
    fitted: Fit,
    wave: Survey,
    filled: Filled,
    summary: Summary,
    settings: Settings,
    outputs: Outputs,
) -> Summary:
    """Write all the outputs, or none."""
    progress.advance("write")
    report = None
    if "report" in outputs.paths:
        from jaccal.report import page  # Its charting library takes a second to import.

        report = page.render(
            summary, wave, filled, fitted.measure, settings.model_dump(mode="json")
        )
    long = settings.imputations is not None
    published = outputs.write(
        completed_table(table, wave, fitted.survey, filled, long=long),
        flags_table(wave, fitted.survey, filled, long=long) if "flags" in outputs.paths else None,
        report,
    )
    notes = summary.notes + published.notes
    return replace(summary, notes=notes, outputs=outputs.named, digests=published.digests)

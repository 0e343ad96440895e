"""Where a run's results go, checked before it starts."""

from pathlib import Path
from typing import Literal

from jaccal.codebook.codebook import FileOptions
from jaccal.formats import files
from jaccal.handover import layouts
from jaccal.imputation.budget import refuse_huge_file
from jaccal.pipeline.settings import Settings
from jaccal.places.addresses import Place
from jaccal.publishing import publish
from jaccal.publishing.destinations import Destination, destination


def named(
    output: Place, settings: Settings, *, flagged: bool = True, in_job: bool = False
) -> Destination:
    """Name the output and, if they are wanted, the flags, the report, the model and a manifest."""
    wanted: dict[str, Place | Literal[True] | None] = {
        "flags": (flagged and settings.flags) or None,
        "report": settings.report,
        "model": settings.save_model if flagged else None,
        "manifest": in_job or None,
    }
    chosen = {kind: path for kind, path in wanted.items() if path}
    return destination(output, chosen, settings.output_table, settings.write, settings.wait)


def check(
    outputs: Destination,
    source: Place,
    settings: Settings,
    options: FileOptions,
    *,
    flagged: bool,
    is_ours: bool,
) -> None:
    """Refuse any output that cannot be written, or that would harm an input or somebody's data."""
    if flagged or outputs.output.suffix != ".npy":
        files.format_of(outputs.output, writing=True)
    layouts.check_output(settings.imputations_for, outputs.output, coded=settings.coded)
    if not (flagged and outputs.takes_pieces and files.in_parts(source)):
        refuse_huge_file(source, settings.memory)
    files.check_not_a_database("flags", outputs.files.get("flags"))
    publish.check_page(settings.report)
    files.check_not_a_table(settings.save_model)
    inputs = (
        settings.codebook,
        settings.questionnaire,
        settings.model,
        settings.store,
        settings.corrections,
    )
    read: list[Place] = [path for path in inputs if path]
    if isinstance(source, Path) and files.is_database(source):
        from jaccal.formats import database

        read += database.files_behind(source, settings.wait)
    outputs.check(source, options, read, is_ours=is_ours)


def delivery_name(source: Place, table: str | None) -> str:
    """Return the name under which a table records an input that is merged or appended to it."""
    return f"{source.absolute()}#{table}" if table else str(source.absolute())

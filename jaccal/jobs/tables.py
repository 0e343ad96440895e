"""The banners that a job makes from its outputs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from jaccal.codebook.codebook import FileOptions
from jaccal.formats import files
from jaccal.jobs import history
from jaccal.jobs.agenda import Entry
from jaccal.jobs.job import Job, Tables
from jaccal.pipeline.settings import Settings
from jaccal.pipeline.tabulating import Estimation
from jaccal.places.addresses import Place, is_postgres


def due(job: Job, done: Iterable[Entry]) -> Iterator[tuple[Tables, Entry, Place]]:
    """Yield each banner of the inputs that are `done`, unless its file is newer than its sources.

    So a pass that was killed before its tables, or whose codebook has new nets, is made good. If
    the inputs are gathered in one table, there is one banner for them all.
    """
    by_place = {
        job.tables_for(tables, item.input, item.digest): (tables, item)
        for item in done
        for tables in job.tables
        if history.has_output(job, item.input, item.digest)
    }
    for (place, _), (tables, item) in by_place.items():
        output = job.outputs_for(item.input, item.digest).output
        sources = filter(None, (output, job.file_path, job.codebook, job.questionnaire))
        if files.is_database(place) or not all(_is_newer(place, own) for own in sources):
            yield tables, item, place


def write(job: Job, tables: Tables, item: Entry) -> list[str]:
    """Write one banner, and return its warnings."""
    output, ours = job.settings_for(item.input, item.digest)
    place, name = job.tables_for(tables, item.input, item.digest)
    is_table = is_postgres(output) or files.is_database(output)
    layout = FileOptions(table=ours.output_table or output.stem) if is_table else FileOptions()
    kept = {key: getattr(ours, key) for key in ("codebook", "questionnaire", "flags", "wait")}
    settings = Settings(**kept, missing=ours.missing, file=layout, output_table=name)
    estimation = Estimation(output, place, settings, rakes_afresh=job.write != "replace")
    return estimation.table(tables.questions, tables.by, tables.title).warnings


def _is_newer(made: Place, source: Place) -> bool:
    if not (isinstance(made, Path) and isinstance(source, Path) and made.exists()):
        return False
    return source.exists() and made.stat().st_mtime_ns > source.stat().st_mtime_ns

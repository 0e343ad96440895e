"""Estimates from a file that exists, and where they go: for `pool`, `table` and a job's tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from jaccal.analysis import banner, questions
from jaccal.analysis.banner import Banner
from jaccal.analysis.questions import Pooled
from jaccal.analysis.reading import SINGLE, Source
from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import TableName
from jaccal.pipeline.settings import Settings, reading_options
from jaccal.places.addresses import Place, is_postgres
from jaccal.places.privacy import Readers
from jaccal.publishing import destinations, publish, side_files
from jaccal.publishing.destinations import Results
from jaccal.report import grid, workbook
from jaccal.statuses import Status
from jaccal.survey.table import Table
from jaccal.weighting.targets import COLUMN

FILLS = [own.label for own in Status if own.is_filled and own is not Status.ZERO]
NO_FLAGS = (
    "No flags lie beside the file (--flags), so it is taken as raw. If it was filled, the standard "
    "errors and the tests leave out the doubt about the fills."
)


class Estimation:
    """A file, read by some settings' codebook and layout, and the place for what is made of it."""

    def __init__(
        self,
        file: Place,
        output: Place | None,
        settings: Settings,
        design: dict[str, str | None] | None = None,
        *,
        rakes_afresh: bool = False,
    ) -> None:
        """Read nothing yet. The `design`'s columns win over the codebook's."""
        self._rakes_afresh = rakes_afresh
        self._file, self._output, self._settings = file, output, settings
        book, self._origin = settings.read_codebook()
        given = {key: name for key, name in (design or {}).items() if name}
        if given.get("weight") not in (None, COLUMN):  # It takes the raking's place.
            book = book.model_copy(update={"targets": {}, "max_weight": None, "rake_within": None})
        # The codebook's own `[file]` describes the input, which may have had another layout.
        self._options = reading_options(book.model_copy(update={"file": settings.file}))
        self._book = book.model_copy(update=given)
        self.notes: list[str] = []

    def pool(self, names: Sequence[str], by: str | None, *, means: bool, totals: bool) -> Pooled:
        """Estimate shares, means or totals, and write them."""
        destination, source = self._destination(), self._source()
        pooled = questions.pool_questions(source, names, by, as_means=means, as_totals=totals)
        if pooled.imputations == 1 and (self._fills(source) or source.is_filled):
            pooled = replace(pooled, warnings=[*pooled.warnings, SINGLE])
        if destination:
            self._publish(destination, pooled.estimates)
        return pooled

    def table(self, names: Sequence[str], by: Sequence[str], title: str | None) -> Banner:
        """Make a banner, and write it as the output's name asks."""
        output = self._output
        suffix = output.suffix.lower() if output and not is_postgres(output) else ""
        writer = {".xlsx": workbook.write, ".html": _write_page, ".htm": _write_page}.get(suffix)
        destination, source = self._destination(is_table=not writer), self._source()
        made = banner.tabulate(source, names, by, self._fills(source))
        made = replace(made, title=title or made.title)
        if output and writer:
            publish.publish({output: partial(writer, made)}, Readers.of(self._file))
        elif destination:
            self._publish(destination, made.estimates)
        return made

    def _source(self) -> Source:
        table = files.read_table(self._file, self._options, self._settings.wait)
        if self._rakes_afresh and COLUMN in table.positions:
            table = table.rearranged(
                table.entry(name) for name in table.positions if name != COLUMN
            )
        return Source(table, self._book, self._origin)

    def _destination(self, *, is_table: bool = True) -> destinations.Destination | None:
        """Refuse, before any work, an output that cannot be written or that is read."""
        settings, output = self._settings, self._output
        if not output:
            return None
        if is_table:
            files.format_of(output, writing=True)
        own = destinations.destination(output, {}, settings.output_table, "replace", settings.wait)
        read = settings.codebook, settings.questionnaire, *(place for place, _ in self._flags())
        own.check(
            self._file, self._options, [p for p in read if p and p != self._file], is_ours=False
        )
        return own

    def _publish(self, destination: destinations.Destination, estimates: pl.DataFrame) -> None:
        results = Results(Rows(Table.composed(estimates)))
        self.notes += destination.write(results, Readers.of(self._file))[1]

    def _flags(self) -> list[tuple[Place, FileOptions]]:
        """List where `impute` may have put the file's flags."""
        file, options, given = self._file, self._options, self._settings.flags
        if not isinstance(given, bool):
            return [(given, FileOptions())]
        if not given or options.query:  # A query may take only some of the rows.
            return []
        name = options.table and str(TableName.parse(options.table).beside("flags"))
        inside = [(file, FileOptions(table=name))] if name else []
        return (
            inside
            if is_postgres(file)
            else [*inside, (destinations.beside(file, "flags"), FileOptions())]
        )

    def _fills(self, source: Source) -> dict[str, int] | None:
        """Count each question's fills in all the copies, if the flags can be found."""
        for place, options in self._flags():
            with suppress(*[InputError] * (self._settings.flags is True)):
                flags = files.read_table(place, options, self._settings.wait)
                if not side_files.has_own_columns("flags", flags.positions):
                    raise InputError(f"{place} is not a file of flags.")
                is_here = flags.text("id").is_in(source.judged.ids.implode())
                # Rows may have been taken out since. Without ids, there is no telling which.
                if is_here.all() or (is_here.any() and source.judged.codebook.id):
                    counted = is_here & flags.text("status").is_in(FILLS)
                    return flags.keeping(counted.to_numpy()).tally("question")
                self.notes.append(f"The ids in {place} are not the file's, so it is not used.")
                source.is_filled = True
        if not source.is_filled:
            self.notes.append(NO_FLAGS)
        return None


def _write_page(made: Banner, path: Path) -> None:
    path.write_text(grid.page(made), "utf-8")

"""Where a run's results go, checked before it starts and written together when it ends."""

from dataclasses import dataclass, replace
from pathlib import Path

from jaccal.errors import InputError
from jaccal.formats import files, publish
from jaccal.pipeline.budget import refuse_huge_file
from jaccal.pipeline.settings import Settings
from jaccal.survey.table import Table


@dataclass(frozen=True)
class Outputs:
    """The output, and the flags and the report if they are wanted."""

    output: Path
    flags: Path | None
    report: Path | None
    table: str | None  # Where the output is a DuckDB file.
    wait: float

    @classmethod
    def checked(
        cls, source: Path, output: Path, settings: Settings, *, flagged: bool = True
    ) -> "Outputs":
        """Name the outputs, and refuse any that cannot be written or would overwrite an input."""
        refuse_huge_file(source, settings)
        kind = (
            "matrix"
            if output.suffix == ".npy" and not flagged
            else files.format_of(output, writing=True)
        )
        flags = settings.flags if isinstance(settings.flags, Path) else None
        if settings.flags is True:
            flags = output.with_suffix(".flags.parquet" if kind == "parquet" else ".flags.csv")
        flags = flags if flagged else None
        if flags and files.format_of(flags, writing=True) == "database":
            raise InputError(f"Flags go in a file of their own, such as CSV, and not in {flags}.")
        table = (settings.output_table or output.stem) if kind == "database" else None
        book, _ = settings.read_codebook()
        read = [source, *filter(None, [settings.codebook])]
        if table and publish.same_file(source, output):
            # Another table of the same database is not the input.
            if (
                not book.file.table
                or book.file.table.casefold().removeprefix("main.") == table.casefold()
            ):
                raise InputError(
                    f"To write into {source}, which is read, name two different tables with "
                    "--table and --output-table."
                )
            read.remove(source)
        publish.check_page(settings.report)
        written = list(filter(None, [output, flags, settings.report]))
        publish.check_writable(written, [*read, settings.store])
        return cls(output, flags, settings.report, table, settings.wait)

    @property
    def named(self) -> dict[str, str]:
        """The paths, by what they hold."""
        paths = {"output": self.output, "flags": self.flags, "report": self.report}
        return {name: str(path) for name, path in paths.items() if path}

    def write(
        self, table: Table, flags: Table | None = None, report: str | None = None
    ) -> list[str]:
        """Publish all or nothing. Return notes on what the output's format could not hold."""
        with publish.publishing() as aside:
            if self.report and report:
                aside(self.report).write_text(report, encoding="utf-8")
            if self.flags and flags:
                files.write_table(flags, aside(self.flags))
            if self.table is None:
                return files.write_table(table, aside(self.output))
            from jaccal.formats import database

            # An existing database keeps its other tables, and a transaction makes ours whole.
            target = self.output if self.output.exists() else aside(self.output)
            return database.write(replace(table, part=self.table), target, self.wait)

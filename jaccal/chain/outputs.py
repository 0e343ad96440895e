"""Where a run's results go, checked before it starts and written together when it ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from jaccal.chain.gathering import Gathered
from jaccal.chain.manifest import Manifest
from jaccal.chain.settings import Settings
from jaccal.errors import InputError
from jaccal.formats import files, publish
from jaccal.model.budget import refuse_huge_file
from jaccal.results import layouts
from jaccal.survey.codebook import FileOptions
from jaccal.survey.table import Table
from jaccal.system import faults
from jaccal.system.addresses import Address, Place, is_postgres
from jaccal.system.arrays import Floats
from jaccal.system.privacy import Readers

Rows = Table | Gathered


@dataclass(frozen=True)
class Published:
    """What was written."""

    notes: list[str]  # On what the output's format could not hold.
    paths: dict[str, str]  # By what they hold.
    digests: dict[str, str]  # The SHA-256 of each.


@dataclass(frozen=True)
class Outputs:
    """The output, and whichever of the flags, the report, the model and a manifest are wanted."""

    paths: dict[str, Place]  # By what they hold, the output first.
    table: str | None  # Where the output is a DuckDB file, and not its namesake.
    wait: float
    readers: Readers = field(default_factory=Readers)

    @classmethod
    def of(
        cls, output: Place, settings: Settings, *, flagged: bool = True, in_job: bool = False
    ) -> "Outputs":
        """Name the outputs."""
        if isinstance(output, Address) and output.is_postgres:
            if not settings.output_table:
                raise InputError(f"Name the table to write in {output}, with --output-table.")
            output = output.at(settings.output_table)
        flags = _beside(output, "flags") if settings.flags is True else settings.flags or None
        paths = {"output": output, "flags": flags if flagged else None, "report": settings.report}
        paths |= {"model": settings.save_model if flagged else None}
        paths |= {"manifest": _beside(output, "manifest") if in_job else None}
        return cls({k: p for k, p in paths.items() if p}, settings.output_table, settings.wait)

    @classmethod
    def checked(
        cls,
        source: Place,
        output: Place,
        settings: Settings,
        options: FileOptions,
        *,
        flagged: bool = True,
        in_job: bool = False,
    ) -> "Outputs":
        """Name the outputs, and refuse any that cannot be written or would overwrite an input."""
        if flagged or output.suffix != ".npy":
            files.format_of(output, writing=True)
        layouts.check_output(settings.imputations_for, output, coded=settings.coded)
        paths = (named := cls.of(output, settings, flagged=flagged, in_job=in_job)).paths
        if not (flagged and named.take_pieces and files.in_parts(source)):
            refuse_huge_file(source, settings.memory)
        flags = None if isinstance(settings.flags, bool) or not flagged else settings.flags
        if flags and (files.format_of(flags, writing=True) == "database" or is_postgres(flags)):
            raise InputError(f"Flags go in a file of their own, such as CSV, and not in {flags}.")
        publish.check_page(settings.report)
        files.check_not_a_table(settings.save_model)
        given = settings.codebook, settings.questionnaire, settings.model
        read = [source, *filter(None, given), settings.store]
        if files.is_database(source):
            from jaccal.formats import database

            read += database.files_behind(source, settings.wait)
            if faults.same_file(source, output):
                database.refuse_to_replace_input(
                    source, options, settings.output_table, settings.wait
                )
                read.remove(source)
        if tables := named._tables:
            from jaccal.formats.postgres import writing

            writing.check(
                [*tables.values()], Address(source) if is_postgres(source) else None, options
            )
        publish.check_writable([path for name, path in paths.items() if name not in tables], read)
        readers = Readers.of(source, settings.store if settings.donors else settings.model)
        return cls(paths, settings.output_table, settings.wait, readers)

    @property
    def output(self) -> Place:
        """The path of the output itself."""
        return self.paths["output"]

    @property
    def take_pieces(self) -> bool:
        """Whether the tables can be written a part at a time."""
        return all(files.in_parts(p) for k, p in self.paths.items() if k in ("output", "flags"))

    def check_fits(self, table: Table) -> None:
        """Refuse a table that is too wide for where it is to go."""
        if self._tables:
            from jaccal.formats.postgres import writing

            writing.check_width(table)

    def digests(self) -> dict[str, str | None]:
        """Hash what is there now, with None for whatever is gone or cannot be read."""
        return {name: self._digest(path) for name, path in self.paths.items()}

    def write(
        self,
        result: Rows | Floats,
        flags: Rows | None = None,
        manifest: Manifest | None = None,
        **beside: publish.Writer,
    ) -> Published:
        """Publish all or nothing: a result, its flags, and each wanted file that has a writer.

        Any manifest comes last, and the old one goes first.
        """
        notes: list[str] = []
        results = {"output": result} | ({"flags": flags} if flags else {})
        beside |= {name: partial(_write, own, notes) for name, own in results.items()}
        wanted = {name: path for name, path in self.paths.items() if name in beside}
        writers = {path: beside[name] for name, path in wanted.items() if name not in self._tables}
        last, found = self.paths.get("manifest"), dict[Place, str]()
        commit: Callable[[], None] | None = None
        if self._tables:
            commit = partial(self._into_postgres, results, found, notes)
        elif isinstance(result, Table) and files.is_database(self.output):
            commit = self._into_database(result, self.output, writers, notes)
        outdated = [last] if last and not self._tables else []
        found |= publish.publish(writers, self.readers, commit, outdated)
        if files.is_database(self.output):
            found[self.output] = self._digest(self.output) or ""
        stale = _beside(self.output, "flags")
        is_ours = any(faults.same_file(stale, path) for path in wanted.values())
        if not is_ours and not self._tables and stale.exists():
            notes.append(f"{stale} is an earlier run's, and does not describe this output.")
        named = {name: str(path) for name, path in wanted.items()}
        digests = {name: found[path] for name, path in wanted.items()}
        if last and manifest:
            digests["manifest"] = manifest.publish(last, named, digests, self.readers)
            named["manifest"] = str(last)
        return Published(notes, named, digests)

    @property
    def _tables(self) -> dict[str, Address]:
        """Those that are tables beside an output in PostgreSQL."""
        return {k: Address(p) for k, p in self.paths.items() if is_postgres(p) and Address(p).table}

    def _into_postgres(
        self, results: dict[str, Rows | Floats], digests: dict[Place, str], notes: list[str]
    ) -> None:
        from jaccal.formats.postgres.writing import Rows, publish

        tables = {
            self._tables[name]: Rows.of(own)
            if isinstance(own, Table)
            else Rows(own.top, own.frames)
            for name, own in results.items()
            if name in self._tables and isinstance(own, Table | Gathered)
        }
        found, said = publish(tables, [p for name, p in self._tables.items() if name == "manifest"])
        digests.update(found.items())
        notes.extend(said)

    def _into_database(
        self, table: Table, output: Path, writers: dict[Place, publish.Writer], notes: list[str]
    ) -> Callable[[], None] | None:
        """Write a new database aside. One that exists keeps its other tables, and gets a commit."""
        from jaccal.formats import database

        def write(path: Path) -> None:
            notes.extend(database.write(table, path, self.table, self.wait, output.stem))

        if not output.exists():
            writers[output] = write
            return None
        del writers[output]
        if self.readers.barred_from(output):
            notes.append(f"More people may read {output} than the input. It was left so.")
        return lambda: write(output)

    def _digest(self, path: Place) -> str | None:
        try:
            if is_postgres(path):
                from jaccal.formats.postgres import writing

                return writing.digest_of(Address(path))
            if files.is_database(path):
                from jaccal.formats import database

                written = FileOptions(table=self.table or path.stem)
                return database.take_snapshot(path, written, self.wait).digest
            return publish.digest_of(path)
        except (InputError, FileNotFoundError):
            return None


def _write(result: Rows | Floats, notes: list[str], path: Path) -> None:
    if isinstance(result, Gathered):
        notes.extend(result.write(path))
    elif isinstance(result, Table):
        notes.extend(files.write_table(result, path))
    else:
        np.save(path, result)


def _beside(output: Place, what: str) -> Place:
    """Name the flags or the manifest, as they are unless they are named."""
    if isinstance(output, Address) and output.is_postgres:
        return output.at(f"{output.table}_{what}")
    is_parquet = files.READERS.get(output.suffix.lower()) == "parquet"
    suffix = "json" if what == "manifest" else "parquet" if is_parquet else "csv"
    return output.with_suffix(f".{what}.{suffix}")

"""Where a run's results go: into files, or into a database's tables with some files beside them."""

import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import TableName
from jaccal.names import INPUT, WriteName
from jaccal.places import faults
from jaccal.places.addresses import Address, Place, is_postgres
from jaccal.places.privacy import Readers
from jaccal.publishing import guards, publish, side_files
from jaccal.publishing.loading import MARK, Delivery, Load
from jaccal.publishing.session import Database, Session
from jaccal.runtime.arrays import Floats
from jaccal.survey.table import Table

SIDES = ("flags", "manifest")
Wanted = Mapping[str, Place | Literal[True]]  # By what each holds. True asks for the usual name.
Digests = dict[str, str]  # The SHA-256 of each, likewise.


@dataclass(frozen=True)
class Results:
    """All that a run has to publish."""

    output: Rows | Floats
    flags: Rows | None = None
    files: Mapping[str, publish.Writer] = field(default_factory=dict)  # The report and the model.
    manifest: Callable[[Digests], str] | None = None  # Its text, given the others' hashes.
    delivery: Delivery = field(default_factory=Delivery)


@dataclass(frozen=True)
class Destination:
    """Files or objects. A subclass keeps some of the results elsewhere."""

    output: Place
    files: dict[str, Place]  # By what they hold.

    @property
    def names(self) -> dict[str, str]:
        """Where each result goes."""
        return {kind: str(path) for kind, path in self.files.items()}

    @property
    def takes_pieces(self) -> bool:
        """Whether the tables can be written a part at a time."""
        return all(files.in_parts(p) for k, p in self.files.items() if k in ("output", "flags"))

    def check(
        self, source: Place, options: FileOptions, read: list[Place], *, is_ours: bool
    ) -> None:
        """Refuse, before any work, to harm what is `read` or what is somebody else's.

        With `is_ours`, the job wrote the side files before, so they are replaced even if edited.
        """
        publish.check_writable([*self.files.values()], [source, *read])
        for kind in () if is_ours else SIDES:
            path = self.files.get(kind)
            is_usual = path and path == beside(self.output, kind)
            if path and is_usual and path.exists() and not side_files.is_own_file(kind, path):
                raise side_files.refusal(kind, path)

    def check_fits(self, table: Table) -> None:
        """Refuse a table that is too wide for it."""

    def holds(self, written: Digests, input_: str) -> bool:
        """Whether what a run wrote for an input is still there."""
        try:
            # Release 0.1.0 wrote no manifest.
            wanted = [kind for kind in self.files if kind != "manifest" or kind in written]
            return all(publish.digest_of(self.files[kind]) == written.get(kind) for kind in wanted)
        except (InputError, FileNotFoundError):
            return False

    def write(self, results: Results, readers: Readers) -> tuple[Digests, list[str]]:
        """Publish all or nothing, and return notes. The old manifest goes first, the new last."""
        notes: list[str] = []
        tables = {"output": results.output, "flags": results.flags}
        writers = {
            kind: partial(_write, own, notes) for kind, own in tables.items() if own is not None
        }
        digests = self._publish({**writers, **results.files}, results, readers, notes)
        if results.manifest and (last := self.files.get("manifest")):
            digests["manifest"] = publish.publish_text(last, results.manifest(digests), readers)
        stale = beside(self.output, "flags")
        is_written = any(faults.same_file(stale, path) for path in self.files.values())
        if not is_written and not is_postgres(stale) and stale.exists():
            notes.append(f"{stale} is an earlier run's, and does not describe this output.")
        return digests, notes

    def _publish(
        self,
        writers: dict[str, publish.Writer],
        results: Results,
        readers: Readers,
        notes: list[str],
    ) -> Digests:
        return self._put_in_place(writers, readers)

    @property
    def _exists(self) -> bool:
        return is_postgres(self.output) or self.output.exists()

    def _put_in_place(
        self,
        writers: dict[str, publish.Writer],
        readers: Readers,
        commit: Callable[[Digests], object] | None = None,
    ) -> Digests:
        wanted = {kind: path for kind, path in self.files.items() if kind in writers}

        def by_kind(by_path: Mapping[Place, str]) -> Digests:
            return {kind: by_path[path] for kind, path in wanted.items()}

        digests = publish.publish(
            {path: writers[kind] for kind, path in wanted.items()},
            readers,
            commit and (lambda by_path: commit(by_kind(by_path))),
            [path for kind, path in self.files.items() if kind == "manifest"],
            is_new=not self._exists,
        )
        return by_kind(digests)


@dataclass(frozen=True)
class Tables(Destination):
    """A table in a database, with side tables that change in the same transaction."""

    database: Database
    table: TableName
    sides: tuple[str, ...]  # Those that are wanted as tables.
    mode: WriteName
    wait: float

    @property
    def names(self) -> dict[str, str]:
        """Name a table by its database, and after a # by itself."""
        home = str(self.output).partition("#")[0]
        sides = {kind: f"{home}#{self.table.beside(kind)}" for kind in self.sides}
        return {"output": str(self.output), **sides, **super().names}

    @property
    def takes_pieces(self) -> bool:
        """Whether the tables can be written a part at a time."""
        return bool(files.in_parts(self.output)) and super().takes_pieces

    def check(
        self, source: Place, options: FileOptions, read: list[Place], *, is_ours: bool
    ) -> None:
        """Look at the tables too."""
        super().check(source, options, read, is_ours=is_ours)
        if isinstance(self.output, Path):
            others = read if files.is_database(source) else [source, *read]
            publish.check_writable([self.output, *self.files.values()], others)
        most = self.database.longest_name
        for name in (self.table, *map(self.table.beside, self.sides)):
            if most and any(len(part.encode()) > most for part in name.parts):
                raise InputError(
                    f"The database's names have at most {most} bytes, unlike '{name}'."
                )
        inputs = set[Hashable]()
        if origin := database_at(source, self.wait):
            inputs = origin.transact(lambda session: session.touched(session.source(options)))
        if self._exists:
            self.database.transact(partial(self._check_tables, inputs))

    def check_fits(self, table: Table) -> None:
        """Refuse a table that is too wide for it, or that has a column of ours."""
        if (most := self.database.most_columns) and len(table.columns) > most:
            raise InputError(
                f"{table.source} has {len(table.columns):,} columns, and a table in this database "
                f"at most {most:,}. Write Parquet instead."
            )
        if self.mode == "append" and INPUT in table.positions:
            raise InputError(
                f"{table.source} has a column {INPUT!r}, which append needs. Rename it."
            )

    def holds(self, written: Digests, input_: str) -> bool:
        """Compare the tables too. After a merge or an append, go by the input's manifest."""

        def is_unchanged(session: Session) -> bool:
            names = {"output": self.table} | {kind: self.table.beside(kind) for kind in self.sides}
            tables = {kind: session.find(name) for kind, name in names.items()}
            if self.mode == "replace":
                return all((t and session.digest(t)) == written.get(k) for k, t in tables.items())
            table, manifests = tables["output"], tables.get("manifest")
            if not (table and manifests and INPUT in session.columns(manifests)):
                return False
            sql = f"SELECT manifest::text FROM {manifests.sql} WHERE starts_with({INPUT}, $1)"
            theirs = {_digest(text) for (text,) in session.rows(sql, input_)}
            has_rows = bool(session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1"))
            return has_rows and written.get("manifest") in theirs

        try:
            return (
                self._exists
                and super().holds(written, input_)
                and self.database.transact(is_unchanged)
            )
        except InputError:
            return False

    def _check_tables(self, inputs: set[Hashable], session: Session) -> None:
        names = self._table_names(session)
        tables = {kind: own for kind, name in names.items() if (own := session.find(name))}
        for kind, relation in tables.items():
            if not relation.is_table or inputs & session.touched(relation.sql):
                raise InputError(
                    f"Writing {relation.sql} would replace a view, or what is read. Name another "
                    "table with --output-table."
                )
            if kind != "output" and not side_files.has_own_columns(kind, session.columns(relation)):
                raise side_files.refusal(kind, f"The table {relation.sql}")
        guards.refuse_side_effects(session, tables, self.mode)

    def _table_names(self, session: Session) -> dict[str, TableName]:
        """Name those that are wanted, and any side table of ours that would be out of date."""
        names = {"output": self.table}
        for kind in SIDES:
            name = self.table.beside(kind)
            side = session.find(name)
            if kind in self.sides or (side and side.comment == MARK):
                names[kind] = name
        return names

    def _publish(
        self,
        writers: dict[str, publish.Writer],
        results: Results,
        readers: Readers,
        notes: list[str],
    ) -> Digests:
        output, tables = results.output, Digests()
        assert isinstance(output, Rows)

        def load(of_files: Digests, session: Session) -> Load:
            def manifest(digests: Digests) -> str:
                assert results.manifest
                text = results.manifest(of_files | digests)
                tables["manifest"] = _digest(text)
                return text

            own = Load(session, self._table_names(session), results.delivery)
            flags = results.flags if "flags" in self.sides else None
            own.write(output, flags, manifest if "manifest" in self.sides else None)
            return own

        def commit(of_files: Digests) -> None:
            if self._exists:
                done = self.database.transact(partial(load, of_files), write=True)
            else:
                done = _new_file(Path(self.output), output, partial(load, of_files), readers)
            tables.update(done.digests if self.mode == "replace" else done.digests | tables)
            notes.extend(done.notes)

        if isinstance(self.output, Path) and self._exists and readers.barred_from(self.output):
            notes.append(f"More people may read {self.output} than the input. It was left so.")
        return self._put_in_place(writers, readers, commit) | tables


def destination(
    output: Place, wanted: Wanted, table: str | None, mode: WriteName, wait: float
) -> Destination:
    """Name all of a run's results."""
    usual = [kind for kind, path in wanted.items() if path is True]
    if not (database := database_at(output, wait)):
        if mode != "replace":
            raise InputError(
                f"--write {mode} is for a table in PostgreSQL or DuckDB, unlike {output}."
            )
        return Destination(output, {"output": output, **_named(output, wanted)})
    name = TableName.parse(table) if table else TableName(None, output.stem)
    if isinstance(output, Address):
        if not table:
            raise InputError(f"Name the table to write in {output}, with --output-table.")
        output = output.at(table)
    elif mode == "replace":
        usual = []  # The one table of a DuckDB file has its flags in a file, as any file has.
    others = _named(output, {kind: path for kind, path in wanted.items() if kind not in usual})
    return Tables(output, others, database, name, tuple(usual), mode, wait)


def database_at(place: Place, wait: float) -> Database | None:
    """Return the database that a place names, if it is one. Each has a heavy library."""
    if isinstance(place, Address) and place.is_postgres:
        from jaccal.publishing.postgres_tables import Postgres

        return Postgres(place, wait)
    if files.is_database(place):
        from jaccal.publishing.duckdb_tables import DuckDBFile

        return DuckDBFile(place, wait)
    return None


def _new_file(path: Path, rows: Rows, load: Callable[[Session], Load], readers: Readers) -> Load:
    """Make a DuckDB file aside, and put it in place unless another run has made it meanwhile."""
    from jaccal.publishing.duckdb_tables import DuckDBFile

    with publish.draft(path) as draft:
        done = DuckDBFile.new(draft.new, rows).transact(load, write=True)
        readers.restrict(draft.new)
        draft.place_first()
    return done


def _named(output: Place, wanted: Wanted) -> dict[str, Place]:
    return {kind: beside(output, kind) if own is True else own for kind, own in wanted.items()}


def beside(output: Place, kind: str) -> Place:
    """Return the usual name of an output's flags or manifest."""
    is_parquet = files.READERS.get(output.suffix.lower()) == "parquet"
    suffix = "json" if kind == "manifest" else "parquet" if is_parquet else "csv"
    return output.with_suffix(f".{kind}.{suffix}")


def _write(result: Rows | Floats, notes: list[str], path: Path) -> None:
    if isinstance(result, Rows):
        notes.extend(files.write_rows(result, path))
    else:
        np.save(path, result)


def _digest(manifest: str) -> str:
    """Hash a manifest, however a database has spaced and ordered it."""
    return hashlib.sha256(json.dumps(json.loads(manifest), sort_keys=True).encode()).hexdigest()

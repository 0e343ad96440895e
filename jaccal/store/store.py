"""The gateway to a store's file: it checks what it opens, and never holds it for long."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaccal.errors import InputError
from jaccal.names import DEFAULT_WAIT
from jaccal.places import faults
from jaccal.places.privacy import Readers
from jaccal.store import migrations
from jaccal.store.connection import Connection, holding, transaction

HURRIED_WAIT = 5.0  # Seconds. A run that cannot record its end shows as interrupted.


@dataclass(frozen=True)
class Store:
    """A path, and how long to wait for it. It holds nothing open, so it may be passed around."""

    path: Path
    wait: float = DEFAULT_WAIT

    @classmethod
    def open(cls, path: Path, wait: float = DEFAULT_WAIT, *, create: bool = False) -> "Store":
        """Check a file, without writing to it unless it is a store that needs an upgrade."""
        store = cls(faults.real(path), wait)
        if not store.path.exists():
            if not create:
                raise InputError(
                    f"There is no store at {path}. Name the one that the run used with --store. "
                    "A run with --direct keeps none."
                )
            store._create()
        is_table = store.path.suffix.lower() in (".csv", ".tsv", ".parquet", ".json")
        if is_table or not store.path.is_file():
            raise InputError(f"{path} is not a DuckDB file. Name another with --store.")
        with store.reading() as connection:
            version = migrations.stored_version(connection)
        if version is None:
            raise InputError(
                f"{path} is not a jaccal store, and was left as it is. Name another with --store."
            )
        if version > migrations.current_version():
            raise InputError(
                f"{path} is a store of format {version}, from a newer jaccal: this one reads up to "
                f"format {migrations.current_version()}. It was left as it is. Upgrade jaccal."
            )
        if version < migrations.current_version():
            if not faults.is_permitted(store.path, "write"):
                store = store._temporary_copy()
            with store.writing() as connection:
                migrations.upgrade(connection)
        return store

    def reading(self) -> AbstractContextManager[Connection]:
        """Hold the file beside other readers."""
        return holding(self.path, self.wait, write=False)

    def writing(self) -> AbstractContextManager[Connection]:
        """Hold the file alone, for one transaction."""
        return transaction(self.path, self.wait)

    def holding(self) -> AbstractContextManager[Connection]:
        """Hold the file alone, across several quick uses."""
        return holding(self.path, self.wait, write=True)

    def hurried(self) -> "Store":
        """Return it with a short wait, so that recording a failure does not delay the error."""
        return Store(self.path, min(self.wait, HURRIED_WAIT))

    def restrict(self, readers: Readers) -> None:
        """Shut out whoever may not read what is about to be stored."""
        try:
            for file in filter(Path.exists, (self.path, Path(f"{self.path}.wal"))):
                readers.restrict(file)
        except PermissionError:
            raise InputError(
                f"More people may read {self.path} than the input, and only its owner can change "
                "that. Name a store of your own with --store."
            ) from None

    def query(self, sql: str, *parameters: Any) -> list[dict[str, Any]]:
        """Run one query, and return its rows by column name."""
        with self.reading() as connection:
            return records(connection, sql, *parameters)

    @contextmanager
    def blank_twin(self) -> Iterator[Path]:
        """Yield an empty store beside this one, and remove it afterwards unless it was moved."""
        twin = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}.new")
        try:
            with holding(twin, 0, write=True) as connection:
                migrations.create(connection)
                connection.execute("CHECKPOINT")  # Closing would hide a full disk.
            yield twin
        finally:
            for leftover in (twin, Path(f"{twin}.wal")):
                leftover.unlink(missing_ok=True)

    def _temporary_copy(self) -> "Store":
        """Copy a read-only store, so that it can be upgraded. The copy is removed at exit."""
        folder = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for file in filter(Path.exists, (self.path, Path(f"{self.path}.wal"))):
            shutil.copyfile(file, folder / file.name)
        return Store(folder / self.path.name, self.wait)

    def _create(self) -> None:
        """Build the file aside, so that neither a kill nor a second run can leave half a store."""
        with faults.explaining("write", self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.blank_twin() as twin:
            try:
                os.link(twin, self.path)
            except FileExistsError:
                pass  # Another run was first.
            except OSError:  # A file system with no hard links.
                twin.rename(self.path)


def records(connection: Connection, sql: str, *parameters: Any) -> list[dict[str, Any]]:
    """Run a query on an open connection, and return its rows by column name."""
    cursor = connection.execute(sql, parameters)
    names = [column[0] for column in cursor.description]
    rows = [[list[Any]() if cell == [None] else cell for cell in row] for row in cursor.fetchall()]
    return [dict(zip(names, row, strict=True)) for row in rows]

"""Outputs appear whole or not at all, and never beside another run's flags or report."""

import errno
import glob
import hashlib
import importlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from filelock import FileLock

from jaccal.errors import InputError, TransientError
from jaccal.formats.snapshot import Snapshot
from jaccal.places import faults
from jaccal.places.addresses import Address, Place, is_postgres
from jaccal.places.privacy import PRIVATE_FOLDER, Readers, copy_access

Writer = Callable[[Path], object]


def check_writable(outputs: Sequence[Place], inputs: Sequence[Place]) -> None:
    """Refuse, before any long work, an output that cannot or must not be written."""
    for place, path in enumerate(outputs):
        for other in inputs:
            if faults.same_file(path, other) or matches(path, other):
                raise InputError(
                    f"Writing {path} would overwrite {other}, which is read. Choose another name."
                )
        if any(faults.same_file(path, other) for other in outputs[:place]):
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        if is_postgres(path):
            raise InputError(f"Only a table can go to {path}. Name a file.")
        if isinstance(path, Address):
            _objects().check_writable(path)
            continue
        with faults.explaining("write", path):
            with suppress(FileNotFoundError):
                path.stat()
                if not path.is_file():
                    raise InputError(
                        f"Cannot write {path}: it is not a plain file. Give a file's name."
                    )
                if not os.access(path, os.W_OK):
                    raise PermissionError(errno.EACCES, "it is read-only")
            nearest = next(folder for folder in faults.real(path).parents if folder.exists())
            with tempfile.TemporaryFile(dir=nearest):
                pass


def check_page(path: Place | None) -> None:
    """Refuse a report that is not named as a page: a slip there could overwrite a table."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}: its name must end in .html.")


def publish(
    writers: Mapping[Place, Writer],
    readers: Readers,
    commit: Callable[[dict[Place, str]], object] | None = None,
    outdated: Sequence[Place] = (),
    *,
    is_new: bool = False,
) -> dict[Place, str]:
    """Write each file aside, then put them all in place. Return each one's SHA-256.

    The first file is the output, and the others describe it. With `commit`, the output is whatever
    that publishes, such as a database's table. Old companions, and first of all the `outdated`
    files, go before the output changes. So a kill may leave an output without its flags, but never
    with the wrong ones.
    """
    with ExitStack() as stack:
        drafts = [stack.enter_context(draft(path)) for path in writers]
        digests = {d.named: d.write(writers[d.named], readers) for d in drafts}
        output = None if commit else drafts.pop(0)
        with ExitStack() as undo:
            for own in (*(stack.enter_context(draft(path)) for path in outdated), *drafts):
                own.withdraw_old(undo)
            if is_new:
                # Whoever watches for a new output expects its flags to be there already.
                while drafts:
                    undo.callback(drafts[0].take_back)
                    drafts.pop(0).place()
            if commit:
                commit(digests)
            if output:
                output.place()
            undo.pop_all()
        for own in drafts:
            own.place()
    return digests


def publish_text(path: Place, text: str, readers: Readers) -> str:
    """Write one text file, and return its SHA-256."""
    return publish({path: lambda aside: aside.write_text(text, encoding="utf-8")}, readers)[path]


def digest_of(path: Place) -> str:
    """Return a file's SHA-256."""
    if isinstance(path, Address):
        return Snapshot.of_file(path).digest
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def matches(path: Place, pattern: Place) -> bool:
    """Whether an object is among those that a pattern names."""
    if not (isinstance(path, Address) and isinstance(pattern, Address)):
        return False
    from fsspec.utils import glob_translate

    return bool(re.fullmatch(glob_translate(pattern), path))


def _objects() -> ModuleType:
    return importlib.import_module("jaccal.places.objects")


@dataclass(frozen=True)
class _Draft:
    """A file's next version, in a private folder beside it."""

    named: Place
    path: Path  # With links followed.
    folder: Path

    @property
    def new(self) -> Path:
        return self.folder / f"new{self.named.suffix}"

    def write(self, writer: Writer, readers: Readers) -> str:
        with faults.explaining("write", self.named):
            writer(self.new)
            with self.new.open("r+b") as file:
                os.fsync(file.fileno())
            if self.path.exists():
                copy_access(self.path, self.new)
            readers.restrict(self.new)
            return digest_of(self.new)

    def withdraw_old(self, undo: ExitStack) -> None:
        with faults.explaining("write", self.named), suppress(FileNotFoundError):
            undo.callback(self.path.replace(self.folder / "old").replace, self.path)

    def place(self) -> None:
        with faults.explaining("write", self.named):
            self.new.replace(self.path)

    def place_first(self) -> None:
        """Place it, unless another run has made such a file meanwhile."""
        try:
            os.link(self.new, self.path)
        except FileExistsError:
            raise TransientError(f"Another run made {self.named} meanwhile. Run again.") from None
        except OSError:  # A file system with no hard links.
            self.place()

    def take_back(self) -> None:
        self.path.unlink(missing_ok=True)


class _Upload(_Draft):
    """An object's next version, in the temporary folder. A store has no renames to undo with."""

    def withdraw_old(self, undo: ExitStack) -> None:
        _objects().remove(self.named)

    def place(self) -> None:
        _objects().upload(self.new, self.named)

    def take_back(self) -> None:
        """Leave it: the output's upload may have succeeded even though it was not confirmed."""


@contextmanager
def draft(named: Place) -> Iterator[_Draft]:
    """Make room for a file's next version, and clear away the drafts of runs that were killed.

    A draft's owner holds a lock beside it. A process id would not do: each container has its own.
    """
    is_object = isinstance(named, Address)
    path = faults.real(Path(tempfile.gettempdir(), "jaccal-upload") if is_object else Path(named))
    stem = path.name[:50]
    folder = path.with_name(f".{stem}.{os.urandom(6).hex()}.jaccal-part")
    with ExitStack() as stack:
        with faults.explaining("write", named):
            path.parent.mkdir(parents=True, exist_ok=True)
            for other in path.parent.glob(f".{glob.escape(stem)}.*.jaccal-part*/"):
                with suppress(OSError), _owning(other):  # A timeout is one.
                    pass
            stack.enter_context(_owning(folder))
            folder.mkdir(PRIVATE_FOLDER)
        yield (_Upload if is_object else _Draft)(named, path, folder)


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold a draft's lock, and then remove both."""
    lock = Path(f"{folder}.lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows removes it on release.
                lock.unlink()

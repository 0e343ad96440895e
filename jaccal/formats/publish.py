"""Outputs appear whole or not at all, and never beside another run's flags or report."""

import errno
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from jaccal.errors import InputError
from jaccal.system import faults
from jaccal.system.privacy import PRIVATE_FOLDER, Readers, copy_access

Writer = Callable[[Path], object]


def check_writable(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, an output that cannot or must not be written."""
    for place, path in enumerate(outputs):
        for other in inputs:
            if faults.same_file(path, other):
                raise InputError(
                    f"Writing {path} would overwrite {other}, which is read. Choose another name."
                )
        if any(faults.same_file(path, other) for other in outputs[:place]):
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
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


def check_page(path: Path | None) -> None:
    """Refuse a report that is not named as a page: a slip there could overwrite a table."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}: its name must end in .html.")


def publish(
    writers: Mapping[Path, Writer], readers: Readers, commit: Callable[[], object] | None = None
) -> dict[Path, str]:
    """Write each file aside, then put them all in place. Return each one's SHA-256.

    The first file is the output, and the others describe it. With `commit`, the output is whatever
    that publishes, such as a database's table. Old companions go before the output changes, so a
    kill may leave an output without its flags, but never with the wrong ones.
    """
    with ExitStack() as stack:
        drafts = [stack.enter_context(_draft(path)) for path in writers]
        digests = {d.named: d.write(writers[d.named], readers) for d in drafts}
        output = None if commit else drafts.pop(0)
        with ExitStack() as undo:
            for draft in drafts:
                draft.withdraw_old(undo)
            if output and not output.path.exists():
                # Whoever watches for a new output expects its flags to be there already.
                while drafts:
                    undo.callback(drafts[0].path.unlink, missing_ok=True)
                    drafts.pop(0).place()
            if commit:
                commit()
            if output:
                output.place()
            undo.pop_all()
        for draft in drafts:
            draft.place()
    return digests


def publish_text(path: Path, text: str, readers: Readers) -> None:
    """Write one text file."""
    publish({path: lambda aside: aside.write_text(text, encoding="utf-8")}, readers)


def digest_of(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class _Draft:
    """A file's next version, in a private folder beside it."""

    named: Path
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


@contextmanager
def _draft(named: Path) -> Iterator[_Draft]:
    path = faults.real(named)
    stem = path.name[:50]
    folder = path.with_name(f".{stem}.{os.getpid()}.jaccal-part-{os.urandom(4).hex()}")
    with faults.explaining("write", named):
        path.parent.mkdir(parents=True, exist_ok=True)
        for leftover in path.parent.glob(f".{glob.escape(stem)}.*.jaccal-part*"):  # Of killed runs.
            owner = leftover.name.rpartition(".jaccal-part")[0].rpartition(".")[2]
            if owner.isdigit() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(leftover, ignore_errors=True)
        folder.mkdir(PRIVATE_FOLDER)
    try:
        yield _Draft(named, path, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)

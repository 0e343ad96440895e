"""Outputs appear whole or not at all: each is written aside, and all are then renamed."""

import errno
import glob
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from jaccal.errors import InputError, TransientError

LASTING = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
)


def check_writable(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, an output that cannot or must not be written."""
    for place, path in enumerate(outputs):
        for other in inputs:
            if same_file(path, other):
                raise InputError(
                    f"Writing {path} would overwrite {other}, which is read. Choose another name."
                )
        if any(same_file(path, other) for other in outputs[:place]):
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        with _as_jaccal_error(path):
            if path.exists() and not path.is_file():
                raise InputError(
                    f"Cannot write {path}: it is not a plain file. Give a file's name."
                )
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
            with tempfile.TemporaryFile(dir=path.resolve().parent):
                pass


def check_page(path: Path | None) -> None:
    """Refuse a report that is not named as a page: a slip there could overwrite a table."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}: its name must end in .html.")


def same_file(a: Path, b: Path) -> bool:
    """Whether two paths lead to one file, through links too."""
    with suppress(OSError):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


@contextmanager
def publishing() -> Iterator[Callable[[Path], Path]]:
    """Yield a function that gives the path at which to write each output.

    They are renamed in order once the block ends well, so ask last for the one that others watch.
    """
    asides: dict[Path, Path] = {}

    def aside(path: Path) -> Path:
        path = path.resolve()
        _remove_leftovers(path)
        asides[path] = path.with_name(f".{path.stem[:100]}.{os.getpid()}.jaccal-part{path.suffix}")
        return asides[path]

    try:
        with _as_jaccal_error(None, asides):
            yield aside
            for path, written in asides.items():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
                if path.exists():
                    written.chmod(path.stat().st_mode)
            for path, written in asides.items():
                written.replace(path)
    finally:
        for written in asides.values():
            written.unlink(missing_ok=True)


def publish_text(path: Path, text: str) -> None:
    """Write one text file."""
    with publishing() as aside:
        aside(path).write_text(text, encoding="utf-8")


def _remove_leftovers(path: Path) -> None:
    """Remove what killed runs left beside this output."""
    for leftover in path.parent.glob(f".{glob.escape(path.stem[:100])}.*.jaccal-part*"):
        owner = leftover.name.split(".jaccal-part")[0].rpartition(".")[2]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            leftover.unlink(missing_ok=True)


@contextmanager
def _as_jaccal_error(path: Path | None, asked: dict[Path, Path] | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = path or next(reversed(asked or {}), None)
        message = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in LASTING:
            raise InputError(
                f"{message} Name a file in a folder that exists and is writable."
            ) from None
        raise TransientError(
            f"{message} Nothing was replaced. Free some space, and run again."
        ) from None

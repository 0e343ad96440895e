"""The operating system's errors, in a user's words.

They are told apart by their numbers, never by their text, which comes in the user's language.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from jaccal.errors import BusyError, InputError, JaccalError, TransientError

Verb = Literal["read", "write", "use"]
LASTING = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOENT,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EINVAL,  # A name that the file system does not allow.
)
NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def explaining(verb: Verb = "use", path: Path | str | None = None) -> Iterator[None]:
    """Turn an `OSError` into bad input if a retry cannot help, and else into a passing fault."""
    try:
        yield
    except OSError as error:
        raise explained(error, verb, path) from None
    except MemoryError:
        raise out_of_memory() from None


def out_of_memory() -> JaccalError:
    """Return the error for a lack of memory, which a quick retry would not cure."""
    return BusyError(
        "The machine ran out of memory. Pass a lower --memory, so that the table is cut up to fit, "
        "or free some and run again."
    )


def explained(error: OSError, verb: Verb, path: Path | str | None) -> JaccalError:
    """Say what went wrong with a file, and what to do about it."""
    if error.errno == errno.ENOMEM:
        return out_of_memory()
    path = path or error.filename
    problem = f"Cannot {verb} {path or 'a file'}"
    if error.errno == errno.EACCES and path and is_permitted(Path(path), verb):
        # Windows denies access to a file that is open, as a workbook is in Excel.
        return TransientError(f"{problem}: another program has it open. Close it, and run again.")
    problem += f": {error.strerror or error}."
    if error.errno in LASTING:
        return InputError(f"{problem} Check the path and its permissions.")
    remedy = "Free some space, and run again." if error.errno in NO_ROOM else "Try again later."
    return TransientError(f"{problem} {remedy}")


def is_permitted(path: Path, verb: Verb) -> bool:
    """Whether a file exists, and its permissions allow reading or writing it."""
    if verb == "read":
        return os.access(path, os.R_OK)
    return os.access(path, os.R_OK | os.W_OK) and os.access(real(path).parent, os.W_OK)


def real(path: Path) -> Path:
    """Follow links. Unlike `Path.resolve`, leave a loop to fail as an `OSError` when it is used."""
    return Path(os.path.realpath(path))


def same_file(a: Path | str, b: Path | str) -> bool:
    """Whether two paths lead to one file, through links too. Addresses go by their text."""
    if isinstance(a, str) or isinstance(b, str):
        return a == b
    try:
        return a.samefile(b)
    except OSError:
        return os.path.normcase(real(a)) == os.path.normcase(real(b))

"""One version of an input, held in memory so that its hash and its cells cannot differ."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from jaccal.errors import InputError, TransientError
from jaccal.system import faults


@dataclass(frozen=True)
class Snapshot:
    """What every format parses."""

    path: Path
    content: bytes
    catalogue: bytes = b""  # A SAS file's value labels, which lie in a file beside it.

    @classmethod
    def of_file(cls, path: Path) -> "Snapshot":
        """Read a file whole. If it changes meanwhile, that is a passing fault."""
        with faults.explaining("read"):
            before, content, after = path.stat(), path.read_bytes(), path.stat()
            beside = path.with_suffix(".sas7bcat")
            is_labelled = path.suffix.lower() == ".sas7bdat" and beside.is_file()
            catalogue = beside.read_bytes() if is_labelled else b""
        if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
            raise TransientError(
                f"{path} changed while it was read. Try again once it is complete."
            )
        if not content.strip():
            raise InputError(f"{path} is empty. Check that the export finished.")
        return cls(path, content, catalogue)

    @property
    def digest(self) -> str:
        """The SHA-256 of the content, followed by the catalogue if there is one."""
        return hashlib.sha256(self.content + self.catalogue).hexdigest()

"""A private copy of an input, so that the bytes that are hashed are those that are parsed."""

import hashlib
import io
from collections.abc import Iterable
from functools import partial
from typing import IO

from jaccal.errors import TransientError
from jaccal.places import faults, scratch
from jaccal.places.addresses import Address, Place

BLOCK = 2**24  # Bytes. An input of one block is held in memory.


class Snapshot:
    """An input's bytes and their hash. Every format parses one of these."""

    def __init__(self, path: Place, blocks: Iterable[bytes], catalogue: bytes = b"") -> None:
        self.path, self.size = path, 0
        self.catalogue = catalogue  # A SAS file's value labels, which lie in a file beside it.
        self._file: IO[bytes] = io.BytesIO()
        digest = hashlib.sha256()
        for block in blocks:
            if self.size <= BLOCK < self.size + len(block):
                so_far, self._file = self.content, scratch.file_for(self)
                scratch.append(self._file, so_far)
            scratch.append(self._file, block)
            digest.update(block)
            self.size += len(block)
        digest.update(catalogue)
        self.digest = digest.hexdigest()

    @classmethod
    def of_file(cls, path: Place) -> "Snapshot":
        """Copy a file or an object. If it changes meanwhile, that is a passing fault."""
        if isinstance(path, Address):
            from jaccal.places import objects

            return objects.read(path, partial(cls, path))
        with faults.explaining("read"), path.open("rb") as file:
            before, beside = path.stat(), path.with_suffix(".sas7bcat")
            is_labelled = path.suffix.lower() == ".sas7bdat" and beside.is_file()
            catalogue = beside.read_bytes() if is_labelled else b""
            snapshot = cls(path, iter(partial(file.read, BLOCK), b""), catalogue)
            after = path.stat()
        if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
            raise TransientError(
                f"{path} changed while it was read. Try again once it is complete."
            )
        return snapshot

    @property
    def is_empty(self) -> bool:
        """Whether it holds nothing but space."""
        return self.size <= BLOCK and not self.content.strip()

    def opened(self) -> IO[bytes]:
        """Return the copy, at its start. It has one position for all its readers."""
        self._file.seek(0)
        return self._file

    @property
    def content(self) -> bytes:
        """All its bytes."""
        return self.opened().read()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot):
            return False
        return self.path == other.path and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

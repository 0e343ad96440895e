"""Room on the disk for what does not fit in memory.

The files have no names, so nobody else can open them, and a killed run leaves none behind.
"""

import io
import tempfile
import weakref
from collections.abc import Hashable
from typing import IO

import polars as pl

from jaccal.places import faults


def file_for(owner: object) -> IO[bytes]:
    """Open a file in the temporary folder, to last as long as its owner."""
    with faults.explaining("write", _folder()):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


def append(file: IO[bytes], content: bytes) -> int:
    """Add to the end of such a file, and return where that was."""
    with faults.explaining("write", _folder()):
        start = file.seek(0, io.SEEK_END)
        file.write(content)
        file.flush()
    return start


class Shelf:
    """Frames on the disk, by key."""

    def __init__(self) -> None:
        self._file = file_for(self)
        self._places: dict[Hashable, tuple[int, int]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __setitem__(self, key: Hashable, frame: pl.DataFrame) -> None:
        content = io.BytesIO()
        frame.write_parquet(content, compression="lz4", statistics=False)
        self._places[key] = append(self._file, content.getvalue()), content.tell()

    def __getitem__(self, key: Hashable) -> pl.DataFrame:
        start, size = self._places[key]
        self._file.seek(start)
        return pl.read_parquet(io.BytesIO(self._file.read(size)))


def _folder() -> str:
    return f"the temporary folder, {tempfile.gettempdir()} (TMPDIR)"

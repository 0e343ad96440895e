"""Whatever is made from a file may be read by nobody who could not read that file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

GROUP, OTHERS = stat.S_IRWXG, stat.S_IRWXO
PRIVATE_FOLDER = 0o700 if os.name == "posix" else 0o777  # Windows goes by the parent's rules.


@dataclass(frozen=True)
class Readers:
    """Who may read some files, beside their owner."""

    everyone: bool = True
    group: int | None = None

    @classmethod
    def of(cls, *paths: Path | str | None) -> "Readers":
        """Find who may read all of those that exist. For an address, that is the owner alone."""
        groups: set[int | None] = {None for path in paths if isinstance(path, str)}
        for path in (path for path in paths if isinstance(path, Path)):
            with suppress(OSError):
                status = path.stat()
                if not status.st_mode & stat.S_IROTH:
                    groups.add(status.st_gid if status.st_mode & stat.S_IRGRP else None)
        return cls(not groups, groups.pop() if len(groups) == 1 else None)

    def barred_from(self, path: Path) -> int:
        """Return the permission bits of a file that let anybody else in."""
        status = path.stat()
        barred = 0 if self.everyone else OTHERS | GROUP * (status.st_gid != self.group)
        return status.st_mode & barred

    def restrict(self, path: Path) -> None:
        """Shut everybody else out of a file."""
        if self.group is not None and self.barred_from(path) & GROUP:
            with suppress(PermissionError):
                os.chown(path, -1, self.group)
        if barred := self.barred_from(path):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~barred)

    @contextmanager
    def creating(self, folder: Path) -> Iterator[None]:
        """Shut everybody else out of the files that a library makes in a folder meanwhile."""
        if self.everyone:
            yield
            return
        status = folder.stat()
        group = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
        usual = os.umask(GROUP | OTHERS)
        os.umask(usual | OTHERS | GROUP * (group != self.group))
        try:
            yield
        finally:
            os.umask(usual)


def copy_access(old: Path, new: Path) -> None:
    """Give a file the permissions of the one that it is to replace."""
    new.chmod(stat.S_IMODE(old.stat().st_mode))
    Readers.of(old).restrict(new)

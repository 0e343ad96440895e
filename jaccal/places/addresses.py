"""Where things are, if not on this machine's disk: in an object store, or in PostgreSQL."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Any, Self

from jaccal.places import secrets

SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
COLLAPSED = re.compile(r"^(s3|postgres|postgresql):/(?!/)")  # As `Path` leaves an address.
POSTGRES = ("postgresql://", "postgres://")


class Address(str):
    """An address without its secrets. It offers the little of `Path` that inputs need."""

    __slots__ = ()

    @property
    def is_postgres(self) -> bool:
        """Whether it names a database, and not an object."""
        return self.lower().startswith(POSTGRES)

    @property
    def name(self) -> str:
        """The last part of an object's key, or the name of a database's table."""
        return self.table if self.is_postgres else self.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """An object's extension."""
        return "" if self.is_postgres else PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        """The name without its extension."""
        return self.name.removesuffix(self.suffix)

    @property
    def table(self) -> str:
        """The table that `at` named."""
        return self.partition("#")[2]

    def at(self, table: str) -> Self:
        """Name one of a database's tables."""
        return type(self)(f"{self.partition('#')[0]}#{table}")

    def with_suffix(self, suffix: str) -> Self:
        """Name an object beside this one."""
        return type(self)(self.removesuffix(self.suffix) + suffix)

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.rstrip('/')}/{name}")

    def absolute(self) -> Self:
        """Return the address itself, which is never relative."""
        return self

    def exists(self) -> bool:
        """Whether there is such an object."""
        from jaccal.places import objects

        return objects.exists(self)

    def read_bytes(self) -> bytes:
        """Download a small object."""
        from jaccal.places import objects

        return objects.read(self, b"".join)

    def revealed(self) -> str:
        """Return it with its secrets, for the one library that connects."""
        return secrets.revealed(self.partition("#")[0] if self.is_postgres else self)


Place = Path | Address


def place(given: str | os.PathLike[str]) -> Place:
    """Parse a path or an address. An address's secrets are removed and kept in `secrets`."""
    if isinstance(given, Address):
        return given
    text = COLLAPSED.sub(r"\1://", os.fspath(given))
    return Address(secrets.withheld(text)) if SCHEME.match(text) else Path(text)


def is_address(text: object) -> bool:
    """Whether a value is an address, with or without its secrets."""
    return isinstance(text, str | Path) and isinstance(place(text), Address)


def without_secrets(value: Any) -> Any:
    """Return an address as text without its password, and any other value as it is."""
    return str(place(value)) if is_address(value) else value


def is_postgres(where: Place | None) -> bool:
    """Whether a place is a PostgreSQL database."""
    return isinstance(where, Address) and where.is_postgres


def within(folder: Path, where: Place) -> Place:
    """Take a relative path to be in a folder."""
    return where if isinstance(where, Address) else folder / where

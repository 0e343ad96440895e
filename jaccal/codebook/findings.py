"""Problems with a codebook, or with a table measured against it."""

from collections.abc import Iterable
from dataclasses import dataclass

from jaccal.errors import InputError, some

Key = tuple[str | int, ...]  # A place in a codebook.


@dataclass(frozen=True)
class Finding:
    """A fatal finding stops a run. Any finding fails `jaccal check`."""

    message: str
    fatal: bool = False
    file: str = ""
    lines: tuple[int, ...] = ()
    column: str = ""
    key: Key = ()  # If the fault lies in the codebook.

    def describe(self, most_lines: int = 5) -> str:
        """Say where it is, and what."""
        place = [self.file] if self.file else []
        if self.lines:
            place.append(f"line{'s' * (len(self.lines) > 1)} {some(self.lines, most_lines)}")
        if self.column:
            place.append(f"column {self.column!r}")
        return ": ".join(filter(None, [", ".join(place), self.message]))


def refuse_fatal(findings: Iterable[Finding]) -> None:
    """Raise one error that lists every fatal finding."""
    if fatal := [finding.describe() for finding in findings if finding.fatal]:
        raise InputError("\n".join(fatal), quotes=True)

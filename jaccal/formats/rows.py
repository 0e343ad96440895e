"""A table to be written, which need not fit in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import polars as pl

from jaccal.survey.table import Table


@dataclass(frozen=True)
class Rows:
    """A table whose rows may come some at a time."""

    top: Table  # All of it, or else its columns alone.
    parts: Callable[[], Iterable[pl.DataFrame]] | None = None

    def frames(self) -> Iterable[pl.DataFrame]:
        """Yield the rows in order."""
        return self.parts() if self.parts else [self.top.frame]

    def mapped(self, change: Callable[[Table], Table]) -> "Rows":
        """Apply a change that treats each row independently."""
        if not self.parts:
            return Rows(change(self.top))

        def parts() -> Iterable[pl.DataFrame]:
            return (change(replace(self.top, frame=frame)).frame for frame in self.frames())

        return Rows(change(self.top), parts)

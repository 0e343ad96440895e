"""A banner's tables as lines of cells, which the workbook and the page both show."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Literal

import numpy as np

from jaccal.analysis.banner import Banner, Crosstab
from jaccal.analysis.letters import LEAST_BASE, SMALL_BASE
from jaccal.report.templates import TEMPLATES
from jaccal.report.wording import worded


@dataclass(frozen=True)
class Line:
    """One row, with a figure for each column and, beneath each, any letters or marks."""

    kind: Literal["base", "share", "net", "mean"]
    label: str
    figures: list[float | None]
    marks: list[str | None]
    is_faint: list[bool]  # Where the base is too small to rely on.

    @property
    def decimals(self) -> int:
        """How many a mean is shown with."""
        most = max((abs(figure or 0) for figure in self.figures), default=0)
        return 0 if self.kind != "mean" or most >= 1000 else 1 if most >= 100 else 2

    def spelt(self, figure: float | None) -> str:
        """Write one of its figures. A half is rounded up, as a spreadsheet rounds it."""
        shape = ".0%" if self.kind in ("share", "net") else f"z,.{self.decimals}f"
        return "–" if figure is None else format(figure * (1 + 1e-12), shape)


@dataclass(frozen=True)
class Grid:
    """One table."""

    title: str
    base: str
    lines: list[Line]
    notes: list[str]


def page(banner: Banner) -> str:
    """Return the banner as one HTML page."""
    own = spans(banner)
    firsts = {0, *accumulate(count for _, count in own)}
    return TEMPLATES.get_template("banner.html").render(
        title=banner.title, banner=banner, tables=list(grids(banner)), spans=own, firsts=firsts
    )


def spans(banner: Banner) -> list[tuple[str, int]]:
    """Return the title above each run of columns, and how many it has."""
    runs = (list(run) for _, run in groupby(banner.headings, lambda heading: heading.by))
    return [(run[0].wording or run[0].by or "", len(run)) for run in runs]


def grids(banner: Banner) -> Iterator[Grid]:
    """Lay out each table."""
    for table in banner.tables:
        yield _grid(table, len(banner.headings))


def _grid(table: Crosstab, width: int) -> Grid:
    rows, notes = list(table.estimates.iter_slices(width)), list(table.notes)
    # A mean may leave some answers out, and has a note that says so.
    shares = [row for row in rows if row["statistic"][0] != "mean"] or rows
    bases, effective = (
        np.array([row[name] for row in shares]).round() for name in ("base", "effective_base")
    )
    if (bases != bases[0]).any():
        notes.append("The rows have different bases. The smallest is shown.")
    if table.filled:
        notes.append(f"{max(table.filled, 0.001):.1%} of these answers were filled in.")
    least, plain = effective.min(axis=0), [False] * width
    marks = ["**" if n < LEAST_BASE else "*" if n < SMALL_BASE else None for n in least]
    lines = [
        Line("base", "Unweighted base", bases.min(axis=0).tolist(), [None] * width, plain),
        Line("base", "Effective base", least.tolist(), marks, plain),
    ]
    for row in rows:
        kind, label = row["statistic"][0], row["level"][0] or "Mean"
        is_faint = (row["effective_base"].round() < LEAST_BASE).to_list()
        figures, letters = row["estimate"].to_list(), row["higher_than"].to_list()
        lines.append(
            Line(kind, f"Net: {label}" if kind == "net" else label, figures, letters, is_faint)
        )
    return Grid(worded(table.name, table.wording), f"Base: {table.base}", lines, notes)

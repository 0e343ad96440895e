"""The commands that come after imputation: pool and table."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from jaccal.cli import terminal
from jaccal.cli.options import FileLayout, Json, Location, Output, OutputTable, settings_of
from jaccal.errors import InputError
from jaccal.report.wording import amount

if TYPE_CHECKING:
    from jaccal.analysis.banner import Banner
    from jaccal.analysis.questions import Pooled
    from jaccal.pipeline.tabulating import Estimation

MOST_ROWS = 200


@Parameter(name="*", group="Design")
@dataclass(kw_only=True)
class Design:
    """How the sample was drawn."""

    weight: str | None = None
    """The column of survey weights. By default the codebook's, or with targets raked_weight."""
    strata: str | None = None
    """The column of strata."""
    psu: str | None = None
    """The column of clusters: the primary sampling units."""


@Parameter(name="*", group="Meaning")
@dataclass(kw_only=True)
class Described:
    """What says more about the file."""

    codebook: Location | None = None
    """The codebook, for the design, the targets, and the questions' levels, routing and nets."""
    questionnaire: Location | None = None
    """An XLSForm, a REDCap data dictionary or a Qualtrics .qsf, for the wording and the routing."""
    flags: Location | None = None
    """The flags that `impute` wrote, if they are not beside the file."""


def pool(
    file: Location,
    /,
    *questions: str,
    output: Output | None = None,
    by: str | None = None,
    means: bool = False,
    totals: bool = False,
    output_table: OutputTable = None,
    json: Json = False,
    design: Design | None = None,
    described: Described | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Estimate shares, means and totals, with intervals that allow for the design and the fills.

    Parameters
    ----------
    file
        Multiple imputations in any layout, a filled file or a raw one.
    questions
        A number gets its mean, and any other question its levels' shares.
    by
        A column of groups, each of which gets its own estimates.
    means
        Give every question its mean, also a scale or a small count.
    totals
        Give weighted sums in place of means, and weighted counts in place of shares.
    """
    if not questions:
        raise InputError("Name a question: jaccal pool FILE QUESTION.")
    estimation = _estimation(file, output, design, described, layout, output_table=output_table)
    pooled = estimation.pool(questions, by, means=means, totals=totals)
    terminal.present(
        pooled,
        lambda _: [*_of_pooled(pooled, output, totals), *_ending(estimation, output)],
        json=json,
        as_data=lambda _: pooled.estimates.to_dicts(),
    )


def table(
    file: Location,
    /,
    *questions: str,
    output: Output,
    by: list[str] | None = None,
    title: str | None = None,
    output_table: OutputTable = None,
    json: Json = False,
    design: Design | None = None,
    described: Described | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Write a banner, as a workbook (.xlsx), a page (.html) or a long table.

    Parameters
    ----------
    file
        Multiple imputations in any layout, a filled file or a raw one.
    questions
        Their names, or patterns such as 'Q5*'. By default all.
    by
        A question whose groups become columns. Repeat it for several.
    title
        For the top of the workbook or the page. By default the file's label or name.
    """
    estimation = _estimation(file, output, design, described, layout, output_table=output_table)
    banner = estimation.table(questions, by or (), title)
    terminal.present(
        banner,
        lambda _: [*_of_banner(banner), *_ending(estimation, output)],
        json=json,
        as_data=_figures,
    )


def _estimation(
    file: Location, output: Location | None, design: Design | None, *groups: object, **more: Any
) -> "Estimation":
    from jaccal.pipeline.tabulating import Estimation

    return Estimation(file, output, settings_of(*groups, **more), asdict(design or Design()))


def _ending(estimation: "Estimation", output: Location | None) -> list[str]:
    return [*estimation.notes, *[f"Wrote {output}."] * bool(output)]


def _figures(banner: "Banner") -> dict[str, object]:
    figures = {"estimates": banner.estimates, "differences": banner.differences}
    return {"notes": banner.notes} | {key: own.to_dicts() for key, own in figures.items()}


def _of_banner(banner: "Banner") -> Iterator[str]:
    tables, columns = len(banner.tables), len(banner.headings)
    yield f"Made {tables:,} table{'s' * (tables > 1)}, of {columns} column{'s' * (columns > 1)}."
    yield from (f"  {note}" for note in banner.notes if note not in banner.warnings)


def _of_pooled(pooled: "Pooled", output: Location | None, are_totals: bool) -> Iterator[str]:
    rows, count = pooled.estimates.to_dicts(), pooled.imputations
    design = [f"{key} {name!r}" for key, name in vars(pooled.design).items() if name]
    design += [f"raking to {' and '.join(map(repr, pooled.raked_to))}"] * bool(pooled.raked_to)
    done = f"Pooled {count} imputations" if count > 1 else "Estimated from one table"
    yield f"{done}, with {', '.join(design) or 'no weight or design'}."
    labels = [key for key in ("question", "group", "level") if any(row[key] for row in rows)]

    def cells(row: dict[str, Any]) -> list[str]:
        spell = amount if are_totals or row["level"] is None else "{:.1%}".format
        keys = dict.fromkeys(["estimate", "standard_error", "lower", "upper"], spell)
        keys["missing_information"] = "{:.0%}".format
        figures = ("-" if row[key] is None else own(row[key]) for key, own in keys.items())
        return [*(row[key] or "" for key in labels), *figures]

    titles = [*labels, "estimate", "standard error", "95% from", "to", "missing information"]
    yield from terminal.table([titles, *map(cells, rows[:MOST_ROWS])], left=len(labels))
    if rest := rows[MOST_ROWS:]:
        yield f"  and {len(rest):,} more{'' if output else ', which -o writes'}."

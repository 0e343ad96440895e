"""The command that asks what follows if those who did not answer are different."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from jaccal.cli import orchestration, terminal
from jaccal.cli.options import (
    Comparing,
    Direct,
    FileLayout,
    Input,
    Json,
    Location,
    Meaning,
    Output,
    Storing,
    settings_of,
)
from jaccal.errors import InputError
from jaccal.names import MethodName
from jaccal.report.wording import figures_of

if TYPE_CHECKING:
    from jaccal.analysis.sensitivity import Sensitivity

Shifts = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def sensitivity(
    input: Input,
    question: str,
    /,
    *,
    level: str | None = None,
    by: str | None = None,
    shifts: Shifts = None,
    output: Output | None = None,
    report: Location | None = None,
    imputations: int | None = None,
    shift: list[str] | None = None,
    method: MethodName | None = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    comparing: Comparing | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Show how an estimate moves if those who did not answer differ from those who did.

    Parameters
    ----------
    question
        Its mean is estimated, and its gaps are shifted by so many of its own units.
    level
        Estimate this level's share instead, and shift its log-odds.
    by
        A column of groups. Estimate how each differs from the first, and find where that tips.
    shifts
        The shifts to try, such as -2,-1,1,2. By default about one standard deviation each way.
    report
        Also write an HTML page, with a chart.
    imputations
        For each shift. Default 20.
    shift
        A shift of another question, which holds throughout.
    method
        Default auto.
    """
    from jaccal.analysis.sensitivity import Query
    from jaccal.pipeline.settings import checked

    sizes = (shifts or "").replace(",", " ").split()
    if any(re.match(r"0\d", size) for size in sizes):
        raise InputError("Commas part the --shifts, so write 2000 and 2.05, not 2,000 and 2,05.")
    query = checked(Query, {"question": question, "level": level, "by": by, "shifts": sizes})
    given = {"report": report, "imputations": imputations, "shift": shift, "method": method}
    settings = settings_of(meaning, comparing, storing, layout, **given)
    if direct:
        from jaccal.pipeline.direct import sensitivity

        result = sensitivity(input, query, output, settings)
    else:
        preread = orchestration.preflight("sensitivity", input, None, settings)
        result = orchestration.flows().sensitivity_flow(input, query, output, settings, preread)
    terminal.present(result, _in_words, json=json)


def _in_words(result: "Sensitivity") -> Iterator[str]:
    yield (
        f"Pooled {result.imputations} imputations of {result.gaps:,} gaps for each shift, in "
        f"{result.unit}. This is {result.estimand}:"
    )
    rows = [["groups", "shift", "estimate", "standard error", "95% from", "to"]]
    for point in sorted(result.estimates, key=lambda point: point.group or ""):
        figures = point.estimate, point.standard_error, point.lower, point.upper
        rows.append(
            [point.group or "", f"{point.shift:g}", *figures_of(figures, bool(result.level))]
        )
    yield from terminal.table([row[not result.by :] for row in rows], left=int(bool(result.by)))
    yield from result.conclusions
    if result.outputs:
        yield f"Wrote {', '.join(result.outputs.values())}."

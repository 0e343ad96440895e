"""The command that comes after multiple imputation: pool."""

import json as json_module
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jaccal.cli import terminal
from jaccal.cli.options import FileLayout, Json, Location, Output, settings_of
from jaccal.errors import InputError
from jaccal.places.addresses import is_postgres
from jaccal.report.wording import amount

if TYPE_CHECKING:
    from jaccal.analysis.questions import Pooled

MOST_ROWS = 200


def pool(
    file: Location,
    /,
    *questions: str,
    output: Output | None = None,
    by: str | None = None,
    weight: str | None = None,
    strata: str | None = None,
    psu: str | None = None,
    codebook: Location | None = None,
    means: bool = False,
    json: Json = False,
    layout: FileLayout | None = None,
) -> None:
    """Estimate shares and means from multiple imputations, under the sample's design.

    Parameters
    ----------
    file
        What `jaccal impute --imputations` wrote, in any layout.
    questions
        A number gets its mean, and any other question its levels' shares.
    by
        A column of groups, each of which gets its own estimates.
    weight
        The column of survey weights.
    strata
        The column of strata.
    psu
        The column of clusters: the primary sampling units.
    codebook
        A codebook, for those three and for the questions' kinds, levels and codes.
    means
        Give every question its mean, also a scale or a small count.
    """
    from jaccal.analysis.questions import pool_questions
    from jaccal.formats import files
    from jaccal.places.privacy import Readers
    from jaccal.publishing import publish
    from jaccal.survey.table import Table

    if not questions:
        raise InputError("Name a question: jaccal pool FILE QUESTION.")
    if output:
        if files.format_of(output, writing=True) == "database" or is_postgres(output):
            raise InputError(
                f"Estimates go in a file of their own, such as CSV, and not in {output}."
            )
        publish.check_writable([output], [file, *filter(None, [codebook])])
    given = {"weight": weight, "strata": strata, "psu": psu}
    book = settings_of(codebook=codebook).read_codebook()[0]
    book = book.model_copy(update={key: name for key, name in given.items() if name})
    # The codebook's own `[file]` describes the input, which may have had another layout.
    options = settings_of(layout).file
    pooled = pool_questions(files.read_table(file, options), questions, book, by, as_means=means)
    if output:
        table = Table.composed(pooled.estimates)
        publish.publish({output: lambda path: files.write_table(table, path)}, Readers.of(file))
    if json:
        lines = [json_module.dumps(pooled.estimates.to_dicts(), indent=2)]
    else:
        lines = list(_in_words(pooled, output))
    terminal.present(pooled, lambda _: lines, json=False)


def _in_words(pooled: "Pooled", output: Location | None) -> Iterator[str]:
    rows = pooled.estimates.to_dicts()
    columns = vars(pooled.design).items()
    design = [f"{key} {name!r}" for key, name in columns if name and key != "imputation"]
    used = ", ".join(design) or "no weight or design"
    yield f"Pooled {pooled.imputations} imputations, with {used}."
    labels = [key for key in ("question", "group", "level") if any(row[key] for row in rows)]

    def cells(row: dict[str, Any]) -> list[str]:
        if row["estimate"] is None:
            return [*(row[key] or "" for key in labels), *"-----"]
        spell = amount if row["level"] is None else "{:.1%}".format
        figures = (spell(row[key]) for key in ("estimate", "standard_error", "lower", "upper"))
        return [*(row[key] or "" for key in labels), *figures, f"{row['missing_information']:.0%}"]

    titles = [*labels, "estimate", "standard error", "95% from", "to", "missing information"]
    yield from terminal.table([titles, *map(cells, rows[:MOST_ROWS])], left=len(labels))
    if rest := rows[MOST_ROWS:]:
        yield f"  and {len(rest):,} more{'' if output else ', which -o writes'}."
    if output:
        yield f"Wrote {output}."

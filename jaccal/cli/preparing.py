"""The commands that come before cleaning: codebook, check and evaluate."""

from typing import Annotated

from cyclopts import Parameter

from jaccal.cli import evaluations, orchestration, summaries, terminal
from jaccal.cli.options import (
    Computing,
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
from jaccal.errors import CheckError, InputError
from jaccal.names import Mechanism


def codebook(
    input: Input,
    /,
    *,
    output: Output,
    overwrite: bool = False,
    questionnaire: Location | None = None,
    id: list[str] | None = None,
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    layout: FileLayout | None = None,
) -> None:
    """Draft a commented codebook from the data and the file's own metadata.

    Parameters
    ----------
    overwrite
        Replace the file if it exists, and with it any edits.
    questionnaire
        An XLSForm, a REDCap data dictionary or a Qualtrics .qsf, to take the rules from.
    id
        The column that identifies a respondent.
    missing
        A code that is a gap.
    """
    from jaccal.drafting.draft import draft
    from jaccal.pipeline import direct
    from jaccal.places.privacy import Readers
    from jaccal.publishing import publish

    publish.check_writable([output], [input, *filter(None, [questionnaire])])
    if output.exists() and not overwrite:
        raise InputError(
            f"{output} exists, and may hold your edits. Name another file, or pass --overwrite."
        )
    settings = settings_of(layout, id=id, missing=missing, questionnaire=questionnaire)
    table, survey = direct.read(input, settings)
    publish.publish_text(output, draft(table, survey), Readers.of(input))
    terminal.say(*survey.notes, *summaries.guess_lines(survey.guessed))
    terminal.say(f"Wrote {output}. Its comments suggest missing codes and routing: read them.")


def check(
    input: Input,
    /,
    *,
    report: Location | None = None,
    json: Json = False,
    meaning: Meaning | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Show the gaps, the other blanks, and every problem with a codebook. Fill nothing.

    Parameters
    ----------
    report
        Also write an HTML page.
    """
    from jaccal.pipeline.checking import check_table

    checked = check_table(input, settings_of(meaning, layout, report=report))
    terminal.present(checked, summaries.of_check, json=json)
    if checked.problems:
        raise CheckError(f"{len(checked.problems):,} problem(s) found.")


def evaluate(
    input: Input,
    /,
    *,
    mechanism: list[Mechanism] | None = None,
    share: float | None = None,
    repeats: int | None = None,
    rows: int | None = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    method: Computing | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """Hide known answers, and compare the methods on this table.

    Parameters
    ----------
    mechanism
        Hide at random (mcar), by other answers (mar) or by the answer itself (nmar). Default all.
    share
        The share of answers to hide. Default 0.2.
    repeats
        Trials for each mechanism. Default 3.
    rows
        The most respondents in a trial. Default 2000.
    """
    from jaccal.evaluation.design import Design
    from jaccal.pipeline.settings import checked

    given = {"mechanisms": mechanism, "share": share, "repeats": repeats, "rows": rows}
    design = checked(Design, {key: value for key, value in given.items() if value is not None})
    settings = settings_of(meaning, method, storing, layout)
    if direct:
        from jaccal.pipeline.direct import evaluate

        evaluation = evaluate(input, design, settings)
    else:
        preread = orchestration.preflight("evaluate", input, None, settings)
        evaluation = orchestration.flows().evaluate_flow(input, design, settings, preread)
    terminal.present(evaluation, evaluations.in_words, json=json)

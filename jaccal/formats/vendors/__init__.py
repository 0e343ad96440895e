"""Survey tools' exports, recognised by their shape. One tool a module."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from jaccal.codebook.codebook import Codebook, FileOptions
from jaccal.codebook.strict import overlaid
from jaccal.formats.vendors import (
    google_forms,
    kobo,
    limesurvey,
    microsoft_forms,
    qualtrics,
    redcap,
    surveymonkey,
    typeform,
)
from jaccal.survey.table import Table

Records = Sequence[Sequence[str]]


class Tool(Protocol):
    """What each tool's module offers. One that marks its rows also has `marks`, for a `Table`."""

    NAME: str

    def wrote(self, table: Table) -> bool:
        """Say whether a table has this tool's shape."""

    def hints(self, table: Table) -> Codebook:
        """Return what that shape implies: the id, the metadata and the multi-selects."""


TOOLS: dict[str, Tool] = {
    "qualtrics": qualtrics,
    "surveymonkey": surveymonkey,
    "redcap": redcap,
    "kobo": kobo,
    "google-forms": google_forms,
    "limesurvey": limesurvey,
    "typeform": typeform,
    "microsoft-forms": microsoft_forms,
}


def count_header_records(records: Records, options: FileOptions) -> int:
    """Count the header's records, given the file's from the header on."""
    if options.vendor == "none":
        return 1
    if options.vendor == "surveymonkey" or surveymonkey.is_header(records):
        return min(2, len(records))
    return qualtrics.count_header_records(records) or 1 + kobo.has_tags(records)


def names_and_wording(records: Records) -> tuple[Sequence[str], Sequence[str]]:
    """Return each column's name and its question's wording, from the header's records."""
    if len(records) == 2 and surveymonkey.is_header(records):
        return surveymonkey.names(records), [""] * len(records[0])
    worded = len(records) > 1 and not kobo.has_tags(records)
    return records[0], records[1] if worded else [""] * len(records[0])


def recognise(table: Table, options: FileOptions) -> Tool | None:
    """Return the tool that wrote a table, if any."""
    if options.vendor:
        return TOOLS.get(options.vendor)
    return next((tool for tool in TOOLS.values() if tool.wrote(table)), None)


def with_hints(table: Table, options: FileOptions) -> Table:
    """Add what a tool's shape implies to a table."""
    if not (tool := recognise(table, options)):
        return table
    implied = tool.hints(table)
    questions = implied.questions | table.hints.questions
    hints = overlaid(table.hints, implied).model_copy(update={"questions": questions})
    note = f"This looks like a {tool.NAME} export, whose own columns pass through (--vendor)."
    guesses = table.guesses if options.vendor else (*table.guesses, note)
    marks = tool.marks(table) if hasattr(tool, "marks") else {}
    return replace(table, hints=hints, guesses=guesses, marks=marks)

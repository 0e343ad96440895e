"""Qualtrics: names, then wording, then (except in legacy files) JSON with an `ImportId`."""

import re
from collections.abc import Sequence

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import identifying, ignoring
from jaccal.survey.table import Table

NAME = "Qualtrics"
METADATA = (
    r"StartDate|EndDate|Status|IPAddress|Progress|Duration.*seconds.?|Finished|RecordedDate|"
    r"ResponseId|ResponseSet|Recipient(LastName|FirstName|Email)|External(Data)?Reference|"
    r"Location(Latitude|Longitude|Accuracy)|DistributionChannel|UserLanguage|"
    r"Q_(TotalDuration|URL|Lang(uage)?|CHL|DL|EED|Recaptcha\w*|RelevantID\w*|BallotBoxStuffing|"
    r"DuplicateRespondent|DataPolicyViolations|Straightlining\w+|Unanswered\w+|AmbiguousText\w+|"
    r"PopulateResponse|QualityScore|TerminateFlag)|"
    # Case matters here: in lower case these are words of a real question (`what_do_you_drive`).
    r"(?-i:.*_TEXT(_\d+)?|.*_DO(_.*)?|DO-.*|.*_((First|Last)[ _]Click|Page[ _]Submit|"
    r"Click[ _]Count|Browser|Version|Operating[ _]System|Resolution))"
)
# `Status` is a sum: 1 for a preview, 2 for a test, 4 if imported, 8 for spam and 16 if offline.
NOT_REAL = r"^(1|2|8|9|12|17)$|preview|test|spam"
LEGACY = r"V([1-9]|10)"
IMPORT_ID = r"""["']ImportId["']\s*:\s*["']([^"']*)"""


def count_header_records(records: Sequence[Sequence[str]]) -> int:
    """Return 3 or 2 for a Qualtrics header, and otherwise 0."""
    for count in (3, 2):
        if len(records) >= count and re.match(r"""\{\s*["']ImportId["']""", records[count - 1][0]):
            return count
    if len(records) < 2:
        return 0
    names, second = records[0], dict(zip(records[0], records[1], strict=False))
    if names[0] == "V1" and second["V1"] == "ResponseID":
        return 2
    dates = [second.get(name, "0") for name in ("StartDate", "EndDate")]
    return 2 if all(text and not re.search(r"\d", text) for text in dates) else 0


def wrote(table: Table) -> bool:
    """Go by the header, or by the names alone, which survive in SPSS and Parquet."""
    names = {name.casefold() for name in table.positions}
    return count_header_records(table.header) > 0 or {"responseid", "startdate", "enddate"} <= names


def hints(table: Table) -> Codebook:
    """Find the metadata by name, multi-selects written as `1,3`, and embedded data."""
    legacy = table.column("V1").label == "ResponseID"
    questions = ignoring(table, f"{METADATA}|{LEGACY}" if legacy else METADATA)
    for name in (name for name in table.positions if name not in questions):
        cells = table.text(name).drop_nulls().unique()
        has_commas = not table.decimal_comma and cells.str.contains(",", literal=True).any()
        if has_commas and cells.str.contains(r"^[1-9]\d?(,[1-9]\d?)*$").all():
            questions[name] = QuestionSpec(kind="multi", separator=",")
    for name in _embedded_data(table):
        spec = questions.get(name, QuestionSpec())
        if spec.kind != "ignore":
            questions[name] = spec.model_copy(update={"impute": False})
    ids = [("ResponseId",), ("ResponseID",)]
    if legacy:
        ids.append(("V1",))
    return Codebook(id=identifying(table, *ids), questions=questions)


def marks(table: Table) -> dict[str, tuple[str, str]]:
    """Say where tests and break-offs are marked. A legacy file names those columns by wording."""
    legacy = {column.label: column.name for column in table.columns[:10]}
    named = legacy | {name.capitalize(): name for name in table.positions}
    usual = {"test": ("Status", NOT_REAL), "unfinished": ("Finished", "^(0|false)$")}
    return {mark: (named[name], test) for mark, (name, test) in usual.items() if name in named}


def _embedded_data(table: Table) -> list[str]:
    """Name the fields that the survey set itself, such as a random assignment.

    They are imported under their own names, where a question has a `QID`.
    """
    names, last = (table.header[0], table.header[-1]) if table.header else ((), ())
    matches = (re.search(IMPORT_ID, cell) for cell in last)
    ids = {name: match[1] for name, match in zip(names, matches, strict=False) if match}
    if not any("QID" in id_ for id_ in ids.values()):
        return []
    return [name for name in table.positions if ids.get(name) == name and "QID" not in name]

"""Kobo and ODK: each multi-select comes twice, joined by spaces and as a 0/1 column an option."""

from collections.abc import Sequence
from itertools import takewhile

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import identifying, ignoring
from jaccal.survey.table import Table

NAME = "Kobo or ODK"
METADATA = (
    r"_.*|start|end|today|deviceid|simserial|subscriberid|phonenumber|username|audit(_URL)?|"
    r"meta[-/.].*|instance(ID|Name)|(PARENT_)?KEY|SubmissionDate|Submitter(ID|Name)|"
    r"Attachments(Present|Expected)|ReviewState|Edits|FormVersion"
)


def has_tags(records: Sequence[Sequence[str]]) -> bool:
    """Say whether the second record is a row of `#` tags."""
    cells = [cell for cell in records[1] if cell.strip()] if len(records) > 1 else []
    below = (cell for record in records[2:] for cell in record)
    tags = bool(cells) and all(cell[0] == "#" and cell[1:2].isalpha() for cell in cells)
    return tags and not any(cell.startswith("#") and cell[1:2].islower() for cell in below)


def wrote(table: Table) -> bool:
    """Go by the key's name."""
    return "_uuid" in table.positions or {"KEY", "SubmissionDate"} <= set(table.positions)


def hints(table: Table) -> Codebook:
    """Find the metadata, and count each multi-select once."""
    questions, names = ignoring(table, METADATA), list(table.positions)
    if "SubmitterID" in names:
        questions |= ignoring(table, "Status")

    def is_box(name: str, parent: str) -> bool:
        if not name.startswith((f"{parent}/", f"{parent}.")):
            return False
        return table.text(name).str.to_lowercase().is_in(["0", "1", "true", "false"]).all()

    for place, parent in enumerate(names):
        boxes = tuple(takewhile(lambda name: is_box(name, parent), names[place + 1 :]))  # noqa: B023
        if boxes and parent not in questions:
            questions[parent] = QuestionSpec(kind="multi", separator=" ", columns=boxes)
    return Codebook(id=identifying(table, ("_uuid",), ("KEY",), ("_id",)), questions=questions)

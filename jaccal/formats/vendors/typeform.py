"""Typeform: `#` first and its dates last. A multi-select's columns hold their own names."""

from jaccal.codebook.codebook import Codebook
from jaccal.formats.vendors.shape import identifying, ignoring
from jaccal.survey.table import Table

NAME = "Typeform"
METADATA = r"#|(Start|Stage|Submit) Date \(UTC\)|Network ID|Response Type|Tags|Ending"


def wrote(table: Table) -> bool:
    """Go by the names of its own columns."""
    return table.columns[0].name == "#" and "Submit Date (UTC)" in table.positions


def hints(table: Table) -> Codebook:
    """Find the metadata. Tick boxes and write-ins are recognised as in any other file."""
    return Codebook(id=identifying(table, ("#",)), questions=ignoring(table, METADATA))


def marks(table: Table) -> dict[str, tuple[str, str]]:
    """Say where partial responses are marked."""
    name = "Response Type"
    return {"unfinished": (name, "partial")} if name in table.positions else {}

"""Microsoft Forms: an id, two times, an address and a name, under headers that are translated."""

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import holds, identifying, ignoring
from jaccal.survey import patterns
from jaccal.survey.table import Table

NAME = "Microsoft Forms"
OPENING = (r"^\d+$", patterns.MOMENT, patterns.MOMENT, r"@|an[oóô]n[iyí]m")
METADATA = r"Last modified time|Total points|Quiz feedback|(Points|Feedback) - .*"


def wrote(table: Table) -> bool:
    """Go by what the first columns hold."""
    if len(table.columns) < 5 or table.columns[0].name.lower() != "id":
        return False
    is_shaped = all(holds(table, place, pattern) for place, pattern in enumerate(OPENING))
    return is_shaped and not table.text(table.columns[2].name).has_nulls()


def hints(table: Table) -> Codebook:
    """Find the metadata. Joined multi-selects are recognised as in any other file."""
    own = {column.name: QuestionSpec(kind="ignore") for column in table.columns[:5]}
    questions = ignoring(table, METADATA) | own
    return Codebook(id=identifying(table, (table.columns[0].name,)), questions=questions)

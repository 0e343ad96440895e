"""REDCap: `field___code` checkboxes, `form_complete` columns, and repeating forms."""

from jaccal.formats.vendors.shape import identifying, ignoring
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.table import Table

NAME = "REDCap"
FORMS = ("redcap_event_name", "redcap_repeat_instrument")


def wrote(table: Table) -> bool:
    """Go by REDCap's own columns, or by a last column that gives a form's status."""
    last = table.columns[-1].name
    has_status = last.endswith("_complete") and table.text(last).is_in(["0", "1", "2"]).all()
    return has_status or any(name.startswith("redcap_") for name in table.positions)


def hints(table: Table) -> Codebook:
    """Key the rows by record, event and repeat. Other forms' columns are blank by design."""
    record = table.columns[0].name
    keys = tuple(name for name in (*FORMS, "redcap_repeat_instance") if name in table.positions)
    questions = ignoring(table, r"redcap_.*|.*_complete|.*_timestamp")
    questions[record] = QuestionSpec(kind="ignore")
    forms = tuple(name for name in FORMS if name in table.positions)
    return Codebook(
        id=identifying(table, (record, *keys)), forms=forms or None, questions=questions
    )

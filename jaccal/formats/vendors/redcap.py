"""REDCap: `field___code` checkboxes, `form_complete` columns, and repeating forms."""

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import holds, identifying, ignoring
from jaccal.survey.table import Table

NAME = "REDCap"
# Its own columns, as a raw export and a label export name them.
FORMS = ("redcap_event_name", "Event Name", "redcap_repeat_instrument", "Repeat Instrument")
INSTANCES = ("redcap_repeat_instance", "Repeat Instance")
METADATA = (
    r"redcap_.*|.*_complete|.*_timestamp|(?-i:Event Name|Repeat Inst(rument|ance)|"
    r"Data Access Group|(Survey Identifier|Survey Timestamp|Complete\?)( \(\d+\))?)"
)


def wrote(table: Table) -> bool:
    """Go by REDCap's own columns, or by a last column that gives a form's status."""
    last = table.columns[-1].name
    has_status = last.endswith("_complete") or last.startswith("Complete?")
    has_status &= holds(table, len(table.columns) - 1, "^([012]|(in)?complete|unverified)$")
    return has_status or any(n.startswith("redcap_") or "(choice=" in n for n in table.positions)


def hints(table: Table) -> Codebook:
    """Key the rows by record, event and repeat. Other forms' columns are blank by design."""
    record = table.columns[0].name
    keys = tuple(name for name in (*FORMS, *INSTANCES) if name in table.positions)
    questions = ignoring(table, METADATA) | {record: QuestionSpec(kind="ignore")}
    forms = tuple(name for name in FORMS if name in table.positions)
    whose = (record, *(name for name in FORMS[:2] if name in table.positions))
    repeats = {"record": whose} if {*keys} & {*INSTANCES} else {}
    ids = identifying(table, (record, *keys))
    return Codebook(id=ids, forms=forms or None, questions=questions).model_copy(update=repeats)

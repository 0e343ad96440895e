"""REDCap's data dictionary: a CSV with a row for each field."""

import re
from collections.abc import Sequence

from jaccal.codebook.codebook import FileOptions, Instrument, Item, QuestionSpec
from jaccal.formats import delimited
from jaccal.formats.snapshot import Snapshot
from jaccal.questionnaires import expressions, formulas, logic
from jaccal.questionnaires.items import Choices, item, plain

# The headers of the columns that are read, as the website or the API spells them.
NEEDED = ("field.name", "field.type", "field.label", "choices", "branching")
OPTIONAL = ("validation.type", "validation.min", "validation.max", "identifier", "annotation")
FIXED: dict[str, Choices] = {
    "yesno": {"0": ("No",), "1": ("Yes",)},
    "truefalse": {"0": ("False",), "1": ("True",)},
}
KINDS = {"checkbox": "multi", "slider": "numeric", "calc": None}
KINDS |= dict.fromkeys(["radio", "dropdown", *FIXED], "nominal")
# Branching logic may name the event, which an export has as a column.
EVENT = Item(name="event-name", aliases=("redcap_event_name",), spec=QuestionSpec(kind="nominal"))


def read(snapshot: Snapshot) -> Instrument:
    """Read every field. The first is the record's id."""
    table = delimited.read(snapshot, FileOptions(header_rows=1))
    columns = []
    for header in (*NEEDED, *OPTIONAL):
        name = next((name for name in table.positions if re.search(header, name.lower())), None)
        if name is None and header in NEEDED:
            raise ValueError(f"No column's header has {header.replace('.', ' ')!r}")
        if name:
            columns.append(table.text(name).fill_null("").str.strip_chars().to_list())
        else:
            columns.append([""] * len(table.lines))
    items = [_item(row) for row in zip(*columns, strict=True) if row[0]]
    if any(EVENT.name in condition for i in items for condition in i.spec.conditions):
        items.insert(0, EVENT)
    return Instrument(tool="REDCap dictionary", items=tuple(items))


def _item(row: Sequence[str]) -> Item:
    name, type_, label, listed, branching, validation, low, high, identifier, tags = row
    kind = KINDS.get(type_, "ignore")
    if type_ == "text" and re.match("integer|number", validation):
        kind = "numeric"
    choices = FIXED.get(type_, {})
    if kind in ("nominal", "multi") and not choices:
        pairs = (choice.partition(",") for choice in listed.split("|"))
        choices = {code.strip(): (plain(text),) for code, _, text in pairs if code.strip()}
    ends = [(">=", low), ("<=", high)] if kind == "numeric" else []
    constraint = logic.every(logic.compare(name, *end) for end in ends if end[1])
    alone = re.search(r"""@NONEOFTHEABOVE\s*=\s*(?:['"]([^'"]*)|(\S+))""", tags)
    most = re.search(r"""@MAXCHECKED\s*=\s*['"]?([1-9]\d*)""", tags)
    ticks = {
        "exclusive": alone and [code.strip() for code in (alone[1] or alone[2]).split(",")],
        "max_ticked": most and int(most[1]),
    }
    is_lenient = type_ == "calc" and formulas.ignores_blanks(listed)
    return item(
        name,
        "ignore" if identifier.lower() == "y" else kind,
        [label],
        choices,
        (expressions.translate(branching), branching),
        (constraint, f"from {low} to {high}"),
        ticks if kind == "multi" else {"ignores_blanks": is_lenient or None},
        blank_is_0=True,
        inputs=expressions.references(listed) if type_ == "calc" else (),
        calculation=formulas.calculation(listed) if type_ == "calc" else "",
    )

"""XLSForm, the questionnaire of Kobo and ODK. pyxform reads the workbook."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from pyxform.xls2json import workbook_to_json
from pyxform.xls2json_backends import get_xlsform

from jaccal.codebook.codebook import Instrument, Item
from jaccal.formats.snapshot import Snapshot
from jaccal.questionnaires import expressions, formulas, logic
from jaccal.questionnaires.items import Stated, item, plain

Placed = tuple[dict[str, Any], tuple[str, ...], list[str]]  # A row, its path and its `relevant`.
KINDS = {
    "select one": "nominal",
    "select one external": "nominal",
    "select all that apply": "multi",
    "acknowledge": "nominal",
    "rank": None,
    "calculate": None,
    **dict.fromkeys(["integer", "int", "decimal", "range"], "numeric"),
}


def read(snapshot: Snapshot) -> Instrument:
    """Read every question, with the routing of the groups around it."""
    workbook = get_xlsform(snapshot.content, snapshot.path.suffix.lower())
    form = workbook_to_json(workbook, form_name="data", warnings=[])
    rows = list(_rows(form, (), []))
    return Instrument(tool="XLSForm", items=tuple(_items(rows, form.get("choices", {}))))


def _rows(group: dict[str, Any], path: tuple[str, ...], around: list[str]) -> Iterator[Placed]:
    for row in group["children"]:
        relevant = [*around, *filter(None, [str(row.get("bind", {}).get("relevant", ""))])]
        if "children" in row:
            yield from _rows(row, (*path, row["name"]), relevant)
        else:
            yield row, (*path, row["name"]), relevant


def _items(rows: list[Placed], lists: dict[str, Any]) -> Iterator[Item]:
    uses = Counter(row["name"] for row, *_ in rows)
    multi_selects = {row["name"] for row, *_ in rows if KINDS.get(row["type"]) == "multi"}
    translate = partial(expressions.translate, multi_selects=multi_selects)
    for row, path, relevant in rows:
        bind, name = row.get("bind", {}), row["name"]
        kind = KINDS.get(row["type"], "ignore")
        if kind == "nominal" and "likert" in row.get("control", {}).get("appearance", ""):
            kind = "ordinal"
        offered = row.get("choices") or lists.get(row.get("itemset", ""), [])
        choices = {str(c["name"]): tuple(map(plain, _wordings(c))) for c in offered}
        routing: Stated = logic.every(map(translate, relevant)), " and ".join(relevant)
        constraint, calculation = str(bind.get("constraint", "")), str(bind.get("calculate", ""))
        more: dict[str, Any] = {"separator": " "} if kind == "multi" else {}
        more |= {"ignores_blanks": formulas.ignores_blanks(calculation) or None}
        # Where groups share a name, each goes by its path, as exports spell that.
        paths = [mark.join(path) for mark in "/-.:"] if uses[name] > 1 else []
        own, *aliases = *paths, name
        choice_filter = row.get("choice_filter")
        yield item(
            own,
            "ignore" if kind is None and bind.get("jr:preload") else kind,
            _wordings(row),
            choices if kind else {},
            routing,
            (translate(constraint, own), constraint),
            more,
            aliases=tuple(aliases),
            inputs=(expressions.references(calculation) or (name,)) if calculation else (),
            calculation=formulas.calculation(calculation) if row["type"] == "calculate" else "",
            rule=formulas.constraint(constraint, own),
            untranslated=[("choice filter", choice_filter)] if choice_filter else [],
        )


def _wordings(row: dict[str, Any]) -> list[str]:
    label = row.get("label", {})
    return list(label.values()) if isinstance(label, dict) else [label]

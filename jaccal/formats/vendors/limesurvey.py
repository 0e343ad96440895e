"""LimeSurvey: four columns of its own, in the survey's language, and then `wording [option]`."""

import polars as pl

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import holds, identifying, ignoring
from jaccal.inference import boxes
from jaccal.survey import patterns, spelling
from jaccal.survey.table import Table

NAME = "LimeSurvey"
# The response's id, when it was submitted, its last page and its language.
OPENING = (r"^\d+$", f"{patterns.MOMENT}|^[yn]$", r"^-?\d+$", r"^[a-z]{2,3}(-[a-z-]+)?$")
NAMES = (("response id", "date submitted", "last page"), ("id", "submitdate", "lastpage"))
METADATA = (
    r"seed|token|Access code|startdate|datestamp|Date (started|last action)|ipaddr|IP address|"
    r"refurl|Referrer URL|Total time|interviewtime|(Group|Question) time: .*|groupTime\d+|"
    r"(?-i:\w+Time)|.*\[(\w*comment|filecount)\]"
)
NOT_SHOWN = ("N/A", "N. z.", "n.v.t.", "N/D")


def wrote(table: Table) -> bool:
    """Go by the first columns' names or, as those are translated, by what they hold."""
    if tuple(column.name.lower() for column in table.columns[:3]) in NAMES:
        return True
    is_shaped = all(holds(table, place, pattern) for place, pattern in enumerate(OPENING))
    return is_shaped and "id" in table.columns[0].name.lower() and _is_language(table)


def hints(table: Table) -> Codebook:
    """Find the metadata and the tick boxes."""
    own = [column.name for column in table.columns[: 3 + _is_language(table)]]
    own += [column.name for column in table.columns[4:5] if holds(table, 4, r"^\d{5,}$")]
    questions = ignoring(table, METADATA) | dict.fromkeys(own, QuestionSpec(kind="ignore"))
    states = {*patterns.BOX_STATES, *patterns.UNTICKED, *spelling.keys_of(NOT_SHOWN)}
    bracketed = [name for name in table.positions if name.endswith("]") and name not in questions]
    for stem, members in boxes.families(table, bracketed).items():
        ticked = tuple(name for name, keys in members.items() if keys and keys <= states)
        # A grid of yes and no can be answered in part, and tick boxes seldom are.
        shown = [~table.text(name).is_in(NOT_SHOWN).fill_null(True) for name in ticked]
        shown_together = all((shown[0] != s).sum() < len(s) / 5 for s in shown)
        if len(ticked) > max(len(members) - 2, 1) and shown_together:
            name = f"{stem} (choices)" if stem in table.positions else stem
            questions[name] = QuestionSpec(kind="multi", columns=ticked)
    cells = pl.concat(table.text(name).unique() for name in table.positions)
    return Codebook(
        id=identifying(table, (own[0],)),
        not_applicable=tuple(code for code in NOT_SHOWN if code in cells) or None,
        questions=questions,
    )


def marks(table: Table) -> dict[str, tuple[str, str]]:
    """Say that a response with no date of submission is unfinished."""
    return {"unfinished": (table.columns[1].name, "^n?$")} if table.columns[1:] else {}


def _is_language(table: Table) -> bool:
    return holds(table, 3, OPENING[3]) and not table.text(table.columns[3].name).has_nulls()

"""SurveyMonkey: wording over each group's first column, and `Response` or an option beneath."""

import re
from collections.abc import Sequence
from itertools import groupby

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.formats.vendors.shape import identifying, ignoring
from jaccal.survey.table import Table

NAME = "SurveyMonkey"
METADATA = (
    r"(Respondent|Collector)[ _]?ID|(Start|End)[ _]?Date|date_(created|modified)|"
    r"(IP|Email)[ _]Address|(First|Last)[ _]?Name|Custom Data.*|custom_\d+|"
    r".*Open-Ended Response|.*\(please specify\)"
)


def is_header(records: Sequence[Sequence[str]]) -> bool:
    """Say whether the first two records are a SurveyMonkey header."""
    if len(records) < 2 or records[1][0].strip() or not any(records[1]):
        return False
    options = {cell.strip() for cell in records[1]}
    spans = any(not a.strip() and b.strip() for a, b in zip(*records[:2], strict=False))
    is_first = re.fullmatch(r"(?i)respondent[ _]?id", records[0][0].strip())
    return bool(options & {"Response", "Open-Ended Response"}) or bool(is_first and spans)


def names(records: Sequence[Sequence[str]]) -> list[str]:
    """Name each column by its question and, in a group, its option."""
    return [
        f"{wording} - {option.strip()}" if option.strip() not in ("", "Response") else wording
        for wording, option in zip(_wordings(records[0]), records[1], strict=True)
    ]


def wrote(table: Table) -> bool:
    """Go by the header, or by the names of its own columns."""
    return is_header(table.header) or {"respondent_id", "collector_id"} <= table.positions.keys()


def hints(table: Table) -> Codebook:
    """Find the groups in which each column holds one label or nothing: those are multi-selects."""
    questions = ignoring(table, METADATA)
    columns = zip(_wordings(table.header[0]), table.header[-1], table.positions, strict=True)
    groups = groupby(columns, lambda column: column[0]) if len(table.header) == 2 else ()
    for wording, group in groups:
        boxes = {name: option.strip() for _, option, name in group if name not in questions}
        single = all(table.text(name).drop_nulls().n_unique() <= 1 for name in boxes)
        if len(boxes) > 1 and single and wording not in (*questions, *table.positions):
            questions[wording] = QuestionSpec(
                kind="multi", columns=tuple(boxes), levels=tuple(boxes.values())
            )
    ids = identifying(table, ("RespondentID",), ("Respondent ID",), ("respondent_id",))
    return Codebook(id=ids, questions=questions)


def _wordings(record: Sequence[str]) -> list[str]:
    wordings = [""]
    for cell in record:
        wordings.append(cell.strip() or wordings[-1])
    return wordings[1:]

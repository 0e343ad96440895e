"""Faults inside a codebook: names that lead nowhere, and rules that cannot stand."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import Condition
from jaccal.codebook.findings import Finding, Key
from jaccal.errors import some, suggest
from jaccal.inference import guess
from jaccal.survey import spelling
from jaccal.survey.table import Table


def conditions(book: Codebook) -> Iterator[tuple[Key, Condition]]:
    """Yield every condition with its place in the codebook."""
    for name, spec in book.questions.items():
        for condition in spec.conditions:
            yield ("questions", name, "asked_if"), condition
        for condition in spec.likely_skipped_if:
            yield ("questions", name, "likely_skipped_if"), condition
        for net in (spec.nets or {}).values():
            yield ("questions", name, "nets"), {name: net}
    for place, condition in enumerate(book.forbidden):
        yield ("forbidden", place), condition
    for place, section in enumerate(book.sections):
        for condition in section.asked_if or ():
            yield ("sections", place, "asked_if"), condition


def check_names(table: Table, book: Codebook, label: str | None) -> list[Finding]:
    """Check that every column named is in the table, and in one question only."""
    findings: list[Finding] = []

    def fault(message: str, *key: str | int) -> None:
        findings.append(Finding(message, True, key=key))

    def need(name: str, *key: str | int) -> None:
        if name not in table.positions:
            hint = (
                suggest(name, table.positions) or f" It has {some(map(repr, table.positions), 8)}."
            )
            fault(f"{table.source} has no column {name!r}.{hint}", *key)

    for key in ("id", "forms", "record"):
        for name in getattr(book, key) or ():
            need(name, key)
    for key, name in book.design.items():
        need(name, key)
    titles = Counter(
        book.questions[n].name or n if n in book.questions else n
        for n in {*table.positions, *book.questions}
    )
    for name, spec in book.questions.items():
        if spec.name and titles[spec.name] > 1:
            fault(f"Two columns would be named {spec.name!r}.", "questions", name, "name")
    for key in ("person", "wave") if book.panel else ():
        need(getattr(book.panel, key), "panel", key)
    if label is not None:
        need(label)
    items = book.instrument.items if book.instrument else ()
    groups = {
        name for item in items if item.spec.kind == "multi" for name in (item.name, *item.aliases)
    }
    if any(n not in table.positions and not spec.columns for n, spec in book.questions.items()):
        groups |= guess.groups(table, book)
    uses = Counter(c for name, spec in book.questions.items() for c in spec.members(name))
    for name, spec in book.questions.items():
        at = ("questions", name)
        is_group = name in groups and name not in table.positions
        if is_group and not spec.columns and spec.kind in (None, "multi", "ignore"):
            continue  # It adds to a group of columns that the file's shape implies.
        for column in spec.members(name):
            named_at = at if column == name else (*at, "columns")
            need(column, *named_at)
            if uses[column] > 1:
                fault(f"Column {column!r} is in more than one question. Keep it in one.", *at)
        if isinstance(spec.write_in, str):
            need(spec.write_in, *at, "write_in")
        if spec.columns and name in table.positions and name not in spec.members(name):
            fault(f"{name!r} is also a column's name. Give it a `separator`, or rename it.", *at)
        for key in ("columns", "separator", "unticked", "none_ticked", "exclusive", "max_ticked"):
            if key in spec.model_fields_set and spec.kind not in (None, "multi", "ignore"):
                fault(f'`{key}` belongs to kind = "multi", but {name!r} is {spec.kind}.', *at, key)
        if spec.blank == "zero" and (spec.columns or spec.separator or spec.kind == "multi"):
            fault(f'{name!r} is a multi-select. Use `none_ticked = "answer"`.', *at, "blank")
        repeats = [k for k, n in Counter(spelling.keys_of(spec.levels or ())).items() if n > 1]
        if repeats:
            fault(f"{name!r} lists the level {repeats[0]!r} twice.", *at, "levels")
    return [*findings, *_clashing_codes(book)]


def _clashing_codes(book: Codebook) -> Iterator[Finding]:
    scopes: dict[Key, Codebook | QuestionSpec] = {
        ("questions", n): s for n, s in book.questions.items()
    }
    for place, scope in (scopes | {(): book}).items():
        gaps, skips = (spelling.keys_of(c or ()) for c in (scope.missing, scope.not_applicable))
        if both := sorted(set(gaps) & set(skips)):
            message = f"{both[0]!r} is both `missing` and `not_applicable`. Keep it in one list."
            yield Finding(message, True, key=(*place, "not_applicable"))


def check_rules(book: Codebook, label: str | None) -> list[Finding]:
    """Check the rules of a complete codebook."""
    findings: list[Finding] = []
    questions = {name: spec for name, spec in book.questions.items() if spec.kind != "ignore"}

    def fault(message: str, *key: str | int) -> None:
        findings.append(Finding(message, True, key=key))

    def need(name: str, *key: str | int) -> None:
        if name not in questions:
            why = " It is ignored." if name in book.questions else suggest(name, questions)
            if not why and {"rules", "derived"} & {*key}:
                why = " Text goes in single quotes."
            fault(f"There is no question {name!r}.{why}", *key)

    for name in book.classes:
        need(name, "classes")
    for name in book.targets:
        need(name, "targets", name)
    if book.rake_within:
        need(book.rake_within, "rake_within")
    if book.raked_within in book.targets:
        fault(
            f"Each group of {book.raked_within!r} is raked alone, so it has no targets.", "targets"
        )
    for word in ("max_weight", "rake_within") if not book.targets else ():
        if getattr(book, word):
            fault(f"`{word}` is for raking, and there are no `[targets]`.", word)
    for name, count in Counter(name for group in book.linked for name in group).items():
        need(name, "linked")
        if count > 1:
            fault(f"{name!r} is linked more than once. Join its groups into one.", "linked")
    for key, names in book.edits():
        for name in names:
            need(name, *key)
        if len({*names}) < len(names):
            fault(f"{Counter(names).most_common(1)[0][0]!r} is set against itself.", *key)
    for name in (book.panel.wave, *book.panel.constant) if book.panel else ():
        need(name, "panel", "constant")
    for key, condition in conditions(book):
        if not condition and key[0] == "forbidden":
            fault("A forbidden combination must name at least one question.", *key)
        for name, match in condition.items():
            need(name, *key)
            if not all(part.given for part in match.walk()):
                fault(f"The condition on {name!r} names no level, `min` or `max`.", *key)
            is_date = name in questions and questions[name].kind == "date"
            if any(part.is_range and part.is_dated != is_date for part in match.walk()):
                ends = "dates, such as 2024-04-01" if is_date else 'numbers, or its kind "date"'
                fault(f"The ends of the condition on {name!r} must be {ends}.", *key)
    is_ignored = label in book.questions and label not in questions
    if is_ignored or label in (*(book.id or ()), *book.design.values()):
        fault(f"The label {label!r} is an id, part of the design or ignored. Choose a question.")
    return [*findings, *_circles(book)]


def _circles(book: Codebook) -> Iterator[Finding]:
    """Find the circles of routing and formulas, cutting each in order to find the next."""
    gates = {name: set().union(*spec.routing) for name, spec in book.questions.items()}
    sources = {
        names[0]: {*names[1:]} - {names[0]} for key, names in book.edits() if key[-1] == "derived"
    }
    while True:
        graph = {name: own | sources.get(name, set()) for name, own in gates.items()}
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as cycle:
            circle = cycle.args[1]
        derived = [name for before, name in pairwise(circle) if before in sources.get(name, ())]
        name, path = (derived or circle)[0], " -> ".join(circle)
        if derived:
            message, key = f"A formula goes in a circle: {path}.", "derived"
            del sources[name]
        else:
            message = f"Routing goes in a circle: {path}. Remove one `asked_if`."
            key = "asked_if" if book.questions[name].conditions else "likely_skipped_if"
            gates[name] = set()
        yield Finding(message, True, key=("questions", name, key))


def without_faulty(book: Codebook, findings: list[Finding]) -> Codebook:
    """Drop the keys that have faults, so that the rest of the codebook can still be checked."""
    if not findings:
        return book
    data: dict[str, Any] = book.model_dump(exclude_unset=True)
    for key in sorted({f.key for f in findings if f.key}, key=len, reverse=True):
        if key[0] != "questions":
            data.pop(str(key[0]), None)
        elif key[2:] in ((), ("columns",)):
            data["questions"].pop(key[1], None)
        else:
            data["questions"].get(key[1], {}).pop(key[2], None)
    return Codebook.model_validate(data)

"""Multi-select answers: the options inside a joined cell, and columns that belong together."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

from jaccal.survey.codebook import QuestionSpec
from jaccal.survey.spelling import keys_of, natural
from jaccal.survey.table import Table

SEPARATORS = (";", "|", ", ", ",")
MOST_OPTIONS = 500


def split(cells: Sequence[str], separator: str, options: Sequence[str]) -> list[frozenset[str]]:
    """Return the keys of each cell's choices. A known option may itself hold the separator."""
    mark = separator.strip() or separator

    def pieces(texts: Sequence[str]) -> list[tuple[str, ...]]:
        parts = [text.split(mark) for text in texts]
        flat = iter(keys_of(part for row in parts for part in row))
        return [tuple(filter(None, [next(flat) for _ in row])) for row in parts]

    known = dict(zip(pieces(options), keys_of(options), strict=True))
    longest = max(map(len, known), default=1)
    found = []
    for rest in pieces(cells):
        chosen = set()
        while rest:
            size = next((n for n in range(longest, 1, -1) if rest[:n] in known), 1)
            chosen.add(known.get(rest[:size], rest[0]))
            rest = rest[size:]
        found.append(frozenset(chosen))
    return found


def guess_joined(
    cells: Sequence[str], separators: Sequence[str] = SEPARATORS
) -> QuestionSpec | None:
    """Recognise a multi-select from its distinct cells: a few options that recur in many mixes."""
    for separator in separators:
        rows = [[part.strip() for part in cell.split(separator)] for cell in cells]
        if sum(len(row) > 1 for row in rows) < 2 or not all(all(row) for row in rows):
            continue
        rows = _rejoined(rows, separator)
        uses = Counter(option for row in rows for option in row)
        recurring = sum(count for count in uses.values() if count > 1)
        varied = len({len(row) for row in rows}) > 1 and all(len(set(r)) == len(r) for r in rows)
        if varied and len(uses) < min(len(rows), MOST_OPTIONS) and recurring > 0.8 * uses.total():
            levels = tuple(sorted(uses, key=natural))
            return QuestionSpec(kind="multi", separator=separator, levels=levels)
    return None


def _rejoined(rows: list[list[str]], separator: str) -> list[list[str]]:
    """Put together pieces that never occur apart, as in `Milk, warm`."""
    uses = Counter(part for row in rows for part in row)
    pairs = Counter(pair for row in rows for pair in pairwise(row))
    glued = {(a, b) for (a, b), count in pairs.items() if count == uses[a] == uses[b]}
    joined: list[list[str]] = []
    for row in rows:
        joined.append(row[:1])
        for before, part in pairwise(row):
            if (before, part) in glued and not part.isdigit():
                joined[-1][-1] += separator + part
            else:
                joined[-1].append(part)
    return joined


def column_families(table: Table, names: Sequence[str]) -> dict[str, dict[str, set[str]]]:
    """Group neighbouring columns by their stem, as `Q5_1` and `Q5_2`, with each one's few keys."""

    def stem(name: str) -> str:
        found = re.fullmatch(r"(.+?)___.+|(.+) \[.+\]|(.+)[_./][^_./]+", name)
        return next(filter(None, found.groups())) if found else ""

    families: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for prefix, run in groupby(names, stem):
        members = list(run)
        if prefix and (len(members) > 1 or "___" in members[0]):
            for name in members:
                families[prefix][name] = set(keys_of(table.text(name).drop_nulls().unique()[:9]))
    return families


def guess_split(table: Table, names: Sequence[str]) -> dict[str, QuestionSpec]:
    """Recognise tick boxes, one to a column, where filling each alone would tick them all."""
    found = {}
    for stem, members in column_families(table, names).items():
        values = set().union(*members.values())
        checkboxes = all("___" in name for name in members) and (
            values <= {"0", "1"} or values <= {"checked", "unchecked"}
        )
        marks = (
            all(len(keys) <= 1 for keys in members.values()) and sum(map(len, members.values())) > 1
        )
        blanks = any(table.text(name).has_nulls() for name in members)
        if checkboxes or (marks and blanks and "0" not in values):
            name = f"{stem} (choices)" if stem in table.positions else stem
            found[name] = QuestionSpec(kind="multi", columns=tuple(members))
    return found

"""Multi-select answers: the options inside a joined cell."""

from collections import Counter
from itertools import pairwise

import numpy as np

from jaccal.codebook.codebook import QuestionSpec
from jaccal.survey.options import MOST_OPTIONS
from jaccal.survey.spelling import keys_of, natural

SEPARATORS = (";", "|", ", ", ",")
LEAST_TAIL = 2


def guess_joined(cells: dict[str, int]) -> QuestionSpec | None:
    """Recognise a multi-select from its cells' counts: a few options that recur in many mixes.

    A tail of options that one person each gave are write-ins, and are left out of its `levels`.
    """
    for separator in SEPARATORS:
        if not (rows := _split(cells, separator)):
            continue
        counted = list(zip(rows, cells.values(), strict=True))
        mixes, people = Counter(option for row in rows for option in row), Counter[str]()
        for row, count in counted:
            people.update(dict.fromkeys(row, count))
        tail = {option for option, count in people.items() if count == 1}
        tail = tail if len(tail) >= LEAST_TAIL else set()
        offered = sorted(mixes.keys() - tail, key=natural)
        recurring = sum(people[option] for option in offered if mixes[option] > 1)
        clean = sum(count for row, count in counted if tail.isdisjoint(row))
        varied = len({len(row) for row in rows}) > 1 and all(len(set(r)) == len(r) for r in rows)
        distinct = len({tuple(option for option in row if option not in tail) for row in rows})
        is_few = len(offered) < min(distinct, MOST_OPTIONS) and clean > 0.6 * sum(cells.values())
        if varied and is_few and recurring > 0.7 * people.total():
            spec = QuestionSpec(kind="multi", separator=separator, levels=tuple(offered))
            return spec.model_copy(update={"write_in": True}) if tail else spec
    return None


def _split(cells: dict[str, int], separator: str) -> list[list[str]]:
    """Return each cell's options in their usual spelling, or [] if the separator does not fit."""
    trimmed = (cell.strip().removesuffix(";") for cell in cells)
    rows = [[part.strip() for part in cell.split(separator)] for cell in trimmed]
    if sum(len(row) > 1 for row in rows) < 2 or np.mean([all(row) for row in rows]) < 0.95:
        return []
    rows = _rejoined([list(filter(None, row)) for row in rows], separator)
    uses = Counter(option for row in rows for option in row)
    keys = dict(zip(uses, keys_of(uses), strict=True))
    usual = {keys[option]: option for option, _ in reversed(uses.most_common())}
    return [[usual[keys[option]] for option in row] for row in rows]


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

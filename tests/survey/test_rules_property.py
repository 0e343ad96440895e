"""Over random codebooks and tables, no observed cell changes and no fill breaks a rule."""

import numpy as np
import polars as pl
import pytest
import tomlkit

from jaccal.hotdeck.methods import METHODS
from jaccal.imputation import budget
from support import clean

NAMES = [f"q{i}" for i in range(7)]
VALUES = {
    "nominal": ["a", "b", "c"],
    "flag": ["0", "1"],
    "numeric": [str(i) for i in range(40)],
    "multi": ["a", "b", "a;b", "b;c", "c"],
}
FILLED = ("imputed", "deduced", "no_evidence", "wider_class")


def random_case(random):
    kinds = {
        name: str(random.choice(["nominal", "nominal", "flag", "numeric", "multi"]))
        for name in NAMES
    }

    def pick(options, count):
        return [
            str(option)
            for option in random.choice(options, min(count, len(options)), replace=False)
        ]

    def condition(names, size):
        return {
            name: {"min": int(random.integers(5, 30))}
            if kinds[name] == "numeric"
            else pick(
                ["0", "1"] if kinds[name] == "flag" else ["a", "b", "c"],
                1 if kinds[name] == "flag" else random.integers(1, 3),
            )
            for name in pick(names, size)
        }

    questions = {
        name: {"kind": kind} | ({"separator": ";"} if kind == "multi" else {})
        for name, kind in kinds.items()
    }
    for place, name in enumerate(NAMES[1:], 1):
        if random.random() < 0.45:
            questions[name]["asked_if"] = [
                condition(NAMES[:place], random.integers(1, 3))
                for _ in range(random.integers(1, 3))
            ]
        if random.random() < 0.1:
            questions[name]["impute"] = False
    book = {
        "missing": ["refused"],
        "not_applicable": ["skip"],
        "forbidden": [condition(NAMES, 2) for _ in range(random.integers(3))],
        "linked": [pick(NAMES, random.integers(2, 4))] * int(random.random() < 0.5),
        "classes": pick(
            [n for n in NAMES if kinds[n] in ("nominal", "flag")] or NAMES, random.integers(3)
        ),
        "widen_classes": bool(random.random() < 0.5),
        "min_donors": int(random.integers(1, 4)),
        "questions": questions,
    } | ({"max_donor_uses": int(random.integers(1, 4))} if random.random() < 0.3 else {})

    rows = []
    for number in range(random.integers(5, 160)):
        row = {}
        for name in NAMES:
            answers = asked(row, questions[name], lambda _: False) or random.random() < 0.05
            row[name] = str(random.choice(VALUES[kinds[name]])) if answers else None
        codes = [None, None, None, "refused", "skip"]
        rows.append(
            {"id": str(number)}
            | {n: random.choice(codes) if random.random() < 0.3 else row[n] for n in NAMES}
        )
    columns = ["id", *random.permutation(NAMES)]
    return book, pl.DataFrame(rows, dict.fromkeys(["id", *NAMES], pl.String)).select(columns)


def holds(row, condition, unknown):
    def term(name, match):
        if row[name] in (None, "refused"):
            return unknown(name)
        if row[name] == "skip":
            return False
        return (
            int(row[name]) >= match["min"]
            if isinstance(match, dict)
            else bool({*row[name].split(";")} & {*match})
        )

    return all(term(*item) for item in condition.items())


def asked(row, spec, unknown):
    return "asked_if" not in spec or any(
        holds(row, condition, unknown) for condition in spec["asked_if"]
    )


def reachable(row, questions, blanks_may_match):
    """The questions that a row is surely asked, or with `blanks_may_match` may be."""
    row, found = dict(row), set()
    for name in NAMES:
        if asked(row, questions[name], lambda _: blanks_may_match):
            found.add(name)
        elif blanks_may_match:
            row[name] = "skip"
    if not blanks_may_match:
        possible = reachable(row, questions, True)
        row = {name: row[name] if name in possible else "skip" for name in NAMES}
        found = {name for name in NAMES if asked(row, questions[name], lambda _: False)}
    return found


@pytest.mark.parametrize("seed", range(80))
def test_fills_keep_every_rule(seed, monkeypatch):
    random = np.random.default_rng(seed)
    book, table = random_case(random)
    if seed % 4 == 3:  # Many small blocks.
        monkeypatch.setattr(budget, "POOL", 20)
        monkeypatch.setattr(budget, "EXACT_ROWS", 20)
    found = clean(
        table,
        tomlkit.dumps(book),
        id="id",
        method=list(METHODS)[seed % 5],
        fill=["best", "draw"][seed // 5 % 2],
    )
    questions, statuses = (
        book["questions"],
        {(i, q): s for i, q, s in found.flags.select("id", "question", "status").rows()},
    )

    for before, after in zip(table.to_dicts(), found.table.to_dicts(), strict=True):
        changed = {name for name in NAMES if before[name] != after[name]}
        was_possible, is_possible = (reachable(row, questions, True) for row in (before, after))
        gaps = {name for name in was_possible if before[name] in (None, "refused")}
        assert gaps == {name for name in NAMES if (before["id"], name) in statuses}
        assert changed == {name for name in gaps if statuses[before["id"], name] in FILLED}
        assert changed <= reachable(after, questions, False)
        assert all(questions[name].get("impute", True) for name in changed)
        assert {
            name for name in was_possible if before[name] not in (None, "refused", "skip")
        } <= is_possible
        for condition in book["forbidden"]:
            assert holds(after, condition, lambda _: False) == holds(
                before, condition, lambda _: False
            )
        for name in changed:
            assert after[name] in table[name] and after[name] not in ("refused", "skip")
        for group in book["linked"]:
            shared = {
                n: after[n]
                for n in group
                if n in changed and statuses[before["id"], n] != "deduced"
            }
            assert not shared or table.filter(**shared).height

    if cap := book.get("max_donor_uses"):
        given = found.flags.filter(pl.col("status").is_in(FILLED), pl.col("status") != "deduced")
        for name, value, count in given.group_by("question", "value").len().rows():
            assert count <= cap * (table[name] == value).sum()

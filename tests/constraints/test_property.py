"""Random rules of every kind, judged by plain Python that shares nothing with jaccal."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
import tomlkit

from jaccal.hotdeck.methods import METHODS
from jaccal.imputation import budget
from support import clean

NUMBERS, RANKS, PARTS = ["a", "b", "c", "d"], ["r1", "r2", "r3"], ["p1", "p2", "p3"]
MIXES = ["x", "y", "z", "x;y", "y;z", "x;z", "none"]
CHOICES = {
    **dict.fromkeys(NUMBERS, range(7)),
    **dict.fromkeys(PARTS, range(9)),
    **dict.fromkeys(RANKS, "uvwt"),
    **dict.fromkeys(["gate", "sex", "after"], "fgh"),
    "ticks": MIXES,
    "liked": ["x", "y", "z", "none"],
}
NAMES = [*CHOICES, "score"]
SHAPES = {
    "{} <= {}": lambda x, y: x <= y,
    "{} < {}": lambda x, y: x < y,
    "{} <> {}": lambda x, y: x != y,
    "{} + {} >= 5": lambda x, y: x + y >= 5,
    "{} - {} = 1": lambda x, y: x - y == 1,
    "{} = {} + {}": lambda x, y, z: x == y + z,
    "2 * {} + {} = 8": lambda x, y: 2 * x + y == 8,
    "{} BETWEEN {} AND {}": lambda x, y, z: y <= x <= z,
    "abs({} - {}) >= 3": lambda x, y: abs(x - y) >= 3,
    "{} * {} <= 2 * {}": lambda x, y, z: x * y <= 2 * z,
    "{} IN (0, 6) OR {} % 2 = 1": lambda x, y: x in (0, 6) or y % 2 == 1,
    "sex = 'f' OR {} > {}": lambda sex, x, y: sex == "f" or x > y,
    "CASE WHEN sex = 'g' THEN {} = {} + 1 ELSE {} > 0 END": (
        lambda sex, x, y, z: x == y + 1 if sex == "g" else z > 0
    ),
}
FORMULAS = {
    "{} + {}": lambda x, y: x + y,
    "{} * {}": lambda x, y: x * y,
    "({} + {}) / 2": lambda x, y: (x + y) / 2,
    "greatest({}, {})": max,
    "CASE WHEN {} > {} THEN 'up' ELSE 'down' END": lambda x, y: "up" if x > y else "down",
}
FILLED = {"imputed", "deduced", "derived", "prorated", "no_evidence"}


@dataclass
class Case:
    book: dict
    tests: list  # Each is the names that it reads, and a function of their values.
    sources: list
    formula: object

    def completed(self, row):
        """The row with its skips blank, and with its score if that is missing."""
        row = row | ({} if row["gate"] in ("f", None) else {"after": None, "d": None})
        values = [row[name] for name in self.sources]
        missing = row["score"] is None and None not in values
        return row | {"score": self.formula(*values)} if missing else row

    def holds(self, row):
        found = ((test, [row[name] for name in names]) for names, test in self.tests)
        return all(None in values or test(*values) for test, values in found)


def random_case(random, is_panel):
    def pick(options, count):
        return [str(option) for option in random.choice(options, count, replace=False)]

    tests, rules = [], ["p1 + p2 + p3 = 8"]
    for shape in pick(list(SHAPES), random.integers(2, 5)):
        names = pick([*NUMBERS, "p1"], shape.count("{}"))
        rules.append(shape.format(*names))
        tests.append((["sex"] * ("sex" in shape) + names, SHAPES[shape]))
    (formula,), sources = pick(list(FORMULAS), 1), pick([*NUMBERS, "p2"], 2)
    forbidden = [
        {
            name: pick(list(CHOICES[name]), 2)
            for name in pick(["gate", "sex", "after", "r1", "liked"], 2)
        }
        for _ in range(random.integers(4))
    ]
    tests += [
        (PARTS, lambda *parts: sum(parts) == 8),
        (["score", *sources], lambda own, x, y: own == FORMULAS[formula](x, y)),
        (["liked", "ticks"], lambda liked, ticks: liked in ticks.split(";")),
        *(([x, y], str.__ne__) for x, y in [RANKS[:2], RANKS[1:], RANKS[::2]]),
        *(
            ([*c], lambda x, y, c=c: not all(map(list.__contains__, c.values(), (x, y))))
            for c in forbidden
        ),
    ]
    kind = {"kind": str(random.choice(["numeric", "nominal"]))}
    book = {
        "id": "id",
        "skips": "fill",
        "rules": rules,
        "rankings": [RANKS],
        "forbidden": forbidden,
        "sections": [{"questions": ["aft*", "d"], "asked_if": {"gate": ["f"]}}],
        "questions": {
            **dict.fromkeys([*NUMBERS, *PARTS], kind),
            "score": {"derived": formula.format(*sources)},
            "ticks": {"kind": "multi", "separator": ";", "exclusive": ["none"], "max_ticked": 2},
            "liked": {"among": "ticks"},
        },
    }
    book |= {"panel": {"person": "person", "wave": "year", "constant": ["sex"]}} if is_panel else {}
    return Case(book, tests, sources, FORMULAS[formula])


def valid_rows(case, random, count):
    """Draw rows until there are enough that keep the rules; or give up."""
    rows, tries = [], 300 * count
    picks = {name: random.integers(len(own), size=tries) for name, own in CHOICES.items()}
    ranks = random.permuted(np.tile(range(4), (tries, 1)), axis=1).T
    picks |= dict(zip(RANKS, ranks, strict=False))
    for drawn in np.column_stack([*picks.values()])[picks["p1"] + picks["p2"] <= 8].tolist():
        row = {name: own[pick] for (name, own), pick in zip(CHOICES.items(), drawn, strict=True)}
        row |= {"p3": 8 - row["p1"] - row["p2"], "liked": row["ticks"].split(";")[-(row["a"] % 2)]}
        row |= {"sex": rows[-1]["sex"]} if len(rows) % 2 else {}
        # The rules must not contradict each other, so they hold behind the gate too.
        if case.holds(row | {"score": None}):
            rows.append(case.completed(row | {"score": None}))
        if len(rows) == count:
            return rows
    return None


def as_table(rows, first):
    ids = [
        {"id": n, "person": n // 2, "year": 2020 + n % 2} for n in range(first, first + len(rows))
    ]
    texts = [{name: None if v is None else str(v) for name, v in row.items()} for row in rows]
    return pl.DataFrame(ids).hstack(pl.DataFrame(texts, dict.fromkeys(NAMES, pl.String)))


def as_rows(table):
    def typed(text):
        return text if text is None or text[-1].isalpha() else float(text)

    return [{name: typed(row[name]) for name in NAMES} for row in table.to_dicts()]


def can_be_completed(case, row, offered):
    """Try every donor's value in every gap, backing out of a row as soon as it breaks a rule."""

    def go_on(row, gaps):
        if not case.holds(case.completed(row)):
            return False
        gaps = [name for name in gaps if name not in ("after", "d") or row["gate"] in ("f", None)]
        if not gaps:
            return row["gate"] == "f" or (row["after"], row["d"]) == (None, None)
        return any(go_on(row | {gaps[0]: value}, gaps[1:]) for value in offered[gaps[0]])

    order = ["gate", "sex", *NUMBERS, *PARTS, "r1", "liked", "after", "ticks", "r2", "r3"]
    return go_on(row, [name for name in order if row[name] is None])


@pytest.mark.slow_after(4)
@pytest.mark.parametrize("seed", range(60))
def test_fills_keep_every_rule_and_a_gap_stays_only_where_it_must(seed, monkeypatch):
    random, is_panel, rows = np.random.default_rng(seed), seed % 3 == 2, None
    while not rows:
        rows = valid_rows(case := random_case(random, is_panel), random, 100)
    if seed % 4 == 3:  # Many small blocks.
        monkeypatch.setattr(budget, "POOL", 20)
        monkeypatch.setattr(budget, "EXACT_ROWS", 20)
    masked = [
        {name: None if random.random() < 0.35 else row[name] for name in NAMES} for row in rows
    ]
    options = {"method": list(METHODS)[seed % 5]}
    book, donors = tomlkit.dumps(case.book), masked
    if seed % 2:  # A wave, whose few donors lack many values.
        donors = rows[:24]
        clean(as_table(donors, 1000), book, save_model="fit.jaccal", **options)
        options = {"model": "fit.jaccal"}
    options |= [{"fill": "best"}, {"fill": "draw"}, {"imputations": 2}][seed // 6 % 3]
    found = clean(as_table(masked, 0), book, **options)

    offered = {name: {row[name] for row in donors} - {None} for name in NAMES}
    flags = found.flags.with_columns(pl.col("id").cast(int))
    for copy, table in enumerate(found.table.iter_slices(len(rows)), 1):
        own = flags.filter(imputation=str(copy)) if "imputation" in flags else flags
        statuses, filled = defaultdict(dict), as_rows(table)
        for id_, name, status in own.select("id", "question", "status").rows():
            statuses[id_][name] = status
        for id_, (before, after) in enumerate(zip(masked, filled, strict=True)):
            changed = {name for name in NAMES if before[name] != after[name]}
            assert changed == {name for name, status in statuses[id_].items() if status in FILLED}
            assert all(before[name] is None for name in changed)
            assert case.holds(after) and case.completed(after) == after
            for name in changed:
                assert (
                    statuses[id_][name] in ("deduced", "derived", "prorated")
                    or after[name] in offered[name]
                )
        for together in (
            ([n, n + 1] for n in range(0, len(rows), 2)) if is_panel else zip(range(len(rows)))
        ):
            sexes = {masked[n]["sex"] for n in together} - {None} or offered["sex"]
            assert len({filled[n]["sex"] for n in together} - {None}) <= 1
            if any({*statuses[n].values()} - FILLED - {"not_applicable"} for n in together):
                for sex in sexes:
                    tried = [masked[n] | {"sex": sex} for n in together]
                    assert not all(can_be_completed(case, row, offered) for row in tried), (
                        case.book["rules"],
                        [(masked[n], filled[n]) for n in together],
                    )

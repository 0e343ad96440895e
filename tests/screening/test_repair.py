"""`--repair` changes the fewest answers, as a search through every possible row confirms."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import jaccal
from support import clean, write

NAMES, VALUES = "abcd", range(5)
RULES = {
    "a + b = c": lambda a, b, c, d: a + b == c,
    "c <= d": lambda a, b, c, d: c <= d,
    "a <> d": lambda a, b, c, d: a != d,
    "a + d <= 5": lambda a, b, c, d: a + d <= 5,
    "b < 3 OR d = 4": lambda a, b, c, d: (b < 3) | (d == 4),
    "b <= a + 1": lambda a, b, c, d: b <= a + 1,
}


@pytest.mark.slow_after(4)
@pytest.mark.parametrize("seed", range(12))
def test_the_fewest_answers_change_and_no_rule_stays_broken(seed):
    random = np.random.default_rng(seed)
    rules = random.choice([*RULES], 3, replace=False).tolist()
    every = np.array([*product(VALUES, repeat=4)])

    def holds(rows):
        return np.all([RULES[rule](*rows.T) for rule in rules], axis=0)

    valid = every[holds(every)]
    given = np.vstack([random.choice(every, 25), valid, valid])
    ranges = (f'questions.{n} = {{kind = "numeric", valid = {{min = 0, max = 4}}}}' for n in NAMES)
    book = f"id = 'id'\nrules = {rules}\n" + "\n".join(ranges)
    table = pl.DataFrame(given, [*NAMES]).with_row_index("id")
    done = clean(table, book, repair=True, method="mode")
    mended = done.table.drop("id").cast(int).to_numpy()
    fewest = (given[:, None] != valid).sum(axis=2).min(axis=1)
    assert holds(mended).all() and fewest.any()
    assert ((mended != given).sum(axis=1) == fewest).all()
    assert done.summary.amended == {"repaired": fewest.sum()} and "break a rule" not in done.said


def accounts():
    random = np.random.default_rng(0)
    staff = random.integers(5, 200, 200)
    wages, other = (np.round(staff * random.lognormal(n, 0.1, 200)).astype(int) for n in (4, 3))
    table = pl.DataFrame({"staff": staff, "wages": wages, "other": other, "costs": wages + other})
    return table.with_row_index("id")


@pytest.mark.parametrize("slipped", ["wages", "other", "costs"])
def test_among_equally_few_the_least_probable_answer_goes(slipped):
    truth = accounts()
    table = truth.with_columns(pl.col(slipped) * pl.when(pl.col("id") == 7).then(10).otherwise(1))
    findings = jaccal.screen(table, {"rules": ["wages + other = costs"]}).findings
    assert findings.filter(kind="rule")["id", "question"].rows() == [("7", slipped)]
    done = clean(table, 'rules = ["wages + other = costs"]', repair=True)
    assert done.table.cast(int).equals(truth.cast(int))
    assert done.flags.row(0) == (
        "7",
        slipped,
        str(truth[7, slipped]),
        "repaired",
        "1",
        str(table[7, slipped]),
    )


def test_an_answer_outside_a_declared_range_is_repaired_but_nothing_is_by_default():
    table = accounts().with_columns(staff=pl.when(pl.col("id") == 3).then(900).otherwise("staff"))
    book = "questions.staff.valid = {max = 500}"
    assert clean(table, book).table["staff"][3] == "900"
    assert clean(table, repair=True).table["staff"][3] == "900"
    done = clean(table, book, repair=True)
    assert int(done.table["staff"][3]) < 200 and "not valid" not in done.said
    log = write("log.csv", "id,question,value,action\n3,staff,900,keep\n")
    assert clean(table, book, repair=True, corrections=log).table["staff"][3] == "900"


def test_a_change_leaves_the_rows_gaps_a_value():
    table = accounts().cast({"wages": float})
    table[0, "wages"], table[0, "other"], table[0, "staff"] = 10**6, None, 1
    rules = ["wages + other = costs", "other >= 0", "wages <= 100 * staff"]
    done = clean(table, f"rules = {rules}", repair=True)
    assert done.status(0, "wages") == "repaired" and not done.table["other"].has_nulls()

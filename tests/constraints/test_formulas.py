"""A rule means what it would in SQL, and anything else is refused at its line."""

import duckdb
import numpy as np
import polars as pl
import pytest

from jaccal import InputError
from jaccal.codebook import parsing
from jaccal.codebook.formula import UNKNOWN
from support import clean, repeated

TABLE = repeated("a,b,c,sex,ticks", (6, "1,2,3,f,x;y"), (6, "2,4,9,m,y"), (6, "0,,5,f,x"))
TICKS = '[questions.ticks]\nkind = "multi"\nseparator = ";"\n'


@pytest.mark.parametrize(
    "sql",
    [
        "a - b - c * 2 + -a / 4",
        "a - (b - c) % 3",
        "round(a / 4) + round(b / 8, 1) + round(c * 5, -1)",
        "floor(a / 3) + ceil(b / 3) + abs(c) + least(a, b, 2) + greatest(a, c)",
        "power(abs(a), 1.5) + sqrt(abs(b)) + ln(1 + abs(c)) + exp(a / 9)",
        "a BETWEEN b AND c OR NOT a <> 2 AND b >= 0",
        "a NOT IN (1, -2, b) AND c > a OR b != c",
        "CASE WHEN a < 0 THEN b WHEN a < 5 THEN c END",
        "CASE a WHEN 1 THEN 10 ELSE b END",
    ],
)
def test_a_formula_gives_what_duckdb_gives(sql):
    numbers = pl.DataFrame(np.random.default_rng(0).integers(-9, 10, (400, 3)) * 1.0, [*"abc"])
    expected = duckdb.from_arrow(numbers.__arrow_c_stream__()).select(f"({sql})::DOUBLE").fetchall()
    found = parsing.value(sql)(lambda name: numbers[name].to_numpy())
    np.testing.assert_allclose(found, np.array(expected, float)[:, 0])


def test_floating_point_breaks_no_rule_and_a_division_by_zero_says_nothing():
    cells = {"a": np.array(0.1), "b": np.array(0.2), "c": np.array(0.3)}.get
    found = [parsing.condition(sql)(cells) for sql in ("a + b = c", "a + b > c", "a / 0 < c")]
    assert found == [1, 0, UNKNOWN]


@pytest.mark.parametrize(
    "name", ["age", "other costs", "end", "Q1.a", 'a "b"', "1st", "año", "true"]
)
def test_any_name_can_be_written_in_a_rule(name):
    assert parsing.condition(f"{parsing.quoted(name)} > 1").questions == (name,)


def test_a_total_may_have_a_thousand_parts():
    assert len(parsing.value(" + ".join(f"q{n}" for n in range(1000))).linear()) == 1000


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("a <=", "cannot be read as SQL"),
        ("a + b", "must compare something"),
        ("1 < 2", "names no question"),
        ("a <= agee", "no question 'agee'"),
        ("a < random()", "is not allowed"),
        ("a IN (SELECT 1)", "is not allowed"),
        ("a < 1; DROP TABLE runs", "not allowed|cannot be read"),
        ("read_csv('x') = a", "is not allowed"),
        ("b IS NULL", "never sees a blank"),
        ("abs(" * 400 + "a" + ")" * 400 + " < 1", "nested too deeply|cannot be read"),
        ("sex < a", "'sex' holds no numbers"),
        ("a < 'b'", "'b' is text"),
        ("ticks = 'x'", "multi-select"),
        ("c < a", "contradict each other: .*a <= b.*b <= c.*c < a"),
        ("a - 1 = c", "contradict each other"),
        ("sex = 'f' AND sex = 'm'", "No row can meet"),
        ("a > b OR a IN (b) AND a <> b", "contradict each other: .*a <= b"),
    ],
)
def test_a_faulty_rule_is_refused_at_its_line(rule, said):
    book = f'rules = [\n  "a <= b", # first\n  "b <= c", "a <> 7",\n\n  "{rule}",\n]\n{TICKS}'
    with pytest.raises(InputError, match=f"book.toml, line 5: .*({said})"):
        clean(TABLE, book)


@pytest.mark.parametrize(
    ("book", "said"),
    [
        ('rules = ["a > 5"]\n[questions.a]\nvalid = { max = 5 }', "line 1: These rules contradict"),
        ('[questions.a]\nderived = "b"\n[questions.b]\nderived = "a"', "goes in a circle"),
        ('[questions.a]\n\nderived = "a + 1"', "line 3: 'a' is set against itself"),
        ('rankings = [\n["a", "b"],\n["a", "d"]\n]', "line 3: There is no question 'd'"),
        ('[questions.a]\namong = "sex"', "line 2: `among` ties a single choice"),
        (f'[questions.sex]\namong = "ticks"\n{TICKS}', "No answer to 'sex' is an option"),
        ('[[sections]]\nquestions = ["z*"]', "line 2: No question matches"),
        ('[[sections]]\nquestions = "a"\nasked_if = { x = 1 }', "line 3: There is no question"),
        ('panel = { person = "pid", wave = "a" }', "has no column 'pid'"),
        ('panel = { person = "sex", wave = "a" }', "several rows in one wave"),
        (f"rules = {['a < 1 +'] * 10_001}", "There are 10,001, and the limit is 10,000"),
    ],
    ids=range(11),
)
def test_other_faults_are_refused_before_any_work(book, said):
    with pytest.raises(InputError, match=said):
        clean(TABLE, book)

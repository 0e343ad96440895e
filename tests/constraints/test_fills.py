"""What each kind of rule does to a fill."""

import json
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaccal import JaccardImputer, Settings
from jaccal.pipeline import direct
from support import clean, hide, read, repeated, write

FILLS = [{"fill": "best"}, {"fill": "draw"}, {"imputations": 2}]
SUM = """rules = ['rent + food + "other costs" = 100']\n"""
BMI = '[questions.bmi]\nderived = "round(weight / power(height / 100, 2), 1)"\n'


def budgets(*rows):
    shares = 5 * np.random.default_rng(0).multinomial(20, [0.4, 0.2, 0.4], 60)
    given = (",".join(map(str, row)) for row in shares)
    return repeated("rent,food,other costs", *((1, row) for row in (*rows, *given)))


def bodies(rows=200):
    random = np.random.default_rng(0)
    height = random.normal(170, 10, rows).round(1)
    weight = (random.normal(26, 4, rows) * (height / 100) ** 2).round(1)
    bmi = (weight / (height / 100) ** 2).round(1)
    return pl.DataFrame({"height": height, "weight": weight, "bmi": bmi}).with_row_index("id")


@pytest.mark.parametrize("fill", FILLS)
def test_a_sum_is_deduced_or_prorated_and_never_made_with_a_negative(fill):
    table = budgets("41,25,", "40,,", ",,", "100,,", "80,30,", "33.5,,")
    found = clean(table, SUM, blank_respondents="fill", **fill)
    statuses = found.flags.unique(["id", "question"]).group_by("id").agg(pl.col("status").unique())
    assert [dict(statuses.rows())[id_] for id_ in "123456"] == [
        [status]
        for status in ("deduced", "prorated", "prorated", "deduced", "no_valid_value", "prorated")
    ]
    rows = found.table.select("rent", "food", "other costs").cast(float).rows()
    assert (rows[0], rows[3], rows[4]) == ((41, 25, 34), (100, 0, 0), (80, 30, None))
    assert all(sum(rows[n]) == 100 for n in (1, 2, 5))
    assert all(share % 5 == 0 for share in rows[1] + rows[2])


def test_a_part_never_leaves_its_scale_but_a_total_may_pass_every_known_one():
    known = [(3, f"{a},{b},{a + b}") for a in range(1, 5) for b in range(1, 5) if a + b < 8]
    found = clean(repeated("a,b,total", (1, "4,4,"), (1, "1,,7"), *known))
    assert found.table[:2].drop("id").rows() == [("4", "4", "8"), ("1", None, "7")]


@pytest.mark.parametrize("fill", FILLS)
def test_a_derived_value_is_computed_and_a_given_one_binds_its_sources(fill):
    truth = bodies()
    masked = hide(truth, 0.25)
    found = clean(masked, BMI, blank_respondents="fill", **fill)
    height, weight, bmi = found.table.select("height", "weight", "bmi").cast(float)
    assert ((weight / (height / 100) ** 2).round(1) == bmi).sum() == len(bmi)
    assert set(found.flags.filter(question="bmi")["status"]) == {"derived"}
    bound = masked["bmi"].is_not_null() & masked["height"].is_not_null()
    assert (weight[: len(truth)] - truth["weight"]).filter(bound).abs().max() < 0.5


def test_a_given_value_may_have_more_decimals_or_fewer_than_its_formula():
    rows = (1, "180,,25.03"), (1, "180,81.1,25.03"), (1, "180,81.1,25"), (1, "150,50,22.2")
    for book in BMI, BMI.replace("round(", "(").replace(", 1)", ")"):
        found = clean(repeated("height,weight,bmi", *rows), book)
        assert found.table["weight"][0] == "81.1"
        assert "break a rule" not in found.said


def test_a_derived_question_may_be_all_blank_be_words_and_be_a_gate():
    book = """
    [questions.group]
    derived = "CASE WHEN age >= 18 THEN 'Adult' ELSE 'Child' END"
    [questions.months]
    derived = "12 * age"
    [questions.job]
    asked_if = { group = ["adult"], months = { max = 780 } }
    """
    rows = (1, "9,,,"), (1, "70,,,"), (1, "30,,,"), (9, "40,,,cook")
    found = clean(repeated("age,group,months,job", *rows), book)
    assert found.table[:3].drop("id", "age").rows() == [
        ("Child", "108", None),
        ("Adult", "840", None),
        ("Adult", "360", "cook"),
    ]
    assert "Nobody answered" not in found.said


def test_a_derived_question_stays_blank_with_its_source():
    book = '[questions.b]\nasked_if = { a = ["1"] }\n[questions.c]\nderived = "a + b"'
    found = clean(repeated("a,b,c", (1, "0,,"), (1, "1,,"), (5, "1,2,3")), book)
    assert [found.status(id_, "c") for id_ in (1, 2)] == ["not_applicable", "derived"]


def test_a_computed_number_takes_the_decimal_comma_of_its_file():
    text = "id;a;b;c\n1;1,5;2,25;\n" + "".join(f"{n};1,5;2,5;4\n" for n in range(2, 9))
    book = write("book.toml", '[questions.c]\nderived = "a + b"')
    direct.fill(write("in.csv", text), Path("out.csv"), Settings(codebook=book))
    assert "1;1,5;2,25;3,75\n" in Path("out.csv").read_text()


def test_the_last_rank_and_the_only_tick_are_deduced_though_no_donor_gave_them():
    book = """
    rankings = [["r1", "r2", "r3"]]
    questions.liked.among = "brands"
    questions.brands = { kind = "multi", separator = ";", levels = ["Ace", "Bo", "Cy"] }
    """
    rows = (1, "b,c,,Cy,"), (1, "a,b,c,,Bo"), (5, "a,b,c,Ace;Cy,Ace"), (2, "b,a,c,Ace;Bo,Ace")
    found = clean(repeated("r1,r2,r3,brands,liked", *rows), book)
    assert found.table[:2].select("r3", "brands", "liked").rows() == [
        ("a", "Cy", "Cy"),
        ("c", "Ace;Bo", "Bo"),
    ]
    assert found.flags["status"].to_list() == ["deduced", "deduced", "imputed"]


def test_a_fill_leaves_a_valid_value_for_a_later_gap():
    book = 'forbidden = [{ a = ["x"], b = ["p"] }, { b = ["q"], c = ["n"] }]'
    found = clean(repeated("a,b,c", (1, ",,n"), (9, "x,q,m"), (1, "y,p,m")), book)
    assert found.table.row(0) == ("1", "y", "p", "n")


def test_a_row_that_breaks_a_rule_is_kept_listed_and_never_donates(cli):
    rows = (1, "30,,50"), (8, "30,35,50"), (1, "30,10,50"), (4, "20,25,22")
    table, book = repeated("age,onset,most", *rows), 'rules = ["onset <= age", "age <= most"]'
    found = clean(table, book)
    assert found.table["onset"].to_list()[:3] == ["10", "35", "35"]

    write(
        "in.csv",
        repeated(
            "age,onset,most",
            (4, "30,20,50"),
            (4, "10,5,60"),
            (1, "30,40,35"),
            (1, "30,40,20"),
            (1, "3,9,3"),
        ),
    )
    problems = json.loads(cli("check", "in.csv", "--codebook", "book.toml", "--json", status=3).out)
    assert {tuple(p["lines"]): p["message"] for p in problems["problems"] if not p["column"]} == {
        (10,): "Changing 1 answer would do: 'onset'.",
        (11,): "Changing 2 answers would do: 'age' and 'onset', or 'onset' and 'most'.",
        (12,): "Changing 2 answers would do: 'age' and 'most'.",
    }


def test_sections_join_a_questions_own_keys():
    book = """
    [[sections]]
    questions = ["Q[1]_*", "car"]
    asked_if = { car = ["yes"] }
    missing = ["dk"]
    levels = ["yes", "no"]
    [questions."Q[1]_b"]
    asked_if = { "Q[1]_a" = ["no"] }
    """
    rows = (1, "no,,"), (1, "yes,dk,no"), (1, "yes,yes,"), (1, "yes,no,"), (5, "yes,no,huh")
    found = clean(repeated("car,Q[1]_a,Q[1]_b", *rows), book)
    assert found.table[:4].drop("id", "car").rows() == [
        (None, None),
        ("no", "no"),
        ("yes", None),
        ("no", "no"),
    ]
    assert "'huh' is not among the codebook's levels" in found.said


def test_the_estimator_keeps_rules_and_types():
    frame = pd.DataFrame({"a": [1.5, 2, 3, 4], "b": [1, 2, 3, np.nan], "c": [np.nan, 4, 6, 11]})
    imputer = JaccardImputer(codebook={"rules": "a + b = c"}, kind="numeric")
    assert imputer.fit_transform(frame).to_numpy()[[0, 3]].tolist() == [[1.5, 1, 2.5], [4, 7, 11]]
    whole = np.array([[1, 1, 2], [2, 2, 4], [3, 4, np.nan]])
    imputer = JaccardImputer(codebook={"questions": {"x2": {"derived": "x0 + x1"}}})
    assert imputer.fit_transform(whole)[2, 2] == 7


def test_sums_and_rankings_are_honoured_unasked_and_drafted(cli):
    random = np.random.default_rng(0)
    (a, b, years), start = random.integers(1, 6, (3, 150)), random.integers(1950, 2000, 150)
    ranks = random.permuted(np.tile([1, 2, 3], (150, 1)), axis=1)
    table = pl.DataFrame({"a": a, "start": start, "b": b, "end": start + years * a, "sum": a + b})
    table = hide(table.hstack(pl.DataFrame(ranks, ["x", "y", "z"])).with_row_index("id"), 0.15)
    found = clean(table)
    filled = found.table.cast(int)
    assert (filled["a"] + filled["b"] == filled["sum"]).all()
    assert all({*row} == {1, 2, 3} for row in filled.select("x", "y", "z").rows())
    assert "Every complete row has a + b = sum" in found.said
    assert "No row repeats an answer in 'x' to 'z'" in found.said
    assert "deduced" not in clean(table, "rules = []\nrankings = []").summary.statuses

    cli("codebook", "in.csv", "-o", "draft.toml")
    text = Path("draft.toml").read_text()
    assert tomllib.loads(text)["rules"] == ["a + b = sum"]
    assert '# derived = "a + b"' in text
    assert '# "start <= \\"end\\"",' in text or '# "start <= end",' in text
    assert clean(table, text).table.equals(found.table)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_discovered_by_chance(seed):
    random = np.random.default_rng(seed)
    rare = random.random((40, 30)) < 0.03
    table = pl.DataFrame(np.c_[random.integers(1, 9, (40, 30)), rare]).with_row_index("id")
    assert not JaccardImputer("mode").fit(hide(table, 0.3)).codebook_.keys() & {"rules", "rankings"}


@pytest.mark.usefixtures("stored")
def test_explain_names_the_rule_and_the_store_holds_the_value(cli):
    book = write("book.toml", SUM)
    cli(
        "impute",
        write("in.csv", budgets("41,25,", "40,,")),
        "-o",
        "out.csv",
        "--codebook",
        book,
        "--report",
        "page.html",
    )
    said = cli("explain", 1, "other costs").out
    assert "It now holds '34'" in said
    assert 'This rule decided it: A row must have rent + food + "other costs" = 100.' in said
    assert "gave the proportions" in cli("explain", 2, "food").out
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        stored = store.sql("SELECT id, question, value, status FROM fills ORDER BY ALL").fetchall()
    assert stored == read("out.flags.csv").drop("probability").rows()


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_explain_says_why_a_derived_value_stays_blank(cli):
    table = repeated("works,wage,yearly", (20, "yes,2,24"), (20, "yes,3,36"), (1, "no,,"))
    book = 'questions.wage.asked_if = {works = "yes"}\nquestions.yearly.derived = "12 * wage"'
    cli("impute", write("in.csv", table), "-o", "out.csv", "--codebook", write("book.toml", book))
    said = cli("explain", 41, "yearly").out
    assert "past what it is derived from" in said and "now holds" not in said


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    "rule",
    ["works = 'yes' OR total = rent + aid", "CASE works WHEN 'no' THEN total = rent + aid END"],
)
@pytest.mark.parametrize("fill", FILLS)
def test_a_total_with_a_part_that_only_some_are_asked(rule, fill):
    random = np.random.default_rng(0)
    works, (wage, rent, aid) = random.random(120) < 0.5, random.integers(1, 9000, (3, 120)) / 4
    whole = pl.DataFrame({"rent": rent, "aid": aid, "total": wage * works + rent + aid})
    table = hide(whole, 0.25).with_columns(
        works=np.where(works, "yes", "no"), wage=pl.Series(wage).set(pl.Series(~works), None)
    )
    book = f"""rules = ["total = wage + rent + aid", "{rule}"]
    questions.wage.asked_if = {{ works = ["yes"] }}"""
    found = clean(table, book, **fill).table.drop("works").cast(float)
    assert not found["rent", "aid", "total"].null_count().sum_horizontal().item()
    np.testing.assert_allclose(found["total"], found["wage", "rent", "aid"].sum_horizontal())

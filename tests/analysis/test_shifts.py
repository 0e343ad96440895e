"""Gaps that are not at random: `--shift`, and `jaccal sensitivity`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from scipy.special import logit

from jaccal import InputError, JaccardImputer
from jaccal.analysis.sensitivity import Point, tipping_points
from support import clean, read, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = 600
BOOK = 'id = "id"\nskips = "fill"\n'


def people():
    """The first 200 lack `pay`, `smokes` and `mood`. Half of those lack `spend` too."""
    random = np.random.default_rng(0)
    age, pay, noise, chance = random.standard_normal((4, ROWS))
    columns = {
        "id": range(ROWS),
        "arm": np.where(
            random.random(ROWS) < np.where(np.arange(ROWS) < 200, 0.85, 0.35), "b", "a"
        ),
        "age": (45 + 10 * age).round(1),
        "pay": (100 + 4 * age + 10 * pay).round(1),
        "spend": (50 + 5 * pay + 5 * noise).round(1),
        "smokes": np.where(chance > 0.5, "yes", "no"),
        "mood": random.choice(
            [0, 1, 2, 3, 4, 5, 6], ROWS, p=[0.05, 0.2, 0.3, 0.3, 0.1, 0.03, 0.02]
        ),
    }
    table = pl.DataFrame(columns).with_columns(pl.col("pay") + 3 * (pl.col("arm") == "b"))
    id_ = pl.col("id")
    return table.with_columns(
        pl.when(id_ >= 200).then(pl.col("pay", "smokes", "mood")), pl.when(id_ >= 100).then("spend")
    )


PEOPLE = people()


def fills(done, name, rows=200):
    return done.table.filter(pl.col("id").cast(int) < rows)[name]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "how",
    [{}, {"fill": "best"}, {"imputations": 2}, {"method": "knn"}, {"method": "mode"}],
    ids=str,
)
def test_a_number_and_a_scale_move_by_the_amount_and_a_level_by_its_log_odds(how):
    table = PEOPLE.drop("spend")
    plain = clean(table, BOOK, **how)
    steps = 1 if "fill" in how else 1.5  # The likeliest level cannot move by half a step.
    moved = clean(table, BOOK, shift=["pay=5", f"mood={steps}", "smokes:YES=1.5"], **how)

    def change(name):
        before, after = (fills(done, name).cast(float).mean() for done in (plain, moved))
        return after - before

    assert change("pay") == pytest.approx(5, abs=1.2)
    assert change("mood") == pytest.approx(steps, abs=0.4)
    before, after = ((fills(done, "smokes") == "yes").mean() for done in (plain, moved))
    if "fill" in how:
        assert before < 0.2 and after > 0.8
    else:
        assert logit(after) - logit(before) == pytest.approx(1.5, abs=0.35)
    assert moved.table[200:ROWS].equals(plain.table[200:ROWS])
    assert set(fills(moved, "pay")) <= set(plain.table["pay"][200:ROWS])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("how", [{}, {"fill": "best"}, {"imputations": 2}], ids=str)
def test_a_shift_of_zero_changes_nothing(how):
    shifted = clean(PEOPLE, BOOK, shift=["pay=0", "smokes:yes=0"], **how)
    assert shifted.flags.equals(clean(PEOPLE, BOOK, **how).flags) and not shifted.summary.assumed


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("order", [1, -1])
def test_the_respondents_other_draws_follow_whichever_column_comes_first(order):
    table = PEOPLE.select("id", *PEOPLE.columns[1:][::order])
    plain, moved = (clean(table, BOOK, shift=shift, imputations=3) for shift in ([], ["pay=8"]))
    before, after = (fills(done, "spend", 100).cast(float).mean() for done in (plain, moved))
    assert 2.5 < after - before < 8


def test_a_shift_keeps_within_the_rules_and_the_routing():
    table = PEOPLE.with_columns(
        pl.col("pay").clip(upper_bound=2 * pl.col("age") + 40),
        brand=pl.when(pl.col("smokes").fill_null("yes") == "yes", pl.col("id") >= 150).then(
            pl.lit("x")
        ),
    )
    book = BOOK + 'rules = ["pay <= 2 * age + 40"]\nquestions.brand.asked_if = { smokes = "yes" }'
    done = clean(table, book, shift=["pay=1000", "smokes:no=20"])
    pay, age = (fills(done, name).cast(float) for name in ("pay", "age"))
    assert (pay <= 2 * age + 40 + 1e-9).all() and pay.mean() > 115
    assert fills(done, "smokes").to_list() == ["no"] * 150 + ["yes"] * 50


def test_a_wave_with_another_shift_is_filled_afresh_and_the_estimator_agrees():
    first = clean(PEOPLE, BOOK, shift="pay=5", save_model="m.jaccal")
    assert clean(PEOPLE, model="m.jaccal", shift="pay=5", seed=4).table.equals(first.table)
    plain = clean(PEOPLE, model="m.jaccal")
    assert "filled afresh" in plain.said
    assert fills(plain, "pay").cast(float).mean() < fills(first, "pay").cast(float).mean() - 3
    imputer = JaccardImputer(fill="draw", shift="pay=5", codebook={"id": "id"})
    assert imputer.fit_transform(read("in.csv")).equals(first.table)


@pytest.mark.parametrize(
    ("shift", "said"),
    [
        ("pya=1", "no question 'pya'.*'pay'"),
        ("smokes:maybe=1", "no level 'maybe'"),
        ("smokes=1", "name the level"),
        ("pay:100=1", "is a number"),
        ("id=1", "no question 'id'"),
        ("pay", "QUESTION=AMOUNT"),
        ("pay=2,000", "plain number"),
        ("pay=nan", "QUESTION=AMOUNT"),
    ],
)
def test_a_shift_that_means_nothing_is_refused(cli, shift, said):
    words = "impute", write("in.csv", PEOPLE), "-o", "out.csv", "--direct", "--shift", shift
    assert re.search(said, cli(*words, status=2).err) and not Path("out.csv").exists()


def test_two_shifts_of_one_thing_are_refused():
    with pytest.raises(InputError, match="Two shifts"):
        clean(PEOPLE, BOOK, shift=["smokes:yes=1", "smokes:Yes=2"])


def sensitivity(cli, *words, status=0):
    book = "--codebook", write("book.toml", BOOK)
    return cli("sensitivity", write("in.csv", PEOPLE), *words, *book, status=status)


def test_each_point_is_what_impute_and_pool_give(cli):
    words = "smokes", "--level", "yes", "--shifts", "-1,2", "--imputations", 3, "-o", "curve.csv"
    sensitivity(cli, *words, "--direct")
    curve = pl.read_csv("curve.csv")
    assert curve["shift"].to_list() == [-1, 0, 2] and curve["estimate"].is_sorted()
    clean(PEOPLE, BOOK, imputations=3, shift="smokes:yes=2")
    pooled = json.loads(cli("pool", "out.csv", "smokes", "--json").out)[1]
    for figure in ("estimate", "standard_error", "lower", "upper"):
        assert curve[figure][2] == pytest.approx(pooled[figure])


@pytest.mark.slow
def test_a_difference_tips_where_its_interval_meets_zero(cli):
    words = "pay", "--by", "arm", "--imputations", 5, "--direct", "--json"
    result = json.loads(sensitivity(cli, *words, "--report", "page.html").out)
    assert len(result["estimates"]) == 9 and {p["group"] for p in result["estimates"]} == {"b - a"}
    (tipping,) = result["tipping_points"]
    assert tipping["shift"] < 0 and tipping["was_significant"]
    there = json.loads(sensitivity(cli, *words, "--shifts", tipping["shift"]).out)["estimates"][0]
    assert abs(there["lower"]) < 0.15 * there["standard_error"]
    page = Path("page.html").read_text()
    assert "tipping point" in page and "pattern-mixture" in page and "That tips at" in page


def test_tipping_points_are_found_on_both_sides_and_only_the_first():
    ends = {-2: (-5, -1), -1: (-3, 1), 0: (-2, 2), 1: (-1, 3), 2: (3, 7), 3: (-1, 3)}
    points = [Point(shift, "g", 0, 1, *own, 9, 0) for shift, own in ends.items()]
    assert [own.shift for own in tipping_points(points)] == [-1.5, 1.25]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("wage", "no question 'wage'"),
        ("smokes --level maybe", "no level 'maybe'"),
        ("age", "has no gaps"),
        ("pay --by team", "unlike 'team'"),
        ("pay --shifts 1,much", "shifts"),
        ("pay --shifts -2,000", "write 2000"),
        ("pay --by age", "over 20 values"),
        ("pay -o in.csv", "overwrite"),
    ],
)
def test_a_query_that_means_nothing_is_refused(cli, words, said):
    assert said in sensitivity(cli, *words.split(), "--direct", status=2).err


@pytest.mark.slow
@pytest.mark.usefixtures("server")
def test_the_flows_give_the_same_and_state_the_assumption(cli):
    words = "mood", "--by", "smokes", "--shifts", 1, "--imputations", 2
    assert sensitivity(cli, *words).out == sensitivity(cli, *words, "--direct").out
    shift = "--codebook", "book.toml", "--shift", "pay=-2.5", "--report", "page.html"
    stages = json.loads(cli("impute", "in.csv", "-o", "out.csv", *shift, "--json").out)["stages"]
    assert stages["tune"]["reused"]
    assert "&#39;pay&#39; lower by 2.5" in Path("page.html").read_text()
    assert "'pay' lower by 2.5" in cli("explain", 3, "pay").out
    cli("runs")


def test_a_scale_that_ends_in_words_moves_by_steps_and_its_mean_says_how_it_counts(cli):
    ends = pl.col("mood").clip(0, 4).cast(str).replace({"0": "None", "4": "More"})
    book = BOOK + 'questions.mood = { kind = "ordinal", levels = ["None", 1, 2, 3, "More"] }'
    done = clean(PEOPLE.with_columns(ends), book, shift="mood=4")
    assert set(fills(done, "mood")) == {"More"} and "by 4 steps" in done.summary.assumed[0]
    words = "mood", "--codebook", "book.toml", "--shifts", 1, "--imputations", 2, "--direct"
    assert "from 0 for 'None' to 4 for 'More'" in cli("sensitivity", "in.csv", *words).err


def test_a_labelled_code_for_dont_know_is_no_part_of_a_mean(cli):
    labels = {"mood": {0: "Very low", 5: "Very high", 6: "Don't know"}}
    long = pd.DataFrame({"mood": [1, 2, 6, 0, 5, 4, 3] * 2, "imputation": [1] * 7 + [2] * 7})
    pyreadstat.write_sav(long, "long.sav", variable_value_labels=labels)
    pooled = cli("pool", "long.sav", "mood", "--means", "--json")
    assert (
        json.loads(pooled.out)[0]["estimate"] == pytest.approx(2.5) and "Don't know" in pooled.err
    )


def test_gaps_that_a_rule_settles_are_not_said_to_be_shifted(cli):
    total = (pl.col("pay").fill_null(100) + pl.col("age")).round(1)
    book = write("book.toml", BOOK + 'rules = ["total = pay + age"]')
    words = "pay", "--codebook", book, "--imputations", 2, "--direct"
    refused = cli(
        "sensitivity", write("in.csv", PEOPLE.with_columns(total=total)), *words, status=2
    )
    assert "Rules settle the gaps" in refused.err

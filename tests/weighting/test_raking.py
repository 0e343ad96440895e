"""Raked weights meet their targets, in every imputation and every way of writing them."""

import json
import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import polars as pl
import pytest

import jaccal
from jaccal import InputError
from jaccal.formats.files import read_table
from jaccal.imputation import budget
from jaccal.weighting import bands, raking
from support import DESIGN, clean, cluster_sample, hide, read, repeated, survey, write

TARGETS = """
[targets]
sex = { f = 0.52, m = 0.48 }
age = { 18-39 = 45, 40-59 = 30, "60+" = 25 }
"""
BOOK = DESIGN + TARGETS


def margin(table, level):
    weights = table["raked_weight"].cast(float)
    return weights.filter(table.select(level).to_series()).sum() / weights.sum()


@pytest.mark.parametrize("seed", range(8))
def test_weights_are_the_nearest_that_meet_the_totals_within_the_cap(seed):
    random = np.random.default_rng(seed)
    levels, start = random.integers([2, 3, 4], size=(80, 3)), random.uniform(0.5, 2, 80)
    totals = [80 * random.dirichlet([15] * count) for count in (2, 3, 4)]
    cap, weights = random.uniform(1.2, 2.5), cp.Variable(80)
    met = [raking.indicators(levels).T @ weights == np.concatenate(totals), weights <= cap]
    problem = cp.Problem(cp.Minimize(cp.sum(cp.kl_div(weights, start))), met)
    if np.isinf(problem.solve(solver="CLARABEL")):
        with pytest.raises(raking.Unreachable) as refused:
            raking.raked(levels, start, totals, cap)
        assert raking.raked(levels, start, totals, 1.02 * refused.value.least_cap).min() > 0
        return
    ours, order = raking.raked(levels, start, totals, cap), random.permutation(80)
    np.testing.assert_allclose(ours, weights.value, atol=2e-3)
    assert (raking.raked(levels[order], start[order], totals, cap) == ours[order]).all()


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["18-34", "35 to 54", "55+"], [(18, 34.5), (35, 54.9), (55, 99)]),
        (["0–1,000", "1,000–2,000", "over 2,000"], [(0, 999.5), (1000, 2000), (2001, 9e9)]),
        (["under 0", "0 - 0.5", "1.75 or more"], [(-5, -0.1), (0, 0.5), (1.75, 2)]),
        (["-5--1", "≥0"], [(-5, -0.5), (0, 1)]),
    ],
)
def test_each_number_is_in_the_band_that_a_reader_expects(names, numbers):
    for band, ends in zip(names, numbers, strict=True):
        for end in ends:
            assert [name for name, own in bands.read(names).items() if own.counts(end)] == [band]


def test_each_imputation_is_raked_and_the_summary_says_how(cli):
    words = write("in.csv", cluster_sample()), "--codebook", write("book.toml", BOOK), "--direct"
    said = cli("impute", *words, "-o", "out.csv", "--imputations", 3, "--report", "r.html").out
    long = pl.read_csv("out.csv")
    assert long.columns[-2:] == ["raked_weight", "imputation"]
    copies = long.partition_by("imputation")
    for copy in copies:
        assert margin(copy, pl.col("sex") == "f") == pytest.approx(0.52, abs=1e-10)
        assert margin(copy, pl.col("age") >= 60) == pytest.approx(0.25, abs=1e-10)
        assert copy["raked_weight"].sum() == pytest.approx(copy["w"].sum())
    assert not copies[0]["raked_weight"].equals(copies[1]["raked_weight"])
    np.testing.assert_allclose(jaccal.rake(long, "book.toml"), long["raked_weight"], rtol=1e-12)
    effect = np.mean([120 * (c["raked_weight"] ** 2).sum() / c["w"].sum() ** 2 for c in copies])
    before = np.mean([c.filter(sex="f")["w"].sum() / c["w"].sum() for c in copies])
    for text in said, Path("r.html").read_text():
        assert (
            f"design effect is {effect:.2f}, and the effective sample size {120 / effect:.0f}"
            in text
        )
    assert re.search(rf"sex +f +{before:.1%} +52.0% +52.0%", said)


def test_the_order_of_rows_changes_no_weight_and_mices_original_has_none():
    options = {"imputations": 2, "imputations_for": "mice", "method": "mode"}
    first = clean(cluster_sample(), BOOK, **options).table.drop(".id")
    second = clean(cluster_sample().reverse(), BOOK, **options).table.drop(".id")
    assert first.sort(".imp", "id").equals(second.sort(".imp", "id"))
    assert first["raked_weight"].is_null().equals(first[".imp"] == "0", check_names=False)


def test_a_table_in_pieces_is_raked_as_a_whole(monkeypatch):
    monkeypatch.setattr(budget, "PER_ANY_CELL", 10**6)
    monkeypatch.setattr(budget, "LEAST_PIECE_ROWS", 100)
    book = "[targets.q0]\n" + "\n".join(f"{level}0 = 250" for level in "abcd")
    done = clean(hide(survey(900, 4)), book, imputations=2, method="mode")
    assert done.summary.pieces > 1 and done.summary.weighting.total == pytest.approx(1000)
    sums = done.table.group_by("imputation", "q0").agg(pl.col("raked_weight").cast(float).sum())
    np.testing.assert_allclose(sums.drop_nulls()["raked_weight"], [250] * 8)


def test_a_blank_respondent_and_a_level_with_a_target_of_0_weigh_nothing():
    rows = repeated("sex,car", (10, "f,yes"), (30, "m,no"), (2, "x,no"), (1, ","))
    done = clean(rows, "targets.sex = { f = 50, m = 50, x = 0, y = 0 }")
    weights = done.table["raked_weight"].cast(float).round(9)
    assert weights.to_list() == [2] * 10 + [round(2 / 3, 9)] * 30 + [0] * 3
    assert (done.summary.weighting.respondents, done.summary.weighting.left_out) == (40, 3)


def test_each_wave_is_raked_alone_and_nets_join_levels():
    rows = repeated("wave,area", (10, "1,a"), (10, "1,b"), (20, "1,c"), (30, "2,a"), (10, "2,c"))
    book = 'rake_within = "wave"\nquestions.area.nets.town = ["a", "B"]\n'
    table = clean(rows, book + "targets.area = { town = 0.6, c = 0.4 }").table
    for wave in table.partition_by("wave"):
        assert margin(wave, pl.col("area") == "c") == pytest.approx(0.4)
    with pytest.raises(InputError, match="'b', and no respondent there where 'wave' is '2'"):
        clean(rows, book + "targets.area = { a = 0.3, b = 0.3, c = 0.4 }")


def test_a_later_wave_keeps_the_targets_or_brings_its_own(cli):
    words = "impute", write("in.csv", cluster_sample()), "--direct", "-o", "out.csv"
    cli(
        *words,
        "--codebook",
        write("book.toml", BOOK),
        "--method",
        "mode",
        "--save-model",
        "m.jaccal",
    )
    changed = ["--codebook", write("new.toml", DESIGN + "targets.sex = { f = 0.3, m = 0.7 }")]
    for more, share in ([], 0.52), (changed, 0.3):
        cli(*words, "--model", "m.jaccal", *more)
        assert margin(read("out.csv"), pl.col("sex") == "f") == pytest.approx(share)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("output", ["out.sav", "out.dta", "out.xlsx", "out.parquet", "out.duckdb"])
def test_every_format_holds_weights_that_a_table_accepts(cli, output):
    book = "--codebook", write("book.toml", BOOK)
    coded = ["--coded"] * output.endswith(("sav", "dta"))
    words = write("in.csv", cluster_sample()), "--direct", "--method", "mode", "--imputations", 2
    cli("impute", *words, *book, "-o", output, *coded)
    assert "raked_weight" in read_table(Path(output)).positions
    shares = json.loads(cli("pool", output, "sex", *book, "--json").out)
    assert [row["estimate"] for row in shares] == pytest.approx([0.52, 0.48])
    assert [row["standard_error"] for row in shares] == pytest.approx([0, 0], abs=1e-9)


def test_a_file_with_decimal_commas_gets_weights_with_them(cli):
    rows = repeated("sex,height", (1, "f,1.5"), (3, "m,1.75")).replace(",", ";").replace(".", ",")
    book = write("book.toml", "targets.sex = { f = 0.625, m = 0.375 }")
    cli("impute", write("in.csv", rows), "-o", "out.csv", "--codebook", book, "--direct")
    assert Path("out.csv").read_text().splitlines()[1:3] == ["1;f;1,5;2,5", "2;m;1,75;0,5"]


@pytest.mark.parametrize(
    ("book", "said"),
    [
        ("targets.sex = { f = 0.5, m = 0.4 }", "'sex' add up to 0.9"),
        ("targets.sex = { f = 51, m = 39 }", "'sex' add up to 90"),
        (
            "targets = { sex = { f = 500, m = 500 }, car = { yes = 600, no = 500 } }",
            "1,100 for 'car'",
        ),
        ("targets.sex = { f = 0.5, m = 0.4, x = 0.1 }", "a target for 'x', and no respondent"),
        ("targets.sex = { f = 0.5, male = 0.5 }", "no target for 'm', which respondents gave"),
        ("targets.age = { 20-25 = 0.5, 40-49 = 0.5 }", "no target for '30'"),
        ("targets.age = { 20-45 = 0.5, 30-49 = 0.5 }", "'20-45' and '30-49' of 'age' overlap"),
        ("targets.sxe = { f = 0.5, m = 0.5 }", "line 1: There is no question 'sxe'. Did you mean"),
        ("targets.sex = { f = -0.5, m = 1.5 }", "greater than or equal to 0"),
        ("max_weight = 4\ntargets.sex = { f = 0.5, m = 0.5 }", "max_weight = 4. Raise it to 5.1"),
        ("max_weight = 4", "there are no `[targets]`"),
        (
            "targets = { sex = { f = 50, m = 50 }, car = { yes = 20, no = 80 } }",
            "No positive weights",
        ),
        (
            "targets.sex = { f = 50, m = 50 }\nquestions.sex.impute = false",
            "such as respondent 101",
        ),
    ],
)
def test_targets_that_cannot_be_met_get_the_cause(cli, book, said):
    groups = (10, "f,yes,20"), (40, "m,yes,30"), (50, "m,no,40"), (int("impute" in book), ",no,40")
    words = (
        write("in.csv", repeated("sex,car,age", *groups)),
        "--codebook",
        write("book.toml", book),
    )
    assert said in cli("impute", *words, "-o", "out.csv", "--direct", status=2).err
    assert not Path("out.csv").exists()


def test_check_lists_a_fault_of_the_targets_and_an_output_is_not_raked_twice(cli):
    book = "--codebook", write("book.toml", "targets.sex = { f = 0.5, x = 0.5 }")
    assert (
        "no target for 'm'" in cli("check", write("in.csv", cluster_sample()), *book, status=3).out
    )
    with pytest.raises(InputError, match="has a column 'raked_weight' already"):
        clean(clean(cluster_sample(), BOOK, method="mode").table, BOOK)

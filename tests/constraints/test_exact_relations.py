"""Totals, means, recodes and proportions: no draw is biased by one, and no row breaks one."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from support import clean, hide, read

A, B, C = map(pl.col, "abc")
EITHER_FILL = pytest.mark.parametrize("fill", ["best", "draw"])


def items(rows=900, seed=0):
    random = np.random.default_rng(seed)
    scores = 7 + 1.5 * (random.normal(size=(rows, 1)) + random.normal(size=(rows, 3)))
    table = pl.DataFrame(scores.round().clip(0, 10).astype(int), [*"abc"]).with_row_index("id")
    return table.with_columns(age=random.integers(18, 80, rows))


def numbers(found):
    return found.table.cast(float)


def with_gaps(table, *names, share=0.25):
    return table.with_columns(hide(table.select(names), share))


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("book", [None, "rules = []", 'questions.total.derived = "a + b + c"'])
def test_a_total_does_not_drag_its_items_down(book):
    truth = items()
    gaps = with_gaps(truth, *"abc").with_columns(total=A + B + C)
    found = numbers(clean(gaps, book, imputations=5))
    assert found["total"].mean() == pytest.approx(truth.select(A + B + C).mean().item(), abs=0.15)


@pytest.mark.parametrize("formula", [((A + B + C) / 3).round(2), A - B])
@EITHER_FILL
def test_a_mean_or_a_difference_is_found_and_kept(formula, fill):
    found = numbers(clean(with_gaps(items(300), *"abc").with_columns(score=formula), fill=fill))
    assert found.select((pl.col("score") - formula).abs().max()).item() < 1e-9


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("formula", "book"),
    [
        (pl.sum_horizontal(A, B, C), None),
        (pl.sum_horizontal(A, B, C), 'questions.score.derived = "a + b + c"'),
        (pl.mean_horizontal(A, B, C).round(2), None),
        (pl.sum_horizontal(A, B, 10 - C), None),
        (A.fill_null(0) - B.fill_null(0), None),
        (pl.sum_horizontal(pl.col(*"abc").fill_null(7)), None),
        ((3 * pl.mean_horizontal(A, B, C)).round().cast(int), None),
        ((A >= 8).fill_null(False).cast(int), None),
    ],
)
def test_a_total_that_ignores_blanks_deduces_nothing_and_is_said_to_be_stale(formula, book, cli):
    truth = items(400)
    gaps = with_gaps(truth, *"abc", share=0.12).with_columns(score=formula)
    found = clean(gaps, book, save_model="model.jaccal")
    assert set(found.flags["status"]) <= {"imputed", "blank_respondent"}
    assert re.search(r"out of date: \d+ of 'score'", found.said)
    assert numbers(found)["a"].mean() == pytest.approx(truth["a"].mean(), abs=0.12)
    assert found.table["score"].equals(read("in.csv")["score"])
    cli("codebook", "in.csv", "-o", "draft.toml")
    assert clean(gaps, Path("draft.toml").read_text()).table.equals(found.table)
    alone = gaps.filter(A.is_null() & (B + C > 0)).head(1).with_columns(id=9999)
    assert clean(alone, model="model.jaccal").status(9999, "a") == "imputed"


@pytest.mark.parametrize("size", [1, 30])
def test_a_wave_may_be_the_first_to_show_that_a_total_ignores_blanks(size):
    clean(with_gaps(items(300), "age").with_columns(total=A + B + C), save_model="model.jaccal")
    wave = items(size, seed=1).with_columns(
        pl.col("id") + 300, a=pl.when(pl.col("id") % 4 > 0).then(A)
    )
    wave = wave.with_columns(total=A.fill_null(0) + B + C)
    found = clean(wave, model="model.jaccal")
    assert set(found.flags["status"]) == {"imputed"} and "out of date" in found.said


def test_what_a_stale_value_routed_tells_nothing_either():
    is_old = (pl.col("age") >= 60).fill_null(False)
    table = with_gaps(items(600), "age").with_columns(
        old=is_old.cast(int), care=pl.when(is_old).then(A)
    )
    book = 'questions.old.derived = "age >= 60"\nquestions.care.asked_if = {old = [1]}'
    ages = clean(table, book).flags.filter(question="age")["value"].cast(int)
    assert (ages >= 60).mean() == pytest.approx(20 / 62, abs=0.1)


def test_a_total_that_holds_the_missing_answer_still_gives_it():
    truth = items(300).with_columns(total=A + B + C)
    found = clean(with_gaps(truth, "a"))
    assert numbers(found).equals(truth.cast(float)) and set(found.flags["status"]) == {"deduced"}


def test_a_total_computed_from_a_code_does_not_give_it_back():
    table = items(200).with_columns(a=pl.when(pl.col("id") < 9).then(99).otherwise(A))
    book = 'missing = [99]\nquestions.a.kind = "numeric"\nquestions.total.derived = "a + b + c"'
    assert numbers(clean(table.with_columns(total=A + B + C), book))["a"].max() <= 10


@pytest.mark.parametrize("labels", [["18-29", "30-44", "45-59", "60+"], ["1", "2", "3", "4"]])
@EITHER_FILL
def test_a_banding_is_kept(labels, fill):
    band = pl.col("age").cut([29, 44, 59], labels=labels).cast(str)
    truth = items(400).with_columns(group=band)
    found = clean(with_gaps(truth, "age", "group", share=0.3), fill=fill)
    assert found.table.cast({"age": int}).select((band == pl.col("group")).all()).item()
    assert "'group' from 'age'" in found.said
    assert "deduced" not in found.flags.filter(question="age")["status"]


@EITHER_FILL
def test_a_recode_of_words_is_kept_and_a_chance_one_is_not(fill):
    zones = {"Lyon": "l'Est", "Metz": "l'Est", "Brest": "Ouest", "Caen": "Ouest", "Nice": "Sud"}
    town = pl.Series(np.random.default_rng(0).choice([*zones], 200))
    table = items(200).with_columns(town=town, zone=town.replace(zones))
    found = clean(with_gaps(table, "town", "zone"), fill=fill).table
    assert (found["town"].replace(zones) == found["zone"]).all()
    assert "follow in every row" not in clean(with_gaps(table.head(25), "town", "zone")).said


def firms(rows):
    random = np.random.default_rng(1)
    turnover = np.exp(7 + random.normal(size=rows)).round()
    costs = (turnover * random.uniform(0.8, 1, rows)).round()
    table = pl.DataFrame({"turnover": turnover, "costs": costs, "kind": [*"ab"] * (rows // 2)})
    table[0, "turnover"], table[0, "costs"] = 900_000, 840_000
    table[1, "costs"] = 500_000  # In other units.
    table[2, "turnover"], table[2, "costs"] = 80_000, None
    return table.cast({"turnover": int, "costs": int}).with_row_index("id")


@pytest.mark.parametrize("rows", [40, 400])
@EITHER_FILL
def test_amounts_are_in_proportion_to_the_recipients_own(rows, fill):
    table = firms(rows)
    found = clean(pl.concat([table[:3], with_gaps(table[3:], "costs")]), fill=fill)
    ratios = found.table[2:].select(pl.col("costs").cast(int) / pl.col("turnover").cast(int))
    assert 0.4 < ratios["costs"].min() <= ratios["costs"].max() < 2
    assert found.status(2, "costs") == "prorated" and 0.8 <= ratios[0, 0] <= 1


def test_a_summary_gives_numbers_no_share_that_is_right(cli):
    firms(60).write_csv("in.csv")
    said = cli("impute", "in.csv", "-o", "out.csv", "--direct").out
    assert "% right" not in said and "They move a share by at most" in said


@pytest.mark.parametrize(("other", "wanted"), [([], "70"), ([[3, 4, 99]], None)])
def test_a_declared_sum_outranks_a_guessed_code_unless_that_breaks_it(other, wanted):
    x, y = np.random.default_rng(0).integers(1, 30, (2, 200))
    rows = [*np.c_[x, y, x + y].tolist(), *other, [None, 29, 99]]
    found = clean(pl.DataFrame(rows, [*"xyt"], orient="row"), 'rules = ["x + y = t"]')
    assert (found.table["x"][-1] == "70") == bool(wanted)


@pytest.mark.parametrize("values", [range(1, 15), range(10, 150, 10)])
def test_a_declared_sum_needs_no_declared_kinds(values):
    x, y = np.random.default_rng(0).choice(values, (2, 24))
    truth = pl.DataFrame({"x": x, "y": y, "t": x + y})
    extremes = pl.col("x").is_in([x.min(), x.max()])
    found = clean(truth.with_columns(x=pl.when(~extremes).then("x")), 'rules = ["x + y = t"]')
    assert found.table.cast(int).equals(truth)


def test_a_count_whose_blank_parts_are_zeros_is_still_a_question():
    random = np.random.default_rng(0)
    parts = pl.DataFrame(random.poisson(1.5, (600, 3)), [*"xyz"])
    table = items(600).hstack(parts.select(pl.all().replace(0, None)))
    found = clean(
        with_gaps(table.with_columns(visits=parts.sum_horizontal()), "visits", share=0.05)
    )
    assert not found.table["visits"].has_nulls() and "out of date" not in found.said
    assert found.table[[*"xyz"]].equals(read("in.csv")[[*"xyz"]])


def test_one_of_several_near_copies_is_enough_to_go_by():
    random = np.random.default_rng(0)
    sizes = 100 + 20 * random.normal(size=(600, 1)) + 2 * random.normal(size=(600, 3))
    truth = pl.DataFrame(sizes.round(1), [*"xyz"])
    gaps = hide(truth, 0.3).filter(pl.any_horizontal(pl.all().is_not_null()))
    found = numbers(clean(gaps))
    assert max((found["x"] - found[other]).std() for other in "yz") < 4


def test_amounts_that_many_leave_blank_and_some_write_as_zero_are_not_invented():
    random = np.random.default_rng(0)
    spent = pl.DataFrame(
        random.integers(5, 300, (400, 3)) * (random.random((400, 3)) < 0.5), [*"xyz"]
    )
    written = spent.select(
        pl.when((pl.col(n) > 0) | (pl.int_range(400) % 5 == 0)).then(n) for n in "xyz"
    )
    found = clean(items(400).hstack(written).with_columns(total=spent.sum_horizontal()))
    assert found.table.equals(read("in.csv"))


@pytest.mark.parametrize("parts", ["ab", "abc"])
def test_a_stale_total_may_stand_before_its_parts(parts):
    gaps = with_gaps(items(400), "b", share=0.12)
    found = clean(gaps.select("id", pl.sum_horizontal(*parts).alias("total"), *parts, "age"))
    assert re.search(r"out of date: \d+ of 'total'", found.said)
    assert found.flags["value"].cast(int).mean() > 6

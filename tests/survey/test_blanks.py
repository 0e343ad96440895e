"""A first run invents nothing: each kind of blank, with no options."""

import json
import re
import tomllib
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat
import pytest

from jaccal import InputError, JaccardImputer
from jaccal.codebook.codebook import Codebook
from jaccal.encoding.encode import encode
from jaccal.survey.table import Table
from support import clean, hide, read, write

ROWS = 400
ROW = pl.col("id")
OUTCOMES = {True: "Complete", False: "Partial"}


def views(count=3, rows=ROWS, seed=0, stem="view"):
    """Scales from 1 to 5 that go together."""
    random = np.random.default_rng(seed)
    scores = np.random.default_rng(99).normal(size=(rows, 1)) + random.normal(size=(rows, count))
    return pl.DataFrame(
        (scores + 3).round().clip(1, 5).astype(int), [f"{stem}{n}" for n in range(count)]
    )


def chosen(options, seed=0, rows=ROWS, **weights):
    return pl.Series(np.random.default_rng([seed, 7]).choice(options, rows, **weights))


def chance(share, seed=0, rows=ROWS):
    return pl.Series(np.random.default_rng([seed, 8]).random(rows) < share)


BASE, ENDING = views().with_row_index("id"), views(2, seed=1, stem="last")


def shown(block, to):
    return block.select(pl.when(to).then(pl.all()))


def run(table, codebook=None, **options):
    return clean(table, codebook, **{"method": "mode", "fill": "draw"} | options)


def assert_restores(whole, reason, share=0.06, codebook=None):
    """Hide a few answers. Just those are filled, and every other blank stays for its reason."""
    assert run(whole, codebook).table.equals(read("in.csv"))
    steady = [name for name in whole.columns if name not in whole.select("^(view|block|arm).*$")]
    found = run(hide(whole, share).with_columns(whole[steady]), codebook)
    was, now = (t.select(pl.all().is_null()).to_numpy() for t in (whole, found.table))
    hidden = read("in.csv").select(pl.all().is_null()).to_numpy() & ~was
    assert not (was & ~now).any()
    assert (hidden & now).sum() <= 0.08 * hidden.sum()
    assert {own.reason for own in found.summary.decisions} == {reason}
    return found


@pytest.mark.parametrize(
    "marks", [(10, 11, 12, 13), "ABCD", "xxxx", ["Bus", "Car", "Tram", "Foot"]]
)
@pytest.mark.parametrize("nothing", [None, "NA"])
def test_boxes_that_hold_any_one_mark_are_one_question_and_get_no_tick(marks, nothing):
    rides = chosen(["yes", "no"]) == "yes"
    boxes = {
        f"WHY{'ABCD'[n]}": pl.when(rides & chance(0.5, n)).then(pl.lit(str(mark)))
        for n, mark in enumerate(marks)
    }
    table = BASE.with_columns(rides=rides, **boxes)
    table = table.with_columns(WHYA=pl.when(ROW == 3).then(pl.lit("99")).otherwise("WHYA"))
    found = run(table.write_csv(null_value=nothing or ""))
    assert found.table.equals(read("in.csv")) and found.summary.guessed["WHY"] == "multi"
    assert "'99' in 'WHY'" in found.said
    assert [left.reason for left in found.summary.left_because] == ["unticked", "not asked"]


def test_a_column_with_one_value_is_a_box_unless_gaps_are_everywhere():
    flagged = BASE.with_columns(consent=pl.when(chance(0.9)).then(1))
    assert set(run(flagged).flags["status"]) == {"likely_skipped"}
    assert not run(hide(BASE.with_columns(veil=pl.lit("p")), 0.1)).table["veil"].has_nulls()


@pytest.mark.parametrize("header", ["FruitEntry", "FruitOther", "Q7b"])
def test_a_write_in_passes_through_under_any_name(header):
    typed = ["quince"] * 4 + ["medlar"] * 2 + [f"fruit {letter}" for letter in "abcdefgh"]
    table = BASE.with_columns(pl.Series(header, typed + [None] * (ROWS - len(typed))))
    found = run(table)
    assert found.summary.guessed[header] == "ignore: write-ins" and found.flags.is_empty()


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("household_id", pl.int_range(ROWS) // 3 + 1, "identifiers"),
        ("v1", pl.int_range(ROWS) // 3 + 7001, "identifiers"),
        ("v2", pl.format("S0{}", pl.int_range(ROWS) % 25 + 10), "identifiers"),
        ("Interviewer", pl.int_range(ROWS) % 6, "identifiers"),
        ("panel_weight", chosen(np.linspace(0.3, 2.4, 300).round(4)), "weights"),
        ("WTINT2YR", chosen(np.geomspace(2000, 90_000, 300).round(2)), "weights"),
        ("v3", pl.Series(np.linspace(0.5, 1.5, ROWS).round(4)), "weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_and_the_ids_of_groups_pass_through(name, cells, reason):
    table = hide(BASE.with_columns(**{name: cells}), 0.05)
    found = run(table)
    assert found.summary.guessed[name] == f"ignore: {reason}"
    assert found.table[name].null_count() == table[name].null_count() > 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("weight", np.linspace(45, 120, 200).round(1)),
        ("wgt", np.linspace(3.2, 95, 200).round(3)),
        ("birth_weight", np.arange(1500, 4800, 10)),
        ("party_id", np.arange(1, 8)),
        ("born", np.arange(1940, 2006)),
        ("household_size", np.arange(1, 9)),
    ],
)
def test_questions_that_are_only_named_or_numbered_like_those_are_filled(name, cells):
    assert not run(hide(BASE.with_columns(**{name: chosen(cells)}), 0.05)).table[name].has_nulls()


def test_an_interviewer_is_no_filter():
    who = pl.Series(np.arange(ROWS) % 20)
    found = run(BASE.with_columns(interviewer=who, age=chosen(range(18, 80)).set(who == 3, None)))
    assert found.summary.statuses == {"imputed": 20}


@pytest.mark.parametrize("arms", [2, 3, 6])
def test_arms_stay_blank_and_a_gap_within_ones_own_is_filled(arms):
    arm = chosen(range(arms))
    blocks = [shown(views(3, seed=n + 2, stem=f"arm{n}_"), arm == n) for n in range(arms)]
    assert_restores(pl.concat([BASE, *blocks], how="horizontal"), "not shown")


@pytest.mark.parametrize("share", [0.5, 0.25])
def test_two_wordings_are_no_ranking_and_nobody_gets_either(share):
    first, wordings = chance(share), views(2, seed=2, stem="wording")
    table = BASE.hstack(shown(wordings[:, :1], first)).hstack(shown(wordings[:, 1:], ~first))
    table = table.with_columns(pl.when(ROW % 40 > 0).then(pl.col("^wording.*$")))
    found = run(table)
    assert set(found.flags["status"]) == {"likely_skipped"} and "ranking" not in found.said


@pytest.mark.parametrize("asked", [3, 7])
def test_a_random_subset_of_many_questions_stays_as_it_is(asked):
    picks = np.random.default_rng(0).permuted(np.tile(np.arange(10) < asked, (ROWS, 1)), axis=1)
    items = views(10, seed=2, stem="item")
    table = BASE.with_columns(c.set(pl.Series(~picks[:, n]), None) for n, c in enumerate(items))
    assert_restores(table, "not shown")


@pytest.mark.parametrize("lacking", [0.05, 0.3, 0.8])
def test_a_block_behind_a_filter_that_is_not_in_the_file(lacking):
    block = shown(views(4, seed=2, stem="block"), ~chance(lacking))
    found = assert_restores(BASE.hstack(block).hstack(ENDING), "not shown")
    assert all(own.is_doubtful for own in found.summary.decisions)


@pytest.mark.parametrize(("blank", "status"), [(0.3, "imputed"), (0.6, "likely_skipped")])
def test_a_lone_question_that_is_mostly_blank_stays_in_doubt(blank, status):
    table = BASE.with_columns(income=chosen(range(9)).set(chance(blank), None))
    assert set(run(table).flags["status"]) == {status}


@pytest.mark.parametrize("share", [0.05, 0.5, 0.8])
@pytest.mark.parametrize("questions", [2, 4, 12])
def test_gaps_that_fall_at_random_are_gaps_however_many(share, questions):
    for seed in range(3):
        survey = encode(Table.of(hide(views(questions, seed=seed), share, seed)), Codebook())
        assert not survey.likely_skipped.any()


@pytest.mark.parametrize("strays", [0.04, 0.2])
def test_a_filter_with_strays(strays):
    works = chosen(["yes", "no"])
    job = chosen(["cook", "clerk", "nurse"], 1).set((works == "no") & ~chance(strays), None)
    found = assert_restores(BASE.with_columns(works=works, job=job), "not asked")
    assert found.summary.questions[-1].answered == job.count()


@pytest.mark.parametrize("people", [4, 7])
def test_a_branch_of_a_few_people(people):
    garden = pl.Series(np.where(np.arange(ROWS) % 50 < 1, "no", "yes")).scatter(
        range(50 * people, ROWS), "yes"
    )
    block = shown(views(8, seed=2, stem="block"), garden == "yes")
    assert_restores(BASE.with_columns(garden=garden).hstack(block), "not asked")


@pytest.mark.parametrize(("reasons", "least"), [(5, 2), (8, 3), (4, 1), (14, 1)])
def test_a_filter_on_a_count_of_answers_or_on_any_of_several(reasons, least):
    shares = np.array([least / reasons * 0.8, 0.3, 0.7 - least / reasons * 0.8])
    grid = pl.DataFrame(
        {f"why{n}": chosen(["Major", "Minor", "No"], n, p=shares) for n in range(reasons)}
    )
    asked = grid.select(pl.sum_horizontal(pl.all() == "Major") >= least).to_series()
    table = BASE.hstack(grid).hstack(shown(views(1, seed=2, stem="block"), asked))
    assert_restores(table, "not asked")


def test_a_filter_on_any_of_several_answers_to_any_of_several_questions():
    options, odds = ["often", "sometimes", "never", "unsure"], [0.05, 0.07, 0.78, 0.1]
    grid = pl.DataFrame({f"wrong{n}": chosen(options, n, p=odds) for n in range(6)})
    was_wronged = pl.any_horizontal(pl.col("^wrong.$").is_in(options[:2]))
    table = BASE.hstack(grid).with_columns(why=pl.when(was_wronged).then(chosen([*"abc"], 9)))
    assert_restores(table, "not asked")


@pytest.mark.parametrize("first", ["consent", "status"])
def test_whoever_has_only_what_the_file_has_for_everyone_never_began(first):
    began = chance(0.7)
    opening = chosen(["yes"]) if first == "consent" else began.replace_strict(OUTCOMES)
    whole = shown(views(8), began).with_row_index("id").insert_column(1, opening.alias(first))
    found = run(hide(whole, 0.05).with_columns(whole[first]))
    assert found.table["view3"].is_null().equals(~began, check_names=False)


def test_a_filter_on_the_number_of_ticks():
    ticks = np.random.default_rng(0).random((ROWS, 6)) < 0.3
    media = pl.Series([";".join(np.array([*"abcdef"])[row]) or "none" for row in ticks])
    block = shown(views(1, seed=2, stem="block"), pl.Series(ticks.sum(axis=1) >= 2))
    found = assert_restores(BASE.with_columns(media=media).hstack(block), "not asked")
    assert "ticked at most 1 times" in found.summary.decisions[0].evidence


DAYS = pl.Series([date(2024, 1, 1) + timedelta(n // 2) for n in range(ROWS)])
SINCE_APRIL = "questions.block0.asked_if = { day = { min = 2024-04-01 } }"


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y-%m-%dT10:30:00Z", "%d/%m/%Y", "%m/%d/%y 9:15"]
)
def test_a_question_that_starts_on_a_date_and_a_codebook_that_names_it(spelling, cli):
    block = shown(views(1, seed=2, stem="block"), date(2024, 4, 1) <= DAYS)
    table = BASE.with_columns(day=DAYS.dt.strftime(spelling)).hstack(block)
    assert_restores(table, "not asked")
    cli("codebook", write("in.csv", table), "-o", "draft.toml")
    assert "# asked_if = {day = {min = 2024-04-01}}" in Path("draft.toml").read_text()
    found = run(table.with_columns(pl.when(ROW % 10 > 0).then("block0")), SINCE_APRIL)
    assert found.table["block0"].is_null().equals(block["block0"].is_null())
    assert set(found.flags["status"]) == {"imputed"} and found.table["day"].equals(table["day"])


def test_a_question_that_starts_and_stops():
    block = shown(
        views(1, seed=2, stem="block"), DAYS.is_between(date(2024, 3, 1), date(2024, 5, 9))
    )
    assert_restores(BASE.with_columns(day=DAYS).hstack(block), "not asked")


@pytest.mark.parametrize(
    ("days", "book", "message"),
    [
        (["01/02/2024", "03/04/2024"], SINCE_APRIL, "the day or the month first"),
        (["2024-01-01"] * 2, SINCE_APRIL + '\nquestions.day.kind = "nominal"', 'its kind "date"'),
        (
            ["2024-01-01"] * 2,
            'questions.day.kind = "date"\nforbidden = [{day = {min = 3}}]',
            "dates",
        ),
    ],
)
def test_a_condition_on_dates_that_cannot_be_read_is_refused(days, book, message):
    with pytest.raises(InputError, match=message):
        run(pl.DataFrame({"day": days, "block0": ["a", None]}), book)


@pytest.mark.parametrize(
    ("wording", "none"), [("Tools", "Nothing"), ("Tools, if any", None), ("Outils", None)]
)
def test_a_multi_select_with_no_option_for_none(wording, none):
    ticks = np.random.default_rng(0).random((ROWS, 4)) < 0.35
    tools = pl.Series(
        [", ".join(np.array(["Saw", "Axe", "Drill", "File"])[r]) or none for r in ticks]
    )
    found = run(BASE.with_columns(tools.set(chance(0.05), None).alias(wording)))
    assert set(found.flags["status"]) == {"imputed" if none else "likely_skipped"}


def orders():
    counts = np.random.default_rng(0).poisson([0.3, 1.2, 0.6, 1.8], (ROWS, 4))
    parts = pl.DataFrame(counts, [f"at{n}" for n in range(4)])
    return BASE.with_columns(orders=counts.sum(axis=1)).hstack(parts)


def test_a_grid_of_counts_keeps_its_blanks_or_gets_its_zeros(cli):
    table = orders().with_columns(pl.col("^at.$").replace(0, None))
    assert_restores(table, "none")
    assert set(run(table.drop("orders", "at1", "at3")).flags["status"]) == {"likely_skipped"}
    found = run(table, 'sections = [{ questions = "at*", blank = "zero" }]', method="auto")
    assert found.table.equals(orders().cast(pl.String)) and set(found.flags["status"]) == {"zero"}
    described = found.summary.questions[-1]
    assert (described.answered, described.filled) == (
        table["at3"].count(),
        table["at3"].null_count(),
    )
    assert described.after[0] == pytest.approx(table["at3"].null_count() / ROWS)


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_blank_is_zero_only_where_the_question_applies_and_a_code_is_still_a_gap(fill):
    eats = chosen(["yes", "no"])
    meals = pl.Series(np.random.default_rng(0).poisson(1, ROWS)).cast(pl.String).replace("0", None)
    meals = meals.set(chance(0.05) & ~chance(0.1, 1), "Refused").set(eats == "no", None)
    table = BASE.with_columns(eats=eats.set(chance(0.1, 1), None), meals=meals)
    table = pl.concat([table, table.clear(1).with_columns(id=pl.lit(ROWS, pl.UInt32))])
    book = 'missing = "Refused"\n[questions.meals]\nblank = "zero"\nasked_if = { eats = "yes" }'
    found = run(table, book, fill=fill)
    filled, was_blank = found.table[:ROWS], meals.is_null()
    assert filled["meals"].is_not_null().equals(filled["eats"] == "yes")
    assert set(filled.filter(was_blank)["meals"]) == {"0", None}
    assert "Refused" not in filled["meals"] and found.table.row(-1)[1:] == (None,) * 5
    assert found.summary.statuses["zero"] == (was_blank & (filled["eats"] == "yes")).sum()


@pytest.mark.parametrize(
    ("line", "statuses"),
    [
        ('blank = "gap"', {"imputed"}),
        ("asked_if = []", {"imputed"}),
        ("asked_if = { view0 = { min = 1 } }", {"imputed"}),
        ('blank = "skip"', set()),
        ('kind = "nominal"', {"likely_skipped"}),
    ],
)
def test_a_codebook_wins(line, statuses):
    table = BASE.hstack(shown(views(3, seed=2, stem="block"), chance(0.3))).hstack(ENDING)
    assert (
        set(run(table, f'[[sections]]\nquestions = "block*"\n{line}').flags["status"]) == statuses
    )


def test_skips_fill_and_the_estimators_go_on_filling():
    table = BASE.hstack(shown(views(3, seed=2, stem="block"), chance(0.3))).hstack(ENDING)
    table = pl.concat([table, table.clear(1).with_columns(id=pl.lit(ROWS, pl.UInt32))])
    found = run(table, skips="fill")
    assert found.table.null_count().sum_horizontal().item() == 8 and "invents answers" in found.said
    assert found.summary.statuses["blank_respondent"] == 8
    with pytest.warns(UserWarning):
        assert not JaccardImputer("mode").fit_transform(table).null_count().sum_horizontal().item()


@pytest.mark.parametrize("trailing", [False, True], ids=["at the end", "before panel data"])
def test_break_offs_are_filled(trailing):
    items, stops = views(14, seed=2, stem="item"), chosen([2, 5, 8, 11, 14], p=[0.1] * 4 + [0.6])
    table = BASE.with_columns(c.set(stops <= n, None) for n, c in enumerate(items))
    assert set(run(table.hstack(ENDING) if trailing else table).flags["status"]) == {"imputed"}


def test_a_question_that_is_missing_with_its_own_recode_or_total_is_filled():
    age, items = chosen(range(18, 80)), views(4, seed=2, stem="item")
    recoded = shown(pl.DataFrame({"age": age, "group": age // 20, "adult": age > 40}), ~chance(0.3))
    items = items.with_columns(pl.when(~chance(0.3, 1)).then("item0"))
    total = items.select(total=pl.sum_horizontal(pl.all(), ignore_nulls=False))
    table = pl.concat([BASE, recoded, items, total, ENDING], how="horizontal")
    assert not run(table).table.null_count().sum_horizontal().item()


def bodies(hidden, rows=1500):
    """Heights, weights, and a BMI that is blank where either is hidden."""
    random = np.random.default_rng(0)
    height, bmi = random.normal(170, 8, rows), random.lognormal(3.25, 0.2, rows)
    truth = pl.DataFrame({"height": height, "weight": bmi * (height / 100) ** 2, "bmi": bmi})
    table = truth.with_columns(
        truth[name].set(chance(share, seed, rows), None)
        for seed, (name, share) in enumerate(zip(["height", "weight"], hidden, strict=True))
    ).with_columns(pl.when(pl.col("height") + pl.col("weight") > 0).then("bmi"))
    parts = views(rows=rows), table.select(pl.all().round(1)), views(2, rows, 1, "last")
    return truth, pl.concat(parts, how="horizontal").with_row_index("id")


@pytest.mark.parametrize("hidden", [(0.3, 0.03), (0.1, 0.25), (0.3, 0.3)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_index_is_filled_with_the_answers_that_it_comes_from(hidden, order):
    table = bodies(hidden)[1].select(
        "id", "^view.$", *["height", "weight", "bmi"][::order], "last0"
    )
    assert not run(table).table.null_count().sum_horizontal().item()


def test_an_index_stays_blank_with_an_answer_that_stays_blank():
    filled = run(bodies((0.6, 0.2))[1]).table
    assert filled["height"].null_count() > 800
    assert filled.filter(pl.col("height").is_null())["bmi"].is_null().all()


@pytest.mark.parametrize(("fill", "most"), [("best", 8), ("draw", 11.5)])
def test_a_blank_that_no_donor_has_is_not_taken_for_an_average_answer(fill, most):
    """With an average BMI, a heavy person would have to be a giant."""
    truth, table = bodies((0.2, 0))
    book = 'questions = {bmi.blank = "skip", height.blank = "gap"}'
    filled = clean(table, book, fill=fill).table
    assert filled["bmi"].null_count() == table["bmi"].null_count()
    misses = (filled["height"].cast(float) - truth["height"]).filter(table["height"].is_null())
    assert (misses**2).mean() ** 0.5 < most


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_learnt_filter_guides_its_gate_and_deduces_nothing(fill):
    car = chosen(["yes", "no"], p=[0.3, 0.7])
    table = BASE.with_columns(
        car=car.set(chance(0.1), None), fuel=chosen([*"abc"], 1).set(car == "no", None)
    )
    followed = table.filter(pl.col("car").is_null(), pl.col("fuel").is_not_null())["id"].cast(str)
    flags = run(table, fill=fill).flags.filter(
        pl.col("id").is_in(followed.implode()), question="car"
    )
    assert set(flags["value", "status"].rows()) == {("yes", "imputed")}
    assert flags["probability"].cast(float).is_between(0.9, 0.999).all()


def test_the_follow_up_of_a_question_in_doubt_is_left_with_it():
    saw = chosen(["yes", "no"]).set(chance(0.6), None)
    table = BASE.with_columns(
        saw=saw, liked=chosen([*"abc"], 1).set((saw != "yes").fill_null(True), None)
    )
    assert set(run(table.hstack(ENDING)).flags["status"]) == {"likely_skipped"}


def test_a_wave_keeps_every_decision_however_small_it_is():
    arm = chance(0.5)
    blocks = [
        shown(views(3, seed=n + 2, stem=f"arm{n}_"), own) for n, own in enumerate([arm, ~arm])
    ]
    late = shown(views(1, seed=5, stem="late"), date(2024, 4, 1) <= DAYS)
    table = pl.concat([BASE.with_columns(day=DAYS), *blocks, late], how="horizontal")
    run(table[1:-1], save_model="a.jaccal")
    for row in (table[:1], table[-1:]):
        holed = row.with_columns(arm0_1=None, arm1_1=None, late0=None)
        filled = clean(holed, model="a.jaccal").table
        assert filled.select(pl.all().is_null()).equals(row.select(pl.all().is_null()))


def routed_table():
    car = chosen(["yes", "no"])
    table = BASE.with_columns(car=car, fuel=chosen([*"abc"], 1).set(car == "no", None))
    table = table.hstack(shown(views(3, seed=2, stem="block"), chance(0.4))).hstack(ENDING)
    return table.with_columns(pl.when(ROW % 20 > 0).then(pl.col("view0", "view1")))


def test_a_run_says_what_it_left_and_why(cli):
    said = cli("impute", write("in.csv", routed_table()), "-o", "out.csv", "--direct").out
    skips, unshown = (routed_table()[name].null_count() for name in ("fuel", "block0"))
    assert "Filled 40 of 40 gaps" in said and f"Left {skips + 3 * unshown:,} blanks:" in said
    assert f"{skips} not asked, in 'fuel'. 'fuel': Nobody answers it if 'car' is 'no'." in said
    assert f"{3 * unshown} not shown, in 'block0', 'block1' and 1 more." in said


def test_a_gap_with_no_valid_value_is_warned_of():
    book = "forbidden = [{ view0 = { min = 1 }, view1 = { min = 1 } }]"
    assert "could not be filled (no_valid_value)" in run(hide(BASE, 0.1), book).said


@pytest.mark.usefixtures("stored")
def test_an_explanation_gives_the_reason(cli):
    table = routed_table().with_columns(pets=chosen([0, 1, 2]).replace(0, None))
    book = write("book.toml", 'questions.pets.blank = "zero"')
    cli("impute", write("in.csv", table), "-o", "out.csv", "--method", "mode", "--codebook", book)
    for name, words in (
        ("block1", "people lack it and 'block0'"),
        ("pets", "was blank. It now holds '0'"),
    ):
        assert words in cli("explain", table.filter(pl.col(name).is_null())["id"][0], name).out


def test_check_shows_the_gaps_their_patterns_and_the_decisions_without_a_codebook(cli):
    table = routed_table()
    pyreadstat.write_sav(table, "in.sav", column_labels={"fuel": "Which <b>fuel</b> is it?"})
    said = cli("check", "in.sav", "--report", "check.html").out
    assert "Found 40 gaps: 'view0' 20, 'view1' 20." in said
    assert "20 lack just 'view0', 'view1'." in said and "not asked, in 'fuel'" in said
    assert sorted(path.name for path in Path().iterdir()) == ["check.html", "in.sav"]
    page = Path("check.html").read_text()
    assert "fuel: Which &lt;b&gt;fuel&lt;/b&gt; is it?" in page and "not shown, in doubt" in page
    decisions = json.loads(cli("check", "in.sav", "--json").out)["decisions"]
    assert [own["question"] for own in decisions] == ["fuel", "block0", "block1", "block2"]


@pytest.mark.slow
def test_a_wide_draft_has_sections_repeats_the_guesses_and_can_be_overridden(cli):
    brands = [shown(views(40, seed=n, stem=f"brand{n}_"), chance(0.5, n)) for n in range(3)]
    table = hide(pl.concat([BASE, *brands, ENDING], how="horizontal"), 0.02)
    cli("codebook", write("in.csv", table), "-o", "draft.toml")
    draft = Path("draft.toml").read_text()
    assert len(tomllib.loads(draft)["sections"]) == 4 and draft.count("in doubt). The same") == 3
    assert draft.count("\n") < 2.5 * table.width
    assert run(table, draft).table.equals(run(table).table)
    overridden = re.sub('^# (blank = "gap")', r"\1", draft, flags=re.MULTILINE)
    assert set(run(table, overridden).flags["status"]) == {"imputed"}

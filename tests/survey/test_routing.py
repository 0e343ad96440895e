"""Routing that nobody declared, and the conditions that can state it."""

import re
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal import JaccardImputer, Settings
from jaccal.codebook.codebook import Codebook
from jaccal.codebook.conditions import Match, all_of, any_of, opposite
from jaccal.encoding.encode import encode
from jaccal.errors import InputError
from jaccal.pipeline import direct
from jaccal.survey.table import Table
from support import clean, hide, read, repeated, write

ROWS = 600
RADIO, TV = (pl.col("media").str.contains(option) for option in ("radio", "tv"))
GATES = {
    "a level": (pl.col("car") == "yes", '{car = ["yes"]}'),
    "two levels": (pl.col("area").is_in(["east", "west"]), '{area = ["east", "west"]}'),
    "a threshold": (pl.col("age") >= 18, "{age = {min = 18}}"),
    "an option": (RADIO, '{media = ["radio"]}'),
    "either option": (RADIO | TV, '{media = ["radio", "tv"]}'),
    "and": (
        (pl.col("sex") == "female") & pl.col("age").is_between(20, 44),
        '{sex = ["female"], age = {min = 20, max = 44}}',
    ),
    "or": (
        (pl.col("car") == "yes") | (pl.col("area") == "north"),
        '[{car = ["yes"]}, {area = ["north"]}]',
    ),
}
every_gate = pytest.mark.parametrize(("asked", "rule"), GATES.values(), ids=GATES)


def people(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    ticks = random.random((rows, 4)) < 0.35
    options = np.array(["paper", "radio", "tv", "web"])
    return pl.DataFrame(
        {
            "id": range(rows),
            "sex": random.choice(["female", "male"], rows),
            "age": random.integers(5, 70, rows),
            "car": random.choice(["yes", "no"], rows),
            "area": random.choice(["north", "east", "south", "west"], rows),
            "media": [";".join(options[row]) or "none" for row in ticks],
            "follow": random.choice(["a", "b", "c"], rows),
        }
    )


def routed(asked, table=None):
    """Skip `follow`, and leave a true gap in every tenth row that was asked."""
    table = people() if table is None else table
    return table.with_columns(pl.when(asked & (pl.col("id") % 10 > 0)).then("follow"))


@every_gate
def test_skips_stay_blank_gaps_are_filled_and_the_draft_names_the_gate(asked, rule, cli):
    table = routed(asked)
    found, applies = clean(table, method="mode"), table.select(asked).to_series()
    assert found.table["follow"].is_not_null().equals(applies)
    assert found.summary.statuses["likely_skipped"] == (~applies).sum()
    assert [left.reason for left in found.summary.left_because] == ["not asked"]
    cli("codebook", "in.csv", "-o", "draft.toml")
    draft = Path("draft.toml").read_text()
    (said,) = re.findall("# asked_if = (.*)", draft)
    assert sorted(re.findall(r"\w+", said)) == sorted(re.findall(r"\w+", rule))
    declared = clean(table, draft.replace("# asked_if", "asked_if"), method="mode")
    assert declared.table["follow"].is_not_null().equals(applies)
    assert "likely_skipped" not in declared.summary.statuses


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_follow_up_follows_its_filled_gate(fill):
    table = routed(pl.col("car") == "yes").with_columns(hide(people().select("car"), 0.1))
    found = clean(table, fill=fill).table
    assert found["follow"].is_not_null().equals(found["car"] == "yes")


def test_a_few_answers_against_the_routing_hide_nothing():
    table = routed((pl.col("car") == "yes") | pl.col("id").is_in([1, 2, 3, 4, 5, 6]))
    found = clean(table, method="mode")
    assert (
        found.table.filter(car="no")["follow"].count()
        == table.filter(car="no")["follow"].count()
        > 0
    )
    assert "Answered although" not in found.said


def test_a_gate_may_come_later_and_be_skipped_itself():
    table = routed((pl.col("car") == "yes") & (pl.col("age") >= 18))
    table = table.select("id", "follow", "age", pl.when(pl.col("age") >= 18).then("car"))
    found = clean(table, method="mode").table
    assert found["follow"].is_not_null().equals((found["car"] == "yes").fill_null(False))
    assert found["car"].is_not_null().equals(table["age"] >= 18)


def test_a_partial_rule_is_completed_and_an_empty_one_says_that_all_were_asked():
    table = routed(GATES["and"][0])
    found = clean(table, 'questions.follow.asked_if = { sex = ["female"] }', method="mode")
    assert found.table["follow"].is_not_null().equals(table.select(GATES["and"][0]).to_series())
    everyone = clean(table, "questions.follow.asked_if = []", method="mode")
    assert not everyone.table["follow"].has_nulls()


def test_skips_are_filled_on_request_and_by_the_estimators_with_one_warning():
    table = routed(pl.col("car") == "yes")
    found = clean(table, skips="fill", method="mode")
    assert not found.table["follow"].has_nulls()
    assert "'follow': Nobody answers it if 'car' is 'no'. Filling them invents" in found.said
    with pytest.warns(UserWarning, match='skips="leave"'):
        assert not JaccardImputer("mode").fit_transform(table)["follow"].has_nulls()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*routing")
        warnings.filterwarnings("ignore", "(?!.*routing)")
        left = JaccardImputer("mode", skips="leave").fit_transform(table)
    assert left["follow"].is_not_null().equals(table["car"] == "yes")


def test_a_wave_keeps_the_learnt_routing_however_small_it_is():
    table = routed(pl.col("car") == "yes")
    clean(table[:500], method="mode", save_model="a.jaccal")
    late = clean(table[500:506], model="a.jaccal").table
    assert late["follow"].is_not_null().equals(late["car"] == "yes")
    with pytest.raises(InputError, match="another --skips"):
        clean(table[500:506], model="a.jaccal", skips="fill")


def test_a_question_that_hardly_anybody_answered_is_not_filled_for_everyone():
    table = people().with_columns(pl.when(pl.col("id").is_in([7, 300])).then("follow"))
    assert clean(table, method="mode").table["follow"].count() == 2


def skipped(table):
    survey = encode(Table.of(table), Codebook())
    return (survey.flagged & ~survey.gaps).sum()


@pytest.mark.parametrize("seed", range(6))
def test_reluctance_is_no_routing(seed):
    table, random = people(seed=seed), np.random.default_rng(seed)
    risk = np.where(table["area"] == "north", 0.6, 0.1 * (seed % 2))
    gaps = [c.set(pl.Series(random.random(ROWS) < risk), None) for c in table.drop("id", "area")]
    assert skipped(table.with_columns(gaps)) == skipped(table.with_columns(gaps[-1])) == 0


@pytest.mark.parametrize("seed", range(20))
def test_rules_combine_as_their_truth_tables_do(seed):
    """`b` is a multi-select, and is not asked in a third of the rows."""
    cells = product("1234", ["x", "y", "x;y", "x;y;z", "-"], "pq")
    table = Table.of(pl.DataFrame(list(cells), ["a", "b", "c"], orient="row"))
    tests = {
        "a": [["1"], ["2", "3"], {"min": 2}, {"below": 4}, {"above": 3}, {"not": ["2"]}],
        "b": [["x"], ["y"], {"not": ["z"]}, {"answered": False}, {"ticked": {"max": 1}}],
    }
    random = np.random.default_rng(seed)

    def rule():
        def condition():
            names = random.choice(["a", "b"], random.integers(1, 3), replace=False)
            return {str(n): Match.model_validate(tests[n][random.integers(5)]) for n in names}

        return tuple(condition() for _ in range(random.integers(1, 3)))

    def holds(found):
        as_data = [{name: match.as_data() for name, match in c.items()} for c in found]
        specs = {"a": {"kind": "numeric"}, "b": {"separator": ";"}, "c": {"asked_if": as_data}}
        survey = encode(table, Codebook(id=[], not_applicable=["-"], questions=specs))
        return (survey.routed[np.argsort(survey.file_rows), 2] >= 0) & bool(found)

    first, second = rule(), rule()
    assert (holds(all_of([first, second])) == holds(first) & holds(second)).all()
    assert (holds(any_of([first, second])) == holds(first) | holds(second)).all()
    assert (holds(opposite(first)) == ~holds(first)).all()


def test_not_holds_where_the_gate_was_not_asked():
    text = repeated("car,fuel,bus", (5, "no,,"), (5, "no,,y"), (5, "yes,diesel,"), (5, "yes,gas,y"))
    book = 'questions.fuel.asked_if = {car = "yes"}\nquestions.bus.asked_if.fuel = {not = "diesel"}'
    assert clean(text, book).table["bus"].to_list() == ["y"] * 10 + [None] * 5 + ["y"] * 5


def test_break_offs_are_counted_and_can_be_left():
    table = people().with_columns(pl.when(pl.col("id") >= 12).then(pl.exclude("id", "sex")))
    found = clean(table, method="mode")
    assert found.summary.break_offs == 12 and "12 respondent(s) broke off" in found.said
    assert found.summary.statuses == {"imputed": 60}
    direct.fill(write("in.csv", table), Path("out.csv"), Settings(min_answered=0.5))
    assert set(read("out.flags.csv")["status"]) == {"too_few_answers"}
    assert clean(hide(people(), 0.3), method="mode").summary.break_offs <= 3

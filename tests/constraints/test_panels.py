"""A long file with several rows for each person."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal import CheckError
from jaccal.imputation import budget
from support import accuracy, clean, hide, write

BOOK = 'panel = { person = "pid", wave = "year", constant = ["sex", "born"] }\n'
ANSWERS = ["sex", "born", "party"]


def people(count=120, years=(9, 10, 11)):
    random = np.random.default_rng(0)
    first = pl.DataFrame(
        {
            "pid": range(count),
            "sex": random.choice(["f", "m"], count),
            "born": random.integers(1930, 2000, count),
            "party": random.choice([*"abcde"], count),
        }
    )
    return pl.concat(first.with_columns(year=year) for year in years).cast(pl.String)


def masked(table, share=0.5):
    return table.with_columns(hide(table.select(ANSWERS), share))


def varying(table):
    keys = ["pid", *{"imputation"} & {*table.columns}]
    return table.group_by(keys).n_unique().filter(pl.max_horizontal("sex", "born") > 1).height


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("fill", [{"fill": "best"}, {"imputations": 2}])
@pytest.mark.parametrize("more", ["", 'classes = ["year"]'])
def test_a_constant_is_carried_over_or_filled_once_in_any_block(fill, more, monkeypatch):
    monkeypatch.setattr(budget, "POOL", 30)
    table = masked(people())
    found = clean(table, BOOK + more, **fill)
    assert not varying(found.table)
    assert not found.table["born"].has_nulls()
    known = table.select(pl.col("born").count().over("pid") > 0).to_series()
    statuses = found.flags.filter(question="born").unique("id", maintain_order=True)["status"]
    assert (statuses == "deduced").equals(known.filter(table["born"].is_null()))


def test_other_waves_are_evidence():
    truth = people()
    table = masked(truth, 0.2)
    scores = [
        accuracy(truth[["party"]], table[["party"]], clean(table, book).table[["party"]])
        for book in (BOOK, 'id = ["pid", "year"]')
    ]
    assert scores[0] > 0.85 > 0.7 > scores[1]


def test_a_later_file_keeps_each_persons_constants_and_learns_from_their_past():
    truth = people(years=(9, 10, 11, 12))
    table = masked(truth, 0.3)
    first = clean(table[:360], BOOK, fill="draw", save_model="first.jaccal")
    blank = table[360:].with_columns(pl.lit(None, pl.String).alias(name) for name in ANSWERS)
    with pytest.raises(CheckError, match="'party' is blank") as stopped:
        clean(blank, model="first.jaccal")
    assert "'born'" not in str(stopped.value)  # A constant need not be asked again.
    is_answered = pl.int_range(120) % 10 == 0
    blank = blank.with_columns(pl.when(is_answered).then(truth[360:]["party"]))
    later = clean(blank, model="first.jaccal", blank_respondents="fill")
    assert not varying(pl.concat([first.table, later.table]))
    assert (later.table["party"] == truth[360:]["party"]).mean() > 0.7

    # The whole history comes again, and its new rows answer what had been filled.
    whole = clean(pl.concat([table[:360], truth[360:]]), model="first.jaccal")
    assert whole.table["born"].equals(truth["born"])


def test_a_constant_that_varies_is_kept_and_reported():
    table = people(20)
    table[0, "born"], table[20, "born"] = "1900", None
    found = clean(table, BOOK)
    assert found.table["born"][0] == "1900"
    assert "lines 2, 42, column 'born': The answers differ between one person's rows" in found.said


def test_a_draft_suggests_the_panel(cli):
    table = masked(people(), 0.2).with_columns(pl.col("party").shuffle(0))
    cli("codebook", write("in.csv", table), "-o", "draft.toml")
    suggested = '# panel = {person = "pid", wave = "year", constant = ["sex", "born"]}'
    assert suggested in Path("draft.toml").read_text()


def test_all_other_waves_count_where_answers_are_noisy():
    random, truth = np.random.default_rng(0), people(60, range(8))
    trait = np.tile(random.normal(size=60), 8)
    table = truth.with_columns(mood=(trait + random.normal(size=480)).round(2))
    found = clean(table.with_columns(hide(table[["mood"]], 0.15)), BOOK, fill="best")
    filled = found.table["mood"].cast(float).to_numpy()
    is_filled = filled != table["mood"].to_numpy()
    # From the two nearest waves alone, this could be no less than a third.
    assert np.mean((filled - trait)[is_filled] ** 2) < 0.25

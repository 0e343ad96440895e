"""Draws are fair however the recipients arrive, and whatever routing has settled before them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaccal import JaccardImputer, Settings
from jaccal.models.equations.regression import regress_one
from support import clean, hide, repeated

DONORS = pl.DataFrame({"area": [*"ab"] * 100, "fuel": ["diesel"] * 60 + ["petrol"] * 140})
NEWCOMERS = pl.DataFrame({"area": ["a"] * 60, "fuel": pl.Series([None] * 60, dtype=pl.String)})


def told_apart(table, by, start):
    labels = [f"r{number}" for number in range(start, start + len(table))]
    if by == "index":
        return pd.DataFrame(table.to_dict(as_series=False), labels)
    return table.with_columns(
        pl.Series(by, labels if by == "id" else [f"{n}@a.org" for n in labels])
    )


@pytest.mark.slow_after(1)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("by", ["id", "email", "index"])
@pytest.mark.parametrize("imputations", [None, 1])
def test_waves_of_one_are_fair_and_the_same_on_a_retry(by, imputations):
    imputer = JaccardImputer("mode", fill="draw").fit(told_apart(DONORS, by, 0))
    newcomers = told_apart(NEWCOMERS, by, 1000)

    def drawn(row):
        wave = newcomers[row : row + 1]
        filled = imputer.impute_many(wave, 1)[0] if imputations else imputer.transform(wave)
        return filled["fuel"].item()

    fuels = [drawn(row) for row in range(60)]
    assert 8 <= fuels.count("diesel") <= 28 and [*map(drawn, range(8))] == fuels[:8]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("book", [None, 'questions.fuel.asked_if = {car = "yes"}'])
@pytest.mark.parametrize("goes_on", [True, False])
def test_a_missing_filter_keeps_its_share_whether_or_not_people_go_on_after_it(book, goes_on):
    random = np.random.default_rng(0)
    truth = pl.DataFrame({name: random.choice(["yes", "no"], 2000) for name in ("car", "a", "b")})
    truth = truth.with_columns(fuel=pl.when(pl.col("car") == "yes").then("a") + pl.col("b"))
    gaps = truth.with_columns(hide(truth["car", "fuel"], 0.25))
    gaps = gaps if goes_on else gaps.with_columns(pl.when(pl.col("car").is_not_null()).then("fuel"))
    share = (clean(gaps, book).table["car"] == "yes").mean()
    assert share == pytest.approx((truth["car"] == "yes").mean(), abs=0.02)


def test_impute_draws_and_classify_takes_the_likeliest(cli):
    found = clean(repeated("same,mode", (30, "s,bus"), (70, "s,car"), (20, "s,")))
    assert Settings().fill == found.summary.fill == "draw"
    assert found.flags["value"].to_list().count("bus") == 6
    assert (
        "fill best" in cli("classify", "in.csv", "-o", "o.csv", "--label", "mode", "--direct").out
    )


def test_a_regression_survives_terms_that_rounding_makes_indefinite():
    x = np.vstack([np.ones(50), *[np.linspace(-1e9, 1e9, 50)] * 2])
    found, _ = regress_one(x, x @ x.T, x[1] / 1e9, np.full(3, 100.0), None)
    assert found @ x == pytest.approx(x[1] / 1e9, abs=1e-3)

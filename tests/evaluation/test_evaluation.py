import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from jaccal import InputError, pool_shares
from jaccal.evaluation.hiding import hidden_cells
from jaccal.evaluation.scores import table_errors
from jaccal.survey.responses import Layout
from support import hide, measurements, survey, write


def test_each_mechanism_depends_on_what_it_says_and_on_nothing_else():
    levels = np.random.default_rng(0).integers(2, size=(20_000, 2))

    def dependence(mechanism):
        hidden = hidden_cells(levels, np.ones(2, bool), mechanism, 0.2, np.random.default_rng(1))
        target = hidden.sum(axis=0).argmax()
        assert hidden[:, target].mean() == pytest.approx(0.2, abs=0.01)
        assert hidden[:, 1 - target].any() == (mechanism != "mar")
        return [
            abs(np.corrcoef(hidden[:, target], levels[:, q])[0, 1]) > 0.1
            for q in (target, 1 - target)
        ]

    assert [dependence(name) for name in ("mcar", "mar", "nmar")] == [
        [False, False],
        [False, True],
        [True, False],
    ]


def test_table_errors_are_total_variation_in_points():
    layout = Layout(np.array([2, 2]), np.ones(2, bool), np.arange(0), np.zeros(0))
    truth = np.array([[0, 0], [0, 0], [1, 1], [1, 1]])
    swapped = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert table_errors(layout, truth, swapped, np.ones(4)) == pytest.approx((0, 50))
    assert table_errors(layout, truth, truth * [[1], [1], [1], [-1]], np.ones(4)) == pytest.approx(
        (100 / 6, 100 / 6)
    )


@pytest.mark.slow
def test_evaluate_compares_every_method_and_says_what_does_not_help(cli):
    table = survey(400).with_columns(
        noise=pl.Series(np.random.default_rng(5).choice(["x", "y"], 400, p=[0.8, 0.2]))
    )
    words = ["evaluate", write("in.csv", table), "--repeats", 2, "--direct", "--json"]
    found = json.loads(cli(*words).out)
    assert list(found["results"]) == ["mcar", "mar", "nmar"]
    mcar = found["results"]["mcar"]
    assert mcar["auto"]["accuracy"]["mean"] > mcar["mode"]["accuracy"]["mean"] + 10
    assert mcar["auto"]["brier"]["mean"] < mcar["mode"]["brier"]["mean"]
    assert mcar["mode"]["share_error"]["mean"] > mcar["mode"]["share_error_drawn"]["mean"]
    assert (
        mcar["complete cases"]["share_error"]["mean"]
        > mcar["available cases"]["share_error"]["mean"]
    )
    assert mcar["auto"]["accuracy"]["margin"] > 0
    assert found["no_better_than_mode"] == ["noise"]
    assert "does not measurably help `auto`" in found["findings"][0]
    assert "--method auto" in found["recommendation"]


@pytest.mark.usefixtures("stored")
def test_the_flow_gives_the_same_and_on_noise_recommends_nothing(cli):
    words = [
        "evaluate",
        write("in.csv", hide(survey(700, 5, noise=1))),
        "--repeats",
        6,  # With fewer, the interval is too wide to rule a gain out.
        "--mechanism",
        "mcar",
    ]
    flow, direct = (json.loads(cli(*words, "--json", *extra).out) for extra in ([], ["--direct"]))
    assert flow["results"]["mcar"]["knn"]["brier"] == direct["results"]["mcar"]["knn"]["brier"]
    assert (
        cli(*words)
        .out.splitlines()[-1]
        .startswith("Recommendation: No method clearly beats the mode")
    )


def test_pooling_follows_rubins_rules():
    long = pl.DataFrame(
        {
            "imputation": np.repeat([1, 2, 3], 100),
            "q": ["y" if i < n else "n" for n in (30, 40, 35) for i in range(100)],
        }
    )
    within, between = (0.21 + 0.24 + 0.2275) / 3 / 99, 4 / 3 * 0.05**2
    missing = between / (within + between)
    freedom = 1 / (missing**2 / 2 + 1 / (100 / 102 * 99 * (1 - missing)))
    yes = pool_shares(long, "q").row(1, named=True)
    assert (yes["level"], yes["share"]) == ("y", pytest.approx(0.35))
    assert yes["upper"] == pytest.approx(
        0.35 + stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
    )
    weighted = long.with_columns(w=pl.col("q").replace_strict({"y": 2, "n": 1}))
    assert pool_shares(weighted, "q", weight="w")["share"][1] == pytest.approx(
        np.mean([60 / 130, 80 / 140, 70 / 135])
    )
    with pytest.raises(InputError, match="at least 2"):
        pool_shares(long[:100], "q")


@pytest.mark.slow
def test_evaluate_scores_numbers_and_shows_what_fills_do_to_relationships(cli):
    words = ["evaluate", write("in.csv", measurements(400)), "--repeats", 2, "--mechanism", "mcar"]
    found = json.loads(cli(*words, "--direct", "--json").out)
    auto, mode = (found["results"]["mcar"][name] for name in ("auto", "mode"))
    assert auto["number_error"]["mean"] < 0.93 < mode["number_error"]["mean"]
    assert auto["correlation_error_drawn"]["mean"] < auto["correlation_error"]["mean"]
    best, drawn = (found["effects"][fill] for fill in ("best", "draw"))
    assert all(pair["after"] > pair["before"] for pair in best["pairs"])
    spreads = [e["questions"][0]["filled_numbers"]["deviation"] for e in (best, drawn)]
    assert spreads[0] < 7 < 8.5 < spreads[1]
    said = cli(*words, "--direct").out
    assert "mean (sd)" in said and "equations settled" in said and "use --imputations" in said


def test_a_small_table_is_said_to_be_too_small_and_not_to_be_no_better(cli):
    survey(30, 5, noise=0.7).write_csv("in.csv")
    said = cli("evaluate", "in.csv", "--direct", "--mechanism", "mcar").out
    assert "Too few answers to tell" in said and "too small to tell" in said
    assert "say little about each other" not in said


def test_an_evaluation_gives_the_tables_warnings_in_words(cli):
    table = survey(60, 3).with_columns(unasked=None)
    words = "--mechanism", "mcar", "--repeats", 2, "--direct", "--json"
    warnings = json.loads(cli("evaluate", write("in.csv", table), *words).out)["warnings"]
    assert any("'unasked'" in warning for warning in warnings)

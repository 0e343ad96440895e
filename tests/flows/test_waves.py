import json
from pathlib import Path

import polars as pl
import pytest

from jaccal import CheckError, InputError
from jaccal.flows import classify_flow, impute_flow
from support import hide, read, survey, write

pytestmark = pytest.mark.usefixtures("stored")
EVERYONE = hide(survey(500))
FIRST, LATE = EVERYONE[:300], EVERYONE[300:]


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_late_returns_never_move_published_values(cli, fill):
    def run(name, table, **settings):
        summary = impute_flow(
            write(f"{name}.csv", table), f"{name}-out.csv", {"fill": fill, **settings}
        )
        return summary, read(f"{name}-out.csv").sort(pl.col("id").str.slice(1).cast(int))

    _, first = run("first", FIRST)
    cli("prune")
    summary, second = run("second", EVERYONE[:400].reverse(), donors="1")
    _, third = run("third", EVERYONE, donors="latest")
    assert second[:300].equals(first) and third[:400].equals(second)
    assert third.null_count().sum_horizontal().item() == 0
    assert summary.drift == [] and "tune" not in summary.stages
    for id_ in (
        FIRST.filter(pl.col("q0").is_null())["id"][0],
        LATE.filter(pl.col("q0").is_null())["id"][-1],
    ):
        why = json.loads(cli("explain", id_, "q0", "--json").out)
        assert (
            why["value"]
            == third.filter(id=id_)["q0"].item()
            == FIRST.filter(id=why["donor"])["q0"].item()
        )


def test_a_changed_wave_runs_and_its_drift_is_reported_and_can_stop_it():
    impute_flow(write("first.csv", FIRST), "first-out.csv")
    wave = (
        LATE.with_columns(
            pl.col("q0").replace("a0", "b0"),
            pl.when(pl.int_range(200) < 7).then(pl.lit("fresh")).otherwise("q1").alias("q1"),
            pl.col("q2").replace("b2", "B two"),
            hide(LATE, 0.5, seed=3)["q3"],
            extra=pl.lit("x"),
        )
        .rename({"q4": "question 4"})
        .drop("q5")
    )
    wave = wave.select(reversed(wave.columns))
    accepted = {"donors": "1", "accept_changes": True}
    summary = impute_flow(write("wave.csv", wave), "out.csv", accepted)
    assert [(found.kind, found.question) for found in summary.drift] == [
        ("lost_level", "q0"),
        ("new_level", "q1"),
        ("renamed_level", "q2"),
        ("gap_rate", "q3"),
        ("renamed_question", "q4"),
        ("lost_question", "q5"),
        ("new_question", "extra"),
        ("recoded_question", "q2"),
    ]
    assert "'fresh' (7)" in summary.drift[1].message
    out = read("out.csv")
    assert out.columns == wave.columns and (out["q1"] == "fresh").sum() == 7
    assert not out["q1"].has_nulls()
    impute_flow("wave.csv", "alone.csv")  # So many blanks are in doubt, as in a first run.
    assert out["q3"].null_count() == read("alone.csv")["q3"].null_count() > 0
    with pytest.raises(CheckError, match="7 differences"):
        impute_flow("wave.csv", "gated.csv", accepted | {"gates": {"max_drift": 0}})


def test_a_stored_fit_keeps_its_guesses_and_its_settings():
    impute_flow(write("first.csv", FIRST.fill_null("?")), "first-out.csv", {"method": "knn"})
    wave = write("wave.csv", LATE.with_columns(pl.col("q0").fill_null("?")))
    assert impute_flow(wave, "out.csv", {"donors": "1"}).method == "knn"
    assert "?" not in read("out.csv")["q0"]
    for settings, message in [
        ({"donors": "1", "method": "auto"}, "method = 'knn'"),
        ({"donors": "1", "codebook": write("book.toml", "min_donors = 9")}, "another codebook"),
        ({"donors": "9"}, "no run '9'"),
    ]:
        with pytest.raises(InputError, match=message):
            impute_flow(wave, "out.csv", settings)
    with pytest.raises(InputError, match="jaccal impute"):
        classify_flow(wave, "out.csv", "q0", {"donors": "1"})


def test_a_wave_with_no_label_column_is_classified():
    classify_flow(write("first.csv", FIRST), "first-out.csv", "q0")
    classify_flow(write("wave.csv", LATE.drop("q0")), "out.csv", "q0", {"donors": "1"})
    assert (read("out.csv")["q0"] == survey(500)["q0"][300:]).mean() > 0.6


@pytest.mark.parametrize(
    ("gate", "fails", "passes"),
    [("max_gap_share", 0.1, 0.3), ("max_share_shift", 0.1, 20), ("min_gain_over_mode", 80, 5)],
)
def test_a_gate_stops_a_run_before_it_publishes_anything(cli, gate, fails, passes):
    write("in.csv", FIRST)
    write("out.csv", "published last night")
    with pytest.raises(CheckError, match=gate):
        impute_flow("in.csv", "out.csv", {"gates": {gate: fails}, "report": "page.html"})
    assert {path.name for path in Path().iterdir()} == {"in.csv", "out.csv", "jaccal.duckdb"}
    assert Path("out.csv").read_text() == "published last night"
    impute_flow("in.csv", "out.csv", {"gates": {gate: passes}})
    assert [run["state"] for run in json.loads(cli("runs", "--json").out)] == [
        "stopped",
        "completed",
    ]

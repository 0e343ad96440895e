"""The flows, on a real Prefect server and a real DuckDB file."""

import json
from collections import Counter
from pathlib import Path

import duckdb
import pytest
from prefect import flow
from prefect.client.schemas.filters import FlowRunFilter

from jaccal import InputError, Settings, TransientError, tasks
from jaccal.flows import evaluate_flow, impute_flow
from jaccal.imputation import budget, fill, fit
from jaccal.pipeline import stored
from jaccal.pipeline.stored import VERSIONS
from jaccal.publishing import publish
from support import (
    COMMUTE,
    COMMUTE_BOOK,
    hide,
    read,
    survey,
    wait_for,
    write,
)

pytestmark = pytest.mark.usefixtures("server")
STAGES = ["ingest", "encode", "estimate", "calibrate", "plan", "tune", "fill"]
MASKED = hide(survey(200))


@pytest.fixture(autouse=True)
def _input(_in_an_empty_folder):
    write("in.csv", MASKED)


def query(sql):
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        return store.sql(sql).fetchall()


def computed(summary):
    return [name for name, stage in summary.stages.items() if not stage["reused"]]


def of_last_run():
    return {
        "flow_run_filter": FlowRunFilter(id={"any_": [query("SELECT flow_run FROM runs")[-1][0]]})
    }


@pytest.mark.parametrize(
    "words",
    [
        ["impute", COMMUTE, "--codebook", COMMUTE_BOOK],
        ["impute", COMMUTE, "--codebook", COMMUTE_BOOK, "--imputations", 2],
        [
            "impute",
            "in.csv",
            "--method",
            "knn",
            "--similarity",
            "expected",
            "--fill",
            "draw",
            "--seed",
            4,
        ],
        ["impute", "in.csv", "--method", "hamming"],
        ["impute", "in.csv", "--method", "gaussian"],
        ["impute", "in.csv", "--method", "mode"],
        ["classify", "in.csv", "--label", "q3"],
        ["similarity", "in.csv", "--top", 4],
    ],
    ids=lambda words: " ".join(map(str, [words[0], *words[2:4]])),
)
def test_the_flow_and_direct_write_the_same_bytes(cli, words):
    for folder, extra in (("flow", []), ("direct", ["--direct"])):
        Path(folder).mkdir()
        cli(*words, "-o", f"{folder}/out.csv", *extra)
    written = [
        {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        for folder in ("flow", "direct")
    ]
    assert written[0] == written[1] and "out.csv" in written[0]


def test_the_store_records_only_the_stages_that_ran(cli):
    plain = impute_flow("in.csv", "out.csv", {"similarity": "initial", "save_model": "a.jaccal"})
    assert list(plain.stages) == ["ingest", "encode", "similarity", "plan", "tune", "fill"]
    gap = MASKED.filter(MASKED["q0"].is_null())["id"][0]
    why = json.loads(cli("explain", gap, "q0", "--json").out)
    for source in ({"donors": "1"}, {"model": "a.jaccal", "store": "other.duckdb"}):
        wave = impute_flow("in.csv", "out.csv", source)
        assert list(wave.stages) == ["ingest", "encode", "fill"]
        store = ["--store", wave.outputs["store"]]
        cli("prune", *store)
        assert json.loads(cli("explain", gap, "q0", "--json", *store).out) == why | {
            "run": wave.run
        }
    cli("impute", "in.csv", "-o", "again.csv", "--donors", "latest", *store)
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


def test_a_table_with_no_gap_comes_back_as_it_was():
    write("in.csv", survey(30))
    assert impute_flow("in.csv", "out.csv").gaps == 0
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


def test_a_change_recomputes_only_what_depends_on_it():
    def run(**settings):
        return computed(impute_flow("in.csv", "out.csv", settings))

    assert run() == STAGES
    assert run() == []
    assert run(fill="best") == ["fill"]
    assert run(seed=1) == run(method="knn") == ["tune", "fill"]
    assert run(codebook=write("book.toml", "min_donors = 2")) == ["encode", "plan", "tune", "fill"]
    write("in.csv", hide(MASKED, 0.05, seed=9))
    assert run() == STAGES


@pytest.mark.parametrize("changed", ["estimate", "calibrate"])
def test_a_new_version_of_a_stage_recomputes_all_that_come_after(monkeypatch, changed):
    design = {"mechanisms": ["mcar"], "repeats": 2, "rows": 30}
    for _ in range(2):
        summary = impute_flow("in.csv", "out.csv")
        evaluate_flow("in.csv", design)
        monkeypatch.setitem(VERSIONS, changed, 99)
    assert computed(summary) == STAGES[STAGES.index(changed) :]
    assert query("SELECT count(DISTINCT key) FROM stages WHERE stage LIKE 'evaluate%'") == [(4,)]


def test_a_failed_task_is_retried_and_finished_stages_are_not_recomputed(server, monkeypatch):
    calls = Counter()

    def counted(name, fails):
        real = getattr(fit, name)

        def call(*arguments):
            calls[name] += 1
            if calls[name] <= fails:
                raise TransientError("A passing fault.")
            return real(*arguments)

        monkeypatch.setattr(fit, name, call)

    counted("estimate", fails=0)
    counted("calibrate", fails=1)
    impute_flow("in.csv", "out.csv")
    assert calls == {"estimate": 1, "calibrate": 2}

    def recorded():
        found = {
            run.name.split("-")[0]: run.run_count for run in server.read_task_runs(**of_last_run())
        }
        return "write" in found and found

    assert wait_for(recorded) == dict.fromkeys([*STAGES, "screen", "fill_block", "write"], 1) | {
        "calibrate": 2
    }


@pytest.mark.parametrize("error", [InputError, ZeroDivisionError])
def test_bad_input_and_bugs_are_not_retried_and_a_rerun_resumes(monkeypatch, error):
    calls = []

    def fail(*_):
        calls.append(None)
        raise error("No.")

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(fit, "tune", fail)
        impute_flow("in.csv", "out.csv")
    assert len(calls) == 1 and not Path("out.csv").exists()
    assert computed(impute_flow("in.csv", "out.csv")) == ["tune", "fill"]
    assert query("SELECT state FROM runs ORDER BY run") == [("failed",), ("completed",)]


def test_a_rerun_resumes_among_the_blocks(cli, monkeypatch):
    monkeypatch.setattr(budget, "POOL", 40)
    monkeypatch.setattr(stored, "SECONDS_BETWEEN_SAVES", 0)
    real, ran = fill.fill_block, []

    def run_block(shared, block):
        if block.place[1] == 5 and not broken_once:
            raise ZeroDivisionError
        ran.append(block.place[1])
        return real(shared, block)

    monkeypatch.setattr(fill, "fill_block", run_block)
    broken_once = False
    with pytest.raises(ZeroDivisionError):
        impute_flow("in.csv", "out.csv", {"fill": "draw"})
    broken_once, ran = True, []
    summary = impute_flow("in.csv", "out.csv", {"fill": "draw"})
    assert sorted(ran) == list(range(5, summary.blocks))
    cli("impute", "in.csv", "-o", "direct.csv", "--fill", "draw", "--direct")
    assert Path("out.csv").read_bytes() == Path("direct.csv").read_bytes()


def test_an_input_that_changes_mid_run_is_not_mixed_in(cli, monkeypatch):
    cli("impute", "in.csv", "-o", "expected.csv", "--direct")
    real = fit.tune
    monkeypatch.setattr(fit, "tune", lambda *a: write("in.csv", survey(50, seed=5)) and real(*a))
    impute_flow("in.csv", "out.csv")
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


def test_prefect_shows_progress_and_a_summary_but_no_row(server):
    write("in.csv", MASKED.rename({"q0": "*<b>q0"}))
    impute_flow("in.csv", "out.csv")
    shown = {artifact.type: artifact.data for artifact in server.read_artifacts(**of_last_run())}
    assert shown["progress"] == 100
    assert json.loads(shown["table"])[0]["question"] == r"\*\<b\>q0"
    everything = str(
        [shown, server.read_flow_runs(**of_last_run())[0].parameters, server.read_logs()]
    )
    assert "r17" not in everything and "'a1'" not in everything


def test_the_views_agree_with_the_files():
    impute_flow("in.csv", "out.csv")
    flags = read("out.flags.csv").select("id", "question", "value", "status").rows()
    assert sorted(query("SELECT id, question, value, status FROM fills")) == sorted(flags)
    cells = MASKED.unpivot(index="id").rows()
    assert {*query("SELECT id, question, value FROM answers")} == {*cells}
    assert {
        *query(
            "SELECT donor, question, value FROM fills "
            "UNION SELECT donor, question, value FROM neighbours"
        )
    } <= {*cells}


def test_the_tasks_compose_in_a_users_own_flow():
    @flow
    def mine():
        with tasks.recorded("similarity", Path("in.csv"), Path("near.csv"), Settings()) as run:
            survey = tasks.encode(run, tasks.ingest(run))
            tasks.write_similarity(
                run, survey, tasks.calibrate(run, survey, tasks.estimate(run, survey)), 2
            )
        return impute_flow("in.csv", "out.csv")

    assert computed(mine()) == ["plan", "tune", "fill"]
    assert read("near.csv").height == 400


@pytest.mark.parametrize("way", [["--direct"], []], ids=["direct", "flow"])
def test_running_out_of_memory_is_a_clear_error(cli, monkeypatch, way):
    monkeypatch.setattr(fit, "tune", lambda *_: bytearray(2**60))
    assert "ran out of memory" in cli("impute", "in.csv", "-o", "out.csv", *way, status=75).err


def test_a_live_draft_is_left_alone_and_a_dead_one_is_cleared():
    (dead := Path(".out.csv.0123456789ab.jaccal-part")).mkdir()
    with publish.draft(Path("out.csv")) as live:
        live.new.write_text("half")
        impute_flow("in.csv", "out.csv", {"method": "mode"})
        assert live.new.read_text() == "half" and not dead.exists()

"""Real processes that are killed, signalled, starved of disk, or locked out."""

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jaccal import TransientError
from jaccal.formats import files
from jaccal.store.store import Store
from jaccal.survey.codebook import FileOptions
from support import finish, hide, start, survey, wait_for, write

pytestmark = pytest.mark.usefixtures("server")
WORDS = ["impute", "in.csv", "--fill", "draw", "--memory", "0.7GB"]


@pytest.fixture
def expected(cli):
    write("in.csv", hide(survey(2000)))
    cli(*WORDS, "-o", "expected.csv", "--no-flags", "--direct")
    return Path("expected.csv").read_bytes()


def runs(cli):
    return json.loads(cli("runs", "--json").out)


def under_way(process, stage="encode"):
    """Wait until a process's run has entered a stage."""
    sql = "FROM runs JOIN stages USING (run) WHERE pid = ? AND stage = ?"
    store = Store(Path("jaccal.duckdb"))
    wait_for(
        lambda: (
            process.poll() is not None
            or (store.path.exists() and store.query(sql, process.pid, stage))
        )
    )
    return process


def test_after_sigkill_at_any_moment_the_same_command_resumes(cli, server, expected):
    random = np.random.default_rng(0)
    for stage in ("ingest", "estimate", "tune", "fill"):
        process = under_way(start(*WORDS, "-o", "out.csv"), stage)
        time.sleep(random.uniform(0, 0.25))
        process.kill()
        finish(process, -signal.SIGKILL)
        assert not Path("out.csv").exists() or Path("out.csv").read_bytes() == expected
        assert runs(cli)[-1]["state"] == "interrupted"
    cli(*WORDS, "-o", "out.csv")
    assert Path("out.csv").read_bytes() == expected
    assert runs(cli)[-1]["stages"]["tune"]["reused"]
    assert server.read_flow_run(runs(cli)[0]["flow_run"]).state.is_crashed()
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(("number", "stage"), [(signal.SIGTERM, "tune"), (signal.SIGINT, "fill")])
def test_a_signal_ends_a_run_cleanly(cli, expected, number, stage):
    process = under_way(start(*WORDS, "-o", "out.csv"), stage)
    process.send_signal(number)
    assert "Stopped" in finish(process, 128 + number)[1]
    assert runs(cli)[0]["state"] == "interrupted" and runs(cli)[0]["finished"]
    assert {path.name for path in Path().iterdir()} == {"in.csv", "expected.csv", "jaccal.duckdb"}


def with_room_for(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx", "out.sav"])
def test_a_full_disk_leaves_the_last_output(output):
    write("in.csv", hide(survey(600)))
    write(output, "published last night")
    words = ["impute", "in.csv", "-o", output, "--direct", "--method", "mode", "--no-flags"]
    assert output in finish(start(*words, **with_room_for(2000)), 75)[1]
    assert Path(output).read_text() == "published last night"
    assert {path.name for path in Path().iterdir()} == {"in.csv", output}


def test_a_full_disk_leaves_the_store_whole(cli, expected):
    cli("impute", write("small.csv", hide(survey(30))), "-o", "small-out.csv")
    room = with_room_for(200_000)
    assert "is full" in finish(start(*WORDS, "-o", "out.csv", **room), 75)[1]
    assert not Path("out.csv").exists()
    cli("explain", "r1", "q0", "--run", 1)
    cli(*WORDS, "-o", "out.csv")
    assert Path("out.csv").read_bytes() == expected


def test_a_held_store_is_waited_for_and_its_holder_named(cli):
    words = ["impute", write("in.csv", hide(survey(30))), "-o", "out.csv"]
    cli(*words)
    code = (
        "import duckdb, sys; c = duckdb.connect('jaccal.duckdb', read_only=True); "
        "print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as analyst:
        analyst.stdout.readline()
        assert f"PID {analyst.pid}" in cli(*words, "--wait", 0.3, status=75).err
        patient = start(*words)
        assert f"PID {analyst.pid}" in patient.stderr.readline()
    finish(patient)


def test_two_runs_share_a_store(cli, expected):
    for process in [start(*WORDS, "-o", f"{name}.csv") for name in "ab"]:
        finish(process)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() == expected
    assert Path("a.flags.csv").read_bytes() == Path("b.flags.csv").read_bytes()
    assert [(run["run"], run["state"]) for run in runs(cli)] == [(1, "completed"), (2, "completed")]


def test_a_file_that_grows_while_it_is_read_is_a_passing_fault(monkeypatch):
    path, real = write("in.csv", "a,b\n1,2\n"), Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda self: (real(self), write(self, "a,b\n1,2\n3,4\n"))[0]
    )
    with pytest.raises(TransientError, match="changed while"):
        files.take_snapshot(path, FileOptions())

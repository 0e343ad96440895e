"""Real processes that are killed, signalled, starved of disk, or locked out."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaccal import TransientError
from jaccal.codebook.codebook import FileOptions
from jaccal.formats import files
from jaccal.places import scratch
from support import finish, hide, paused, start, survey, write

pytestmark = pytest.mark.usefixtures("server")
WORDS = ["impute", "in.csv", "--fill", "draw", "--memory", "0.7GB"]


@pytest.fixture
def expected(cli):
    write("in.csv", hide(survey(2000)))
    cli(*WORDS, "-o", "expected.csv", "--no-flags", "--direct")
    return Path("expected.csv").read_bytes()


def runs(cli):
    return json.loads(cli("runs", "--json").out)


def test_after_sigkill_at_any_moment_the_same_command_resumes(cli, server, expected):
    within_a_transaction, among_blocks = "jaccal.store.artefacts:insert", "jaccal.store.gaps:insert"
    points = [("ingest", 1), (within_a_transaction, 3), ("estimate", 1), ("tune", 1)]
    for point, call in [*points, (among_blocks, 1), ("os:replace", 3)]:
        process = paused(point, *WORDS, "-o", "out.csv", call=call)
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
    process = paused(stage, *WORDS, "-o", "out.csv")
    process.send_signal(number)
    process.wait(300)
    assert "Stopped" in finish(process, 128 + number)[1]
    assert runs(cli)[0]["state"] == "interrupted" and runs(cli)[0]["finished"]
    assert {path.name for path in Path().iterdir()} == {"in.csv", "expected.csv", "jaccal.duckdb"}


@pytest.mark.parametrize("rename", [1, 2, 3])
def test_a_kill_between_the_renames_never_pairs_an_output_with_other_flags(cli, rename):
    def published():
        names = ("out.csv", "out.flags.csv")
        return [Path(name).read_bytes() if Path(name).exists() else None for name in names]

    words = ["impute", "in.csv", "-o", "out.csv", "--direct", "--method", "mode"]
    pairs = []
    for seed in (1, 2):
        write("in.csv", hide(survey(30), seed=seed))
        cli(*words)
        pairs.append(published())
    write("in.csv", hide(survey(30), seed=1))
    process = paused("os:replace", *words, call=rename)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert published() in [*pairs, *([output, None] for output, _ in pairs)]
    cli(*words)
    assert published() == pairs[0] and not list(Path().glob(".*"))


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
    both = [paused("fill", *WORDS, "-o", f"{name}.csv") for name in "ab"]
    for process in both:
        process.stdin.write("\n")
        process.stdin.flush()
    for process in both:
        finish(process)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() == expected
    assert Path("a.flags.csv").read_bytes() == Path("b.flags.csv").read_bytes()
    assert [(run["run"], run["state"]) for run in runs(cli)] == [(1, "completed"), (2, "completed")]


def test_a_file_that_grows_while_it_is_read_is_a_passing_fault(monkeypatch):
    path, real = write("in.csv", "a,b\n1,2\n"), scratch.append
    monkeypatch.setattr(
        scratch, "append", lambda *words: (real(*words), write(path, "a,b\n1,2\n3,4\n"))[0]
    )
    with pytest.raises(TransientError, match="changed while"):
        files.take_snapshot(path, FileOptions())

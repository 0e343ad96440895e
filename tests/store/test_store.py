import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from jaccal.statuses import Status
from jaccal.store import migrations, runs
from jaccal.store.store import Store
from support import COMMUTE, COMMUTE_BOOK, hide, survey, write

pytestmark = pytest.mark.usefixtures("stored")
STORE = Path("jaccal.duckdb")


def query(sql):
    return [tuple(row.values()) for row in Store(STORE).query(sql)]


def test_an_older_store_is_migrated_in_one_transaction(cli, monkeypatch):
    Store.open(STORE, create=True)
    now = migrations.current_version()
    added = [lambda c: c.execute("CREATE TABLE added (x INT)"), lambda _: 1 / 0]
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, *added])
    with pytest.raises(ZeroDivisionError):
        Store.open(STORE)
    assert query("FROM jaccal_format") == [(now,)]
    migrations.STEPS.pop()
    cli("runs")
    assert query("FROM jaccal_format") == [(now + 1,)] and query("FROM added") == []


def test_statuses_mean_the_same_in_the_store_and_in_the_code():
    Store.open(STORE, create=True)
    assert query("FROM statuses ORDER BY status") == [(status, status.label) for status in Status]


def foreign():
    STORE.unlink()
    with duckdb.connect(STORE) as database:
        database.sql("CREATE TABLE runs AS SELECT 1")


def newer():
    with duckdb.connect(STORE) as database:
        database.sql("UPDATE jaccal_format SET version = 99")


def scrambled():
    content = STORE.read_bytes()
    STORE.write_bytes(content[:20_000] + bytes(len(content) - 20_000))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (foreign, "not a jaccal store"),
        (newer, "newer jaccal"),
        (scrambled, "damaged"),
        (lambda: STORE.write_bytes(STORE.read_bytes()[:30_000]), "damaged"),
        (lambda: STORE.write_text("my notes"), "damaged"),
        (lambda: STORE.write_text(""), "damaged"),
    ],
)
def test_a_damaged_foreign_or_newer_store_is_left_untouched(cli, spoil, message):
    Store.open(STORE, create=True)
    spoil()
    before = STORE.read_bytes()
    for words in (["impute", write("in.csv", survey(5)), "-o", "out.csv"], ["runs"], ["prune"]):
        assert message in cli(*words, status=2).err
    assert STORE.read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"in.csv", STORE.name}


def test_runs_lists_state_hash_settings_version_and_timings(cli):
    cli("impute", COMMUTE, "-o", "out.csv", "--codebook", COMMUTE_BOOK, "--seed", 7)
    out = cli("runs").out
    digest = hashlib.sha256(COMMUTE.read_bytes()).hexdigest()[:12]
    assert all(word in out for word in ("completed", digest, "seed 7", "jaccal 0."))
    assert re.search(r"calibrate \d+\.\d s", out)
    assert query("SELECT DISTINCT parquet[:4] FROM artefact_parts") == [(b"PAR1",)]


def test_a_run_holds_the_store_only_within_a_scope():
    store = Store.open(STORE, create=True)
    analyst = [sys.executable, "-c", "import duckdb; duckdb.connect('jaccal.duckdb')"]

    def is_free():
        return subprocess.run(analyst, capture_output=True, check=False).returncode == 0

    with runs.under_way(store, command="impute", input="in.csv", settings="{}"):
        assert is_free()
        with store.holding():
            with store.writing() as connection:
                connection.execute("UPDATE runs SET job = 'kept'")
            with pytest.raises(ZeroDivisionError), store.writing() as connection:
                connection.execute("UPDATE runs SET job = 'undone'")
                _ = 1 / 0
            assert not is_free()
        assert store.query("SELECT job FROM runs") == [{"job": "kept"}]
    assert is_free()


def test_no_list_is_stored_empty_as_duckdb_1_could_not_read_it(cli):
    write("book.toml", "\n".join(f"questions.q{n}.impute = false" for n in range(8)))
    cli("impute", write("in.csv", hide(survey(30))), "-o", "out.csv", "--codebook", "book.toml")
    assert query("SELECT DISTINCT len(rules), len(related) FROM survey_questions") == [(1, 1)]
    assert query("SELECT DISTINCT len(neighbours), len(parts) FROM gaps") == [(1, 1)]
    assert query("SELECT DISTINCT len(rules) FROM questions") == [(0,)]
    assert query("FROM neighbours") == []


def test_a_run_killed_in_another_container_shows_as_interrupted(cli):
    store = Store.open(STORE, create=True)
    code = (
        "import os, pathlib, socket, sys; from jaccal.store import runs, store\n"
        "socket.gethostname, os.getpid = lambda: 'elsewhere', lambda: 1\n"
        "opened = store.Store.open(pathlib.Path(sys.argv[1]))\n"
        "with runs.under_way(opened, command='impute', input='in.csv', settings='{}'):\n"
        "    print(flush=True); input()"
    )
    words = [sys.executable, "-c", code, store.path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert json.loads(cli("runs", "--json").out)[0]["state"] == "running"
        process.kill()
    assert json.loads(cli("runs", "--json").out)[0]["state"] == "interrupted"
    cli("prune")
    assert query("SELECT host, state FROM runs") == [("elsewhere", "interrupted")]
    assert not list(Path().glob(".*"))


def test_prune_frees_the_disk_and_keeps_explanations_and_reports(cli):
    masked = hide(survey(1500, 12))
    cli("impute", write("in.csv", masked), "-o", "out.csv", "--method", "knn")
    why = ["explain", masked.filter(masked["q0"].is_null())["id"][0], "q0"]
    explained = cli(*why).out
    assert json.loads(cli("prune", "--older-than", 1, "--json").out)["artefacts"] == 0
    size = STORE.stat().st_size
    assert json.loads(cli("prune", "--json").out)["artefacts"] == 2
    assert STORE.stat().st_size < 0.8 * size
    assert cli(*why).out == explained
    cli("report", "-o", "page.html")
    cli("prune", "--forget")
    assert query(
        "SELECT count(*) FROM (SELECT key FROM survey_rows UNION SELECT key FROM gaps)"
    ) == [(0,)]
    assert "no runs" in cli("runs").out
    assert (
        json.loads(cli("impute", "in.csv", "-o", "out.csv", "--method", "mode", "--json").out)[
            "run"
        ]
        == 2
    )
    assert not list(Path().glob(".*"))

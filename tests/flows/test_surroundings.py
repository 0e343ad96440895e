"""The command among other people's settings, permissions, proxies and servers."""

import errno
import json
import os
import sqlite3
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import psutil
import pytest

from jaccal import InputError, TransientError
from jaccal.places import duckdb_files
from support import finish, free_port, hide, paused, start, survey, unprivileged, write

pytestmark = pytest.mark.slow
WORDS = ["impute", "in.csv", "-o", "out.csv", "--method", "mode", "--fill", "draw"]


@pytest.fixture(autouse=True)
def _input(_in_an_empty_folder):
    write("in.csv", hide(survey(40)))


def bare(**settings):
    """Return an environment with no server and none of the tests' own settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT", "DO_NOT"))}
    kept = {name: value for name, value in kept.items() if name.lower() != "no_proxy"}
    return kept | {"PREFECT_HOME": str(Path("home").absolute())} | settings


def test_an_embedded_server_keeps_to_itself_whatever_the_user_has_set():
    theirs = [write("home/prefect.db", "my flows"), write("other.db", "more of them")]
    write("home/jaccal-creating-database", "")
    proxy = f"http://127.0.0.1:{free_port()}"
    environment = bare(
        **dict.fromkeys(["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"], proxy),
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{theirs[1].absolute()}",
        PREFECT_SERVER_API_AUTH_STRING="admin:secret",
    )
    process = paused("write", *WORDS, env=environment)
    watched = psutil.Process(process.pid)
    ends = [end for found in watched.net_connections() for end in (found.laddr, found.raddr) if end]
    assert {end.ip for end in ends} == {"127.0.0.1"} and not watched.children(recursive=True)
    assert finish(process)[1] == ""
    (database,) = Path("home/jaccal").glob("*/prefect.db")
    states = sqlite3.connect(database).execute("SELECT state_type FROM task_run").fetchall()
    assert states == [("COMPLETED",)] * 9

    program = (
        "from jaccal.flows import impute_flow\n"
        "print(impute_flow.with_options(name='mine', retries=1)('in.csv', 'mine.csv').rows)"
    )
    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert ran.stdout == b"40\n", ran.stderr
    assert sqlite3.connect(database).execute("SELECT 1 FROM flow WHERE name = 'mine'").fetchall()
    assert [path.read_text() for path in theirs] == ["my flows", "more of them"]


def test_a_read_only_prefect_home_is_named():
    Path("home").mkdir(0o500)
    assert "Set PREFECT_HOME" in finish(start(*WORDS, env=bare(), **unprivileged()), 2)[1]


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [(401, 2, "PREFECT_API_AUTH_STRING"), (404, 2, "ends in /api"), (500, 75, "Try again")],
)
def test_a_server_that_refuses_is_explained(cli, reply, status, message):
    from prefect.settings import temporary_settings

    class Refusing(BaseHTTPRequestHandler):
        def answer(self):
            self.send_response(200 if self.path.endswith("/health") else reply)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with temporary_settings({"api.url": f"http://127.0.0.1:{server.server_port}/api"}):
            assert message in cli(*WORDS, status=status).err
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [(f"http://127.0.0.1:{free_port()}/api", 75, "does not answer"), ("nonsense", 2, "address")],
    ids=["away", "misspelt"],
)
def test_a_server_that_cannot_be_reached_is_explained(cli, url, status, message):
    from prefect.settings import temporary_settings

    with temporary_settings({"api.url": url}):
        assert message in cli(*WORDS, status=status).err


@pytest.mark.parametrize("closed", ["secret", "secret/in.csv", "secret/in.duckdb"])
def test_an_unreadable_input_is_bad_input(closed):
    source = write(closed if "." in closed else f"{closed}/in.csv", "a,b\n1,2\n")
    Path(closed).chmod(0)
    _, err = finish(start("impute", source, "-o", "out.csv", **unprivileged()), 2)
    Path(closed).chmod(0o700)
    assert str(source) in err and "permissions" in err


@pytest.mark.parametrize("option", ["-o", "--flags", "--store", "--codebook", "input"])
@pytest.mark.usefixtures("stored")
def test_a_loop_of_links_is_bad_input(cli, option):
    Path("loop.csv").symlink_to("loop.csv")
    chosen = {"input": "in.csv", "-o": "out.csv"} | {option: "loop.csv"}
    words = ["impute", chosen.pop("input"), *(word for pair in chosen.items() for word in pair)]
    assert "loop.csv" in cli(*words, *["--direct"] * (option != "--store"), status=2).err


@pytest.mark.parametrize("words", [[*WORDS, "--direct"], ["--help"]], ids=["summary", "help"])
def test_a_full_standard_output_is_a_passing_fault(words):
    with Path("/dev/full").open("w") as full:
        assert "Free some space" in finish(start(*words, stdout=full), 75)[1]


def test_folders_are_made_for_outputs(cli, stored):
    cli(*WORDS[:2], "-o", "a/b/out.csv", "--flags", "c/why.csv", "--store", "d/runs.duckdb")
    cli("codebook", "in.csv", "-o", "e/book.toml")
    cli("report", "-o", "f/page.html", "--store", "d/runs.duckdb")
    assert len([path for path in Path().glob("*/**/*") if path.is_file()]) == 5


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o644, 0o644)])
def test_nothing_is_more_readable_than_the_input(cli, server, monkeypatch, mode, expected):
    from jaccal.store import prune

    def modes():
        found = [path for path in Path().iterdir() if path.is_file() and path.stat().st_size]
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in found}

    monkeypatch.setattr(
        prune, "_swap", lambda *a, real=prune._swap: seen.update(modes()) or real(*a)
    )
    usual, seen = os.umask(0o022), {}
    try:
        write("out.csv", "last night's")
        Path("in.csv").chmod(mode)
        with_a_log = "jaccal.places.duckdb_files:detach"  # Third, the run has just been recorded.
        process = paused(with_a_log, *WORDS, "--report", "page.html", call=3)
        seen |= {name: found for name, found in modes().items() if name != "out.csv"}
        finish(process)
        cli(*WORDS[:2], "-o", "out.duckdb", "--no-flags", "--direct")
        cli("codebook", "in.csv", "-o", "book.toml")
        cli("report", "-o", "again.html")
        cli("prune")
    finally:
        os.umask(usual)
    assert "jaccal.duckdb.wal" in seen and any(name.endswith(".new") for name in seen)
    assert set((seen | modes()).values()) == {expected} and len(modes()) == 8


@pytest.fixture
def as_on_windows(monkeypatch):
    """Refuse, in German, to rename a file that this process has open."""

    def replace(source, target, real=os.replace):
        held = {file.path for file in psutil.Process().open_files()}
        if {os.path.realpath(source), os.path.realpath(target)} & held:
            raise PermissionError(errno.EACCES, "Zugriff verweigert", str(source))
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)


@pytest.mark.parametrize("opened", ["out.csv", "out.flags.csv"])
def test_an_output_open_in_excel_is_a_passing_fault(cli, as_on_windows, opened):
    cli(*WORDS, "--direct")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with Path(opened).open():
        err = cli(*WORDS, "--direct", "--seed", 1, status=75).err
    assert f"{opened}: another program has it open" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_prune_lets_go_of_the_store_where_it_must(cli, stored, as_on_windows):
    cli(*WORDS)
    assert json.loads(cli("prune", "--json").out)["artefacts"] == 1
    assert "completed" in cli("runs").out


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ('Could not write file "x" (error in WriteFile): Kein Platz.', TransientError, "is full"),
        ('Cannot open file "x": Der Prozess kann nicht zugreifen.', TransientError, "is held by"),
        ("The file exists, but it is not a valid DuckDB database", InputError, "damaged"),
    ],
)
def test_duckdbs_faults_are_told_apart_in_any_language(monkeypatch, text, kind, message):
    def connect(*_, **__):
        raise duckdb.IOException(f"IO Error: {text}")

    monkeypatch.setattr(duckdb, "connect", connect)
    path = write("x.duckdb", "")
    with pytest.raises(kind, match=message), duckdb_files.using(path, write=True):
        duckdb_files.open_file(path, 0, write=True)

"""Nothing that PostgreSQL does can hold a pass for ever."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

from support import finish, hide, start, survey, wait_for, write

pytestmark = pytest.mark.slow
MASKED = hide(survey(60, 4))
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"


@contextmanager
def locked(database, table):
    psql = [database.server.programs() / "psql", "-XqAt", database.url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        print(f"BEGIN; LOCK TABLE {table}; SELECT 1;", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "1\n"
        yield


def job(database, more):
    database.load("raw", MASKED)
    database.load("clean", MASKED[:1])
    write("book.toml", 'id = "id"')
    tables = f'input = "{database.url}"\nfile.table = "raw"\n'
    tables += f'output = "{database.url}"\noutput_table = "clean"'
    return write(
        "job.toml", f'{tables}\ncodebook = "book.toml"\nfill = "best"\nmethod = "mode"\n{more}'
    )


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("table", "limit", "said"),
    [
        ("clean IN EXCLUSIVE MODE", "wait = 1.5", "Somebody holds a lock"),
        ("raw", "wait = 0", "Somebody holds a lock"),
        ("clean", "wait = 9999\ntimeout_minutes = 0.05", "timeout_minutes = 0.05"),
    ],
)
def test_a_lock_ends_a_pass_with_75_and_a_notice(cli, database, inbox, table, limit, said):
    path = job(database, f'{limit}\nnotify = "json://{inbox[0]}"')
    with locked(database, table):
        error = cli("impute", "--job", "job.toml", status=75).err
        assert said in error and ("Waiting up to" in error) == (limit != "wait = 0")
        assert len(inbox[1]) == 1 and said in inbox[1][0]
        assert database.sql(WAITING) == "0\n"
    assert database.read("clean").height == 1
    cli("status", "job.toml", status=3)
    cli("impute", "--job", write(path, path.read_text().replace("0.05", "5")))
    assert database.read("clean").height == 60


def test_sigterm_ends_a_wait_for_a_lock(database):
    database.load("clean", MASKED[:1])
    into = "-o", database.url, "--output-table", "clean", "--wait", 9999
    with locked(database, "clean IN EXCLUSIVE MODE"):
        run = start("impute", write("in.csv", MASKED), *into, "--method", "mode", "--direct")
        assert "Waiting up to" in run.stderr.readline()
        wait_for(lambda: database.sql(WAITING) == "1\n")
        run.terminate()
        finish(run, 128 + signal.SIGTERM)
        assert database.sql(WAITING) == "0\n"
    assert database.read("clean").height == 1

"""Blocks that are filled by processes, in miniature."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from dataclasses import replace
from pathlib import Path

import pytest

from jaccal import Settings, TransientError
from jaccal.imputation import budget, fill
from jaccal.imputation.budget import Budget
from jaccal.models import kernel, training
from jaccal.models.equations.chained import Equations
from jaccal.pipeline import direct
from jaccal.runtime import threads
from jaccal.runtime.workers import Workers
from support import clean, hide, survey, write

pytestmark = pytest.mark.slow
MASKED = hide(survey(500, 5), 0.3)
PARENT = """
import os, time
from jaccal.runtime.workers import Workers

print("script", flush=True)
with Workers(2, True).started() as delegate:
    print(delegate(lambda _: os.getpid())(None), flush=True)
    delegate(time.sleep)(600)
"""


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr(budget, "PROCESS_CELLS", 100)
    monkeypatch.setattr(budget, "cores", lambda: 2)


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("words", [(), ("--imputations", "2")])
def test_processes_give_the_bytes_of_threads(cli, monkeypatch, request, words):
    def written(*more):
        cli("impute", "in.csv", "-o", "out.csv", *words, *more)
        return [Path(name).read_bytes() for name in ("out.csv", "out.flags.csv")]

    monkeypatch.setattr(budget, "POOL", 100)
    encoded = direct.read(write("in.csv", MASKED), Settings())[1]
    assert not Budget.of(encoded, "4GB").workers.are_processes
    expected = written("--direct")
    request.getfixturevalue("low_threshold")
    assert Budget.of(encoded, "4GB").workers == Workers(2, True)
    assert written("--direct") == expected
    assert written() == expected


@pytest.mark.usefixtures("low_threshold")
def test_threads_serve_where_the_memory_has_no_room_for_processes():
    encoded = direct.read(write("in.csv", MASKED), Settings())[1]
    assert Budget.of(encoded, "0.7GB").workers == Workers(2)
    assert clean(MASKED, memory="0.7GB", blank_respondents="fill").summary.left == 0


@pytest.mark.usefixtures("low_threshold")
def test_many_cores_leave_the_donors_of_a_piece_their_memory(monkeypatch):
    monkeypatch.setattr(budget, "cores", lambda: 64)
    whole = direct.read(write("in.csv", MASKED), Settings())[1]
    counts = [Budget.of(own, "2GB").workers.count for own in (whole, replace(whole, pieces=3))]
    assert counts == [10, 6]


def test_a_fit_takes_only_the_threads_that_the_memory_has_room_for(monkeypatch):
    def noting(*given):
        used.add(threading.current_thread())
        return regression(*given)

    regression, counts = kernel._regression, []
    monkeypatch.setattr(kernel, "_regression", noting)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(budget, "PER_LEARNT_ROW", 10**6)  # As if the table were far longer.
    for memory in "1GB", "4GB":
        used = set()
        clean(MASKED, memory=memory)
        counts.append(len(used))
    assert counts[0] == 1 < counts[1]


def test_a_narrow_table_is_learnt_from_as_many_rows_as_the_memory_has_room_for(monkeypatch):
    def noting(own):
        learnt.append(len(own.first_rows))
        return fit(own)

    fit, learnt = Equations.fit, []
    monkeypatch.setattr(Equations, "fit", noting)
    monkeypatch.setattr(training, "LEAST_ROWS", 100)
    monkeypatch.setattr(budget, "PER_LEARNT_ROW", 2 * 10**6)
    for memory in "1GB", "4GB":
        assert clean(MASKED, memory=memory, blank_respondents="fill").summary.left == 0
    assert learnt == [224, 500]
    encoded = direct.read(write("in.csv", MASKED), Settings())[1]
    assert budget.room_for_rows(replace(encoded, table_bytes=10**7), "1GB") == 224


def test_this_process_takes_a_task_while_its_workers_are_busy(tmp_path):
    def meet(number):
        (tmp_path / f"{number}.here").touch()
        deadline = time.monotonic() + 60
        while len([*tmp_path.glob("*.here")]) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return os.getpid()

    with Workers(2, True).started() as delegate:
        processes = set(threads.in_parallel(delegate(meet), range(2), 2))
    assert len(processes - {os.getpid()}) == 1 < len(processes)


@pytest.mark.usefixtures("server")
def test_a_flow_lets_go_of_each_imputations_model_when_its_blocks_are_done(cli, monkeypatch):
    def noting(*parts):
        gc.collect()
        still_held.append(sum(own() is not None for own in made))
        made.append(weakref.ref(shared := make(*parts)))
        return shared

    make, made, still_held = fill.Shared, [], []
    monkeypatch.setattr(fill, "Shared", noting)
    cli("impute", write("in.csv", MASKED), "-o", "out.csv", "--imputations", "4")
    assert still_held == [0, 1, 1, 1]


def test_a_killed_worker_is_a_passing_fault_and_its_own_errors_come_through():
    with Workers(2, True).started() as delegate:
        with pytest.raises(ValueError, match="'ten'"):
            delegate(int)("ten")
        worker = delegate(lambda _: os.getpid())(None)
        assert worker != os.getpid()
        with pytest.raises(TransientError, match="--memory"):
            delegate(lambda number: os.kill(worker, number))(signal.SIGKILL)


def test_workers_never_run_the_script_again_and_die_with_it():
    words = [sys.executable, write("script.py", PARENT)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"script\n"
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # The pipe ends once they all have.

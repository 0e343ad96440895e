"""A real scheduler and two worker processes, all on loopback."""

import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import distributed
import pytest

from support import finish, free_port, hide, start, survey, wait_for, write

pytestmark = pytest.mark.usefixtures("server")
WORDS = ["impute", "in.csv", "--fill", "draw", "--memory", "0.7GB"]


@pytest.fixture
def cluster(tmp_path_factory):
    address, elsewhere = f"tcp://127.0.0.1:{free_port()}", tmp_path_factory.mktemp("workers")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def dask(*words):
            command = [Path(sys.executable).with_name("dask"), *words, *local]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", address.split(":")[-1])
        workers = {
            name: dask("worker", address, "--no-nanny", "--nthreads", "1", "--name", name)
            for name in "ab"
        }
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            yield client, workers
    assert not list(elsewhere.iterdir())


def test_a_worker_is_killed_mid_run_and_the_output_is_that_of_one_machine(cli, cluster):
    client, workers = cluster
    write("in.csv", hide(survey(2500)))
    cli(*WORDS, "-o", "alone.csv", "--direct")
    first = Path("first").absolute()

    def stall_in_the_first_block(dask_worker):
        from jaccal.hotdeck.filling import _Pass

        def fill(self, real=_Pass.fill):
            with suppress(FileExistsError):
                first.symlink_to(dask_worker.name)
                threading.Event().wait()
            return real(self)

        _Pass.fill = fill

    client.run(stall_in_the_first_block)
    process = start(*WORDS, "-o", "out.csv", "--cluster", client.scheduler.address)
    wait_for(lambda: first.is_symlink() or process.poll() is not None, 300)
    workers[str(first.readlink())].kill()
    assert not Path("out.csv").exists()
    finish(process)
    assert len(client.nthreads()) == 1
    assert Path("out.csv").read_bytes() == Path("alone.csv").read_bytes()
    assert Path("out.flags.csv").read_bytes() == Path("alone.flags.csv").read_bytes()


def test_a_local_cluster(cli):
    write("in.csv", hide(survey(200)))
    cli(*WORDS, "-o", "alone.csv", "--direct")
    assert finish(start(*WORDS, "-o", "out.csv", "--cluster", "local"))[1] == ""
    assert Path("out.csv").read_bytes() == Path("alone.csv").read_bytes()


def test_an_unreachable_scheduler_exits_75(cli, monkeypatch):
    monkeypatch.setattr("jaccal.tasks.cluster.CONNECT_SECONDS", 1)
    write("in.csv", hide(survey(20)))
    address = f"tcp://127.0.0.1:{free_port()}"
    assert (
        f"No Dask scheduler answered at {address}"
        in cli(*WORDS, "-o", "out.csv", "--cluster", address, status=75).err
    )

import compileall
import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

QUICK_CASES = 6  # Of a test's cases, `make test-fast` takes so many, unless it is marked.

# Before anything imports Prefect: no telemetry, no server of the developer's, a home of our own.
_home = tempfile.TemporaryDirectory()
for _name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[_name]
os.environ.update(
    POLARS_MAX_THREADS="1",  # On tables this small, waking a second thread costs more than it does.
    DO_NOT_TRACK="1",
    PREFECT_HOME=_home.name,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    PREFECT_LOGGING_HANDLERS_DEBUG_LEVEL="CRITICAL",
)


def pytest_configure():
    """Compile jaccal as an installation would, or each process that a test starts would do so."""
    for package in ("jaccal", "flows", "tasks"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=2)
    gc.set_threshold(100_000)  # The libraries' millions of objects make each collection slow.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what is slow. One worker takes all that needs the server, which then starts once."""
    cases = Counter()
    for item in items:
        cases[item.function] += 1
        most = min((mark.args[0] for mark in item.iter_markers("slow_after")), default=QUICK_CASES)
        if cases[item.function] > most or {"server", "stored"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)
        if "server" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("server"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _side_by_side():
    """Two workers share the cores, where idle BLAS threads would only spin."""
    import scipy.linalg  # noqa: F401 - so that the limit covers SciPy's BLAS too
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and require an exit status."""
    from jaccal.cli.main import run

    def call(*words, status=0):
        capsys.readouterr()
        outcome = Outcome(run([str(word) for word in words]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="session")
def prefect_url(prefect_home):
    """A real Prefect server, in a process of its own."""
    import httpx
    from prefect.logging.handlers import APILogWorker

    from jaccal.flows.server import empty_database
    from support import free_port, wait_for

    home, port = prefect_home, free_port()
    command = [Path(sys.executable).with_name("prefect"), "server", "start", "--no-ui"]
    url = f"http://127.0.0.1:{port}/api"

    def answers():
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    (home / "prefect.db").write_bytes(empty_database())
    own = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | own,
            stdout=log,
            stderr=log,
        )
    try:
        wait_for(answers, seconds=180)
        yield url
        APILogWorker.drain_all(timeout=10)
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def server(prefect_url, monkeypatch):
    """Point this process and its children at that server, and yield a client."""
    from prefect.client.orchestration import get_client
    from prefect.settings import temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    with temporary_settings({"api.url": prefect_url}), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def inbox():
    """A web hook on loopback: its address, and the messages that it got."""
    messages = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{hook.server_port}/hook", messages
        hook.shutdown()


@pytest.fixture
def stored(request, monkeypatch):
    """Call flows and tasks as the functions that they are: with a real store, and no server.

    This is for tests of what is stored and published. Those of Prefect's part take `server`.
    """
    from jaccal.flows import served
    from jaccal.pipeline.stored import StoredRun
    from jaccal.tasks import display, run

    # isort: split
    from prefect import Flow, Task
    from prefect.logging import disable_run_logger
    from prefect.utilities.callables import get_call_parameters

    if "server" in request.fixturenames:
        yield
        return

    def call_flow(flow, *args, **named):
        return flow.fn(**flow.validate_parameters(get_call_parameters(flow.fn, args, named)))

    monkeypatch.setattr(Flow, "__call__", call_flow)
    monkeypatch.setattr(Task, "__call__", lambda task, *args, **named: task.fn(*args, **named))
    monkeypatch.setattr(served, "prefect_api", nullcontext)
    monkeypatch.setattr(run, "_InFlow", StoredRun)
    monkeypatch.setattr(display, "ProgressArtifacts", lambda: lambda *_: None)
    with disable_run_logger():
        yield

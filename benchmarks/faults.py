"""Kill runs at random moments, then check that nothing is lost; and time the flow's overhead.

It starts a Prefect server of its own, on loopback. Every third run uses the embedded one instead.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from harness import DEMO, announce, measured, show

from jaccal.store.store import Store

OUTPUTS = ("out.csv", "out.flags.csv")
TIMINGS = 7
EMPTY_FLOW = "import prefect; prefect.flow(lambda: None, name='empty')()"
KILLS_A_STORE = 2  # The second lands on a run that is itself resuming.


@contextmanager
def prefect_server(home: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [str(Path(sys.executable).with_name("prefect")), "server", "start", "--no-ui"]
    words = [*command, "--host", "127.0.0.1", "--port", str(port)]
    url, own = f"http://127.0.0.1:{port}/api", {"PREFECT_HOME": str(home)}
    with subprocess.Popen(
        words, env=os.environ | own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/health")
                    break
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def impute(table: Path, *options: str) -> list[object]:
    return ["-m", "jaccal", "impute", table.absolute(), "-o", "out.csv", "--json", *options]


def overhead(table: Path, scratch: Path) -> None:
    seconds: dict[str, list[float]] = defaultdict(list)
    for turn in range(TIMINGS):
        seconds["an empty Prefect flow"].append(measured("-c", EMPTY_FLOW).seconds)
        store = ("--store", f"{turn}.duckdb")
        ways = {"`--direct`": ("--direct",), "the flow": store, "an unchanged rerun": store}
        for name, options in ways.items():
            usage = measured(*impute(table, *options), folder=scratch)
            seconds[name].append(usage.seconds)
        assert all(stage["reused"] for stage in json.loads(usage.output)["stages"].values())
    times = {name: np.median(found) for name, found in seconds.items()}
    rows = [[name, time / times["`--direct`"]] for name, time in times.items()]
    show(["With a server running", "Time, of `--direct`'s"], rows)


def kills(table: Path, scratch: Path, url: str, wanted: int, seed: int) -> None:
    words, random = (
        impute(table, "--memory", "0.7GB"),
        np.random.default_rng(seed),
    )
    measured(*words, "--direct", folder=scratch)
    expected = {name: (scratch / name).read_bytes() for name in OUTPUTS}
    longest, killed_in = measured(*words, folder=scratch).seconds, Counter[str]()
    while killed_in.total() < wanted:
        embedded = killed_in.total() % 3 == 2
        os.environ["PREFECT_API_URL"] = "" if embedded else url
        with TemporaryDirectory() as name:
            folder = Path(name)
            for _ in range(KILLS_A_STORE):
                process = subprocess.Popen(
                    [sys.executable, *map(str, words)],
                    cwd=folder,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                try:
                    assert process.wait(random.uniform(0.15, 1.8 if embedded else 1) * longest) == 0
                    break
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
                killed_in[last_stage(folder / "jaccal.duckdb", process.pid)] += 1
                assert all(
                    (folder / n).read_bytes() == expected[n]
                    for n in OUTPUTS
                    if (folder / n).exists()
                )
            measured(*words, folder=folder)
            assert all((folder / name).read_bytes() == expected[name] for name in OUTPUTS)
            assert not Store(folder / "jaccal.duckdb").query(
                "FROM runs WHERE state IN ('running', 'failed')"
            )
    show(["Killed in or after", "Runs"], killed_in.most_common())


def last_stage(path: Path, pid: int) -> str:
    sql = "SELECT stage FROM runs JOIN stages USING (run) WHERE pid = ? ORDER BY stages.started"
    stages = Store.open(path).query(sql, pid) if path.exists() else []
    return str(stages[-1]["stage"]) if stages else "start-up"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, nargs="?", default=DEMO)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    announce()
    os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    with TemporaryDirectory() as name, prefect_server(Path(name, "server")) as url:
        os.environ |= {"PREFECT_API_URL": url, "PREFECT_HOME": str(Path(name, "client"))}
        overhead(arguments.table, Path(name))
        if arguments.kills:
            kills(arguments.table, Path(name), url, arguments.kills, arguments.seed)


if __name__ == "__main__":
    main()

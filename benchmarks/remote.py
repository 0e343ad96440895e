"""Databases and S3: kills of the run and of the server, and the cost of a million rows.

It starts its own servers on loopback, as the tests do, and needs `initdb` and SeaweedFS's `weed`.
The folder holds census_income_kdd.parquet.
"""

import hashlib
import importlib
import io
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
import polars as pl
from faults import prefect_server
from harness import categorical, hide, measured, read, run_parts, show
from scale import CENSUS, resampled

sys.path.append(str(Path(__file__).parent.parent / "tests"))
servers = importlib.import_module("servers")

KILLS, ROWS, MANY_ROWS = 10, 4000, 1_000_000
# A pass that says when it starts to read and to publish, and when it has.
ANNOUNCING = """
from jaccal.cli.main import main
from jaccal.publishing.destinations import Destination
from jaccal.jobs.job import Job

def announce(owner, name):
    real = getattr(owner, name)
    def call(*words, **more):
        print(name, flush=True)
        try:
            return real(*words, **more)
        finally:
            print("done", flush=True)
    setattr(owner, name, call)

announce(Job, "snapshot_of"), announce(Destination, "write")
main()
"""
Seen = tuple[bytes | None, bytes | None]  # The output and the flags.


@dataclass
class Site:
    """A server that holds a job's input and its output."""

    server: Any
    keys: str  # Of the job file.
    look: Callable[[], Seen | None]  # None if the server is away, or a pass got in between.


def in_postgres(mode: str, server: Any, table: pl.DataFrame, _folder: Path) -> Site:
    server.load("postgres", "raw", table)
    server.load("postgres", "clean", _another_night(table))

    def look() -> Seen | None:
        sql = "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE clean ORDER BY id; SELECT '---'; "
        done = server.psql("postgres", input=sql + "TABLE clean_flags ORDER BY id, question;")
        output, _, flags = done.stdout.encode().partition(b"---")
        return None if done.returncode else (output, flags)

    url = server.url()
    return Site(
        server,
        f'input = "{url}"\nfile.table = "raw"\noutput = "{url}"\noutput_table = "clean"\n'
        f'write = "{mode}"',
        look,
    )


def in_duckdb(mode: str, _server: None, table: pl.DataFrame, folder: Path) -> Site:
    table.write_csv(folder / "raw.csv")
    _another_night(table).write_csv(folder / "other.csv")
    with duckdb.connect(path := folder / "clean.duckdb") as database:
        other = str(folder / "other.csv")
        database.execute("CREATE TABLE clean AS FROM read_csv(?, all_varchar = true)", [other])

    def look() -> Seen | None:
        with suppress(duckdb.IOException), duckdb.connect(path, read_only=True) as database:
            output, flags = (
                database.sql(f"FROM {t} ORDER BY ALL") for t in ("clean", "clean_flags")
            )
            return str(output.fetchall()).encode(), str(flags.fetchall()).encode()
        return None

    keys = f'input = "raw.csv"\noutput = "clean.duckdb"\nwrite = "{mode}"\nsettle_seconds = 0'
    return Site(None, keys, look)


def _another_night(table: pl.DataFrame) -> pl.DataFrame:
    return table[:100].with_columns(id=pl.format("other {}", "id"))


def in_s3(server: Any, table: pl.DataFrame, _folder: Path) -> Site:
    os.environ.update(server.environment)
    client = server.client()
    client.put_object(Bucket="ready", Key="raw.csv", Body=table.write_csv())

    def get(key: str) -> bytes | None:
        with suppress(client.exceptions.NoSuchKey):
            return bytes(client.get_object(Bucket="ready", Key=key)["Body"].read())
        return None

    def look() -> Seen | None:
        names = "clean.csv", "clean.flags.csv", "clean.manifest.json", "clean.csv"
        try:
            output, flags, manifest, again = map(get, names)
        except Exception:  # noqa: BLE001 - the server has been killed
            return None
        if output != again:
            return None
        if manifest and output:
            assert json.loads(manifest)["output"]["sha256"] == hashlib.sha256(output).hexdigest()
        return output, flags

    return Site(server, 'input = "s3://ready/raw.csv"\noutput = "s3://ready/clean.csv"', look)


def one_pass(
    folder: Path, seed: int, at: tuple[str, float] | None = None, kill: Any = None
) -> tuple[int, dict[str, float]]:
    """Make a pass, and kill something so long into a phase. Return its status and phases' times."""
    options = "--job", "job.toml", "--force", "--seed", str(seed)
    words = [sys.executable, "-c", ANNOUNCING, "impute", *options]
    spans = {}
    with subprocess.Popen(
        words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as run:
        assert isinstance(run.stdout, io.TextIOBase)
        for line in map(str.strip, run.stdout):
            if line in ("snapshot_of", "write"):
                phase, start = line, time.perf_counter()
            elif line == "done":
                spans[phase] = time.perf_counter() - start
            if at and line == at[0]:
                time.sleep(at[1])
                (kill or run.kill)()
                at = None
    return run.returncode, spans


def kills_at(site: Site, folder: Path, victim: str, count: int) -> Counter[str]:
    """Alternate passes between two seeds, while a reader checks all that it can see."""
    (folder / "book.toml").write_text('id = "id"')
    usual = 'codebook = "book.toml"\nfill = "draw"\nmethod = "mode"\nskips = "leave"'
    (folder / "job.toml").write_text(f"{site.keys}\n{usual}")
    whole, outcomes, wrong, random = [], Counter[str](), [], np.random.default_rng(0)
    for seed in (0, 1):
        status, spans = one_pass(folder, seed)
        assert status == 0
        whole.append(site.look())
    assert whole[0] != whole[1]
    if "append" in site.keys or "merge" in site.keys:
        assert whole[0] and whole[0][0] and whole[0][0].count(b"other ") == 100
    allowed, finished = {*whole, *((own[0], None) for own in whole if own), None}, threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            try:
                seen = site.look()
            except AssertionError:
                seen = b"a manifest of another output", None
            wrong.extend([seen] * (seen not in allowed))
            outcomes["looks"] += seen is not None

    def restart() -> None:
        site.server.kill()
        site.server.start()

    (reader := threading.Thread(target=watch, daemon=True)).start()
    for turn in range(count):
        phase = str(random.choice(list(spans)))
        at = phase, random.uniform(0, spans[phase])
        status, _ = one_pass(folder, turn % 2, at, restart if victim == "server" else None)
        assert status in ((0, 75) if victim == "server" else (0, -9)), status
        outcomes["rerun" if status else "went on"] += 1
        assert not status or one_pass(folder, turn % 2)[0] == 0
        assert site.look() == whole[turn % 2] and not wrong, (victim, turn)
    finished.set()
    reader.join()
    return outcomes


def kills(folder: Path) -> None:
    """Each kill is checked: no part of a table, no flags of another run, no differing result."""
    table = hide(categorical(read(folder / CENSUS))[:ROWS, :10], 0.2).with_row_index("id")
    modes = "merge", "append"
    sites: list[tuple[str, Any, Callable[..., Site]]] = [
        ("PostgreSQL", servers.Postgres, partial(in_postgres, "replace")),
        *((f"PostgreSQL, `{own}`", servers.Postgres, partial(in_postgres, own)) for own in modes),
        *((f"DuckDB, `{own}`", None, partial(in_duckdb, own)) for own in modes),
        ("S3", servers.S3, in_s3),
    ]

    def results(name: str, kind: Any, set_up: Callable[..., Site]) -> Iterator[list[Any]]:
        with kind.running() if kind else nullcontext() as server, TemporaryDirectory() as scratch:
            site = set_up(server, table, Path(scratch))
            for victim in ("run", "server") if kind else ("run",):
                found = kills_at(site, Path(scratch), victim, KILLS)
                yield [name, f"the {victim}", found["went on"], found["rerun"], found["looks"]]

    with (
        TemporaryDirectory() as home,
        prefect_server(Path(home, "server")) as url,
        patch.dict(os.environ, PREFECT_API_URL=url, PREFECT_HOME=home),
    ):
        titles = ["Output", "Killed", "Passes that went on", "Run again", "The reader's looks"]
        show(titles, (row for site in sites for row in results(*site)))


def million(folder: Path) -> None:
    with servers.Postgres.running() as server, TemporaryDirectory() as name:
        scratch, url = Path(name), server.url()
        resampled(folder, MANY_ROWS, scratch / "drawn.parquet")
        # A table in a database keeps no order, so its rows need ids.
        table = read(scratch / "drawn.parquet").with_row_index("id").cast(pl.String)
        table.write_parquet(scratch / "in.parquet")
        server.load("postgres", "raw", table)
        ways = {
            "parquet": ("in.parquet", "-o", "out.parquet"),
            "postgres": (url, "--table", "raw", "-o", url, "--output-table", "clean"),
        }
        seconds = [
            measured(
                "-m",
                "jaccal",
                "impute",
                *words,
                "--store",
                f"{way}.duckdb",
                folder=scratch,
            ).seconds
            for way, words in ways.items()
        ]
        show(
            ["Rows from and to PostgreSQL", "Time, of Parquet's"],
            [[MANY_ROWS, seconds[1] / seconds[0]]],
        )
        copied = server.sql("postgres", "COPY clean TO STDOUT CSV HEADER").encode()
        written = pl.read_csv(copied, infer_schema=False).sort("id")
        assert written.equals(read(scratch / "out.parquet").sort("id"))


if __name__ == "__main__":
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    run_parts(__doc__, million, kills)

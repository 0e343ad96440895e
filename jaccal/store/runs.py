"""The record of runs, and of the stages that each computed or reused."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

from jaccal.errors import InputError
from jaccal.names import VERSION
from jaccal.store import presence
from jaccal.store.connection import Connection
from jaccal.store.store import Store, records

FILLING_COMMANDS = ("impute", "classify")


def now() -> datetime:
    """Return the time in UTC, without a zone, as the store keeps it."""
    return datetime.now(UTC).replace(tzinfo=None)


@contextmanager
def under_way(store: Store, **described: str | None) -> Iterator[tuple[int, list[str]]]:
    """Record a new run. Yield its number, and the flow runs of those just found to have died."""
    row = described | {
        "state": "running",
        "started": now(),
        "version": VERSION,
        "host": socket.gethostname(),
        "pid": os.getpid(),
    }
    with ExitStack() as alive:
        with store.writing() as connection:
            dead = mark_dead(store, connection)
            connection.execute("UPDATE last_run SET number = number + 1")
            ((number,),) = connection.execute("FROM last_run").fetchall()
            alive.enter_context(presence.held(store, number))
            connection.execute(
                f"INSERT INTO runs (run, {', '.join(row)}) VALUES (?{', ?' * len(row)})",
                [number, *row.values()],
            )
        yield number, dead


def update(store: Store, run: int, **changes: Any) -> None:
    """Set some of a run's columns."""
    with store.writing() as connection:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        connection.execute(f"UPDATE runs SET {assignments} WHERE run = ?", [*changes.values(), run])


def enter_stage(store: Store, run: int, stage: str, key: str) -> bool:
    """Claim a key for a run, which keeps a prune off it. Return whether it is stored already."""
    with store.writing() as connection:
        stored = bool(connection.execute("SELECT 1 FROM artefacts WHERE key = ?", [key]).fetchall())
        connection.execute("DELETE FROM stages WHERE run = ? AND stage = ?", [run, stage])
        row = [run, stage, key, now(), 0 if stored else None, stored]
        connection.execute("INSERT INTO stages VALUES (?, ?, ?, ?, ?, ?)", row)
    return stored


def leave_stage(store: Store, run: int, stage: str) -> None:
    """Record how long a stage took."""
    with store.writing() as connection:
        connection.execute(
            "UPDATE stages SET seconds = epoch(? - started) WHERE run = ? AND stage = ?",
            [now(), run, stage],
        )


def stages(store: Store, run: int) -> dict[str, dict[str, Any]]:
    """Return a run's stages in order, each with its key, its seconds and whether it was reused."""
    rows = store.query(
        "SELECT stage, key, seconds, reused FROM stages WHERE run = ? ORDER BY started", run
    )
    return {row.pop("stage"): row for row in rows}


def use_parts(store: Store, run: int, keys: Mapping[str, str]) -> None:
    """Record parts of a run's model, which keeps a prune off them."""
    with store.writing() as connection:
        connection.execute("DELETE FROM model_parts WHERE run = ? AND part IN ?", [run, [*keys]])
        connection.execute(
            "INSERT INTO model_parts SELECT ?, unnest(?), unnest(?)",
            [run, [*keys], [*keys.values()]],
        )


def model_parts(store: Store, run: int) -> dict[str, str]:
    """Return the key of each part of a run's model."""
    return {row["part"]: row["key"] for row in store.query("FROM model_parts WHERE run = ?", run)}


def mark_dead(store: Store, connection: Connection) -> list[str]:
    """Record the runs whose process is gone as interrupted, and return their flow runs."""
    running = records(connection, "FROM runs WHERE state = 'running'")
    dead = [run for run in running if not presence.is_alive(store, run["run"])]
    for run in dead:
        presence.clear(store, run["run"])
        connection.execute("UPDATE runs SET state = 'interrupted' WHERE run = ?", [run["run"]])
    return [run["flow_run"] for run in dead if run["flow_run"]]


def listed(store: Store) -> list[dict[str, Any]]:
    """Return every run, oldest first, with its stages and without its summary."""
    with store.reading() as connection:
        runs = records(connection, "SELECT * EXCLUDE (summary) FROM runs ORDER BY run")
        by_number: dict[int, dict[str, Any]] = {
            run["run"]: _readable(store, run) | {"stages": {}} for run in runs
        }
        timings = records(connection, "FROM stages ORDER BY started")
    for stage in timings:
        timing = {"seconds": stage["seconds"], "reused": stage["reused"]}
        by_number[stage["run"]]["stages"][stage["stage"]] = timing
    return list(by_number.values())


def find_filled(
    store: Store,
    wanted: str | None,
    *,
    published: bool = True,
    job: str | None = None,
    codebook: str = "",
) -> dict[str, Any]:
    """Return a run that filled gaps, by number or the latest, with its stages' and model's `keys`.

    Unless it must be `published`, one that a gate stopped will do, if it is asked for by number.
    For a `job`, the latest is never another job's run, and its own runs with the `codebook` of this
    digest come before those that were made by hand.
    """
    latest = wanted in (None, "latest")
    with store.reading() as connection:
        found = records(
            connection,
            "FROM runs WHERE CASE WHEN $1 THEN state = 'completed' AND command IN $2 "
            "AND (summary->'expired') IS NULL "
            "AND coalesce(job = $4, true) ELSE run::VARCHAR = $3 END "
            "ORDER BY coalesce(job = $4 AND coalesce((summary->>'$.digests.codebook') = $5, true), "
            "false) DESC, run DESC LIMIT 1",
            *(latest, list(FILLING_COMMANDS), wanted, job, codebook),
        )
        if not found:
            what = "no completed run that filled gaps" if latest else f"no run {wanted!r}"
            if latest and job:
                what += f" by hand or in the job {job!r}"
            raise InputError(f"{store.path} has {what}. `jaccal runs` lists what it has.")
        run = _readable(store, found[0])
        keys = connection.execute("SELECT stage, key FROM stages WHERE run = ?", [run["run"]])
        run["keys"] = dict(keys.fetchall()) | model_parts(store, run["run"])
    if (run["summary"] or {}).get("expired"):
        raise InputError(f"Run {run['run']} was pruned, as its job's `keep_days` ran out.")
    usable = run["state"] == "completed" or (not published and run["summary"])
    if not usable or run["command"] not in FILLING_COMMANDS:
        raise InputError(
            f"Run {run['run']} ({run['command']}, {run['state']}) published no filled table. "
            "`jaccal runs` lists the others."
        )
    return run


def last_with(store: Store, id_: str) -> str | None:
    """Return the number of the last run that published a respondent's row."""
    (found,) = store.query(
        "SELECT max(run) AS run FROM runs JOIN run_keys USING (run) JOIN survey_rows "
        "ON key = survey WHERE id = ? AND state = 'completed' AND command IN ?",
        *(id_, list(FILLING_COMMANDS)),
    )
    return str(found["run"]) if found["run"] else None


def _readable(store: Store, run: dict[str, Any]) -> dict[str, Any]:
    parsed = {key: json.loads(run[key]) for key in ("settings", "summary") if run.get(key)}
    died = run["state"] == "running" and not presence.is_alive(store, run["run"])
    return run | parsed | ({"state": "interrupted"} if died else {})

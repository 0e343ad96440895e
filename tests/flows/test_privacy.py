"""Marked ids and answers go through every class of warning and error, and never reach Prefect."""

import sqlite3
from pathlib import Path

import duckdb
import polars as pl
import pytest
from prefect import flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from jaccal import CheckError, InputError, JaccalError, Settings, tasks
from jaccal.flows import classify_flow, evaluate_flow, impute_flow, job_flow, similarity_flow
from jaccal.hotdeck import filling
from jaccal.imputation import fit
from support import hide, survey, wait_for, write

MARK = "zq9mark"
PEOPLE = hide(survey(120, 4), 0.1).with_columns((MARK + pl.all()).name.keep())
ROUTED = PEOPLE.with_columns(q1=pl.when(pl.col("q0") == f"{MARK}a0").then("q1"))
JOB = 'input = "drop/*"\noutput = "clean/{stem}.csv"\ncodebook = "book.toml"\nfill = "best"\n'
BOOK = f"""
id = "id"
forbidden = [{{ q2 = ["{MARK}a2"], q3 = ["{MARK}a3", "{MARK}none"] }}]
questions.q0.levels = ["{MARK}a0"]
questions.q1.asked_if = []
questions.q2.kind = "numeric"
"""


def test_no_mark_reaches_prefects_database(server, prefect_home, monkeypatch):
    def fails(kind, call, *arguments):
        with pytest.raises(kind, match=MARK):
            call(*arguments)

    def impute(content, name="in.csv", **settings):
        return impute_flow(write(name, content), "out.csv", settings)

    def bug(*_):
        raise KeyError(PEOPLE["id"][0])

    twice = pl.concat([PEOPLE, PEOPLE[:1]])
    assert MARK in impute(ROUTED).decisions[0].evidence
    for warned in (impute(ROUTED, skips="fill"), impute(PEOPLE, codebook=write("book.toml", BOOK))):
        assert MARK in " ".join(warned.warnings)
    drifted = PEOPLE.with_columns(pl.col("id") + "w", pl.col("q1").str.replace("a1", "new"))
    assert MARK in impute(drifted, donors="1", accept_changes=True).drift[0].message
    with duckdb.connect("raw.duckdb") as database:
        database.execute("CREATE TABLE raw AS FROM 'in.csv'")
    impute_flow("raw.duckdb", "out.csv", {"file": {"query": f"FROM raw WHERE id != '{MARK}'"}})
    classify_flow(write("in.csv", PEOPLE), "out.csv", "q0")
    fails(CheckError, lambda: impute(drifted, donors="1", gates={"max_drift": 0}))
    fails(CheckError, lambda: impute(ROUTED, gates={"stop_on_routing": True}))
    fails(InputError, lambda: impute(twice, id="id"))
    fails(InputError, similarity_flow, "in.csv", "out.csv", 1, {"id": "id"})
    fails(InputError, evaluate_flow, "in.csv", None, {"id": "id"})
    for text in (f'min_donors = "{MARK}"', f'questions.q0.levels = ["{MARK}", "{MARK}"]'):
        fails(InputError, lambda text=text: impute(PEOPLE, codebook=write("bad.toml", text)))
    for owner, name in ((fit, "tune"), (filling, "fill_gaps")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, bug)
            fails(KeyError, lambda: impute(PEOPLE, seed=7))

    write("drop/warned.csv", PEOPLE)
    write("drop/twice.csv", twice)
    fails(InputError, job_flow, write("job.toml", JOB + "settle_seconds = 0"))

    @flow
    def mine(by_tasks):
        if not by_tasks:
            impute(twice, id="id")
        with tasks.recorded("impute", Path("in.csv"), None, Settings(id="id")) as run:
            tasks.encode(run, tasks.ingest(run))

    for by_tasks in (False, True):
        with pytest.raises(JaccalError, match="see `jaccal runs`") as raised:
            mine(by_tasks)
        assert MARK in str(raised.value.withheld)

    last = mine.with_options(name="last of all")(True, return_state=True).state_details.flow_run_id
    APILogWorker.drain_all()
    EventsWorker.drain_all()

    def everything():
        with sqlite3.connect(f"file:{prefect_home}/prefect.db?mode=ro", uri=True) as database:
            failed = "SELECT 1 FROM task_run WHERE flow_run_id = ? AND state_type = 'FAILED'"
            return database.execute(failed, [str(last)]).fetchall() and "".join(database.iterdump())

    kept = wait_for(everything)
    assert "encode ended in InputError" in kept and "warning(s)" in kept and MARK not in kept
    # Only a traceback names an error's module, and only a bug gets one.
    assert "Traceback" in kept and "jaccal.errors.InputError: encode ended" not in kept

import gzip
import json
from pathlib import Path

import duckdb
import polars as pl
import pytest

from support import ROOT, hide, measurements, read, stored_text, survey, write

pytestmark = pytest.mark.usefixtures("stored")
MARKS = {
    "id": "MARKED-ID",
    "q0": "Marked-Choice",
    "own": "299.23456",
    "ticks": "red;marked-tick",
    "note": "marked words of their own",
}
TRACES = ("marked-id", "marked-choice", "299.23456", "marked-tick", "marked words")


def table(rows=120, seed=0):
    answers = hide(survey(rows, 4, seed=seed)).with_columns(
        own=hide(measurements(rows, seed))["own"].cast(pl.String),
        ticks=pl.Series(
            ["red", "red;blue", "blue", "green;red", "blue;green", "green"] * (rows // 6)
        ),
        note=pl.format("remark number {}", pl.int_range(rows)),
    )
    first = pl.int_range(rows) == 0
    return answers.with_columns(
        pl.when(first).then(pl.lit(mark)).otherwise(name).alias(name)
        for name, mark in MARKS.items()
    )


def query(sql):
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        return store.sql(sql).fetchall()


@pytest.mark.usefixtures("server")
def test_no_trace_stays_and_the_runs_still_explain_report_and_serve(cli):
    cli(
        "impute",
        write("in.csv", table()),
        "-o",
        "out.csv",
        "--save-model",
        "m.jaccal",
        "--fill",
        "best",
    )
    others = table(60, 1)[1:].with_columns(id="w" + pl.col("id"))
    cli("impute", write("wave.csv", others), "-o", "w.csv", "--donors", 1)
    cli("impute", "wave.csv", "-o", "w2.csv", "--model", "m.jaccal")
    cli(
        "impute",
        write("twice.csv", table().vstack(table()[:1])),
        "-o",
        "t.csv",
        "--id",
        "id",
        status=2,
    )
    cli("similarity", "in.csv", "-o", "near.csv", "--top", 2)
    before = stored_text("jaccal.duckdb").lower()
    assert all(trace in before for trace in TRACES)
    fills = (
        "SELECT run, id, question, value, status FROM fills WHERE id != 'MARKED-ID' ORDER BY ALL"
    )
    published = query(fills)
    assert not any(trace in str(published).lower() for trace in TRACES)

    said = json.loads(cli("forget", "MARKED-ID", "--json").out)
    assert said["runs"] == [1, 2, 3, 5] and said["still_held_by"]["models"] == ["m.jaccal"]
    assert {Path(p).name for p in said["still_held_by"]["outputs"]} == {
        "out.csv",
        "out.flags.csv",
        "near.csv",
    }
    after = stored_text("jaccal.duckdb").lower()
    assert [trace for trace in TRACES if trace in after] == []
    assert query(fills) == published
    assert query("SELECT count(DISTINCT id) FROM answers WHERE run = 1") == [(119,)]
    assert not list(Path().glob(".*")) and not Path("jaccal.duckdb.wal").exists()
    for run, id_, question, value, _ in published[:: len(published) // 6]:
        assert (
            json.loads(cli("explain", id_, question, "--run", run, "--json").out)["value"] == value
        )
    cli("explain", "MARKED-ID", "q0", "--run", 1, status=2)
    for run, source, output in (
        (1, "again.csv", "out.csv"),
        (2, "wave.csv", "w.csv"),
        (3, "wave.csv", "w2.csv"),
    ):
        cli("report", run, "-o", "page.html")
        write("again.csv", table()[1:])
        assert "rebuilt" in cli("impute", source, "-o", "next.csv", "--donors", run).out
        assert read("next.csv").equals(read(output).filter(pl.col("id") != "MARKED-ID"))
    assert not any(trace in stored_text("jaccal.duckdb").lower() for trace in TRACES)
    assert "holds no respondent 'MARKED-ID'" in cli("forget", "MARKED-ID", status=2).err

    cli("impute", "in.csv", "-o", "rerun.csv", "--fill", "best")
    cli("impute", "wave.csv", "-o", "w3.csv", "--model", "m.jaccal")
    assert read("rerun.csv")["id"].equals(table()["id"][1:]) and read("w3.csv").equals(
        read("w2.csv")
    )
    assert not any(trace in stored_text("jaccal.duckdb").lower() for trace in TRACES)
    cli("forget", "MARKED-ID", "--undo")
    cli("impute", "in.csv", "-o", "rerun.csv", "--fill", "best")
    assert read("rerun.csv").equals(read("out.csv"))


def test_an_id_is_found_in_a_column_that_was_not_taken_for_one_and_reports_are_listed(cli):
    words = "impute", write("in.csv", table().rename({"id": "who"})), "-o", "out.csv"
    assert "No id column" in cli(*words, "--method", "mode", "--report", "first.html").out
    cli("report", 1, "-o", "later.html")
    cli("prune")
    said = json.loads(cli("forget", "MARKED-ID", "--json").out)
    assert [Path(p).name for p in said["still_held_by"]["reports"]] == ["first.html", "later.html"]
    cli(*words, "--method", "mode")
    assert read("out.csv").height == 119
    assert not any(trace in stored_text("jaccal.duckdb").lower() for trace in TRACES)


def test_another_survey_may_use_a_forgotten_id(cli):
    cli("impute", write("in.csv", table()), "-o", "out.csv", "--method", "mode")
    cli("forget", "r7")
    other = survey(20, 3).rename(lambda name: name.replace("q", "other"))
    cli("impute", write("in.csv", other), "-o", "out.csv", "--method", "mode")
    assert read("out.csv").equals(other)


def test_what_they_gave_stays_and_says_that_its_donor_was_removed(cli):
    cli("impute", write("in.csv", table()), "-o", "out.csv", "--fill", "draw")
    ((donor, id_, question, value),) = query(
        "SELECT donor, id, question, value FROM fills "
        "WHERE donor NOTNULL AND question = 'own' ORDER BY ALL LIMIT 1"
    )
    cli("forget", donor)
    words = cli("explain", id_, question).out
    assert f"It now holds {value!r}" in words and "has since been removed" in words
    assert query(f"FROM neighbours WHERE '{donor}' IN (id, donor)") == []
    cli(
        "impute",
        write("in.csv", table().filter(pl.col("id") != donor)),
        "-o",
        "next.csv",
        "--donors",
        1,
    )
    assert read("next.csv").equals(read("out.csv").filter(pl.col("id") != donor))


def test_a_rows_number_is_nobodys_id_and_a_panels_person_is_all_their_rows(cli):
    cli("impute", write("in.csv", table().drop("id")), "-o", "out.csv", "--method", "mode")
    cli("forget", 7, status=2)
    long = (
        table()
        .drop("id")
        .with_columns(
            pid=pl.format("person{}x", pl.int_range(120) % 40), year=pl.int_range(120) // 40
        )
    )
    write("book.toml", 'panel = { person = "pid", wave = "year" }')
    cli(
        "impute",
        write("in.csv", long),
        "-o",
        "out.csv",
        "--method",
        "mode",
        "--codebook",
        "book.toml",
    )
    cli("forget", "person7x")
    assert "person7x" not in stored_text("jaccal.duckdb")
    assert query("SELECT count(DISTINCT id) FROM answers WHERE run = 2") == [(117,)]


def test_a_store_of_the_first_release_forgets_too(cli):
    frozen = ROOT / "tests/releases/format-1/jaccal.duckdb.gz"
    write("jaccal.duckdb", gzip.decompress(frozen.read_bytes()))
    cli("runs")
    ((donor,),) = query("SELECT max(donor) FROM fills")
    fills = (
        f"SELECT run, imputation, id, question, value FROM fills WHERE id != '{donor}' ORDER BY ALL"
    )
    published = query(fills)
    cli("forget", donor)
    assert query(fills) == published and donor not in stored_text("jaccal.duckdb")


def test_a_query_that_names_them_goes_and_no_wave_takes_a_query_over(cli):
    write("in.csv", table()[1:])
    with duckdb.connect("raw.duckdb") as database:
        database.execute("CREATE TABLE raw AS FROM read_csv('in.csv', all_varchar = true)")
    quick = "-o", "out.csv", "--method", "mode"
    cli("impute", "raw.duckdb", "--query", "FROM raw WHERE id <> 'MARKED-ID'", *quick)
    cli("impute", "raw.duckdb", "--query", "FROM raw WHERE id <> 'MARKED-IDLE'", *quick)
    cli("impute", "raw.duckdb", "--table", "raw", *quick)
    for donors, source in (
        (1, ["in.csv"]),
        (1, ["raw.duckdb", "--table", "raw"]),
        (3, ["raw.duckdb", "--query", "FROM raw"]),
    ):
        cli("impute", *source, "-o", "wave.csv", "--donors", donors, "--direct")
        assert read("wave.csv").equals(read("out.csv"))

    assert "'MARKED-ID'" in stored_text("jaccal.duckdb")
    assert "dropped all the same" in cli("forget", "MARKED-ID", status=2).err
    after = stored_text("jaccal.duckdb")
    assert "'MARKED-ID'" not in after and "'MARKED-IDLE'" in after
    cli("impute", "in.csv", "-o", "wave.csv", "--donors", 1, "--direct")


def test_a_recode_that_was_found_keeps_no_answer_of_theirs(cli):
    people = table(300).with_columns(
        zone=pl.col("q0").is_in(["a0", "b0"]).replace_strict({True: "in", False: "out"})
    )
    people = people.with_columns(pl.when(pl.int_range(300) % 9 != 1).then("zone"))
    assert (
        "'zone' from 'q0'"
        in cli("impute", write("in.csv", people), "-o", "out.csv", "--fill", "best").out
    )
    cli("forget", "MARKED-ID")
    assert "marked-choice" not in stored_text("jaccal.duckdb").lower()
    cli("impute", write("again.csv", people[1:]), "-o", "next.csv", "--donors", 1)
    assert read("next.csv").equals(read("out.csv")[1:])

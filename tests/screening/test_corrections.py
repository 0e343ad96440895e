"""A reviewer decides, and jaccal applies."""

import json
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import polars as pl
import pytest
from imputation.test_pieces import shrink

from jaccal import InputError
from jaccal.formats import files
from jaccal.imputation import budget
from support import clean, hide, measurements, read, stored_text, survey, write

TRUTH = survey(300, 4).hstack(measurements(300).drop("id"))
TABLE = hide(TRUTH, 0.05).with_columns(
    own=pl.Series(np.r_[1712.5, 17.25, TRUTH["own"][2:]]), q0=TRUTH["q0"]
)
HEADER = "id,question,value,action,new_value\n"
DECIDED = "r0,own,1712.5,replace,171.25\nr1,own,17.25,blank,\nr2,,,drop,\nr3,,,keep,\nr4,,,,\n"


def corrected(entries, table=TABLE, codebook=None, **options):
    return clean(table, codebook, corrections=write("log.csv", HEADER + entries), **options)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("how", ["whole", "pieces", "imputations"])
@pytest.mark.parametrize("has_id", [True, False])
def test_each_action_is_applied_counted_and_flagged_with_the_old_value(how, has_id, monkeypatch):
    if how == "pieces":
        shrink(monkeypatch)
        monkeypatch.setattr(budget, "PER_ANY_CELL", 10**7)
    entries = DECIDED.replace("r4,,,,", f"r200,q0,{TABLE['q0'][200]},blank,")
    for n in () if has_id else (200, 3, 2, 1, 0):
        entries = entries.replace(f"r{n},", f"{n + 1},")
    options = {"imputations": 2} if how == "imputations" else {}
    done = corrected(entries, TABLE if has_id else TABLE.drop("id"), **options)
    assert (done.summary.pieces > 1) == (how == "pieces") and done.summary.rows == 299
    assert done.summary.amended == {"replaced": 1, "blanked": 2, "dropped": 1}
    own = done.table["own"].cast(float)
    assert own[0] == 171.25 and 140 < own[1] < 200 and own[2] == TABLE["own"][3]
    flags = done.flags.filter(status="corrected").sort("old_value")
    assert flags.height == 3 * options.get("imputations", 1)
    olds = ["17.25", "1712.5", TABLE["q0"][200]]
    assert flags["old_value"].unique(maintain_order=True).to_list() == olds
    assert flags["id"][-1] == ("r200" if has_id else "200")
    assert flags.filter(old_value="1712.5")["value"][0] == "171.25"
    assert read("in.csv").height == 300


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ("r0,own,170,blank,", "row 2: its `value` is '170', but the input now has '1712.5'"),
        ("r1,,,keep,\nnobody,,,drop,", "row 3: the input has no respondent 'nobody'"),
        ("r0,own,1712.5,blank,\nr0,own,1712.5,replace,171", "row 3: it disagrees with row 2"),
        ("r0,own,1712.5,replace,1\nr0,own,1712.5,replace,2", "row 3: it disagrees with row 2"),
        ("r0,,,drop,\nr0,,,keep,", "row 3: it disagrees with row 2"),
        ("r0,own,1712.5,,171", "row 2: `new_value` goes with the action replace"),
        ("r0,own,1712.5,replace,", "row 2: `new_value` goes with the action replace"),
        ("r1,,,keep,\n,,,drop,", "row 3: it has an action, but no `id`"),
        ("r0,,,delete,", "row 2: 'delete' is no action"),
        ("r0,,,blank,", "row 2: to blank an answer, give its `question`"),
        ("r0,own,1712.5,replace,1 712", "row 2: 'own' holds numbers"),
        (
            f"r0,q0,{TABLE['q0'][0]},replace,aa0",
            "row 2: 'q0' has no answer 'aa0'. Did you mean 'a0'",
        ),
        ("r0,onw,1,blank,", "row 2: 'onw' is no question. Did you mean 'own'"),
        ("r0,onw,1,replace,2", "row 2: 'onw' is no column"),
    ],
)
def test_an_entry_that_cannot_stand_is_refused_with_its_row(entries, said):
    with pytest.raises(InputError) as refusal:
        corrected(entries)
    assert f"log.csv, {said}" in str(refusal.value) and not Path("out.csv").exists()


def test_a_log_that_a_spreadsheet_has_saved_means_the_same():
    table = TABLE.with_columns(id=pl.int_range(300).cast(str).str.zfill(4), note=pl.lit("=1+1"))
    table = table.with_columns(pl.col("own").cast(str).replace("1712.5", "1.7125e+03"))
    log = "ID;Question;Value;Action;New value\r\n0;own;1712,5;Blank;\r\n2;;; DROP ;\r\n;;;;\r\n"
    done = clean(table, 'id = "id"', corrections=write("log.csv", log.encode("utf-8-sig")))
    assert done.summary.amended == {"blanked": 1, "dropped": 1}
    assert done.status("0000", "own") == "corrected" and "0002" not in done.table["id"]


def test_a_blanked_answer_is_refilled_even_where_blanks_mean_zero_or_else_left_blank():
    book = 'questions.own.blank = "zero"'
    assert float(corrected(DECIDED, codebook=book).table["own"][1]) > 140
    left = corrected(DECIDED, codebook="questions.own.impute = false")
    assert left.table["own"][1] is None
    assert left.flags.filter(id="r1", question="own")["status", "old_value"].row(0) == (
        "not_imputed",
        "17.25",
    )


def test_a_new_value_takes_the_columns_own_spelling_and_decimal_mark(cli):
    entries = f"r0,own,1712.5,replace,171.25\nr1,q0,{TABLE['q0'][1].upper()},replace,B0"
    given = write("in.csv", TABLE.write_csv(separator=";", decimal_comma=True))
    cli(
        "impute",
        given,
        "-o",
        "out.csv",
        "--corrections",
        write("log.csv", HEADER + entries),
        "--direct",
    )
    lines = Path("out.csv").read_text().splitlines()
    assert ";171,25;" in lines[1] and lines[2].startswith("r1;b0;")


def test_a_labelled_column_takes_a_label_and_refuses_what_it_has_no_code_for(cli):
    cli("impute", write("in.csv", TRUTH), "-o", "in.sav", "--coded", "--direct")
    words = "impute", "in.sav", "-o", "out.sav", "--direct", "--corrections", "log.csv"
    write("log.csv", f"{HEADER}r0,q0,{TRUTH['q0'][0]},replace,D0")
    cli(*words)
    before, after = (files.read_table(Path(name)) for name in ("in.sav", "out.sav"))
    assert after.frame.schema == before.frame.schema
    assert after.column("q0").value_labels[after.text("q0")[0]] == "d0"
    write("log.csv", f"{HEADER}r0,q0,{TRUTH['q0'][0]},replace,7")
    assert "row 2: 'q0' has no code or label '7'" in cli(*words, status=2).err


@pytest.mark.parametrize(
    "book", ['questions.total.derived = "rent + food"', 'rules = ["rent + food = total"]', ""]
)
def test_a_total_of_a_wrong_answer_is_worked_out_again_but_a_right_one_gives_the_answer(book):
    rent, food = np.random.default_rng(0).integers(200, 900, (2, 200))
    rent[:2] = 7740
    table = pl.DataFrame({"rent": rent, "food": food, "total": rent + food}).with_row_index("id")
    table[2, "rent"] = 7740
    entries = "0,rent,7740,blank,\n1,rent,7740,replace,774\n2,rent,7740,blank,"
    done = corrected(entries, table, f"id = 'id'\n{book}")
    mended = done.table.cast(int)
    assert (mended["rent"] + mended["food"] == mended["total"]).all()
    assert mended["rent"][0] < 900 and mended["rent"][1:3].to_list() == [774, rent[2]]
    assert done.flags.filter(question="total")["id"].sort().to_list() == ["0", "1"]


def test_a_wave_under_the_same_log_leaves_its_donors_corrected():
    book = 'classes = ["q0"]'
    first = corrected(DECIDED, codebook=book, save_model=Path("a.jaccal"))
    again = corrected(DECIDED, codebook=book, model=Path("a.jaccal"))
    assert again.summary.corrected == 0 and again.table.equals(first.table)


def test_screening_again_keeps_the_decisions_and_remarks_in_a_workbook(cli):
    words = "screen", write("in.csv", TABLE), "-o", "log.xlsx", "--direct"
    cli(*words)
    book = openpyxl.load_workbook("log.xlsx")
    sheet = book.active
    assert [cell.value for cell in sheet[2]][:4] == ["r0", "own", "outlier", "1712.5"]
    sheet["H2"], sheet["I2"], sheet["J1"], sheet["J2"] = "replace", 171.25, "why?", "phoned"
    book.save("log.xlsx")
    assert "Kept a reviewer's 1 decision." in cli(*words).out
    rows = [
        [c.value for c in row] for row in openpyxl.load_workbook("log.xlsx").active.iter_rows(2)
    ]
    assert [row[-3:] for row in rows if row[0] == "r0"] == [["replace", "171.25", "phoned"]]
    assert any(row[0] == "r1" for row in rows)
    assert clean(TABLE, corrections=Path("log.xlsx")).table["own"][0] == "171.25"
    book.create_sheet("notes")
    book.save("log.xlsx")
    assert "has other sheets, which would be lost" in cli(*words, status=2).err


def test_a_log_with_no_findings_changes_nothing(cli):
    for name in ("log.csv", "log.xlsx"):
        for _ in range(2):
            assert "0 outlier" in cli("screen", write("in.csv", TRUTH), "-o", name, "--direct").out
        assert clean(TRUTH, corrections=Path(name)).summary.amended == {}


def test_corrections_can_join_a_table_that_was_merged_without_any(cli):
    words = "impute", write("in.csv", TABLE), "-o", "out.duckdb", "--write", "merge", "--direct"
    cli(*words)
    said = cli(*words, "--corrections", write("log.csv", HEADER + DECIDED)).out
    assert "A merge deletes no row" in said
    with duckdb.connect("out.duckdb") as database:
        olds = database.sql("SELECT old_value FROM out_flags WHERE status = 'corrected'").fetchall()
        assert sorted(olds) == [("17.25",), ("1712.5",)]
    cli(*words)


def test_a_screen_does_not_write_over_another_table(cli):
    before = write("other.csv", TRUTH).read_bytes()
    refusal = cli("screen", write("in.csv", TABLE), "-o", "other.csv", "--direct", status=2)
    assert "is no cleaning log" in refusal.err and Path("other.csv").read_bytes() == before


@pytest.mark.slow
@pytest.mark.usefixtures("server")
def test_the_flow_screens_explains_and_forgets(cli):
    table = TABLE.with_columns(id=pl.format("person-{}-x", "id"))
    words = "screen", write("in.csv", table), "--scores", "scores.csv", "--report", "page.html"
    cli(*words, "-o", "direct.csv", "--direct")
    cli(*words, "-o", "log.csv")
    assert Path("log.csv").read_bytes() == Path("direct.csv").read_bytes()
    assert "reusing ingest, encode, screen" in cli(*words, "-o", "log.csv").out
    assert "The rest of the row suggests" in Path("page.html").read_text()
    assert "screen" in cli("runs").out

    entries = "person-r0-x,own,1712.5,replace,171.25\nperson-r1-x,own,17.25,blank,\n"
    filling = (
        "impute",
        "in.csv",
        "-o",
        "out.csv",
        "--corrections",
        write("log.csv", HEADER + entries),
    )
    cli(*filling, "--report", "run.html")
    assert "1 answer was replaced on review; 1 answer was removed" in Path("run.html").read_text()
    said = cli("explain", "person-r0-x", "own").out
    assert "The cell held '1712.5'. It now holds '171.25'. A reviewer corrected it" in said
    why = json.loads(cli("explain", "person-r1-x", "own", "--json").out)
    assert (why["held"], why["amended"], why["status"]) == ("17.25", "corrected", "imputed")

    assert "log.csv" in cli("forget", "person-r0-x").out
    stored = stored_text("jaccal.duckdb")
    assert "person-r0-x" not in stored and "1712.5" not in stored and "person-r1-x" in stored
    cli(*filling)
    assert read("out.csv").height == 299


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_a_job_stops_for_suspects_and_cleans_again_when_its_corrections_change(cli):
    people = survey(300, 60, noise=0.6)
    people = people[[*range(297), 0, 1, 2]].with_columns(people["id"])
    write("drop/monday.csv", hide(people, 0.02))
    write("book.toml", 'id = "id"\nskips = "leave"')
    write(
        "job.toml",
        'input = "drop/*.csv"\noutput = "clean/{stem}.csv"\ncodebook = "book.toml"\nfill = "draw"\n'
        'method = "mode"\nsettle_seconds = 0\nquarantine = "held"\nscreen = "logs/{stem}.csv"\n'
        'corrections = "logs/{stem}.csv"\n[gates]\nmax_suspect_share = 0.005\n',
    )

    def decide(*actions):
        log = read("logs/monday.csv").sort("id")
        log.with_columns(action=pl.Series(actions, dtype=pl.String)).write_csv("logs/monday.csv")
        return cli("impute", "--job", "job.toml")

    assert "1.0% of the interviews are suspect" in cli("impute", "--job", "job.toml", status=3).err
    assert not Path("clean/monday.csv").exists()
    decide("drop", "keep", None)
    first = read("clean/monday.csv")
    assert first.height == 299 and read("logs/monday.csv")["action"].count() == 2
    assert "cleaned before" in cli("impute", "--job", "job.toml", "--dry-run").out
    decide("drop", "keep", "drop")
    assert read("clean/monday.csv").equals(first[:-1])


def test_without_ids_a_log_names_the_inputs_rows_and_drops_nobody_who_took_their_place():
    people = survey(300, 30, noise=0.8).drop("id")
    people = people[[*range(250), 5, *range(251, 300)]]
    log, quick = {"corrections": Path("log.csv"), "screen": Path("log.csv")}, {"method": "mode"}
    write("log.csv", "id,action\n2,drop\n")
    clean(people, **log, **quick)
    found = read("log.csv")
    assert found.filter(kind="copy")["id", "other_id"].rows() == [("251", "6")]

    write(
        "log.csv",
        found.filter((pl.col("kind") == "copy") | (pl.col("id") == "2")).with_columns(
            action=pl.lit("drop")
        ),
    )
    assert clean(people, **log, **quick).table.equals(people[[0, *range(2, 250), *range(251, 300)]])
    with pytest.raises(InputError, match="no longer the one that was screened"):
        clean(people[1:], **log, **quick)

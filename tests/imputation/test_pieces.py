"""Tables that are too large for the memory, in miniature: every cell is made to weigh a lot."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

from jaccal import InputError, Settings
from jaccal.formats import delimited, parquet, snapshot
from jaccal.imputation import budget
from jaccal.pipeline import direct
from jaccal.places import text
from support import accuracy, clean, hide, read, repeated, survey, write

TRUTH = survey(900, 6)
MASKED = hide(TRUTH)


def shrink(monkeypatch):
    monkeypatch.setattr(budget, "PER_ANY_CELL", 10**6)
    monkeypatch.setattr(budget, "LEAST_PIECE_ROWS", 100)
    monkeypatch.setattr(delimited, "ROWS_TO_JUDGE", 70)
    for module, name, size in [
        (delimited, "CELLS_AT_ONCE", 700),
        (parquet, "CELLS_AT_ONCE", 900),
        (snapshot, "BLOCK", 1000),
        (text, "BLOCK", 999),
    ]:
        monkeypatch.setattr(module, name, size)


@pytest.fixture
def in_pieces(monkeypatch):
    shrink(monkeypatch)


def test_pieces_give_the_whole_table_its_flags_and_its_counts(monkeypatch):
    whole = clean(MASKED)
    shrink(monkeypatch)
    found = clean(MASKED, report="report.html")
    assert (whole.summary.pieces, found.summary.pieces, found.summary.rows) == (1, 4, 900)
    assert "filled in 4 pieces" in found.said
    assert MASKED.update(found.table).equals(found.table.update(MASKED))
    assert found.flags["id", "question", "status"].equals(whole.flags["id", "question", "status"])
    for id_, question, value in found.flags["id", "question", "value"].rows():
        assert found.table[int(id_[1:]), question] == value
    assert accuracy(TRUTH, MASKED, found.table) > accuracy(TRUTH, MASKED, whole.table) - 0.03
    assert found.summary.statuses == whole.summary.statuses
    for ours, theirs in zip(found.summary.questions, whole.summary.questions, strict=True):
        assert (ours.answered, ours.gaps) == (theirs.answered, theirs.gaps)
        assert ours.before == pytest.approx(theirs.before, abs=1e-5)
        shares = [(found.table[ours.name] == level).mean() for level in ours.levels]
        assert ours.after == pytest.approx(shares, abs=1e-5)
    assert f"{whole.summary.gaps:,} were imputed" in Path("report.html").read_text()


@pytest.mark.usefixtures("in_pieces")
def test_draws_depend_on_neither_the_row_order_nor_the_format():
    expected = clean(MASKED, fill="draw").table
    assert clean(MASKED.reverse(), fill="draw").table.reverse().equals(expected)
    MASKED.write_parquet("in.parquet")
    assert direct.fill(Path("in.parquet"), Path("out.parquet"), Settings(fill="draw")).pieces == 4
    assert pl.read_parquet("out.parquet").equals(expected)


@pytest.mark.usefixtures("in_pieces")
def test_without_ids_rows_go_by_their_place_in_the_whole_file():
    found = clean(MASKED.drop("id"), method="mode")
    assert found.summary.pieces > 1
    rows = np.nonzero(MASKED.drop("id").select(pl.all().is_null()).to_numpy())[0]
    assert found.flags["id"].cast(int).to_list() == (rows + 1).tolist()


@pytest.mark.usefixtures("in_pieces")
def test_imputations_are_stacked_copy_by_copy():
    found = clean(MASKED, imputations=2, imputations_for="mice", method="mode")
    assert found.summary.pieces > 4
    assert found.table[".imp"].to_list() == [*"0" * 900, *"1" * 900, *"2" * 900]
    assert found.table[".id"].cast(int).to_list() == [*range(1, 901)] * 3
    assert found.table[:900, 2:].equals(MASKED)
    assert found.flags["imputation"].is_sorted()


@pytest.mark.usefixtures("in_pieces")
def test_a_text_file_keeps_its_dialect_and_loses_its_spacers():
    lines = MASKED.with_columns(note=pl.lit("café\r\nau lait")).write_csv(
        separator=";", line_terminator="\r\n"
    )
    content = lines.replace("r700;", ";;;;;;;\r\nr700;").encode("cp1252")
    options = Settings(method="mode", file={"encoding": "cp1252"})
    summary = direct.fill(write("in.csv", content), Path("out.csv"), options)
    assert summary.pieces > 1 and "are skipped: 1 " in "".join(summary.notes)
    written = Path("out.csv").read_bytes()
    assert written.count(';"café\r\nau lait"\r\n'.encode("cp1252")) == summary.rows == 900


@pytest.mark.usefixtures("in_pieces")
def test_a_repeated_id_is_found_across_pieces():
    table = MASKED.with_columns(pl.col("id").replace("r899", "r0"))
    with pytest.raises(InputError, match=r"Duplicate ids: 'r0' \(lines 2, 901\)"):
        clean(table, id="id")
    assert "No id column was found" in clean(table, method="mode").said


@pytest.mark.usefixtures("in_pieces")
def test_a_persons_rows_stay_together_and_broken_rules_are_listed_once():
    person = np.arange(900) % 300
    sex = pl.Series("sex", np.where(person % 2, "f", "m"))
    table = MASKED.drop("id").with_columns(
        sex.set(pl.Series(np.arange(900) >= 300), None), pid=person, year=np.arange(900) // 300
    )
    found = clean(table, 'panel = { person = "pid", wave = "year", constant = ["sex"] }')
    assert found.summary.pieces > 1 and found.table["sex"].equals(sex)
    table = repeated("a,b,c,d", (800, "1,2,x,y"), (50, "3,2,x,y"), (50, "1,2,,y"))
    (warning,) = [w for w in clean(table, 'rules = ["a <= b"]').summary.warnings if "a <= b" in w]
    assert "lines 802, 803, 804, 805, 806 and 45 more" in warning


@pytest.mark.usefixtures("in_pieces")
def test_what_cannot_be_cut_is_filled_whole():
    assert clean(MASKED, "max_donor_uses = 5", method="mode").summary.pieces == 1
    assert direct.fill(Path("in.csv"), Path("out.xlsx"), Settings(method="mode")).pieces == 1


@pytest.mark.usefixtures("in_pieces", "server")
def test_the_flow_gives_the_same_resumes_and_explains_every_piece(cli, monkeypatch):
    from jaccal.pipeline.pieces import Pieces

    expected, real = clean(MASKED, fill="draw"), Pieces.__getitem__

    def failing(self, number):
        if number == 2:
            raise InputError("cut short")
        return real(self, number)

    words = "impute", "in.csv", "-o", "flow.csv", "--fill", "draw", "--json"
    with monkeypatch.context() as patch:
        patch.setattr(Pieces, "__getitem__", failing)
        cli(*words, status=2)
    assert not Path("flow.csv").exists()
    stages = json.loads(cli(*words).out)["stages"]
    assert [stages[f"fill {n}"]["reused"] for n in (2, 3, 4)] == [True, False, False]
    assert read("flow.csv").equals(expected.table)
    assert read("flow.flags.csv").equals(expected.flags)
    for id_, question, value in expected.flags["id", "question", "value"].rows()[:12]:
        assert json.loads(cli("explain", id_, question, "--json").out)["value"] == value
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        counts = [
            store.sql(f"SELECT count(*) FROM {view} WHERE run = 2").fetchall()[0][0]
            for view in ("questions", "answers", "fills")
        ]
    assert counts == [6, 5400, expected.summary.gaps]

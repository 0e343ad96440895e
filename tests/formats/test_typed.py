"""Formats with types and labels."""

import time
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from jaccal import InputError, Settings
from jaccal.codebook.codebook import FileOptions
from jaccal.formats.files import read_table, take_snapshot
from jaccal.formats.rows import Rows
from jaccal.pipeline import direct
from jaccal.places.privacy import Readers
from jaccal.publishing.destinations import Results, destination
from jaccal.survey.table import Table
from support import clean, hide, read, survey, write

WRITABLE = [".csv", ".tsv", ".parquet", ".xlsx", ".sav", ".zsav", ".dta", ".duckdb"]
LABELS = {1: "Yes", 7: "Not asked", 8: "Unsure", 9: "Refused"}


def impute(source, output, **options):
    return direct.fill(Path(source), Path(output), Settings(method="knn", **options))


def save(frame, path):
    destination(path, {}, None, "replace", 0).write(Results(Rows(Table.of(frame))), Readers())


def texts(path):
    table = read_table(Path(path))
    return pl.DataFrame({name: table.text(name) for name in table.positions})


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("suffix", WRITABLE)
def test_every_format_gives_the_same_result(suffix):
    masked = hide(survey(50, 4).with_columns(score=pl.int_range(50) % 5, size=pl.int_range(50) / 4))
    save(masked, Path(f"source{suffix}"))
    impute(f"source{suffix}", f"result{suffix}")
    expected = clean(texts(f"source{suffix}"), method="knn").table
    assert texts(f"result{suffix}").equals(expected)
    assert texts(f"source{suffix}").null_count().equals(masked.null_count())


@pytest.mark.slow
def test_a_rerun_writes_the_same_bytes_at_another_time():
    write("in.csv", hide(survey(20, 3)))
    suffixes = [".parquet", ".xlsx", ".sav", ".dta"]
    for name in ("a", "b"):
        time.sleep(1.1 * (name == "b"))
        for suffix in suffixes:
            impute("in.csv", name + suffix)
    assert all(
        Path(f"a{suffix}").read_bytes() == Path(f"b{suffix}").read_bytes() for suffix in suffixes
    )


def test_parquet_keeps_every_type():
    frame = pl.DataFrame(
        {
            "small": pl.Series([1, 1, 2, None], dtype=pl.Int8),
            "single": pl.Series([0.1, 0.1, 0.3, float("nan")], dtype=pl.Float32),
            "truth": [True, True, False, None],
            "choice": pl.Series(["a", "a", "b", None], dtype=pl.Enum(["b", "a"])),
            "group": pl.Series(["a", "a", "b", None], dtype=pl.Categorical),
            "money": [Decimal("1.50"), Decimal("1.50"), Decimal("2.00"), None],
            "day": [date(2026, 1, 1)] * 3 + [None],
            "tags": [[1], [2], [], None],
            "same": ["x", "x", "y", "x"],
        }
    )
    frame.write_parquet("in.parquet")
    impute("in.parquet", "out.parquet")
    result = pl.read_parquet("out.parquet")
    assert result.schema == frame.schema and result[:3].equals(frame[:3])
    assert result.row(3) == (*frame.row(0)[:6], None, None, "x")
    assert pl.read_parquet("out.flags.parquet").height == 6


def spss_file():
    frame = pl.DataFrame(
        {"q": [1.0, 7, 8, 9, None, 1], "same": ["s"] * 6, "day": [date(2026, 1, 2)] * 6}
    )
    pyreadstat.write_sav(
        frame,
        "in.sav",
        file_label="Wave 1",
        column_labels={"q": "Do you agree?"},
        variable_value_labels={"q": LABELS},
        missing_ranges={"q": [7, 8, 9]},
        variable_measure={"q": "ordinal"},
        variable_format={"q": "F1.0"},
    )
    return pyreadstat.read_sav("in.sav", user_missing=True, output_format="polars")


@pytest.mark.parametrize("options", [{}, {"missing": "9"}, {"missing": "Refused"}])
def test_spss_labels_and_declared_codes_survive(options):
    frame, before = spss_file()
    impute("in.sav", "out.sav", **options)
    result, after = pyreadstat.read_sav("out.sav", user_missing=True, output_format="polars")
    assert result["q"].to_list() == [1, 7, 8, 1, 1, 1]
    assert result.drop("q").equals(frame.drop("q"))
    for kept in (
        "column_labels",
        "variable_value_labels",
        "missing_ranges",
        "file_label",
        "original_variable_types",
    ):
        assert getattr(after, kept) == getattr(before, kept)
    assert after.variable_measure["q"] == "ordinal"


def test_labels_travel_through_parquet():
    _, before = spss_file()
    impute("in.sav", "between.parquet")
    impute("between.parquet", "out.sav")
    _, after = pyreadstat.read_sav("out.sav", user_missing=True, output_format="polars")
    assert (after.variable_value_labels, after.missing_ranges) == (
        before.variable_value_labels,
        before.missing_ranges,
    )


def test_stata_labels_and_tagged_missing_values_survive():
    frame = pl.DataFrame(
        {"q": pl.Series([1, "a", "b", "c", None, 1], dtype=pl.Object), "same": ["s"] * 6}
    )
    labels = {"q": dict(zip([1, "a", "b", "c"], LABELS.values(), strict=True))}
    pyreadstat.write_dta(
        frame,
        "in.dta",
        column_labels={"q": "Agree?"},
        variable_value_labels=labels,
        missing_user_values={"q": [*"abc"]},
    )
    impute("in.dta", "out.dta")
    result, meta = pyreadstat.read_dta("out.dta", user_missing=True, output_format="dict")
    assert result["q"] == [1, "a", "b", 1, 1, 1]
    assert (meta.variable_value_labels, meta.column_labels[0]) == (labels, "Agree?")
    assert "-9001" in " ".join(impute("in.dta", "out.sav").notes)
    assert texts("out.sav")["q"].to_list() == ["1", "-9001", "-9002", "1", "1", "1"]


@pytest.mark.parametrize(
    ("name", "writer"), [("in.por", pyreadstat.write_por), ("in.xpt", pyreadstat.write_xport)]
)
def test_portable_files_are_read(name, writer):
    writer(
        pl.DataFrame({"A": [1.0, 1, None], "B": ["x", "x", "x"]}),
        name,
        column_labels={"A": "First"},
    )
    assert impute(name, "out.csv").questions[0].wording == "First"
    assert read("out.csv")["A"].to_list() == ["1"] * 3


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_wording_becomes_a_label_where_it_cannot_be_a_name(suffix):
    write("in.csv", "Do you agree?,Do you agree!,2nd,with,area\nyes,no,1,x,01\n,no,2,x,1\n")
    assert "Renamed" in " ".join(impute("in.csv", f"out{suffix}").notes)
    table = read_table(Path(f"out{suffix}"))
    assert list(table.positions) == ["Do_you_agree", "Do_you_agree_2", "v2nd", "vwith", "area"]
    assert table.columns[0].label == "Do you agree?"
    assert table.frame.row(0) == ("yes", "no", 1, "x", "01")


def workbook(rows, name="in.xlsx", cover=False):
    with xlsxwriter.Workbook(
        name, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}
    ) as book:
        if cover:
            book.add_worksheet("Cover").write(0, 0, "Read me")
        sheet = book.add_worksheet("Answers")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)


def test_a_workbook_keeps_its_types_and_its_digits():
    third, moment = 1 / 3, datetime(2026, 1, 2, 3, 4)
    rows = [["NA", "01", third, third, True, moment]] * 2 + [
        ["ZA", "1", 2, "Refused", False, moment],
        ["NA"],
    ]
    workbook(
        [["Survey"], [], ["country", "area", "share", "mixed", "ok", "when"], *rows], cover=True
    )
    assert "not 'Cover'" in " ".join(impute("in.xlsx", "out.xlsx").notes)
    before, after = read_table(Path("in.xlsx")), read_table(Path("out.xlsx"))
    assert after.frame.row(0) == ("NA", "01", third, str(third), True, moment)
    assert (
        after.frame[:3].equals(before.frame[:3])
        and after.frame.row(3)[:5] == after.frame.row(0)[:5]
    )
    assert (after.part, after.titles, after.columns) == ("Answers", before.titles, before.columns)
    assert after.lines.tolist() == [4, 5, 6, 7] and after.column("mixed").holds_numbers
    with pytest.raises(InputError, match="Did you mean 'Answers'"):
        read_table(Path("in.xlsx"), FileOptions(sheet="answer"))


@pytest.mark.parametrize("answer", ["=1+1", "{=1+1}", "http://example.org", "<r>&</r>"])
def test_an_answer_is_a_text_cell_in_a_workbook(answer):
    impute(write("in.csv", f"=a,b\n{answer},x\nplain,y\n"), "out.xlsx")
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet
    assert texts("out.xlsx")["=a"][0] == answer


def test_a_duckdb_table_is_written_beside_the_others(cli):
    with duckdb.connect("data.duckdb") as database:
        database.sql(
            """CREATE TABLE "raw; ""x" AS FROM (VALUES (1, 'a'), (1, 'a'), (NULL, 'a')) t(n, s)"""
        )
        database.sql("CREATE TABLE other AS SELECT 42")
    words = ["impute", "data.duckdb", "-o", "data.duckdb", "--direct"]
    assert "--table" in cli(*words[:3], "x.csv", "--direct", status=2).err
    cli(*words, "--table", "other", "--output-table", "OTHER", status=2)
    cli(*words, "--table", 'raw; "x', "--output-table", 'clean"')
    with duckdb.connect("data.duckdb") as database:
        assert database.sql('FROM "clean"""').fetchall() == [(1, "a")] * 3
        assert database.sql('SELECT count(n) FROM "raw; ""x"').fetchall() == [(2,)]
        assert database.sql("FROM other").fetchall() == [(42,)]


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".sav", ".dta", ".duckdb"])
@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda _: b"a,b\n1,2\n"]
)
def test_a_cut_or_misnamed_file_is_refused(cli, suffix, damage):
    path = Path(f"bad{suffix}")
    save(survey(500), path)
    path.write_bytes(damage(path.read_bytes()))
    assert path.name in cli("impute", path, "-o", "out.csv", "--direct", status=2).err


def test_a_sas_file_with_a_changed_catalogue_is_another_input():
    source, digests = write("in.sas7bdat", b"data"), set()
    for labels in (b"Yes", b"No", b"Yes"):
        write("in.sas7bcat", labels)
        digests.add(take_snapshot(source, FileOptions()).digest)
    assert len(digests) == 2


def test_a_schema_may_be_named_like_its_file_and_is_made_for_an_output(cli):
    with duckdb.connect("other.duckdb") as database:
        database.sql("CREATE SCHEMA survey")
        database.sql("CREATE TABLE survey.raw AS FROM (VALUES (1, 'a'), (NULL, 'a')) t(n, s)")
    Path("other.duckdb").rename("survey.duckdb")
    for output in ("survey.clean", "new.clean", "plain", "MAIN.Plain"):
        words = ["survey.duckdb", "-o", "survey.duckdb", "--table", "Survey.raw", "--direct"]
        cli("impute", *words, "--output-table", output)
    with duckdb.connect("survey.duckdb") as database:
        found = database.sql("SELECT schema_name, table_name, estimated_size FROM duckdb_tables()")
        assert sorted(found.fetchall()) == [
            ("main", "plain", 2),
            ("new", "clean", 2),
            ("survey", "clean", 2),
            ("survey", "raw", 2),
        ]


@pytest.mark.parametrize(
    ("table", "output"),
    [
        ("outer", "data.duckdb --output-table raw"),
        ("outer", "data.duckdb --output-table MAIN.Raw"),
        ("outer", "data.duckdb --output-table recent"),
        ("raw", "data.duckdb --output-table recent"),
        ("external", "raw.csv"),
        ("broken", "out.csv"),
    ],
)
def test_nothing_that_a_view_reads_is_replaced(cli, table, output):
    content = write("raw.csv", "n,s\n1,a\n,a\n").read_bytes()
    with duckdb.connect("data.duckdb") as database:
        database.sql(
            "CREATE TABLE raw AS FROM 'raw.csv'; CREATE VIEW recent AS FROM raw; CREATE VIEW "
            "\"outer\" AS FROM recent; CREATE VIEW external AS FROM 'r*.csv'; CREATE TABLE gone "
            "AS SELECT 1; CREATE VIEW broken AS FROM gone; DROP TABLE gone"
        )
    cli("impute", "data.duckdb", "--table", table, "--direct", "-o", *output.split(), status=2)
    with duckdb.connect("data.duckdb") as database:
        assert database.sql('SELECT n FROM "outer"').fetchall() == [(1,), (None,)]
    assert Path("raw.csv").read_bytes() == content


def test_the_sheet_in_front_is_read_if_it_holds_a_table():
    notes = [["Sheet", "Note"], ["Data", "Raw"]]

    def sheet_read(active):
        with xlsxwriter.Workbook("in.xlsx") as book:
            sheets = {"Notes": notes, "Data": [["a", "b"], [1, 2]], "Cover": [["Read me"]]}
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            book.get_worksheet_by_name(active).activate()
        return read_table(Path("in.xlsx")).part

    assert (sheet_read("Data"), sheet_read("Cover")) == ("Data", "Notes")

"""Any value of any type and display format comes back the same, by a reader that is not ours."""

import math
import random
import re
import struct
import zipfile
import zlib
from datetime import date, datetime, time, timedelta
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from jaccal import InputError, Settings
from jaccal.formats import delimited
from jaccal.formats.files import read_table
from jaccal.pipeline import direct
from support import write

ROWS, SEEDS = 24, range(4)
WORDS = [
    "a",
    "B b",
    " lead",
    "01",
    "1",
    "1.10",
    "-",
    "NA",
    "é",
    "日本",
    "😀",
    '"',
    "a,b",
    "=1+1",
    "TRUE",
]
GAPPED = [None if row % 5 == 0 else "xy"[row % 2] for row in range(ROWS)]


def impute(source, output, book=None, **settings):
    """Fill the column `gapped` alone, or as a codebook says."""
    if book is None:
        names = read_table(Path(source), Settings(**settings).file).positions
        book = "\n".join(f'questions."{n}".impute = false' for n in names if n != "gapped")
    chosen = Settings(method="mode", codebook=write("book.toml", book), **settings)
    return direct.fill(Path(source), Path(output), chosen)


def number(chance, scale):
    """Draw a number that is whole or not, of either sign, and now and then far out."""
    size = chance.choice([scale, scale, scale, 1, 100, 1e5, 1e3 * scale, 1e18])
    value = chance.uniform(-0.1, 1) * size
    return chance.choice([value, float(round(value)), float(round(value)), None])


def numbers(chance, scale):
    tame = [float(chance.randrange(int(scale))) for _ in range(ROWS)]
    return chance.choice([tame, [number(chance, scale) for _ in range(ROWS)]])


def sav_cells(path):
    """Parse a compressed SPSS file, as PSPP's manual describes it, into each variable's bytes."""
    content, at, variables = Path(path).read_bytes(), 176, []

    def ints(count):
        nonlocal at
        at += 4 * count
        return struct.unpack_from(f"<{count}i", content, at - 4 * count)

    while (record := ints(1)[0]) != 999:
        if record == 2:
            width, labelled, missing, shown, _, _, _ = ints(7)
            variables.append((width, shown))
            ints(labelled and math.ceil(ints(1)[0] / 4))
            ints(2 * abs(missing))
        elif record == 3:
            for _ in range(ints(1)[0]):
                ints(2 + 2 * (content[at + 8] // 8 + 1))
        elif record == 7:
            size = math.prod(ints(3)[1:])
            at += size
        else:
            ints({4: 1, 6: 20}[record] * ints(1)[0])
    data = content[at + 4 :]
    data, slots = zlib.decompressobj().decompress(data[24:]) if content[3] == ord("3") else data, []
    while data:
        codes, data = data[:8], data[8:]
        for code in (code for code in codes if code not in (0, 252)):
            spelt = {253: data[:8], 254: b" " * 8, 255: None}
            slots.append(spelt.get(code, struct.pack("<d", code - 100)))
            data = data[8:] if code == 253 else data
    return [(*found, slots[place :: len(variables)]) for place, found in enumerate(variables)]


SPSS_FORMATS = {
    **dict.fromkeys(
        ["F8.2", "COMMA9.1", "DOLLAR8.2", "PCT5.1", "E10.3", "N6", "WKDAY9", "MONTH3"], 1e4
    ),
    **dict.fromkeys(["DATE11", "ADATE10", "EDATE10", "SDATE10", "JDATE7", "QYR8", "MOYR8"], 1.4e10),
    **dict.fromkeys(["DATETIME20", "DATETIME23.2", "YMDHMS19"], 1.4e10),
    **dict.fromkeys(["TIME5", "TIME11.2", "MTIME5"], 86_400),
    "DTIME11": 1e6,
}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", SEEDS)
def test_spss(seed):
    chance, suffix = random.Random(seed), [".sav", ".zsav"][seed % 2]
    formats = {f"v{place}": shape for place, shape in enumerate(SPSS_FORMATS)}
    cells = {name: numbers(chance, SPSS_FORMATS[shape]) for name, shape in formats.items()}
    coded = chance.sample(list(cells), 10)
    for name in coded:
        cells[name][:2] = [-99.0, -3600.0]
    labels = {name: {-3600.0: "Before", -99.0: "Not asked"} for name in coded}
    pyreadstat.write_sav(
        pl.DataFrame(cells | {"text": chance.choices(WORDS, k=ROWS), "gapped": GAPPED}),
        "in.sav",
        variable_format=formats,
        variable_value_labels=labels,
        missing_ranges={name: [-99.0] for name in coded[:5]},
        row_compress=True,
    )
    assert impute("in.sav", f"out{suffix}").filled == 5
    assert sav_cells(f"out{suffix}")[:-1] == sav_cells("in.sav")[:-1]
    raw = {"user_missing": True, "disable_datetime_conversion": True, "metadataonly": True}
    before, after = (pyreadstat.read_sav(name, **raw)[1] for name in ("in.sav", f"out{suffix}"))
    assert (after.variable_value_labels, after.missing_ranges) == (labels, before.missing_ranges)
    for other in ("out.csv", "out.parquet", "out.xlsx", "out.dta"):
        impute("in.sav", other)


STATA_FORMATS = {
    **dict.fromkeys(["%9.0g", "%10.2f", "%12.0gc", "%tm", "%tq", "%tw", "%ty"], 3000),
    **dict.fromkeys(["%td", "%d", "%tdCCYY-NN-DD", "%tdDD/NN/YY"], 25_000),
    **dict.fromkeys(["%tc", "%tC", "%tcHH:MM", "%tcHH:MM:SS", "%tcDDmonCCYY_HH:MM"], 2e12),
}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", SEEDS)
def test_stata(seed):
    def cells_of(path):
        with pd.io.stata.StataReader(path, convert_dates=False, convert_missing=True) as file:
            frame = file.read().drop(columns="gapped").map(lambda c: getattr(c, "string", c))
            return frame.to_dict("list"), file._fmtlist[: len(formats)], file._format_version

    chance = random.Random(seed)
    formats = {f"v{place}": shape for place, shape in enumerate(STATA_FORMATS)}
    cells = {name: numbers(chance, STATA_FORMATS[shape]) for name, shape in formats.items()}
    tags = {name: ["a", "z"] for name in chance.sample(list(cells), 6)}
    columns = [pl.Series(n, [*tags.get(n, ()), *c][:ROWS], pl.Object) for n, c in cells.items()]
    texts = {"text": chance.choices([*WORDS, "trail ", "x" * 3000], k=ROWS), "gapped": GAPPED}
    frame = pl.DataFrame(columns).hstack(pl.DataFrame(texts))
    pyreadstat.write_dta(frame, "in.dta", variable_format=formats, missing_user_values=tags)
    assert impute("in.dta", "out.dta").filled == 5
    assert cells_of("out.dta") == (*cells_of("in.dta")[:2], 118)
    for other in ("out.csv", "out.parquet", "out.xlsx", "out.sav"):
        impute("in.dta", other)


def sheet_cells(path):
    """Return each cell's type, number and format from the XML, and its text by calamine."""
    with zipfile.ZipFile(path) as book:
        styles, sheet = (
            ElementTree.parse(book.open(f"xl/{n}.xml")) for n in ("styles", "worksheets/sheet1")
        )
    own = {
        shape.get("numFmtId"): shape.get("formatCode") for shape in styles.iterfind(".//{*}numFmt")
    }
    shapes = [own.get(x.get("numFmtId"), x.get("numFmtId")) for x in styles.find("{*}cellXfs")]
    raw = {
        cell.get("r"): cell.get("t") == "s"
        or (cell.get("t"), cell.findtext("{*}v"), shapes[int(cell.get("s", 0))])
        for cell in sheet.iterfind(".//{*}c")
        if not re.fullmatch(r"A\d+", cell.get("r"))
    }
    return raw, [
        row[1:] for row in CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    ]


EXCEL_FORMATS = {
    **dict.fromkeys(["General", "0.0%", '#,##0.00 "€"', "00000", "0.0E+00"], 1000),
    **dict.fromkeys(["yyyy-mm-dd", "dd/mm/yy", "mmm yyyy", "yyyy-mm-dd hh:mm:ss.000"], 50_000),
    **dict.fromkeys(["hh:mm", "hh:mm AM/PM", "mm:ss.00", "[hh]:mm:ss"], 1),
}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", SEEDS)
def test_excel(seed):
    chance = random.Random(seed)
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        styles = {shape: book.add_format({"num_format": shape}) for shape in EXCEL_FORMATS}
        kinds = [*EXCEL_FORMATS, "text", "truth", "error"]
        mixes = [[kind] for kind in kinds] + [chance.sample(kinds, n) for n in (2, 2, 2, 3, 9)]
        sheet.write_row(0, 0, ["gapped", *(f"v{place}" for place in range(len(mixes)))])
        sheet.write_column(1, 0, GAPPED)
        for row, place in ((r + 1, p + 1) for r in range(ROWS) for p in range(len(mixes))):
            kind = chance.choice(mixes[place - 1])
            if kind == "text":
                sheet.write_string(row, place, chance.choice([*WORDS, "a\r\nb", "_x000D_", " "]))
            elif kind == "truth":
                sheet.write_boolean(row, place, chance.random() < 0.5)
            elif kind == "error":
                sheet.write_formula(row, place, "=1/0", None, chance.choice(["#DIV/0!", "#N/A"]))
            elif (value := number(chance, EXCEL_FORMATS[kind])) is not None:
                sheet.write_number(
                    row, place, float(f"{value:.9g}") % 1e8 - 9 * (row % 7 == 0), styles[kind]
                )
    assert impute("in.xlsx", "out.xlsx").filled == 5
    (before, shown), (after, reshown) = sheet_cells("in.xlsx"), sheet_cells("out.xlsx")
    exact = [
        {at: c if c is True or c[0] else (float(c[1]), c[2]) for at, c in cells.items()}
        for cells in (before, after)
    ]
    assert exact[1] == exact[0] and reshown == shown
    for other in ("out.csv", "out.parquet", "out.sav", "out.dta"):
        impute("in.xlsx", other)


@pytest.mark.parametrize("suffix", [".duckdb", ".parquet"])
@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_every_type_that_duckdb_has(suffix, seed):
    """DuckDB's own table of types holds each one's least and greatest value, and a null."""
    left_out = "empty_struct, large_enum" if suffix == ".parquet" else "large_enum"
    with duckdb.connect("in.duckdb") as database:
        database.execute(f"SELECT setseed({seed / 10})")
        database.execute(
            f"CREATE TABLE t AS SELECT * EXCLUDE ({left_out}, range), '{{\"a\": 1}}'::JSON AS j, "
            "to_hours((random() * 99)::INT) AS span, TIME_NS '09:30:00.123456789' AS fine, "
            "TIME '09:30:00.5' + to_hours(range) AS hour, DATE '2026-01-01' + range::INT AS day, "
            "if(range % 3 = 0, NULL, 'x') AS gapped FROM test_all_types(), range(4) "
            "ORDER BY random()"
        )
        if suffix == ".parquet":
            database.execute("COPY t TO 'in.parquet'")
    assert impute(f"in{suffix}", f"out{suffix}", skips="fill").filled == 6
    with duckdb.connect() as database:
        database.execute(
            "ATTACH 'in.duckdb' AS a" + "; ATTACH 'out.duckdb' AS b" * (suffix == ".duckdb")
        )
        tables = ["a.t", "b.out"] if suffix == ".duckdb" else ["'in.parquet'", "'out.parquet'"]
        before, after = (database.sql(f"SELECT * EXCLUDE (gapped) FROM {t}") for t in tables)
        assert dict(zip(after.columns, map(str, after.types), strict=True)) == dict(
            zip(before.columns, map(str, before.types), strict=True)
        )
        assert (
            after.select("COLUMNS(*)::VARCHAR").fetchall()
            == before.select("COLUMNS(*)::VARCHAR").fetchall()
        )
    for other in ("other.csv", "other.parquet", "other.xlsx", "other.duckdb"):
        impute(f"in{suffix}", other)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", SEEDS)
def test_parquet_from_polars(seed):
    chance = random.Random(seed)

    def whole(bits):
        return pl.Series(
            [chance.choice([None, chance.getrandbits(bits) - 2 ** (bits - 2)]) for _ in GAPPED],
            dtype=pl.Int64,
        )

    columns = [
        whole(62),
        whole(62).cast(pl.Datetime("ns", "Europe/Oslo")),
        whole(40).cast(pl.Datetime("ms")),
        whole(17).cast(pl.Date),
        whole(46).abs().cast(pl.Time),
        whole(60).cast(pl.Duration("ns")),
        whole(50).cast(pl.Decimal(20, 0)) / 1000,
        (whole(30) / 7).cast(pl.Float32),
        whole(62) / 7,
        whole(8) > 0,
        whole(8).cast(pl.String).cast(pl.Binary),
        whole(2).cast(pl.String).cast(pl.Categorical),
        pl.select(pl.concat_list(whole(9), whole(9))).to_series(),
        whole(9).to_frame("a").to_struct(),
    ]
    frame = pl.DataFrame({f"v{n}": c for n, c in enumerate(columns)} | {"gapped": GAPPED})
    frame.write_parquet("in.parquet")
    assert impute("in.parquet", "out.parquet").filled == 5
    query = "SELECT COLUMNS('v')::VARCHAR, typeof(COLUMNS('v')) FROM '{}.parquet'"
    assert duckdb.sql(query.format("out")).fetchall() == duckdb.sql(query.format("in")).fetchall()
    for other in ("out.csv", "out.xlsx", "out.sav", "out.dta", "out.duckdb"):
        impute("in.parquet", other)
    doubles = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert [row[8] or None for row in doubles[1:]] == frame["v8"].to_list()
    assert (
        read_table(Path("out.csv")).text("v4").str.to_time("%T%.f").to_list()
        == frame["v4"].to_list()
    )


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030"]
)
@pytest.mark.parametrize("width", [1, 4])
def test_text(monkeypatch, encoding, width):
    monkeypatch.setattr(delimited, "CELLS_AT_ONCE", 1)  # So that it is written in several chunks.
    chance, words = random.Random(encoding), [*WORDS, "a\nb", "a\r\nb", " ", "", "trail "]
    frame = pl.DataFrame({f"v{n}": [*chance.choices(words, k=ROWS), ""] for n in range(width)})
    write("in.csv", frame.write_csv(quote_style="non_numeric").encode(encoding))
    impute("in.csv", "out.csv", file={"encoding": encoding, "blank_rows": "keep", "separator": ","})
    text = Path("out.csv").read_bytes().decode(encoding)
    assert pl.read_csv(text.encode(), infer_schema=False).fill_null("").equals(frame)


def test_times_mean_the_same_in_every_format():
    frame = pl.DataFrame(
        {
            "day": [date(2026, 1, 2), date(1899, 5, 6)],
            "moment": [datetime(2026, 1, 2, 3, 4, 5, 678_000), datetime(1955, 1, 1)],
            "hour": [time(9, 30), time(23, 59, 59)],
            "span": [timedelta(hours=40), timedelta(hours=-1)],
            "gapped": ["x", None],
        }
    )
    frame.write_parquet("in.parquet")
    expected = ["2026-01-02", "2026-01-02 03:04:05.678", "09:30:00"]
    for suffix in (".sav", ".xlsx", ".dta", ".duckdb", ".csv"):
        impute("in.parquet", f"out{suffix}")
        table = read_table(Path(f"out{suffix}"))
        found = [table.text(name)[0].replace(".678000", ".678") for name in frame.columns[:4]]
        assert found == [*expected, "144000000" if suffix == ".dta" else "40:00:00"]
    raw = pyreadstat.read_sav("out.sav", disable_datetime_conversion=True, output_format="dict")[0]
    assert (raw["span"], raw["hour"][0], raw["day"][0]) == (
        [144_000, -3600],
        34_200,
        13_986_691_200,
    )
    assert pd.read_stata("out.dta")["day"].dt.date.to_list() == frame["day"].to_list()
    assert CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()[1][:4] == [
        *frame.row(0)[:4]
    ]


@pytest.mark.parametrize("suffix", [".sav", ".xlsx", ".parquet"])
def test_a_time_that_is_declared_a_question_is_filled_as_one(suffix):
    pl.DataFrame({"span": [timedelta(hours=40)] * 2 + [None], "same": ["s"] * 3}).write_parquet(
        "in.parquet"
    )
    impute("in.parquet", f"gapped{suffix}", "")
    impute(f"gapped{suffix}", f"out{suffix}", 'questions.span.kind = "nominal"')
    assert read_table(Path(f"out{suffix}")).frame["0"].to_list() == [timedelta(hours=40)] * 3


def test_sas_times_are_read_from_their_numbers():
    frame = pl.DataFrame({"D": [24108.0] * 2, "T": [144_000.0] * 2, "GAPPED": ["x", None]})
    frame = frame.with_columns(GIVEN=pl.lit("y"))
    pyreadstat.write_xport(frame, "in.xpt", variable_format={"D": "DATE9.", "T": "TIME8."})
    impute("in.xpt", "out.csv", "")
    assert Path("out.csv").read_text().splitlines()[2] == "2026-01-02,40:00:00,x,y"


def test_a_sheets_name_that_excel_forbids_is_mended():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.name = "Answers: first and second wave of 2026"
        sheet.write_column(0, 0, ["gapped", "x", None, "x"])
        sheet.write_column(0, 1, ["b", "y", "y", "y"])
    assert "became 'Answers_ first and second wave '" in " ".join(
        impute("in.xlsx", "out.xlsx").notes
    )


@pytest.mark.parametrize(("row", "column"), [(1_048_575, 16_383), (1_048_575, 30), (900, 16_383)])
@pytest.mark.slow
def test_a_stray_cell_far_from_the_table_is_named(row, column):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write_row(1, 0, [1, 2])
        sheet.write(row, column, "x")
    with pytest.raises(InputError, match=f"reaches to row {row + 1:,} and column"):
        read_table(Path("in.xlsx"))


def test_an_open_document_sheet_keeps_its_types_and_its_lines():
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(kind="", value=""):
        name = {"float": "value", "": "value"}.get(kind, f"{kind}-value")
        typed = f'office:value-type="{kind}" office:{name}="{value}"' * bool(kind)
        return f"<table:table-cell {typed}/>"

    values = [("float", 1.5), ("date", "1850-01-02"), ("time", "PT09H30M00S"), ("boolean", "true")]
    header = row(cell(), *(cell("string", name) for name in "abcd"))
    rows = row(cell()) * 2 + header + row(cell(), *(cell(*value) for value in values)) * 2
    with zipfile.ZipFile("in.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<a><table:table table:name="S">{rows}</table:table></a>')
    table = read_table(Path("in.ods"))
    assert list(table.positions) == list("abcd") and table.lines.tolist() == [4, 5]
    assert table.frame.row(0) == (1.5, date(1850, 1, 2), time(9, 30), True)


def test_a_month_is_no_minute_and_a_code_is_no_date():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["month", "day"])
        sheet.write_column(1, 0, [43831] * 3, book.add_format({"num_format": "mm"}))
        sheet.write_column(1, 1, [43831, -99, 0], book.add_format({"num_format": "dd/mm/yy"}))
    table = read_table(Path("in.xlsx"))
    assert table.frame.rows() == [(date(2020, 1, 1), day) for day in ("2020-01-01", "-99", "0")]


def test_a_column_of_no_type_can_be_written_anywhere():
    pl.DataFrame({"nothing": [None] * 2, "b": "y", "gapped": ["x", None]}).write_parquet(
        "in.parquet"
    )
    for suffix in (".duckdb", ".sav", ".dta", ".xlsx", ".csv"):
        impute("in.parquet", f"out{suffix}")
        assert read_table(Path(f"out{suffix}")).text("nothing").to_list() == [None] * 2


def test_a_text_too_long_for_spss_is_refused(cli):
    pl.DataFrame({"q": [*"abab"], "essay": ["x", "é" * 16_384, "y", "z"]}).write_csv("in.csv")
    said = cli("impute", "in.csv", "-o", "out.sav", "--direct", status=2).err
    assert "Row 2 of 'essay'" in said and "32,767 bytes" in said

from pathlib import Path

import polars as pl
import pytest

from jaccal import InputError, Settings
from jaccal.codebook.codebook import FileOptions
from jaccal.formats.files import read_table
from jaccal.pipeline import direct
from support import COMMUTE, clean, hide, read, survey, write

TABLE = hide(
    survey(40, 3).with_columns(
        pl.col("q0").replace("a0", "café"), height=pl.int_range(40) / 8 + 1.1
    ),
    0.15,
)


def lines(frame, separator=",", end="\n", **options):
    return frame.write_csv(separator=separator, line_terminator=end, **options)


SAVED_AS = {
    "semicolons": lambda f: lines(f, ";").encode(),
    "tabs": lambda f: lines(f, "\t").encode(),
    "bars": lambda f: lines(f, "|").encode(),
    "sep line": lambda f: ("sep=;\r\n" + lines(f, ";", "\r\n")).encode(),
    "decimal commas": lambda f: lines(f, ";").replace(".", ",").encode(),
    "byte order mark": lambda f: lines(f).encode("utf-8-sig"),
    "utf-16": lambda f: lines(f, "\t", "\r\n").encode("utf-16"),
    "utf-16 big-endian, unmarked": lambda f: lines(f).encode("utf-16-be"),
    "utf-16 big-endian": lambda f: ("\ufeff" + lines(f)).encode("utf-16-be"),
    "cp1252": lambda f: lines(f).encode("cp1252"),
    "cr": lambda f: lines(f, end="\r").encode(),
    "crlf": lambda f: lines(f, end="\r\n").encode(),
    "title rows": lambda f: ("Travel survey, wave 3\nExported today\n\n" + lines(f)).encode(),
    "padded title": lambda f: ("Travel survey;;;;\n;;;;\n" + lines(f, ";")).encode(),
    "trailing separators": lambda f: lines(f, end=",\n").encode(),
    "trailing separators below the header": lambda f: (
        lines(f, end=",\n").replace(",\n", "\n", 1).encode()
    ),
    "all quoted": lambda f: lines(f.cast(pl.String).fill_null(""), quote_style="always").encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_result_saved_the_same_way(way):
    expected = clean(TABLE, method="knn").table
    direct.fill(write("messy.csv", SAVED_AS[way](TABLE)), Path("tidy.csv"), Settings(method="knn"))
    assert Path("tidy.csv").read_bytes() == SAVED_AS[way](expected)


@pytest.mark.parametrize("blank", ["", ",,,,", "  "])
def test_blank_rows_are_nobody(blank):
    rows = lines(TABLE).splitlines()
    messy = "\n".join([*rows[:9], blank, *rows[9:], blank, blank])
    assert clean(messy, method="knn").table.equals(clean(TABLE, method="knn").table)


def test_a_line_break_in_a_header_counts_as_one_record():
    text = 'id,"Do you\nagree?",b\n1,yes,x\n2,,x\n'
    assert clean(text).table.rows() == [("1", "yes", "x"), ("2", "yes", "x")]
    with pytest.raises(InputError, match="line 5:"):
        clean(text + "3,no,x,y\n")


def test_awkward_headers_all_work_and_come_back_as_they_were():
    header = 'Q1,q1,Q1,,^a$,"say ""hi""",<script>,*'
    found = clean("\n".join([header, *["a,b,c,d,e,f,g,h"] * 3, "a,,,,,,,", ""]))
    assert Path("out.csv").read_text() == "\n".join([header, *["a,b,c,d,e,f,g,h"] * 4, ""])
    assert found.flags["question"].to_list() == [
        "q1",
        "Q1 (2)",
        "column 4",
        "^a$",
        'say "hi"',
        "<script>",
        "*",
    ]


def test_a_quote_inside_a_cell_is_just_a_character():
    assert clean("a,height\nx,5'7\"\nx,\n").table["height"].to_list() == ["5'7\""] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"\xef\xbb\xbf", "no header"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n1,2,3\n1,2\n", "line 3: 3 cells, where 2"),
        (b"a,b\n1,2\n1,2,\n1,2\n", "line 3: 3 cells, where 2"),
        (b"a,b\n1,2,3\n1,2,3\n", "line 2: 3 cells, where 2"),
        (b"a,b,c\n1,2,3\n1,2\n1,2,3\n", "line 3: 2 cells, where 3"),
        (b'a,b\n1,2\n"1,2\n3,4\n', "line 3: a quote opens"),
        (b'a,b\n"1,2\n3,4\n"5",6\n', "line 2: a quote opens"),
        (b"a,b,c\n1,2,3\n1,", "line 3: 2 cells"),
        ("a,b\n1,é\n1,€".encode()[:-1], "line 3: the bytes"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "cut short"),
        (b"a,b\n1,2\n1,\x00\n", "line 3: a zero byte"),
        (b"PK\x03\x04\x00\x00", "not text but a workbook"),
        (b"a,b\n1," + b"x" * 1_000_001, "line 2: a cell is longer"),
        (b",".join([b"a"] * 20_001) + b"\n1\n", "limit is 20,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_place(cli, content, message):
    err = cli("impute", write("bad.csv", content), "-o", "out.csv", status=2).err
    assert "bad.csv" in err and message in err
    assert [path.name for path in Path().iterdir()] == ["bad.csv"]


@pytest.mark.parametrize(
    ("encoding", "answers"),
    [
        ("cp1251", ["согласен полностью", "затрудняюсь ответить"]),
        ("cp1254", ["Katılıyorum", "Katılmıyorum", "Kararsızım"]),
        ("cp1250", ["Zgadzam się", "Łódź"]),
        ("cp1252", ["Männlich", "Weiß nicht"]),
        ("cp1252", ["Don’t know", "18–24"]),
    ],
)
def test_a_code_page_is_detected(encoding, answers):
    text = "id,answer\n" + "".join(f"{n},{answer}\n" for n, answer in enumerate(answers * 20))
    table = read_table(write("in.csv", text.encode(encoding)))
    assert table.text("answer").to_list() == answers * 20


@pytest.mark.parametrize("answer", ["Très", "España", "Città", "£10–20"])
def test_where_one_word_decides_the_code_page_it_is_shown_as_it_was_read(answer):
    path = write("in.csv", COMMUTE.read_text().replace("Village", answer).encode("cp1252"))
    table = read_table(path)
    (as_read,) = {*table.text("area").drop_nulls()} - {*read(COMMUTE)["area"]}
    assert f"as in {as_read!r} (--encoding)" in table.guesses[0]
    assert answer in read_table(path, FileOptions(encoding="cp1252")).text("area")


def test_a_turkish_name_among_english_answers_keeps_its_letters():
    cities = ["London", "İstanbul", "Paris"] * 40
    text = "id,smokes,city\n" + "".join(f"R{n},yes,{city}\n" for n, city in enumerate(cities))
    assert read_table(write("in.csv", text.encode("cp1254"))).text("city").to_list() == cities


def test_a_byte_order_mark_outranks_a_named_encoding():
    path = write("in.csv", "é,b\n1,2\n".encode("utf-8-sig"))
    assert list(read_table(path, FileOptions(encoding="cp1252")).positions) == ["é", "b"]


def test_every_guess_is_said_and_can_be_overridden():
    path = write("in.csv", "Title\n\na;b\né;1,5\nx;2,5\n".encode("cp1252"))
    said = " ".join(read_table(path).guesses)
    assert all(
        option in said for option in ("--skip-rows", "--encoding", "--separator", "--decimal")
    )
    options = FileOptions(skip_rows=3, header_rows=0, separator=",", encoding="cp437", decimal=".")
    table = read_table(path, options)
    assert not table.guesses
    assert table.frame.rows() == [("Θ;1", "5"), ("x;2", "5")]


def test_the_extension_sets_the_separator_when_it_changes():
    direct.fill(write("in.csv", "a,b\nx,y\nx,\n"), Path("out.tsv"), Settings())
    assert Path("out.tsv").read_text() == "a\tb\nx\ty\nx\ty\n"
    assert read("out.flags.csv").rows() == [("2", "b", "y", "imputed", "1")]

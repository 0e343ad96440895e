"""A banner has R's figures, letters that follow its tests, and the rows that a client expects."""

import json
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest

import jaccal
from jaccal.analysis.letters import letter
from support import (
    COMMUTE,
    COMMUTE_BOOK,
    DESIGN,
    clean,
    cluster_sample,
    hide,
    repeated,
    run_r,
    survey,
    write,
)

FIGURES = ["estimate", "standard_error"]
RAKED = f"""{DESIGN}
questions.brand.nets.pays = ["a", "b"]
targets.sex = {{ f = 5200, m = 4800 }}
targets.age = {{ 18-39 = 0.45, 40-59 = 0.3, "60+" = 0.25 }}
"""
pytestmark = pytest.mark.filterwarnings("ignore:Up to")


@pytest.fixture
def banner(cli):
    """Tabulate a table or its CSV text, and return the long table and the pairs."""

    def make(content, *words, book=None):
        path = content if isinstance(content, Path) else write("table.csv", content)
        more = ["--codebook", write("book.toml", book)] if book else []
        made = json.loads(cli("table", path, *words, *more, "-o", "long.csv", "--json").out)
        return [
            pl.DataFrame(made[k], infer_schema_length=None) for k in ("estimates", "differences")
        ]

    return make


def cells(sheet):
    return [[cell for cell in row if cell is not None] for row in sheet.values]


@pytest.mark.slow
def test_weights_estimates_totals_and_differences_are_those_of_survey(cli, banner):
    capped = clean(cluster_sample(1), "max_weight = 1.7" + RAKED, imputations=4).table
    raked = clean(cluster_sample(1), RAKED, imputations=4).table
    run_r(Path(__file__).with_name("raked.R"), "out.csv")
    theirs = pl.read_csv("weights.csv")
    np.testing.assert_allclose(raked["raked_weight"].cast(float), theirs["raked"], rtol=1e-8)
    np.testing.assert_allclose(capped["raked_weight"].cast(float), theirs["capped"], rtol=1e-8)
    assert theirs["capped"].max() < theirs["raked"].max()

    asked = "income", "smokes", "brand"
    long, pairs = banner(Path("out.csv"), *asked, "--by", "sex", "--by", "age", book=RAKED)
    cli("pool", "out.csv", *asked, "--totals", "--codebook", "book.toml", "-o", "sums.parquet")
    sums = pl.read_parquet("sums.parquet").with_columns(group=pl.lit("sum"))
    pairs = pairs.with_columns(group=pl.concat_str("group", "other_group", separator=" "))
    ours = pl.concat(
        own.select("question", "level", "group", *FIGURES) for own in (long, sums, pairs)
    )
    row = pl.when(level="pays").then("level").otherwise("question")
    ours = ours.with_columns(name=pl.concat_str(row, "group", separator=" "))
    expected = pl.read_csv("r.csv").partition_by("name", as_dict=True)
    assert len(expected) == 24
    for (name,), own in expected.items():
        np.testing.assert_allclose(ours.filter(name=name)[FIGURES][: len(own)], own[FIGURES], 1e-6)


def test_a_letter_names_each_lower_column_of_the_same_group(banner):
    groups = (80, "a,f,yes"), (20, "a,m,no"), (50, "b,f,yes"), (50, "b,m,no"), (45, "c,f,yes")
    rows = repeated("wave,sex,car", *groups, (55, "c,m,no"), (29, "d,m,yes"))
    long, pairs = banner(rows, "car", "wave", "--by", "wave", "--by", "sex")
    yes = long.filter(level="yes")
    assert yes["letter"].to_list() == [None, *"ABCDEF"]
    assert yes["higher_than"].to_list() == [None, "B C", None, None, None, "F", None]
    assert yes["base"].to_list() == [329, 100, 100, 100, 29, 175, 154]
    assert pairs.filter(other_group="d")["p_value"].is_null().all()
    assert long.filter(question="wave", by="wave")["higher_than"].is_null().all()
    assert [*map(letter, (25, 26, 52))] == ["Z", "AA", "BA"]


def test_a_share_that_rests_on_nobody_is_not_taken_for_a_sure_one(banner):
    groups = (50, "a,no"), (970, "b,no"), (30, "b,yes"), (24, "c,no"), (16, "c,yes")
    long, _ = banner(repeated("group,rare", *groups), "rare", "--by", "group")
    assert long.filter(level="yes")["higher_than"].to_list() == [None, None, None, "A B"]


def test_a_panels_waves_are_compared_within_persons(banner):
    scores = np.random.default_rng(0).normal(50, 10, 100).round(1)
    waves = {"person": [*range(100)] * 2, "wave": np.repeat([1, 2], 100)}
    table = pl.DataFrame(waves | {"score": np.r_[scores, scores + np.resize([0, 1], 100)]})
    for book, letters in ('panel = { person = "person", wave = "wave" }', "A"), (None, None):
        assert banner(table, "score", "--by", "wave", book=book)[0]["higher_than"][2] == letters


def test_rows_are_levels_in_order_then_nets_and_the_mean(banner):
    book = """
    [[sections]]
    questions = ["q*"]
    kind = "ordinal"
    levels = ["Bad", "Fair", "Good", "Great", "Don't know"]
    nets = { "Top 2" = ["Good", "Great"] }
    [questions.age.nets]
    Young = { below = 30 }
    """
    rows = repeated("q1,age", (1, "great,20.5"), (2, "Bad,40"), (1, "Don't know,60"), (1, ",29.5"))
    long, _ = banner(rows, book=book)
    assert long.select("statistic", "level", "estimate", "base").rows() == [
        *[("share", "Bad", 0.5, 4), ("share", "Fair", 0, 4), ("share", "Good", 0, 4)],
        *[("share", "great", 0.25, 4), ("share", "Don't know", 0.25, 4), ("net", "Top 2", 0.25, 4)],
        *[("mean", None, 2, 3), ("net", "Young", 0.4, 5), ("mean", None, 38, 5)],
    ]


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("levels", "mean"),
    [
        (["0 - Never", "1", "2", "3", "4 - Always"], 3),
        (["Awful", "1", "2", "3", "Superb"], 3),
        (["0", "1", "2", "3", "4 or more"], 3),
        (["No meter", "0", "10", "20", "60"], 390 / 9),
        (["Much worse", "Worse", "Same", "Better", "Much better"], 4),
        (["18-24", "25-34", "35-44", "45-54", "55+"], None),
    ],
)
def test_a_scale_has_the_mean_of_the_numbers_that_it_shows_in_words_or_coded(
    cli, banner, levels, mean
):
    table = pl.DataFrame({"q": [*levels, *[levels[-1]] * 5] * 3})
    book = f"questions.q = {{ kind = 'ordinal', levels = {levels} }}"
    words = write("in.csv", table), "--codebook", write("book.toml", book), "--direct"
    cli("impute", *words, "-o", "coded.sav", "--coded")
    for name, own in ("in.csv", book), ("coded.sav", book), ("coded.sav", None):
        means = banner(Path(name), book=own)[0].filter(statistic="mean")["estimate"]
        assert means.to_list() == pytest.approx([mean] if mean else [])


def test_a_middle_whose_words_are_unknown_is_on_the_scale_by_its_code(banner):
    labels = dict(enumerate(["Much worse", "Worse", "As it was", "Better", "Much better"], 1))
    table = pl.DataFrame({"q": [1.0, 2, 3, 3, 3, 4, 5, 5]})
    pyreadstat.write_sav(table, "in.sav", variable_value_labels={"q": labels})
    long, _ = banner(Path("in.sav"))
    assert long["level", "base"].rows() == [(label, 8) for label in (*labels.values(), None)]


def test_routing_is_stated_only_if_the_sentence_is_true_of_the_base(cli):
    rows = repeated("owns,did,kind", (60, "yes,,a"), (20, "no,yes,b"), (60, "no,no,"))
    cli("table", write("in.csv", rows), "did", "kind", "-o", "out.xlsx")
    bases = [row[2] for row in cells(openpyxl.load_workbook("out.xlsx")["Index"])[-2:]]
    assert "Asked if owns is" in bases[0] and "'yes'" not in bases[1]


def test_a_questionnaire_gives_codes_their_labels(banner):
    header = "Variable / Field Name,Form Name,Field Type,Field Label,Choices,Branching Logic"
    fields = 'dm,f,radio,Diabetes,"0, No | 1, Yes",\nsex,f,radio,Sex,"1, Man | 2, Woman",'
    rows, more = repeated("dm,sex", (3, "0,1"), (2, "1,2")), write("d.csv", f"{header}\n{fields}\n")
    long, _ = banner(rows, "dm", "--by", "sex", "--questionnaire", more)
    assert long["level", "group"].rows()[1::4] == [("No", "Man"), ("Yes", "Woman")]


def test_the_share_filled_is_of_the_question_and_the_rows_at_hand(cli, banner):
    table = hide(survey(100, 2)).rename({"q0": "Q5"}).with_columns(Q5_1=pl.col("id").str.tail(1))
    part = clean(table, method="mode", blank_respondents="fill").table[:40]
    long, _ = banner(write("out.csv", part), "Q5", "Q5_1")
    assert long["filled"].unique(maintain_order=True).to_list() == [
        table["Q5"][:40].is_null().mean(),
        0,
    ]
    assert "filled only once" in cli("table", "out.csv", "Q5_1", "--by", "Q5", "-o", "a.html").err


def test_skips_strays_previews_and_totals_are_out_of_the_base(banner):
    rows = repeated("car,fuel,m_1,m_2", (6, "yes,gas,1,0"), (5, "no,,0,0"), (1, "no,oil,0,0"))
    book = '[[sections]]\nquestions = ["fuel", "m"]\nasked_if = { car = ["yes"] }\n'
    book += '[questions.m]\ncolumns = ["m_1", "m_2"]'
    long, _ = banner(rows + "Total,,,6,0\n", book=book)
    assert long.select("question", "level", "estimate", "base").rows() == [
        *[("car", "no", 0.5, 12), ("car", "yes", 0.5, 12), ("fuel", "gas", 1, 6)],
        *[("fuel", "oil", 0, 6), ("m", "1", 1, 6), ("m", "2", 0, 6)],
    ]
    export = "StartDate,Status,ResponseId,Q1\nStart Date,Response Type,Response ID,Car?\n"
    export += ",".join(
        f'"{{""ImportId"":""{n}""}}"' for n in ("startDate", "status", "_recordId", "QID1")
    )
    answers = ("Survey Preview", "no"), ("IP Address", "yes"), ("IP Address", "no")
    export += "".join(f"\n2024-01-01,{how},R_{n},{car}" for n, (how, car) in enumerate(answers))
    assert banner(export)[0].select("estimate", "base").rows() == [(0.5, 2), (0.5, 2)]


def test_a_tracker_as_spss_keeps_it_needs_no_codebook(cli):
    day = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 4, 29), eager=True)
    has = np.arange(120) % 3 > 0
    times = pl.Series(np.arange(120.0) % 4 + 1).set(pl.Series(~has), None)
    table = pl.DataFrame({"day": day, "Q2_1": 1.0 * has, "Q2_2": np.arange(120.0) % 2, "Q5": times})
    labels = ["Day", "Eaten at: Shack", "Eaten at: Chef", "Visits"]
    ticks = dict.fromkeys(["Q2_1", "Q2_2"], {0: "Not selected", 1: "Selected"})  # noqa: RUF024
    pyreadstat.write_sav(table, "in.sav", column_labels=labels, variable_value_labels=ticks)
    cli("table", "in.sav", "Q2", "Q5", "--by", "day", "-o", "out.xlsx")
    rows = cells(openpyxl.load_workbook("out.xlsx")["Tables"])
    assert rows[1] == ["Total", "2024-01", "2024-02", "2024-03", "2024-04"]
    assert rows[4:6] == [["Table 1. Q2: Eaten at"], ["Base: All respondents."]]
    assert [row[:2] for row in rows if row[:1] == ["Chef"]] == [["Chef", 0.5]]
    assert ["Base: Those who answered. Asked if Q2_1 (Eaten at: Shack) is 'Selected'."] in rows


def test_every_layout_gives_the_same_banner_and_the_share_that_was_filled(cli, banner):
    words = "impute", COMMUTE, "--codebook", COMMUTE_BOOK, "--direct", "--method", "mode"
    layouts = {"own.csv": [], "mice.csv": ["--imputations-for", "mice", "--no-flags"]}
    layouts["coded.sav"] = ["--coded", "--imputations-for", "spss"]
    longs = []
    for name, more in layouts.items():
        cli(*words, "--imputations", 2, "-o", name, *more)
        by = "--by", "modes", "--by", "car"
        longs.append(banner(Path(name), *by, "--codebook", COMMUTE_BOOK)[0].drop("statistic"))
    given = pl.read_csv(COMMUTE)
    assert longs[0].filter(question="car")["filled"][0] == given["car"].is_null().mean() > 0
    assert longs[0].filter(question="modes", group="Total").height == 5
    for long in longs[1:]:
        assert long.filter(pl.col("level").is_not_null()).equals(longs[0].drop_nulls("level"))
    copies = pl.read_csv("own.csv").partition_by("imputation", include_key=False)
    in_python = jaccal.tabulate(copies, by=["modes", "car"], codebook=COMMUTE_BOOK)
    assert in_python[FIGURES].equals(longs[0][FIGURES])


def test_a_single_filled_file_says_what_its_tests_leave_out_and_a_raw_one_does_not(cli):
    clean(cluster_sample(), DESIGN, method="mode")
    for name, is_filled in ("out.csv", True), ("in.csv", False):
        for words in ["table", "-o", "page.html"], ["pool"]:
            warned = cli(words[0], name, "smokes", "--by", "sex", *words[1:]).err
            assert ("leave out the doubt about the fills" in warned) == is_filled
        assert ("filled only once" in Path("page.html").read_text()) == is_filled
    (mean,) = json.loads(cli("pool", "in.csv", "income", "--json").out)
    income = cluster_sample()["income"].drop_nulls()
    assert mean["standard_error"] == pytest.approx(income.std() / len(income) ** 0.5, rel=0.005)
    assert (mean["degrees_of_freedom"], mean["missing_information"]) == (len(income) - 1, None)
    assert "lack its" in cli("pool", "in.csv", "income", "--totals").err


def test_the_workbook_has_an_index_frozen_headings_real_numbers_and_text_as_text(cli):
    tricks = "=1+1", "<r>x</r>", "<script>alert(1)</script>"
    table = pl.DataFrame({"=q": [*tricks] * 40, "by": [tricks[1]] * 100 + [tricks[2]] * 20})
    for name in "out.xlsx", "again.xlsx", "out.html", "long.csv":
        cli("table", write("in.csv", table), "=q", "--by", "by", "--title", "=A1", "-o", name)
    assert Path("out.xlsx").read_bytes() == Path("again.xlsx").read_bytes()
    index, tables = book = openpyxl.load_workbook("out.xlsx")
    assert (book.sheetnames, tables.freeze_panes) == (["Index", "Tables"], "B4")
    (link,) = (cell.hyperlink for row in index for cell in row if cell.hyperlink)
    assert tables[link.location.split("!")[1]][0][0].value == "Table 1. =q"
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    assert {"=A1", *tricks} <= {cell for sheet in book for row in cells(sheet) for cell in row}
    share = next(row for row in tables if row[0].value == "=1+1")[1]
    assert (share.value, share.number_format) == (pytest.approx(1 / 3), "0%")
    assert cells(tables)[7:9] == [["Effective base", 120, 100, 20], ["**"]]
    assert "<script>" not in Path("out.html").read_text()
    assert ",=1+1" not in Path("long.csv").read_text()


@pytest.mark.parametrize("command", ["table", "pool"])
def test_estimates_go_to_a_database_but_never_over_what_is_read(cli, command):
    clean(cluster_sample(), method="mode")
    cli("impute", "in.csv", "-o", "db.duckdb", "--direct", "--method", "mode")
    words = command, "db.duckdb", "smokes", "--table", "db", "-o"
    cli(*words, "db.duckdb", "--output-table", "shares")
    with duckdb.connect("db.duckdb") as database:
        assert database.sql("SELECT sum(estimate) FROM shares").fetchall() == [pytest.approx((1,))]
    assert "what is read" in cli(*words, "db.duckdb", status=2).err
    assert "which is read" in cli(command, "out.csv", "sex", "-o", "out.flags.csv", status=2).err


@pytest.mark.parametrize(
    ("words", "book", "said"),
    [
        (["smoke"], "", "no column 'smoke'. Did you mean 'smokes'"),
        (["sex", "--by", "id"], "", "'id' has 120 groups"),
        (["sex"], "questions.sex.nets.all = ['f', 'mm']", "'mm', which is no answer to 'sex'"),
        (
            ["smokes"],
            "targets.sex = { f = 50, m = 50 }",
            "Raking needs everybody's answer to 'sex'",
        ),
    ],
)
def test_a_table_that_cannot_be_made_gets_the_cause(cli, words, book, said):
    given = write("in.csv", cluster_sample()), *words, "--codebook", write("book.toml", book)
    assert said in cli("table", *given, "-o", "out.xlsx", status=2).err


def test_weights_that_no_longer_meet_the_targets_are_refused_and_none_are_passed_over(cli):
    table = clean(cluster_sample(), RAKED, method="mode").table
    words = "pool", write("part.csv", table.filter(smokes="no")), "sex"
    assert "does not meet" in cli(*words, "--codebook", "book.toml", status=2).err
    for book in RAKED.replace("00,", "000,").replace("00 }", "000 }"), "max_weight = 1.5" + RAKED:
        stale = "pool", "out.csv", "sex", "--codebook", write("other.toml", book)
        assert "does not meet" in cli(*stale, status=2).err
    assert "To use 'raked_weight'" in cli(*words).err

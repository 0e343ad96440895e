"""Files that R, Stata, SPSS and SAS take as they are. Of those programs, only R is run."""

import html
import json
import re
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

import jaccal
from support import COMMUTE, COMMUTE_BOOK, DESIGN, cluster_sample, read, run_r, write

TABLE = cluster_sample().with_columns(
    pl.col("sex").fill_null("Refused"),
    packs=pl.when(pl.col("brand").is_not_null()).then(pl.col("id") % 3),
)
BOOK = f'missing = ["Refused"]\n{DESIGN}questions.packs.asked_if = {{ smokes = ["yes"] }}'
NAMED = COMMUTE_BOOK.read_text().replace(
    'kind = "multi"', 'kind = "multi"\nname = "Q7"\nlabel = "How do you travel?"'
)


@pytest.fixture
def impute(cli):
    def run(output, *options, table=TABLE, book=BOOK, status=0):
        given = write("in.csv", table), "--codebook", write("book.toml", book)
        return cli("impute", *given, "-o", output, "--direct", *options, status=status)

    return run


def labelled(path):
    reader = pyreadstat.read_dta if path.endswith("dta") else pyreadstat.read_sav
    data, meta = reader(path, user_missing=True, output_format="dict")
    return {name: list(cells) for name, cells in data.items()}, meta


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("tool", "own", "first"),
    [
        ("mice", [".imp", ".id"], 0),
        ("stata", ["_mj", "_mi"], 0),
        ("spss", ["Imputation_"], 0),
        ("sas", ["_Imputation_"], 1),
    ],
)
def test_each_layout_keeps_its_manuals_rules(impute, cli, tool, own, first):
    impute("plain.csv", "--imputations", 2)
    said = impute("out.csv", "--imputations", 2, "--imputations-for", tool).out
    found = read("out.csv")
    assert "To load the imputations:" in said
    assert found.columns == [*own, *TABLE.columns]
    assert found[own[0]].to_list() == [str(m) for m in range(first, 3) for _ in range(120)]
    for name in own[1:]:
        assert found[name].to_list() == [str(row) for row in range(1, 121)] * 3
    if not first:
        given = read("in.csv").with_columns(pl.col("sex").replace("Refused", None))
        assert found[:120].drop(own).equals(given)
    assert found[-240:].drop(own).equals(read("plain.csv").drop("imputation"))
    assert cli("pool", "out.csv", "sex", "age").out == cli("pool", "plain.csv", "sex", "age").out


def test_in_stata_a_gap_is_soft_missing_and_a_skip_hard(impute, cli):
    said = impute("out.dta", "--imputations", 2, "--imputations-for", "stata").out
    assert 'use "out.dta", clear\n  mi import ice, automatic' in said
    assert "'sex', 'smokes', 'brand' hold text. Use --coded" in said
    impute("coded.dta", "--imputations", 2, "--imputations-for", "stata", "--coded")
    for path, name in ("out.dta", "packs"), ("coded.dta", "brand"):
        data, meta = labelled(path)
        original, *copies = (data[name][start : start + 120] for start in (0, 120, 240))
        assert [cell == "a" for cell in original] == TABLE["smokes"].eq_missing("no").to_list()
        assert None in original and meta.variable_value_labels[name]["a"] == "Not applicable"
        for copy in copies:
            assert None not in copy
            assert all(was in (None, cell) for was, cell in zip(original, copy, strict=True))
    pooled = (
        json.loads(cli("pool", path, "brand", "--json").out) for path in ("out.dta", "coded.dta")
    )
    assert next(pooled) == next(pooled)


def test_in_spss_a_gap_is_system_missing_and_a_skip_user_missing(impute):
    impute("out.sav", "--imputations", 2, "--imputations-for", "spss")
    data, meta = labelled("out.sav")
    (skips,) = meta.missing_ranges["packs"]
    assert meta.column_names[0] == "Imputation_"
    assert {*data["packs"][:120]} == {0, 1, 2, None, skips["hi"]}
    assert {*data["packs"][120:]} == {0, 1, 2, skips["hi"]}


@pytest.mark.parametrize(("tool", "path"), [("spss", "out.sav"), ("sas", "out.dta")])
def test_a_skips_code_is_no_answer_and_the_codebook_finds_renamed_columns(impute, cli, tool, path):
    coded = pl.when(smokes="no").then(8).otherwise("packs")
    table = TABLE.with_columns(packs=coded).rename({"w": "final w"})
    book = BOOK.replace('"w"', '"final w"') + "\nquestions.packs.not_applicable = [8]"
    means = []
    for output in path, "out.csv":
        impute(output, "--imputations", 2, "--imputations-for", tool, table=table, book=book)
        design = ["--codebook", "book.toml"], ["--weight", "final w"]
        means += [cli("pool", output, "packs", "--means", "--json", *own).out for own in design]
    assert len({round(json.loads(text)[0]["estimate"], 9) for text in means}) == 1


@pytest.mark.slow
def test_r_runs_the_printed_line_and_tells_skips_from_gaps(impute):
    table = TABLE.write_csv(separator=";", decimal_comma=True)
    options = "--imputations", 2, "--imputations-for", "mice", "--json"
    summary = json.loads(impute("it's.csv", *options, table=table).out)
    shown = "cat(sum(imp$where[, 'age']), sum(imp$where[imp$data$smokes %in% 'no', 'brand']), "
    shown += "is.numeric(imp$data$income), anyNA(mice::complete(imp, 2)$sex))"
    found = run_r(write("load.R", f"{summary['loading']}\n{shown}"))
    assert found == f"{TABLE['age'].null_count()} 0 TRUE FALSE"


@pytest.mark.parametrize(
    ("output", "options", "said"),
    [
        ("out.csv", ["--imputations-for", "mice"], "say how many"),
        ("out.sav", ["--imputations-for", "mice", "--imputations", 2], "cannot have the column"),
        ("out.csv", ["--coded"], "for SPSS and Stata"),
        ("out.csv", ["--imputations-for", "stata", "--imputations", 2], "has a column '_mi'"),
    ],
)
def test_what_cannot_be_written_is_refused(impute, output, options, said):
    assert said in impute(output, *options, table=TABLE.with_columns(_mi=1), status=2).err
    assert not Path(output).exists()


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_a_coded_file_says_what_the_plain_one_does(impute, suffix):
    impute("plain.csv", table=read(COMMUTE), book=NAMED)
    said = impute(f"out.{suffix}", "--coded", table=read(COMMUTE), book=NAMED).out
    assert "The codes of 'area', 'tenure', 'payment' follow" in said
    (data, meta), plain = labelled(f"out.{suffix}"), read("plain.csv")
    labels = meta.variable_value_labels
    assert [labels["fuel"][code] for code in (1, 2, 3)] == ["Petrol", "Diesel", "Electric"]
    for name in "area", "age", "fuel", "satisfaction":
        assert [labels[name][c] for c in data[name]] == plain[name].fill_null(
            "Not applicable"
        ).to_list()
    assert data["Q7_2"] == plain["modes"].str.contains("Train, tram").cast(int).to_list()
    assert meta.column_names_to_labels["Q7_2"] == "Train, tram or metro: How do you travel?"
    assert "modes" not in data and data["respondent"] == plain["respondent"].to_list()
    if suffix == "sav":
        measures = [meta.variable_measure[name] for name in ("area", "age", "weight")]
        assert measures == ["nominal", "ordinal", "scale"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_haven_sees_the_labels_order_and_missing_codes(impute, suffix):
    impute(f"out.{suffix}", "--coded", table=read(COMMUTE), book=NAMED)
    script = f"""
    d <- haven::read_{suffix}("out.{suffix}"{", user_na = TRUE" * (suffix == "sav")})
    cat(levels(haven::as_factor(d$satisfaction))[1:2], attr(d$Q7_1, "label"), sep = "|")
    cat("", all(is.na(d$fuel) == (d$car == 2)), sep = "|")
    cat("", as.character(haven::as_factor(d$fuel)[is.na(d$fuel)][1]), sep = "|")
    """
    assert run_r(write("open.R", script)).split("|") == [
        *("Very dissatisfied", "Dissatisfied", "Bus: How do you travel?", "TRUE", "Not applicable")
    ]


def test_codes_last_from_wave_to_wave_and_no_answer_is_lost(impute, cli):
    book = (
        'not_applicable = ["Unsure"]\nquestions.pets = { separator = ";", levels = ["cat", "dog"] }'
    )
    first = pl.DataFrame(
        {"town": ["Ayr", "Bath", "Cork"], "rent": ["1.5", "2", "3"], "pets": "cat"}
    )
    impute("first.sav", "--coded", "--save-model", "fit.jaccal", table=first, book=book)
    found = []
    for towns in ["Cork", "Aa", "Zug"], ["Zug", "Bath", "Unsure"]:
        later = pl.DataFrame({"town": towns, "rent": ["2.5", "lots", "Unsure"], "pets": "dog;eel"})
        cli(
            "impute",
            write("w.csv", later),
            "-o",
            "w.sav",
            "--coded",
            "--model",
            "fit.jaccal",
            "--direct",
        )
        data, meta = labelled("w.sav")
        labels = meta.variable_value_labels
        assert [labels["town"][code] for code in data["town"]] == towns
        assert [labels["rent"].get(cell, cell) for cell in data["rent"]] == [2.5, "lots", "Unsure"]
        assert [data[name][0] for name in ("pets_1", "pets_2", "pets")] == [0, 1, "dog;eel"]
        found.append(dict(zip(towns, data["town"], strict=True)))
    assert (found[0]["Cork"], found[1]["Bath"], found[0]["Zug"]) == (3, 2, found[1]["Zug"])


@pytest.mark.slow
def test_the_report_has_a_methods_note(impute):
    options = "--imputations", 3, "--seed", 7, "--report", "page.html", "--json"
    summary = json.loads(impute("out.csv", *options).out)
    note = html.unescape(re.search(r'id="note">(.*?)<', Path("page.html").read_text())[1])
    for part in (
        "120 records and 6 questions",
        f"{summary['filled']} were imputed in the first imputation",
        "predictive mean matching",
        "There are 3 imputations",
        "random effects for strata (stratum) and clusters (psu)",
        "missing at random",
        f"jaccal {jaccal.__version__}, with seed 7",
    ):
        assert part in note

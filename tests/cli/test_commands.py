import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal import calibrate
from jaccal.cli.main import COMMANDS
from jaccal.encoding import evidence
from jaccal.similarity import answers
from jaccal.survey.responses import Layout, Responses
from support import COMMUTE, hide, paused, read, survey, write

TRUTH = survey(120)
MASKED = hide(TRUTH)


@pytest.fixture(autouse=True)
def _input(_in_an_empty_folder):
    write("in.csv", MASKED)


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    code = "import sys; from jaccal.cli.main import run; run(['--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "impute" in words and not {"numpy", "polars", "prefect", "duckdb"} & {*words}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_each_command_has_help(cli, command):
    assert command.__doc__.split()[0] in cli(command.__name__, "--help").out


def test_the_summary_in_words_and_as_json(cli):
    said = cli("impute", "in.csv", "-o", "clean.csv", "--direct")
    gaps = MASKED.null_count().sum_horizontal().item()
    assert f"Filled {gaps} of {gaps} gaps" in said.out and "Guessed nominal: q0" in said.out
    assert all(line.startswith("warning: ") for line in said.err.splitlines())
    summary = json.loads(cli("impute", "in.csv", "-o", "clean.csv", "--direct", "--json").out)
    assert (summary["filled"], summary["outputs"]["flags"]) == (gaps, "clean.flags.csv")
    assert read("clean.flags.csv").columns == ["id", "question", "value", "status", "probability"]
    assert {path.name for path in Path().iterdir()} == {"in.csv", "clean.csv", "clean.flags.csv"}


def test_flags_can_move_or_go(cli):
    cli("impute", "in.csv", "-o", "a.csv", "--direct", "--no-flags", "--missing", "-1")
    cli("impute", "in.csv", "-o", "b.csv", "--direct", "--flags", "why.parquet")
    assert {path.name for path in Path().iterdir()} == {"in.csv", "a.csv", "b.csv", "why.parquet"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("impute absent.csv -o out.csv", "absent.csv"),
        ("impute in.csv", "-o OUTPUT"),
        ("impute in.csv -o out.csv --id idd", "no column 'idd'. Did you mean 'id'?"),
        ("impute in.csv -o out.csv --id q0", "Duplicate ids"),
        ("impute in.csv -o in.csv/out.csv", "Cannot write in.csv/out.csv"),
        ("impute in.csv -o out.doc", "must end in"),
        ("impute in.csv -o ./in.csv", "would overwrite"),
        ("impute in.csv -o link.csv", "would overwrite"),
        ("impute in.csv -o out.csv --flags in.csv", "would overwrite"),
        ("impute in.csv -o out.csv --flags out.csv", "two outputs"),
        ("impute in.csv -o jaccal.duckdb", "would overwrite"),
        ("impute in.csv -o out.csv --store in.csv", "in.csv"),
        ("impute in.csv -o out.csv --report page.csv", ".html"),
        ("impute in.csv -o out.csv --method forest", "forest"),
        ("impute in.csv -o out.csv --sed 1", "--seed"),
        ("impute in.csv -o out.csv --seed -1", "seed"),
        ("impute in.csv -o out.csv --memory lots", "such as 4GB"),
        ("impute in.csv -o out.csv --imputations 3 --fill best", "draws"),
        ("impute in.csv -o out.csv --codebook absent.toml", "absent.toml"),
        ("impute in.csv -o out.csv --donors 1", "no store"),
        ("impute in.csv -o out.csv --donors 1 --direct", "no store"),
        ("impute in.csv -o out.csv --cluster local --direct", "Leave out --direct"),
        ("classify in.csv -o out.csv --label q99", "no column 'q99'"),
        ("classify in.csv -o out.csv --label id --id id", "Choose a question"),
        ("similarity in.csv -o out.csv --top 0 --direct", "--top"),
        ("evaluate in.csv --repeats 1", "repeats"),
        ("explain r1 q0", "no store"),
        ("impute in.csv -o out.csv --encoding idna", "not an encoding of text files"),
        ("impute in.csv -o out.csv --encoding rot13", "not an encoding of text files"),
        (f"impute in.csv -o out.csv --k {10**30}", "less than or equal"),
        (f"impute in.csv -o out.csv --imputations {10**12}", "less than or equal to 10000"),
        (f"impute in.csv -o out.csv --skip-rows {10**30}", "less than or equal"),
        (f"impute in.csv -o out.csv --skip-rows {10**12}", "no header and no rows"),
        ("impute in.csv -o out.csv --memory 1e999GB", "such as 4GB"),
        ("polish in.csv", "polish"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(cli, words, message):
    Path("link.csv").symlink_to("in.csv")
    assert message in cli(*words.split(), status=2).err
    assert {path.name for path in Path().iterdir()} == {"in.csv", "link.csv"}
    assert read("in.csv").equals(MASKED)


def test_users_text_is_neither_markup_nor_a_control(cli):
    write("in.csv", "[red]a[/],b\x1b[2J\nx,y\nx,\n")
    out = cli("impute", "in.csv", "-o", "out.csv", "--direct").out
    assert "[red]a[/], b\\x1b[2J" in out and "\x1b" not in out


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    words = ["impute", "in.csv", "-o", "out.csv", "--direct"]
    process = paused("write", *words, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    drawn = b""
    while b"blocks" not in drawn:
        drawn += os.read(ours, 4096)
    process.stdin.write("\n")
    process.stdin.flush()
    with pytest.raises(OSError, match="Input/output"):
        while chunk := os.read(ours, 4096):
            drawn += chunk
    os.close(ours)
    process.communicate()
    assert process.returncode == 0 and "━" in drawn.decode() and "blocks" in drawn.decode()


def test_classify_fills_the_label_alone_with_probabilities_and_a_held_out_error(cli):
    truth = survey(600)
    masked = hide(truth)
    said = cli("classify", write("in.csv", masked), "-o", "out.csv", "--label", "q0", "--direct")
    assert "true \\ given" in said.out and "an error of" in said.out
    out, wanted = read("out.csv"), masked["q0"].is_null()
    assert out.select(masked.columns).drop("q0").equals(masked.drop("q0"))
    chances = out.select(pl.col("^p_q0_.*$").cast(float)).filter(wanted)
    assert chances.sum_horizontal().to_numpy() == pytest.approx(1, abs=1e-5)
    likeliest = [chances.columns[i][5:] for i in chances.to_numpy().argmax(axis=1)]
    assert likeliest == out["q0"].filter(wanted).to_list()
    assert (out["q0"] == truth["q0"]).filter(wanted).mean() > 0.65
    assert set(read("out.flags.csv")["question"]) == {"q0"}


def test_the_label_stays_out_of_the_similarity():
    from jaccal import Settings
    from jaccal.pipeline import direct

    _, encoded = direct.read(Path("in.csv"), Settings(), "q0")
    _, without = direct.read(write("less.csv", MASKED.drop("q0")), Settings())
    assert (
        answers.estimate(evidence.responses(encoded)).similarity
        == answers.estimate(evidence.responses(without)).similarity
    ).all()


def test_similarity_writes_the_calibrated_matrix_or_the_neighbours(cli):
    levels = MASKED.drop("id").select(pl.all().rank("dense").cast(int).fill_null(0) - 1).to_numpy()
    layout = Layout(np.full(8, 4), np.ones(8, bool), np.arange(0), np.zeros(0))
    initial = answers.estimate(Responses(levels, np.zeros((120, 0), bool), layout))
    exact = calibrate(initial.similarity, initial.lower, initial.upper, 1e-4).matrix
    for output in ("matrix.npy", "matrix.csv"):
        cli("similarity", "in.csv", "-o", output, "--direct")
    matrix, table = np.load("matrix.npy"), pl.read_csv("matrix.csv")
    assert np.linalg.norm(matrix - exact) < 0.01 * np.linalg.norm(initial.similarity - exact)
    assert table.columns == ["id", *MASKED["id"]] and table.drop("id").to_numpy() == pytest.approx(
        matrix
    )

    cli("similarity", "in.csv", "-o", "near.parquet", "--top", 3, "--direct")
    near = pl.read_parquet("near.parquet")
    assert near.columns == [
        "id",
        "neighbour",
        "rank",
        "initial",
        "calibrated",
        "lower",
        "upper",
        "overlap",
    ]
    at = tuple(near[name].str.slice(1).cast(int).to_numpy() for name in ("id", "neighbour"))
    assert near["calibrated"].to_numpy() == pytest.approx(
        -np.sort(np.eye(120) - matrix)[:, :3].ravel(), abs=1e-5
    )
    assert (near["initial"].to_numpy() == initial.similarity[at]).all()
    assert (near["upper"].to_numpy() == initial.upper[at]).all()
    assert (
        near["overlap"].to_numpy() == ((levels[at[0]] >= 0) & (levels[at[1]] >= 0)).sum(axis=1)
    ).all()


def test_a_matrix_that_cannot_fit_is_refused_in_favour_of_neighbours(cli):
    write("in.csv", survey(20_000, 2))
    assert "--top K" in cli("similarity", "in.csv", "-o", "m.npy", "--direct", status=2).err


SENSITIVITY = "sensitivity", COMMUTE, "car", "--level", "Yes"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("impute", "in.csv", "-o", "out.csv", "--flags", "x.duckdb"), "The flags go in a file"),
        (("screen", "in.csv", "-o", "x.duckdb"), "The findings go in a file"),
        ((*SENSITIVITY, "-o", "x.duckdb"), "The estimates go in a file"),
        (("impute", "in.csv", "-o", "out.csv", "--report", "x.csv"), "must end in .html"),
        (("impute", "in.csv", "-o", "out.csv", "--save-model", "x.csv"), "a table's name"),
    ],
)
def test_a_result_under_another_kinds_name_is_refused_before_anything_is_written(
    cli, words, message
):
    assert message in cli(*words, "--direct", status=2).err
    assert [*Path().iterdir()] == [Path("in.csv")]

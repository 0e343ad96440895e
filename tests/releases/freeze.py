"""Record what the installed jaccal stores and gives, for later versions to be held to.

Usage: freeze.py format|pieces EMPTY_FOLDER, with no Prefect server set. Copy its `frozen` folder
here, as `format-N` or `pieces-N`, where N is the store's format. A released one is never frozen
again.
"""

import contextlib
import gzip
import io
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import duckdb

from jaccal.cli.main import run
from jaccal.imputation import budget

DATA = Path(__file__).parent.parent.parent / "data"
VIEWS = {
    "runs": "run, command, state, job, input_hash, version, error",
    "stages": "run, stage, key, reused",
    **dict.fromkeys(["questions", "answers", "fills", "neighbours"], "*"),
}
JOB = """version = 1
name = "weekly"
input = "first.csv"
output = "clean/{stem}-{hash}.csv"
codebook = "codebook.toml"
fill = "draw"
cron = "0 2 * * 1"
timezone = "Europe/London"
settle_seconds = 0

[gates]
max_gap_share = 0.3
"""
BOOK = "--codebook codebook.toml"
RUNS = [
    f"impute first.csv {BOOK} --fill best",
    f"impute first.csv {BOOK} --fill draw --seed 3",
    f"impute first.csv {BOOK} --imputations 2 --method gaussian",
    f"impute first.csv {BOOK} --method knn --similarity expected -k 5",
    "impute first.csv --method hamming --id respondent --missing Refused",
    "impute first.csv --method mode --codebook capped.toml",
    "impute second.csv --donors 2 --fill draw",
    f"classify first.csv {BOOK} --label satisfaction --method knn --similarity initial",
    f"similarity first.csv {BOOK} --top 2",
]


def jaccal(words, status=0):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run(words.split()) == status
    return out.getvalue()


def views():
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        queries = {name: f"SELECT {c} FROM {name} ORDER BY ALL" for name, c in VIEWS.items()}
        return json.loads(json.dumps({n: store.sql(q).fetchall() for n, q in queries.items()}))


def explanations(fills):
    """Explain a gap of each status in each run, as JSON and in words."""
    cells = {(gap[0], gap[1], gap[5]): gap for gap in fills}.values()
    asked = (f"explain {c[2]} {c[3]} --run {c[0]} --imputation {c[1]}" for c in cells)
    return {words: [json.loads(jaccal(f"{words} --json")), jaccal(words)] for words in asked}


def every_kind_of_run():
    lines, book = (DATA / "commute.csv").read_text().splitlines(True), DATA / "commute.toml"
    for name, count in (("first", 60), ("second", 80), ("third", 100)):
        Path(f"{name}.csv").write_text("".join(lines[: count + 1]))
    shutil.copy(book, "codebook.toml")
    Path("capped.toml").write_text('max_donor_uses = 1\nclasses = ["area"]\n' + book.read_text())
    Path("job.toml").write_text(JOB)
    Path("strict.toml").write_text(JOB.replace("weekly", "strict") + "max_share_shift = 0\n")
    for number, words in enumerate(RUNS, 1):
        more = " --save-model draw.jaccal" * (number == 2 and "--save-model" in jaccal("impute -h"))
        jaccal(f"{words} -o published/{number}.csv{more}")
    jaccal("impute --job job.toml")
    jaccal("impute --job strict.toml", 3)
    jaccal("evaluate first.csv --mechanism mcar --repeats 2")
    if Path("draw.jaccal").exists():
        jaccal("impute third.csv --model draw.jaccal -o published/model.csv --direct")


def a_table_in_pieces():
    """Each cell is made to weigh so much that 400 rows do not fit in the memory."""
    budget.PER_ANY_CELL, budget.LEAST_PIECE_ROWS = 10**6, 130
    shutil.copy(DATA / "commute.csv", "first.csv")
    shutil.copy(DATA / "commute.toml", "codebook.toml")
    assert "in 3 pieces" in jaccal(f"impute first.csv {BOOK} --fill draw -o published/1.csv")


def main(what, folder):
    os.chdir(folder)
    Path("published").mkdir()
    socket.gethostname = lambda: "host"
    {"format": every_kind_of_run, "pieces": a_table_in_pieces}[what]()
    expected = views()
    expected = {"views": expected, "explanations": explanations(expected["fills"])}
    Path("expected.json").write_text(json.dumps(expected))
    shutil.copytree(".", "frozen", ignore=shutil.ignore_patterns(".*", "frozen"))
    for path in (Path("frozen/jaccal.duckdb"), Path("frozen/expected.json")):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        path.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The manual's examples run. Blocks marked `console` start servers, and are left out."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal.codebook.codebook import Codebook
from jaccal.jobs.job import Job
from jaccal.store.store import Store
from support import COMMUTE, COMMUTE_BOOK, ROOT, read, run_r, write

pytestmark = pytest.mark.usefixtures("stored")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


@pytest.fixture(autouse=True)
def _like_the_repository(_in_an_empty_folder):
    shutil.copytree(ROOT / "data", "data")
    Path("out").mkdir()


def blocks(language, *pages):
    texts = (page.read_text() for page in pages or PAGES)
    return [
        found for text in texts for found in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


def test_commands_and_sql(cli):
    commands = [
        line for block in blocks("sh") for line in block.splitlines() if line.startswith("jaccal ")
    ]
    assert len(commands) > 5
    for command in commands:
        cli(*shlex.split(command, comments=True)[1:])
    assert not read("out/yrbss.csv")["height"].has_nulls()
    assert Path("out/late.sav").read_bytes() == Path("out/commute.sav").read_bytes()
    assert blocks("toml", TUTORIAL)[0] in Path("out/draft.toml").read_text()
    assert blocks("toml", TUTORIAL)[-1] in Path("data/weighted.toml").read_text()
    assert Path("out/tables.xlsx").exists()
    for sql in blocks("sql"):
        assert Store(Path("jaccal.duckdb")).query(sql)


def test_the_readmes_rows_are_those_of_a_real_run(cli):
    cli("impute", COMMUTE, "-o", "out.csv", "--codebook", COMMUTE_BOOK, "--direct")
    lines = re.findall(r"^\| ((?:respondent|R\d+) .*) \|$", PAGES[0].read_text(), re.M)
    names, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    assert len(rows) == 5
    for row in rows:
        before, after = (
            read(path).filter(respondent=row[0])[names].fill_null("").row(0)
            for path in (COMMUTE, "out.csv")
        )
        shown = (a if a == b else f"{a} → " for a, b in zip(before, after, strict=True))
        # A draw may differ on another kind of processor.
        assert [cell.strip() for cell in shown] == [cell.split(" **")[0] for cell in row]


def test_python():
    names = {}
    for block in blocks("python", *(page for page in PAGES if page != TUTORIAL)):
        exec(block, names)
    assert names["shares"]["share"].sum() == pytest.approx(1)
    assert Path("out/clean.parquet").exists()


@pytest.mark.filterwarnings("ignore:Up to")
def test_the_tutorial_pools_alike_in_python_and_r(cli):
    impute, pool = map(shlex.split, blocks("sh", TUTORIAL)[-2].splitlines())
    cli(*impute[1:], "--direct")
    cli(*pool[1:], "-o", "shares.csv")
    exec(*blocks("python", TUTORIAL), names := {})
    ours = names["pooled"]["estimate", "standard_error"]
    assert ours.height > 3 and (ours["standard_error"] > 0).all()

    saving = "write.csv(pooled, 'r.csv')"
    printed = run_r(write("tutorial.R", blocks("r", TUTORIAL)[0] + saving))
    np.testing.assert_allclose(ours, pl.read_csv("r.csv")["estimate", "std.error"], atol=1e-6)
    theirs = sorted(float(line.split()[1]) for line in printed.splitlines() if ":car" in line)
    np.testing.assert_allclose(pl.read_csv("shares.csv")["estimate"].sort(), theirs, atol=1e-6)


def test_codebooks_and_the_job(cli):
    for block in blocks("toml"):
        (Job if block.startswith("input =") else Codebook).model_validate(tomllib.loads(block))
    write("data/drop/wave.csv", Path("data/commute.csv").read_bytes())
    (job,) = blocks("toml", ROOT / "docs/operations.md")
    cli("impute", "--job", write("data/nightly.toml", "settle_seconds = 0\n" + job))
    assert Path("data/clean/wave.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []

"""A job's banners follow its outputs."""

import json
from pathlib import Path

import polars as pl
import pytest

from support import hide, survey, write

pytestmark = pytest.mark.usefixtures("stored")
MASKED = hide(survey(120, 3))
BOOK = 'id = "id"\n[targets.q0]\n' + "\n".join(f"{level}0 = 25" for level in "abcd")


def job(output, tables, book=BOOK):
    write("book.toml", book)
    keys = 'input = "drop/*.csv"\ncodebook = "book.toml"\nfill = "draw"\nmethod = "mode"'
    return write("job.toml", f"{keys}\nsettle_seconds = 0\n{output}\n[[tables]]\n{tables}")


def test_each_output_gets_its_banner_again_only_if_that_is_out_of_date(cli):
    def written():
        outcome = json.loads(cli("impute", "--job", "job.toml", "--json").out)
        return [Path(name).name for name in outcome["tables"]]

    job('output = "clean/{stem}.csv"', 'output = "tables/{stem}.xlsx"\nby = "q1"')
    write("drop/a.csv", MASKED[:60]), write("drop/b.csv", MASKED[60:])
    assert (written(), written()) == (["a.xlsx", "b.xlsx"], [])
    Path("tables/b.xlsx").unlink()
    assert written() == ["b.xlsx"]

    job('output = "clean/{stem}.csv"', 'output = "tables/{stem}.xlsx"\nby = "q9"')
    write("drop/c.csv", MASKED[30:90])
    assert "c.xlsx was not written. The table has no column 'q9'" in (
        cli("impute", "--job", "job.toml", status=2).err
    )
    assert Path("clean/c.csv").exists()


def test_waves_that_are_gathered_get_one_banner_that_compares_them(cli):
    output = 'output = "all.duckdb"\nwrite = "merge"\nimputations = 2'
    job(
        output,
        'output = "long.csv"\nquestions = ["q0", "q1"]\nby = "wave"',
        'rake_within = "wave"\n' + BOOK,
    )
    for wave in 1, 2:
        write(f"drop/{wave}.csv", MASKED[60 * wave - 60 : 60 * wave].with_columns(wave=wave))
        cli("impute", "--job", "job.toml")
    long = pl.read_csv("long.csv")
    assert long.filter(question="q0")["estimate"].to_list() == pytest.approx([0.25] * 12)
    assert long["base"][:3].to_list() == [120, 60, 60]
    assert long["filled"][-1] == pytest.approx(MASKED["q1"].is_null().mean(), abs=0.02)


@pytest.mark.parametrize(
    ("tables", "said"),
    [("tables.xlsx", "`tables.output` needs {stem}"), ("drop/t{stem}.csv", "read as an input")],
)
def test_banners_that_would_clash_are_refused(cli, tables, said):
    write("drop/a.csv", MASKED)
    path = job('output = "clean/{stem}.csv"', f'output = "{tables}"')
    assert said in cli("impute", "--job", path, status=2).err

"""A job is driven through random histories. After each pass, its files are a fresh run's.

Each content has people of its own, so no earlier value stands. `test_nights.py` has those that do.
"""

import json
import random
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from jaccal import Settings
from jaccal.flows import job_flow
from jaccal.pipeline import direct
from support import hide, survey, write

pytestmark = pytest.mark.usefixtures("stored")
NAMES = "abc"
CONTENTS = {
    name: [
        hide(survey(25, 3, seed=10 * place + n))
        .with_columns(pl.col("id") + f"{name}{n}")
        .write_csv()
        for n in range(2)
    ]
    for place, name in enumerate(NAMES)
}
BOOKS = ['id = "id"', 'id = "id"\nmissing = ["a0"]']
JOB = """input = "drop/*.csv"
output = "clean/{stem}.csv"
codebook = "book.toml"
fill = "draw"
method = "mode"
settle_seconds = 0
"""


@cache
def fresh(content, book, seed):
    settings = Settings(
        codebook=write("fresh/book.toml", book),
        fill="draw",
        method="mode",
        seed=seed,
        blank_respondents="leave",
    )
    direct.fill(write("fresh/in.csv", content), Path("fresh/out.csv"), settings)
    return [Path(f"fresh/out{end}").read_bytes() for end in (".csv", ".flags.csv")]


def published(name):
    paths = (Path(f"clean/{name}{end}") for end in (".csv", ".flags.csv"))
    return [path.read_bytes() if path.exists() else None for path in paths]


@pytest.mark.parametrize("history", range(3))
def test_after_each_pass_every_output_is_what_a_fresh_run_would_give(history):
    chance, inputs, book, seed = random.Random(history), {}, BOOKS[0], 0
    made = {}  # By name: what its files were made from, while nobody has touched them.
    Path("drop").mkdir()
    for _ in range(10):
        for event in chance.choices(
            ["drop", "delete", "codebook", "setting", "remove", "edit"], [6, 1, 1, 1, 2, 2], k=2
        ):
            name = chance.choice(NAMES)
            file = Path(f"clean/{name}{chance.choice(['.csv', '.flags.csv'])}")
            if event == "drop":  # Or edit, or restore.
                inputs[name] = chance.choice(CONTENTS[name])
                write(f"drop/{name}.csv", inputs[name])
            elif event == "delete" and inputs.pop(name, None):
                Path(f"drop/{name}.csv").unlink()
            elif event in ("remove", "edit") and file.exists():
                file.unlink() if event == "remove" else write(file, "edited by hand")
                made.pop(name, None)
            book = BOOKS[1 - BOOKS.index(book)] if event == "codebook" else book
            seed = 1 - seed if event == "setting" else seed
        write("book.toml", f"{book}\n# A comment changes nothing: {chance.random()}")
        others = {name: published(name) for name in NAMES if name not in inputs}
        outcome = job_flow(write("job.toml", f"{JOB}seed = {seed}"))
        wanted = {name: (content, book, seed) for name, content in inputs.items()}
        assert {name: published(name) for name in NAMES} == others | {
            name: fresh(*recipe) for name, recipe in wanted.items()
        }
        stale = {name for name, recipe in wanted.items() if made.get(name) != recipe}
        assert {Path(summary.input).stem for summary in outcome.cleaned} == stale
        made |= wanted


def test_a_second_delivery_is_skipped_only_while_the_first_ones_output_holds_it(cli):
    def cleaned():
        outcome = json.loads(cli("impute", "--job", "job.toml", "--json").out)
        return sorted(Path(summary["input"]).stem for summary in outcome["cleaned"])

    write("book.toml", BOOKS[0])
    write("job.toml", JOB)
    write("drop/a.csv", CONTENTS["a"][0])
    assert cleaned() == ["a"]
    write("drop/b.csv", CONTENTS["a"][0])
    assert cleaned() == []
    write("drop/a.csv", CONTENTS["a"][1])
    assert cleaned() == ["a", "b"]
    write("drop/a.csv", CONTENTS["a"][0])
    assert cleaned() == ["a"] and published("a") == published("b")


def test_a_table_in_a_database_is_judged_apart_from_the_others(cli):
    import duckdb

    write("book.toml", BOOKS[0])
    write("job.toml", JOB.replace("{stem}.csv", "{stem}.duckdb"))
    write("drop/a.csv", CONTENTS["a"][0])
    for change, redone in [
        (None, True),
        ("CREATE TABLE mine AS SELECT 1", False),
        ("DELETE FROM a", True),
    ]:
        if change:
            with duckdb.connect("clean/a.duckdb") as database:
                database.execute(change)
        assert ("Filled" in cli("impute", "--job", "job.toml").out) == redone

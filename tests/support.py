"""Small tables, and ways to run jaccal on them."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal import Settings
from jaccal.diagnostics.summary import Summary
from jaccal.pipeline import direct
from jaccal.survey.responses import Layout, Responses

ROOT = Path(__file__).parent.parent
COMMUTE, COMMUTE_BOOK = ROOT / "data/commute.csv", ROOT / "data/commute.toml"


def survey(rows=300, questions=8, levels=4, seed=0, noise=0.25):
    """Respondents of a few types, each of which has a favourite answer to every question."""
    random = np.random.default_rng(seed)
    favourites = random.integers(levels, size=(5, questions))[random.integers(5, size=rows)]
    strays = random.integers(levels, size=(rows, questions))
    answers = np.where(random.random((rows, questions)) < noise, strays, favourites)
    columns = {f"q{j}": [f"{'abcdefgh'[a]}{j}" for a in answers[:, j]] for j in range(questions)}
    return pl.DataFrame({"id": [f"r{i}" for i in range(rows)], **columns})


def measurements(rows=600, seed=0):
    """Three numbers that correlate by 0.5, around 170 with a deviation of 10."""
    random = np.random.default_rng(seed)
    sizes = 170 + 50**0.5 * (random.normal(size=(rows, 1)) + random.normal(size=(rows, 3)))
    return pl.DataFrame(sizes.round(1), ["own", "mother", "father"]).with_row_index("id")


def hide(table, share=0.2, seed=1):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        [
            c if c.name == "id" else c.set(pl.Series(random.random(len(c)) < share), None)
            for c in table
        ]
    )


def responses(levels):
    levels = np.array(levels, np.int16)
    widths = levels.max(axis=0) + 1
    return Responses(
        levels,
        np.zeros((len(levels), 0), bool),
        Layout(widths, widths > 0, np.arange(0), np.zeros(0)),
    )


def accuracy(truth, masked, filled):
    hidden = masked.select(pl.all().is_null()).to_numpy()
    return (truth.to_numpy() == filled.to_numpy())[hidden].mean()


def partly_observed(rows, features, observed, seed=0, density=0.3):
    """Sets in a few clusters, and a mask."""
    random = np.random.default_rng(seed)
    centres = random.random((6, features)) < density
    bits = centres[random.integers(6, size=rows)] ^ (random.random((rows, features)) < 0.08)
    return bits, random.random(bits.shape) < observed


def read(path):
    return pl.read_csv(path, infer_schema=False)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, pl.DataFrame):
        content = content.write_csv()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@dataclass
class Cleaned:
    table: pl.DataFrame
    flags: pl.DataFrame
    summary: Summary

    def status(self, id_, question):
        return self.flags.filter(id=str(id_), question=question)["status"].item()

    @property
    def said(self):
        return "\n".join([*self.summary.notes, *self.summary.warnings])


def clean(content, codebook=None, **options):
    """Impute a frame or CSV text, with a codebook's text."""
    book = {"codebook": write("book.toml", codebook)} if codebook else {}
    summary = direct.fill(write("in.csv", content), Path("out.csv"), Settings(**book, **options))
    return Cleaned(read("out.csv"), read("out.flags.csv"), summary)


def repeated(header, *groups):
    """CSV text with an id column, from (count, row) pairs."""
    rows = [row for count, row in groups for _ in range(count)]
    return "".join([f"id,{header}\n", *(f"{i},{row}\n" for i, row in enumerate(rows, 1))])


def start(*words, **options):
    """Start jaccal in a process of its own."""
    command = [sys.executable, "-m", "jaccal", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **(pipes | options))


def paused(point, *words, call=1, **options):
    """Start jaccal, and return once it stands still at a point that `pausing.py` describes."""
    command = [sys.executable, ROOT / "tests/pausing.py", point, call, *words]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([*map(str, command)], text=True, **(pipes | options))
    assert process.stdout.readline() == "paused\n", process.communicate()[1]
    return process


def unprivileged():
    """Return options for `start` under which permissions hold, as they do not for root."""

    def drop():
        for capability in (1, 2, 3):  # To override permissions, to search, and to act as owner.
            ctypes.CDLL(None).prctl(24, capability)  # PR_CAPBSET_DROP

    return {"preexec_fn": drop} if os.geteuid() == 0 else {}


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return out, err


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_r(*arguments):
    """Run R and return what it prints. Without it the test is skipped, but never in CI."""
    if not _has_r():
        assert not os.environ.get("CI"), "CI must have R"
        pytest.skip("R, with mice, mitools, survey and haven, is not installed")
    done = subprocess.run(["Rscript", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def _has_r():
    check = 'for (p in c("mice", "mitools", "survey", "haven")) find.package(p)'
    return shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", check]).returncode


def cluster_sample(seed=0):
    """Four strata of three PSUs, whose incomes differ. Only smokers are asked for a brand."""
    random = np.random.default_rng(seed)
    psu = np.repeat(np.arange(12), 10)
    age, smokes = random.integers(18, 80, 120), random.random(120) < np.where(psu % 4, 0.5, 0.1)
    income = 20 + age / 4 + 8 * random.normal(size=12)[psu] + 3 * random.normal(size=120)
    design = {"stratum": psu // 3, "psu": psu % 3, "w": random.uniform(1, 4, 120).round(2)}
    answers = {
        "sex": random.choice(["f", "m"], 120),
        "age": age,
        "income": income.round(1),
        "smokes": np.where(smokes, "yes", "no"),
        "brand": pl.Series(random.choice(["a", "b", "c"], 120)).set(pl.Series(~smokes), None),
    }
    return pl.DataFrame(design).hstack(hide(pl.DataFrame(answers))).with_row_index("id")


DESIGN = """
id = "id"
weight = "w"
strata = "stratum"
psu = "psu"
questions.brand.asked_if = { smokes = ["yes"] }
"""


def stored_text(path):
    """Return all that a store holds as text, with its compressed artefacts unpacked."""
    import duckdb

    found, parts = [], {}
    with duckdb.connect(str(path), read_only=True) as store:
        for (table,) in store.sql("SELECT table_name FROM duckdb_tables()").fetchall():
            found.append(str(store.sql(f"FROM {table}").fetchall()))
        for key, part, _, piece in store.sql("FROM artefact_parts ORDER BY 1, 2, 3").fetchall():
            parts[key, part] = parts.get((key, part), b"") + piece
    found += [str(pl.read_parquet(content).rows()) for content in parts.values()]
    return "\n".join([*found, Path(path).read_bytes().decode("latin-1")])

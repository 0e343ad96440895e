"""Time beside the peers, a machine's first run, one new respondent, and a machine that is busy.

The folder holds `scoreboard` as for accuracy.py, `analyses` as for analyses.py, and in
`data/surveys` nhanes.csv and the census.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import analyses
import numpy as np
import polars as pl
import scale
from harness import (
    DEMO,
    accuracy,
    categorical,
    hide,
    knn_imputer,
    measured,
    one_hot,
    read,
    run_parts,
    show,
    timed,
)
from sklearn.impute import KNNImputer

from jaccal import JaccardImputer, Settings
from jaccal.pipeline import direct
from jaccal.runtime.workers import ONE_THREAD

DONORS, NEWCOMERS, BUSY, TURNS = 2000, 40, 4, 5
CASES = "scoreboard/cases/*.mcar20.csv"
FILLS = "draw", "best"
TITLES = ["Table", "Peer", "A draw, of the peer's time", "`best`"]


def seconds(given: Path, **options: Any) -> float:
    """Time a whole run from file to file, in this process as the peers run."""
    with TemporaryDirectory() as scratch:
        return timed(direct.fill, given, Path(scratch, "out.csv"), Settings(**options))[1]


def beside_knn_imputer(folder: Path) -> Iterator[list[Any]]:
    with TemporaryDirectory() as scratch:
        given = Path(scratch, "in.csv")

        def times(table: pl.DataFrame) -> list[float]:
            table.write_csv(given)
            theirs = timed(knn_imputer, table.drop("id"))[1]
            return [theirs, *(seconds(given, fill=fill) for fill in FILLS)]

        tables = [read(case) for case in sorted(folder.glob(CASES))]
        times(tables[0][:100])  # So that nobody's time holds an import.
        for rows in 500, 2000:
            if found := [times(table[:rows]) for table in tables if len(table) >= rows]:
                theirs, *ours = np.sum(found, axis=0)
                yield [f"{rows:,} rows of {len(found)} surveys", "KNNImputer", *(ours / theirs)]


def beside_lightgbm(folder: Path) -> Iterator[list[Any]]:
    nhanes = folder / "data/surveys/nhanes.csv"
    theirs = timed(analyses.by_lightgbm, nhanes)[1]
    yield ["nhanes, 20,293 rows by 78", "LightGBM", seconds(nhanes) / theirs, ""]
    census = categorical(read(folder / "data/surveys" / scale.CENSUS))
    truth = census.sample(fraction=1, shuffle=True, seed=0)
    masked = hide(truth, 0.2)
    peer, theirs = timed(scale.lightgbm, masked)
    (_, drawn), (filled, best) = (scale.impute(masked, "--fill", fill) for fill in FILLS)
    restored = (f"{accuracy(truth, masked, own):.2f}% restored" for own in (peer, filled))
    yield [
        f"The census, {len(truth):,} rows by {truth.width}",
        f"LightGBM ({next(restored)})",
        drawn.seconds / theirs,
        f"{best.seconds / theirs:.2f} ({next(restored)})",
    ]


def beside_mice(folder: Path) -> Iterator[list[Any]]:
    cases = sorted(folder.glob("analyses/cases/*.mar.csv"))
    theirs = sum(analyses.by_mice(case, "default")[1] for case in cases)
    ours = sum(seconds(case, imputations=analyses.IMPUTATIONS) for case in cases)
    yield [f"Ten imputations of {len(cases)} tables", "mice", ours / theirs, ""]


def small_tables(folder: Path) -> None:
    show(TITLES, beside_knn_imputer(folder))


def peers(folder: Path) -> None:
    show(TITLES, chain(beside_knn_imputer(folder), beside_lightgbm(folder), beside_mice(folder)))


def first_run(_folder: Path) -> None:
    """Time the demo's command in a home with no caches, and again with a new store."""

    def turn() -> list[float]:
        words = "-m", "jaccal", "impute", DEMO, "-o", "out.csv", "--report", "out.html"
        with TemporaryDirectory() as home:
            env = dict.fromkeys(["HOME", "PREFECT_HOME", "MPLCONFIGDIR"], home)
            run = partial(measured, *words, folder=Path(home), env=env | {"PREFECT_API_URL": ""})
            ways = ["--store", "first.duckdb"], ["--store", "later.duckdb"], ["--direct"]
            return [run(*way).seconds for way in ways]

    first, later, alone = np.median([turn() for _ in range(3)], axis=0)
    titles = ["The demo's command", "A machine's first run", "`--direct`"]
    show(titles, [["Of a later run's time", first / later, alone / later]])


def one_respondent(folder: Path) -> None:
    """Fill rows one at a time from a loaded model. Each is a donor's row with another's gaps."""

    def median(fill: Callable[[Any], object], rows: list[Any]) -> float:
        fill(rows[0])
        return float(np.median([timed(fill, row)[1] for row in rows]))

    def results() -> Iterator[list[Any]]:
        for case in sorted(folder.glob(CASES)):
            if len(table := read(case).drop("id")) < DONORS:
                continue
            new = table[:NEWCOMERS].with_columns(
                column[:NEWCOMERS].set(column[-NEWCOMERS:].is_null(), None) for column in table
            )
            bits = one_hot(table.vstack(new))[0]
            peer = KNNImputer(n_neighbors=20).fit(bits[:DONORS])
            with TemporaryDirectory() as scratch:
                JaccardImputer().fit(table).save(Path(scratch, "model.jaccal"))
                imputer = JaccardImputer.load(Path(scratch, "model.jaccal"))
            ours = median(imputer.transform, list(new.iter_slices(1)))
            theirs = median(peer.transform, list(bits[DONORS:, None]))
            yield [case.name.split(".")[0], table.width, ours / theirs]

    warnings.simplefilter("ignore")
    show(["One respondent", "Questions", "Time, of KNNImputer's"], results())


@contextmanager
def busy_processes() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(BUSY):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def busy(folder: Path) -> None:
    """Time the command as it is and held to one thread, in turn, on the largest case."""
    case = max(folder.glob(CASES), key=lambda path: np.prod(read(path).shape))
    words = "-m", "jaccal", "impute", case.absolute(), "-o", "out.csv", "--direct", "--fill", "best"
    with TemporaryDirectory() as scratch, busy_processes():
        times = [
            [measured(*words, folder=Path(scratch), env=env).seconds for env in ({}, ONE_THREAD)]
            for _ in range(TURNS)
        ]
    usual, held = np.median(times, axis=0)
    show(
        [f"Beside {BUSY} busy processes", "Time, of one thread's"],
        [[case.stem, usual / held]],
    )


if __name__ == "__main__":
    run_parts(__doc__, peers, small_tables, first_run, one_respondent, busy)

"""Speed where tables are small: one new respondent, and a run on a machine that is busy.

The folder holds `cases/NAME.mcar20.csv`, as for accuracy.py.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import measured, one_hot, read, run_parts, show, timed
from sklearn.impute import KNNImputer

from jaccal import JaccardImputer
from jaccal.runtime.workers import ONE_THREAD

DONORS, NEWCOMERS, BUSY, TURNS = 2000, 40, 4, 5


def one_respondent(folder: Path) -> None:
    """Fill rows one at a time from a loaded model. Each is a donor's row with another's gaps."""

    def median(fill: Callable[[Any], object], rows: list[Any]) -> float:
        fill(rows[0])
        return 1000 * float(np.median([timed(fill, row)[1] for row in rows]))

    def results() -> Iterator[list[Any]]:
        for case in sorted(folder.glob("cases/*.mcar20.csv")):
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
            yield [case.name.split(".")[0], table.width, ours, theirs, ours / theirs]

    warnings.simplefilter("ignore")
    show(["One respondent", "Questions", "jaccal, ms", "KNNImputer, ms", "Ratio"], results())


@contextmanager
def busy_processes() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(BUSY):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def busy(folder: Path) -> None:
    """Time the command as it is and held to one thread, in turn, on the largest case."""
    case = max(folder.glob("cases/*.mcar20.csv"), key=lambda path: np.prod(read(path).shape))
    words = "-m", "jaccal", "impute", case.absolute(), "-o", "out.csv", "--direct", "--fill", "best"
    with TemporaryDirectory() as scratch, busy_processes():
        seconds = [
            [measured(*words, folder=Path(scratch), env=env).seconds for env in ({}, ONE_THREAD)]
            for _ in range(TURNS)
        ]
    usual, held = np.median(seconds, axis=0)
    show(
        [f"Beside {BUSY} busy processes", "As it is, s", "One thread, s", "Ratio"],
        [[case.stem, usual, held, usual / held]],
    )


if __name__ == "__main__":
    run_parts(__doc__, one_respondent, busy)

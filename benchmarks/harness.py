"""What the benchmarks share: timing, tables of results, and surveys with hidden answers."""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from psutil import Error, Process

from jaccal.runtime.arrays import Floats
from jaccal.runtime.threads import cores

Result = TypeVar("Result")
ROOT = Path(__file__).parent.parent
DEMO = ROOT / "data/yrbss.csv"
MOST_LEVELS = 20
SECONDS_A_SAMPLE = 0.25


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    output: str


def timed(work: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def measured(
    *arguments: object,
    folder: Path | None = None,
    env: dict[str, str] | None = None,
) -> Usage:
    """Run Python in a process of its own, for its time and its peak resident memory.

    The peak is the process's own or, if that is more, a sample of its sum with its children's.
    """
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        with ThreadPoolExecutor(1) as reader:
            output, family, together = reader.submit(process.stdout.read), Process(process.pid), 0
            while wait([output], SECONDS_A_SAMPLE).not_done:
                with suppress(Error):
                    # Until it starts its own program, a child shows its parent's memory.
                    started = (c for c in family.children(True) if c.cmdline() != command)
                    members = [family, *started]
                    together = max(together, sum(own.memory_info().rss for own in members))
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    alone = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, max(alone, together) / 1e9, output.result())


def announce() -> None:
    """Name the machine, and compile jaccal as an installation would have."""
    for package in ("jaccal", "flows", "tasks"):
        compileall.compile_dir(ROOT / package, quiet=2)
    machine = f"{platform.machine()}, {cores()} threads, Python {platform.python_version()}"
    print(machine, file=sys.stderr)


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Run a script's parts, or those named by --only, on the folder that it is given."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=named, nargs="+", default=list(named))
    arguments = parser.parse_args()
    announce()
    for name in arguments.only:
        named[name](arguments.folder)


def show(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 2) -> None:
    """Print a markdown table, each row as soon as it is ready."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(_spelt(cell, digits) for cell in row)} |", flush=True)
    print()


def _spelt(cell: object, digits: int) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.{digits}f}"
    return f"{cell:,}" if isinstance(cell, int | np.integer) else "" if cell is None else str(cell)


def read(path: Path) -> pl.DataFrame:
    if path.suffix == ".parquet":
        return pl.read_parquet(path).cast(pl.String)
    return pl.read_csv(path, infer_schema=False)


def categorical(table: pl.DataFrame) -> pl.DataFrame:
    """Keep the columns of at most 20 levels."""
    return pl.DataFrame([c for c in table if 1 < c.drop_nulls().n_unique() <= MOST_LEVELS])


def hide(table: pl.DataFrame, share: float, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    return pl.DataFrame([c.set(pl.Series(random.random(len(c)) < share), None) for c in table])


def accuracy(truth: pl.DataFrame, masked: pl.DataFrame, filled: pl.DataFrame) -> float:
    """Return the percentage of hidden answers that were restored."""
    hidden = right = 0
    for name in truth.columns:
        gone = masked[name].is_null() & truth[name].is_not_null()
        hidden, right = hidden + gone.sum(), right + (gone & (filled[name] == truth[name])).sum()
    return 100 * right / hidden


def one_hot(masked: pl.DataFrame) -> tuple[Floats, list[pl.Series]]:
    """Return a column for each level, with NaN for a gap; and each question's levels."""
    levels = [column.drop_nulls().unique().sort() for column in masked]
    blocks: list[Floats] = [
        np.column_stack([(column == level).cast(pl.Float64) for level in found])
        for column, found in zip(masked, levels, strict=True)
    ]
    return np.hstack(blocks), levels


def knn_imputer(masked: pl.DataFrame) -> pl.DataFrame:
    """Fill with scikit-learn's KNNImputer of 20 on one-hot columns, taking the largest."""
    from sklearn.impute import KNNImputer

    bits, levels = one_hot(masked)
    completed = KNNImputer(n_neighbors=20).fit_transform(bits)
    parts = np.split(completed, np.cumsum([len(found) for found in levels])[:-1], axis=1)
    return pl.DataFrame([f.gather(p.argmax(axis=1)) for f, p in zip(levels, parts, strict=True)])


def mice(given: Path, output: Path, imputations: int, method: str = "default") -> float:
    """Impute a CSV with R's mice, and return the seconds that took, without R's start."""
    script = Path(__file__).with_name("mice.R")
    command = ["Rscript", *map(str, (script, method, imputations, given, output))]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def load_sets(path: Path, rows: int) -> tuple[Any, Any]:
    """Load a random sample of an .npz of 0/1 rows, dense (`X`) or in CSR parts, with labels `y`."""
    import scipy.sparse

    data = np.load(path)
    chosen = np.random.default_rng(0).permutation(len(data["y"]))[:rows]
    if "X" in data:
        return data["X"][chosen].astype(bool), data["y"][chosen]
    parts = np.ones(len(data["indices"]), bool), data["indices"], data["indptr"]
    bits = scipy.sparse.csr_array(parts, shape=tuple(data["shape"]))[chosen]
    return bits[:, np.flatnonzero(bits.sum(axis=0))].toarray(), data["y"][chosen]

"""Many rows and many questions, with default settings.

The folder holds census_income_kdd.parquet, and nonvoters, marketing, mushroom and adult as CSV.
Each timed run is a process of its own, so that its peak memory is its own too.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import starmap
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import (
    Usage,
    accuracy,
    categorical,
    hide,
    measured,
    read,
    run_parts,
    show,
)

from jaccal import JaccardImputer

CENSUS = "census_income_kdd.parquet"


def impute(masked: pl.DataFrame, *options: str) -> tuple[pl.DataFrame, Usage]:
    """Run the command. Return its output and its usage."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        masked.write_parquet(folder / "in.parquet")
        words = "-m", "jaccal", "impute", "in.parquet", "-o", "out.parquet", *options
        usage = measured(*words, folder=folder)
        return read(folder / "out.parquet"), usage


def lightgbm(masked: pl.DataFrame) -> pl.DataFrame:
    """Fill each question by a classifier on the others, gaps and all: 60 trees of 8 leaves."""
    from lightgbm import LGBMClassifier

    codes, columns = masked.select(pl.all().rank("dense").cast(pl.Float32)).to_numpy(), []
    for place, column in enumerate(masked):
        others, known = np.delete(codes, place, axis=1), column.is_not_null().to_numpy()
        model = LGBMClassifier(n_estimators=60, num_leaves=8, learning_rate=0.07, verbose=-1)
        model.fit(
            others[known],
            column.drop_nulls().to_numpy(),
            categorical_feature=list(range(others.shape[1])),
        )
        columns.append(
            column.clone().scatter(np.flatnonzero(~known), model.predict(others[~known]).tolist())
        )
    return pl.DataFrame(columns)


def resampled(folder: Path, rows: int, path: Path) -> None:
    """Write census rows that are drawn with replacement, with a fifth of their answers hidden."""
    table = categorical(read(folder / CENSUS))
    parts = (
        hide(table.sample(min(rows - n, 10**5), with_replacement=True, seed=n), 0.2, n)
        for n in range(0, rows, 10**5)
    )
    frame = pl.concat(part.cast(pl.Categorical) for part in parts).lazy().cast(pl.String)
    (frame.sink_csv if path.suffix == ".csv" else frame.sink_parquet)(path)


def within_2gb(folder: Path, *tables: tuple[int, str]) -> None:
    def result(rows: int, suffix: str) -> list[Any]:
        with TemporaryDirectory() as scratch:
            given = Path(scratch, f"in.{suffix}")
            # In a process of its own, as a child's peak counts from its parent's size.
            with ProcessPoolExecutor(1, get_context("spawn")) as writer:
                writer.submit(resampled, folder, rows, given).result()
            words = "impute", given, "-o", f"out.{suffix}", "--memory", "2GB", "--json"
            usage = measured("-m", "jaccal", *words, folder=given.parent)
            summary, stored = json.loads(usage.output), given.with_name("jaccal.duckdb").stat()
        assert summary["rows"] == rows
        costs = usage.seconds / rows, usage.peak_gb, stored.st_size / 1e9
        return [f"{rows:,}", suffix, summary["pieces"], *costs]

    rows = list(starmap(result, tables))
    titles = (
        "Rows, in 2 GB",
        "Format",
        "Pieces",
        "A row's time, of the first",
        "Peak GB",
        "Store, GB",
    )
    show(titles, ([*row[:3], row[3] / rows[0][3], *row[4:]] for row in rows))


def in_pieces(folder: Path) -> None:
    within_2gb(folder, (300_000, "parquet"), (3_000_000, "csv"))


def limit(folder: Path) -> None:
    """Fill a tenth of the census within limits at which fixed costs matter most."""
    table = categorical(read(folder / CENSUS))
    masked = hide(table.sample(len(table) // 10, seed=0), 0.2)
    show(
        ["--memory", "Peak GB"],
        ([size, impute(masked, "--memory", size)[1].peak_gb] for size in ("0.8GB", "1GB", "2GB")),
    )


def tenfold(folder: Path) -> None:
    """Lengthen a sample of the census. Widen a survey with copies whose rows are shuffled."""
    census = categorical(read(folder / CENSUS))
    survey = categorical(read(folder / "nonvoters.csv"))
    survey = pl.DataFrame([column for column in survey if not column.has_nulls()])[:, :50]

    def widened(copies: int) -> pl.DataFrame:
        parts = (
            survey.sample(5000, shuffle=True, seed=i).select(pl.all().name.prefix(f"s{i}"))
            for i in range(copies)
        )
        return pl.concat(parts, how="horizontal")

    def result(*tables: pl.DataFrame) -> list[Any]:
        small, large = (impute(hide(table, 0.2), "--direct")[1] for table in tables)
        shapes = (f"{table.height:,} by {table.width}" for table in tables)
        return [*shapes, large.seconds / small.seconds, large.peak_gb / small.peak_gb]

    pairs = [census.sample(n, seed=0) for n in (20_000, 200_000)], [widened(1), widened(10)]
    show(["From", "To", "Times the time", "Times the peak memory"], starmap(result, pairs), 1)


def blocked_vote(folder: Path) -> None:
    """Set the default plan beside a whole-table vote, with exact calibration and with none."""
    ways: list[dict[str, Any]] = [
        {"similarity": "initial", "memory": "32GB"},
        {"memory": "32GB"},
        {},
    ]

    def result(name: str) -> list[Any]:
        truth = categorical(read(folder / f"{name}.csv")).sample(8000, seed=0)
        masked = hide(truth, 0.5)
        none, exact, blocked = (
            accuracy(truth, masked, JaccardImputer("knn", **way).fit_transform(masked))
            for way in ways
        )
        return [name, none, exact, blocked, f"{(blocked - none) / (exact - none):.0%}"]

    show(
        ["8,000 rows, half hidden", "Uncalibrated, %", "Exact, %", "Blocked, %", "Gain kept"],
        map(result, ("marketing", "mushroom", "adult")),
    )


if __name__ == "__main__":
    run_parts(__doc__, tenfold, in_pieces, limit, blocked_vote)

"""Accuracy, probabilities and shares on surveys with hidden answers, beside the peers.

The folder holds `cases/NAME.truth.csv`, masked copies `cases/NAME.MASK.csv` with an `id` column,
and `peers.csv` with the peers' `accuracy`, `share_error` and `crosstab_error` for each `case`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import accuracy, announce, read, show

from jaccal import Settings
from jaccal.evaluation.scores import table_errors
from jaccal.pipeline import direct
from jaccal.survey.responses import Layout

BINS = 15
PEERS = {
    "hot_deck": "A random respondent's answer",
    "lightgbm": "LightGBM",
    "mice_cart": "mice with CART",
    "missforest": "missForest",
    "mode": "The commonest answer",
    "sklearn_knn": "KNNImputer",
    "vim_knn": "VIM",
}
OTHER_METHODS: list[dict[str, Any]] = [
    {"method": "knn"},
    {"method": "knn", "similarity": "initial"},
    {"method": "knn", "similarity": "expected"},
    {"method": "hamming"},
    {"method": "gaussian"},
]


def cases(folder: Path, mask: str) -> Iterator[tuple[Path, pl.DataFrame]]:
    for case in sorted(folder.glob(f"cases/*.{mask}*.csv")):
        yield case, read(case.with_name(f"{case.name.split('.')[0]}.truth.csv"))


def impute(case: Path, **options: Any) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Run `jaccal impute --direct`, by default with `--fill best`. Return output and flags."""
    with TemporaryDirectory() as scratch:
        options = options if "imputations" in options else {"fill": "best"} | options
        settings = Settings(id=("id",), blank_respondents="fill", **options)
        direct.fill(case, Path(scratch, "out.csv"), settings)
        return read(Path(scratch, "out.csv")), read(Path(scratch, "out.flags.csv"))


def calibration_error(stated: pl.DataFrame) -> float:
    """Return the expected calibration error, over bins of equal width."""
    bins = stated.group_by((pl.col("probability") * BINS).floor().clip(0, BINS - 1).alias("bin"))
    gaps = bins.agg(gap=(pl.col("probability") - pl.col("right")).sum().abs())
    return float(gaps["gap"].sum()) / stated.height


def accuracy_board(folder: Path, peers: pl.DataFrame, seeds: range) -> None:
    rows, stated = [], []
    for case, truth in cases(folder, "mcar"):
        masked = read(case)
        runs = [impute(case, seed=seed) for seed in seeds]
        best = peers.filter(case=case.stem).sort("accuracy").row(-1, named=True)
        score, flags = np.mean([accuracy(truth, masked, own) for own, _ in runs]), runs[0][1]
        name = case.stem.replace(".mcar", ", ") + "%"
        rows.append([name, score, best["peer"], score - best["accuracy"]])
        known = truth.unpivot(index="id", variable_name="question", value_name="truth").drop_nulls()
        stated.append(
            flags.drop_nulls()
            .join(known, on=["id", "question"])
            .select(
                pl.col("probability").cast(pl.Float64), right=pl.col("value") == pl.col("truth")
            )
        )
    mean = ["Mean", np.mean([row[1] for row in rows]), "", np.mean([row[3] for row in rows])]
    show(["Survey, and share hidden", "jaccal, %", "The best peer", "Lead"], [*rows, mean])
    error = calibration_error(pl.concat(stated))
    show(["Stated probabilities", "Expected calibration error"], [["`auto`", error]], 3)


def methods_board(folder: Path, peers: pl.DataFrame, _seeds: range) -> None:
    def mean(options: dict[str, Any]) -> float:
        found = cases(folder, "mcar")
        return float(np.mean([accuracy(t, read(c), impute(c, **options)[0]) for c, t in found]))

    ours = [(f"`{' --similarity '.join(own.values())}`", mean(own)) for own in OTHER_METHODS]
    theirs = peers.filter(pl.col("case").str.contains("mcar")).group_by("peer")
    rows = [*ours, *theirs.agg(pl.mean("accuracy")).rows()]
    show(["Other methods", "Restored, %"], sorted(rows, key=lambda row: -row[1]))


def scores(case: Path, truth: pl.DataFrame, **options: Any) -> list[float]:
    """Return the percentage restored, and the errors of the shares and of the cross-tabs."""
    filled = impute(case, **options)[0]
    both = pl.concat([truth, filled]).drop("id")
    levels = both.select(pl.all().rank("dense").cast(pl.Int32).fill_null(0) - 1).to_numpy()
    widths = levels.max(axis=0) + 1
    layout = Layout(widths, widths > 0, np.arange(0), np.zeros(0))
    errors = table_errors(layout, levels[: len(truth)], levels[len(truth) :], np.ones(len(truth)))
    return [accuracy(truth, read(case), filled), *errors]


def shares_board(folder: Path, peers: pl.DataFrame, seeds: range) -> None:
    def means(fill: str) -> list[Any]:
        runs = [scores(*case, fill=fill, seed=s) for case in cases(folder, "mar") for s in seeds]
        return [f"`--fill {fill}`", *np.mean(runs, axis=0)]

    theirs = peers.filter(pl.col("case").str.contains(r"\.mar")).group_by("peer")
    theirs_means = theirs.agg(pl.mean("accuracy", "share_error", "crosstab_error"))
    rows = [means("draw"), means("best"), *theirs_means.sort("share_error").rows()]
    show(["Imputer", "Restored, %", "Shares", "Cross-tabs"], rows)


def main() -> None:
    boards = {"accuracy": accuracy_board, "shares": shares_board, "methods": methods_board}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=boards, nargs="+", default=list(boards))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    announce()
    peers = pl.read_csv(arguments.folder / "peers.csv").with_columns(pl.col("peer").replace(PEERS))
    for name in arguments.only:
        boards[name](arguments.folder, peers, range(arguments.seeds))


if __name__ == "__main__":
    main()

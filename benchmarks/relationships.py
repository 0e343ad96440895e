"""Whether fills keep what holds between answers, and the stated accuracy is true of real gaps."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import announce, hide, read, show

from jaccal import Settings
from jaccal.diagnostics.summary import Summary
from jaccal.pipeline import direct
from jaccal.runtime.arrays import Floats

ROWS = 2000
# How one number follows from two others, x and z. Each gets 2% of noise.
LAWS = {
    "1.2 x": lambda x, _: 1.2 * x,
    "x squared": lambda x, _: x**2,
    "x times z": lambda x, z: x * z,
    "1.2 x, or 0 where z is low": lambda x, z: 1.2 * x * (z > np.median(z)),
}
REVERSED = {"A1", "C4", "C5", "E1", "E2", "O2", "O5"}  # Items of bfi that are scored backwards.
BLOCKS = {
    "nhanes": ("Gender Age Race1 Education MaritalStatus HomeOwn Work", "HHIncome Poverty"),
    "adult": ("age workclass occupation race sex income", "marital_status relationship"),
    "bfi": ("A1 A2 C1 C2 E1 E2 N1 N2 gender", "N3 N4 N5"),
}


def impute(table: pl.DataFrame, **options: Any) -> tuple[pl.DataFrame, pl.DataFrame, Summary]:
    with TemporaryDirectory() as scratch:
        table.with_row_index("id").write_csv(given := Path(scratch, "in.csv"))
        options = {"fill": "best"} | options
        settings = Settings(id=("id",), blank_respondents="fill", skips="fill", **options)
        summary = direct.fill(given, Path(scratch, "out.csv"), settings)
        return read(Path(scratch, "out.csv")), read(Path(scratch, "out.flags.csv")), summary


def laws(_folder: Path, seeds: int) -> None:
    def error(law: Any, seed: int) -> float:
        random = np.random.default_rng(seed)
        x, z = random.lognormal(4, 0.5, (2, ROWS)).round(1)
        y, gone = law(x, z) * random.normal(1, 0.02, ROWS), random.random(ROWS) < 0.3
        table = pl.DataFrame({"x": x, "z": z, "y": np.where(gone, np.nan, y.round(2))})
        filled = impute(table.fill_nan(None), seed=seed)[0]["y"].cast(float).to_numpy()
        return float(100 * np.mean((np.abs(filled - y) / np.where(y, y, y.mean()))[gone]))

    rows = ([name, np.mean([error(law, s) for s in range(seeds)])] for name, law in LAWS.items())
    show(["y", "Mean error of `best`, %"], rows)


def scales(folder: Path, seeds: int) -> None:
    items = read(folder / "bfi.csv").select(pl.col(r"^[ACENO]\d$")).drop_nulls()

    def alphas(table: pl.DataFrame) -> Iterator[float]:
        for scale in "ACENO":
            own = table.select(pl.col(rf"^{scale}\d$").cast(float))
            x = own.to_numpy() * [-1 if name in REVERSED else 1 for name in own.columns]
            yield own.width / (own.width - 1) * (1 - x.var(axis=0).sum() / x.sum(axis=1).var())

    def mean(fill: str) -> Floats:
        tables = (impute(hide(items, 0.3, s), fill=fill, seed=s)[0] for s in range(seeds))
        return np.mean([list(alphas(table)) for table in tables], axis=0)

    rows = [["true", *alphas(items)], *([fill, *mean(fill)] for fill in ("draw", "best"))]
    show(["Cronbach's alpha", *"ACENO"], rows, digits=3)


def blocks(folder: Path, seeds: int) -> None:
    def scores(name: str, seed: int) -> Iterator[list[Any]]:
        others, block = (names.split() for names in BLOCKS[name])
        truth = read(folder / f"{name}.csv").select(*others, *block).drop_nulls()
        truth, gone = truth.sample(ROWS, seed=seed), np.random.default_rng(seed).random(ROWS) < 0.3
        masked = truth.with_columns(truth[q].set(pl.Series(gone), None) for q in block)
        filled, flags, summary = impute(masked, seed=seed)
        for found in (q for q in summary.questions if q.name in block and q.held_out):
            ours, true = (table[found.name].filter(gone) for table in (filled, truth))
            if found.held_out.error is None:
                chance = flags.filter(question=found.name)["probability"].cast(float).mean()
                figures = found.held_out.accuracy, (ours == true).mean(), chance
                yield [f"{name}, {found.name}: accuracy, %", *(100 * f for f in figures)]
            else:
                error = ((ours.cast(float) - true.cast(float)) ** 2).mean() ** 0.5
                yield [f"{name}, {found.name}: error", found.held_out.error, error, np.nan]

    titles = ["Hidden together", "Stated", "Real", "Mean stated probability"]
    rows = [row for name in BLOCKS for seed in range(seeds) for row in scores(name, seed)]
    table = pl.DataFrame(rows, titles, orient="row")
    show(titles, table.group_by(titles[0], maintain_order=True).mean().rows())


def main() -> None:
    boards = {board.__name__: board for board in (laws, scales, blocks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nhanes.csv, adult.csv and bfi.csv")
    parser.add_argument("--only", choices=boards, nargs="+", default=list(boards))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    announce()
    for name in arguments.only:
        boards[name](arguments.folder, arguments.seeds)


if __name__ == "__main__":
    main()

"""What an analyst does next, on tables of numbers and categories: beside LightGBM and mice.

The folder holds complete tables `cases/NAME.truth.csv`, with an `id` column. With no folder,
tables.R writes some from the R package AER.
Unless there is a masked copy `cases/NAME.mar.csv`, answers are hidden at 40% where the first
question is above its median, and at 10% elsewhere. mice needs `Rscript`.
"""

import argparse
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from accuracy import impute
from harness import MOST_LEVELS, announce, mice, show, timed
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from jaccal.runtime.arrays import Floats

IMPUTATIONS = 10
Contender = Callable[..., tuple[pl.DataFrame, float]]


def typed(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None)


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.drop_nulls().n_unique() > 2


@dataclass(frozen=True)
class Case:
    path: Path
    truth: pl.DataFrame

    def like_truth(self, filled: pl.DataFrame) -> pl.DataFrame:
        kinds = {c.name: pl.Float64 if c.dtype.is_numeric() else pl.String for c in self.truth}
        return filled.select(self.truth.columns).cast(kinds)

    def numbers(self, filled: pl.DataFrame) -> list[float]:
        """Return the error of numbers in deviations, and the accuracy of categories."""
        errors, hits, masked = [], [], typed(self.path)
        for true, ours in zip(self.like_truth(self.truth), self.like_truth(filled), strict=True):
            if not (gone := masked[true.name].is_null()).any():
                continue
            if not is_number(true):
                hits.append((ours == true).filter(gone).mean())
            elif masked[true.name].drop_nulls().n_unique() > MOST_LEVELS:
                errors.append(
                    np.sqrt(np.mean((ours - true).filter(gone).to_numpy() ** 2)) / true.std()
                )
        return [np.mean(errors) if errors else np.nan, 100 * np.mean(hits)]

    def regressions(self, filled: pl.DataFrame) -> list[float]:
        """Regress each column on all other questions, and compare with the complete table's."""
        whole, owners = self._columns(self.truth)
        copies = [self._columns(copy)[0] for copy in filled.partition_by("imputation")]
        true, errors = _slopes(whole, owners)
        fits, true = np.array([_slopes(x, owners)[0] for x in copies]) / errors, true / errors
        pooled, m = fits.mean(axis=0), len(copies)
        margin = stdtrit(m - 1, 0.975) * fits.std(axis=0, ddof=1) * np.sqrt(1 + 1 / m)
        energy = [2 * cdist(x, whole).mean() - cdist(x, x).mean() for x in copies[:3]]
        return [
            np.sqrt(np.mean((pooled - true) ** 2)),
            pooled @ true / (true @ true),
            100 * np.mean(np.abs(pooled - true) <= margin),
            1000 * (np.mean(energy) - cdist(whole, whole).mean()),
        ]

    def _columns(self, table: pl.DataFrame) -> tuple[Floats, np.ndarray]:
        """Return numbers and dummies in the truth's deviations, and each one's question."""
        found = []
        for true, ours in zip(self.like_truth(self.truth), self.like_truth(table), strict=True):
            levels = [None] if is_number(true) else true.unique().sort()[1:]
            for level in levels:
                a, b = (
                    c.to_numpy() if level is None else (c == level).to_numpy() for c in (ours, true)
                )
                found.append(((a - b.mean()) / b.std(), true.name))
        columns, owners = zip(*found, strict=True)
        return np.column_stack(columns), np.array(owners)


def _slopes(x: Floats, owners: np.ndarray) -> Floats:
    found, x = [], x - x.mean(axis=0)
    for y, owner in zip(x.T, owners, strict=True):
        pull = np.linalg.pinv(others := x[:, owners != owner])
        noise = np.sum((y - others @ (pull @ y)) ** 2) / (len(x) - len(pull) - 1)
        found.append([pull @ y, np.sqrt(noise * (pull**2).sum(axis=1))])
    return np.hstack(found)


def cases(folder: Path, scratch: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("cases/*.truth.csv")):
        truth, masked = typed(path), path.with_name(path.name.replace(".truth.", ".mar."))
        if not masked.exists():
            random, masked = np.random.default_rng(0), scratch / masked.name
            risk = np.where(truth[:, 1] > truth[:, 1].median(), 0.4, 0.1)
            hidden = [c.set(pl.Series(random.random(len(c)) < risk), None) for c in truth[:, 2:]]
            truth.with_columns(hidden).write_csv(masked)
        yield Case(masked, truth.drop("id"))


def by_jaccal(path: Path, **options: object) -> tuple[pl.DataFrame, float]:
    (filled, _), seconds = timed(impute, path, **options)
    return filled, seconds


def by_mice(path: Path, method: str) -> tuple[pl.DataFrame, float]:
    with TemporaryDirectory() as scratch:
        seconds = mice(path, output := Path(scratch, "out.csv"), IMPUTATIONS, method)
        return typed(output), seconds


def by_lightgbm(path: Path) -> pl.DataFrame:
    """Fit 60 trees of 8 leaves to each question, on the others with their gaps."""
    import lightgbm

    table, filled = typed(path).select(pl.exclude("^(?i)id$")), []
    numbers = np.array([is_number(column) for column in table])
    x = np.column_stack([(c if is_number(c) else c.rank("dense") - 1).cast(float) for c in table])
    for place, column in enumerate(table):
        gaps, rest = np.isnan(x[:, place]), np.delete(x, place, axis=1)
        if gaps.any():
            kind = lightgbm.LGBMRegressor if numbers[place] else lightgbm.LGBMClassifier
            model = kind(n_estimators=60, num_leaves=8, learning_rate=0.07, verbose=-1)
            categories = np.flatnonzero(~np.delete(numbers, place)).tolist()
            model.fit(rest[~gaps], x[~gaps, place], categorical_feature=categories)
            found, levels = model.predict(rest[gaps]), column.drop_nulls().unique().sort()
            found = found if numbers[place] else levels.gather(found.astype(int))
            column = column.cast(float) if numbers[place] else column.clone()
            column.scatter(np.flatnonzero(gaps), found)
        filled.append(column)
    return pl.DataFrame(filled)


BOARDS: dict[str, tuple[list[str], dict[str, Contender]]] = {
    "numbers": (
        ["Error of numbers", "Categories restored, %"],
        {"jaccal": by_jaccal, "LightGBM": partial(timed, by_lightgbm)},
    ),
    "regressions": (
        ["Error of coefficients", "Kept", "Coverage, %", "Energy"],
        {
            "jaccal": partial(by_jaccal, imputations=IMPUTATIONS),
            "mice": partial(by_mice, method="default"),
            "mice with CART": partial(by_mice, method="cart"),
        },
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", choices=BOARDS, nargs="+", default=list(BOARDS))
    parser.add_argument("--without", nargs="+", default=[], help="contenders to leave out")
    parser.add_argument("--seeds", type=int, default=3, help="of jaccal; a peer runs once")
    arguments = parser.parse_args()
    tries = {"jaccal": [{"seed": seed} for seed in range(arguments.seeds)]}
    announce()
    with TemporaryDirectory() as scratch:
        if not arguments.folder:
            subprocess.run(["Rscript", Path(__file__).with_name("tables.R"), scratch], check=True)
        found = list(cases(arguments.folder or Path(scratch), Path(scratch)))
        for board in arguments.only:
            (titles, contenders), rows = BOARDS[board], []
            for case in found:
                for name in (name for name in contenders if name not in arguments.without):
                    runs = (contenders[name](case.path, **o) for o in tries.get(name, [{}]))
                    scores = [getattr(case, board)(filled) for filled, _ in runs]
                    rows.append([case.path.name.split(".")[0], name, *np.mean(scores, axis=0)])
            table = pl.DataFrame(rows, ["Table", "Imputer", *titles], orient="row").fill_nan(None)
            means = table.drop("Table").group_by("Imputer", maintain_order=True).mean()
            show(table.columns, table.rows(), digits=3)
            show([f"Mean of {len(found)} tables", *titles], means.rows(), digits=3)


if __name__ == "__main__":
    main()

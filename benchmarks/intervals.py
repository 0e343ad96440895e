"""Do pooled 95% intervals cover the truth? Samples of a survey, with gaps that depend on answers.

The population is a table's complete rows. mice runs on the same samples if `Rscript` is found.
"""

import argparse
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import announce, mice, show
from scipy.special import stdtrit

from jaccal import JaccardImputer
from jaccal.evaluation.hiding import hidden_cells
from jaccal.runtime.arrays import Floats
from jaccal.runtime.threads import cores

ROWS, HIDDEN, IMPUTATIONS = 1000, 0.3, 5
LEAST_SHARE = 0.03  # For a rarer cell, even a complete sample's interval is too short.
# The first two questions of each are regressed on all the others.
QUESTIONS = {
    "nhanes": "BPSysAve Diabetes Age Gender Race1 Education Poverty BMI TotChol PhysActive",
    "adult": "hours_per_week income age education_num marital_status race sex capital_loss",
}


class Estimands:
    """Means and shares, two-way cells, and least-squares coefficients with sandwich variances."""

    def __init__(self, population: pl.DataFrame) -> None:
        self.columns: list[tuple[str, pl.Expr]] = []
        self.baselines, shares = [], []
        for column in population:
            name = column.name
            if column.dtype.is_numeric():
                self.columns.append((name, pl.col(name)))
                shares.append((name, pl.col(name) > column.median()))
                continue
            counts = column.value_counts(normalize=True).sort("proportion", descending=True)
            self.baselines.append(len(self.columns))
            common = counts.filter(pl.col("proportion") >= LEAST_SHARE)[name]
            self.columns += [(name, pl.col(name) == level) for level in common]
            shares += self.columns[self.baselines[-1] :]
        pairs = (a & b for (p, a), (q, b) in combinations(shares, 2) if p != q)
        self.cells = [c for c in pairs if population.select(c.mean()).item() >= LEAST_SHARE]
        self.outcomes = population.columns[:2]

    def __call__(self, table: pl.DataFrame) -> Iterator[tuple[str, Floats, Floats]]:
        """Yield each kind's estimates and their variances."""
        x, cells = (
            table.select(e.cast(float).alias(str(i)) for i, e in enumerate(found)).to_numpy()
            for found in ([e for _, e in self.columns], self.cells)
        )
        for kind, values in (("means", x), ("two-way cells", cells)):
            yield kind, values.mean(axis=0), values.var(axis=0, ddof=1) / len(values)
        owners, fits = np.array([name for name, _ in self.columns]), []
        for outcome in self.outcomes:
            rest = np.setdiff1d(np.flatnonzero(owners != outcome), self.baselines)
            design, y = np.c_[np.ones(len(x)), x[:, rest]], x[:, owners == outcome][:, -1]
            pull = np.linalg.pinv(design)
            residuals = (y - design @ (pull @ y)) / (1 - np.einsum("ij,ji->i", design, pull)) ** 0.5
            fits.append([(pull @ y)[1:], (pull**2 @ residuals**2)[1:]])
        yield "coefficients", *np.hstack(fits)


def intervals(copies: list[pl.DataFrame], estimands: Estimands) -> Iterator[pl.DataFrame]:
    """Pool by Rubin's rules, with Barnard and Rubin's degrees of freedom."""
    for found in zip(*map(estimands, copies), strict=True):
        kinds, estimates, variances = map(np.array, zip(*found, strict=True))
        m = len(copies)
        between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
        total = variances.mean(axis=0) + between
        missing = between / total
        freedom = 1 / (missing**2 / (m - 1) + 1 / (ROWS * (1 - missing)))
        margin = stdtrit(freedom, 0.975) * np.sqrt(total)
        frame = pl.DataFrame({"estimate": estimates.mean(axis=0), "margin": margin})
        yield frame.with_row_index("estimand").with_columns(kind=pl.lit(str(kinds[0])))


def sampled(population: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    random = np.random.default_rng(seed)
    sample = population[random.integers(len(population), size=ROWS)]
    # A number's halves decide the gaps, as a random split of its values would be no trend.
    halves = sample.with_columns(pl.selectors.numeric() > pl.selectors.numeric().median())
    levels = halves.select(pl.all().rank("dense").cast(pl.Int32) - 1).to_numpy()
    hidden = hidden_cells(levels, np.ones(sample.width, bool), "mar", HIDDEN, random)
    masked = [c.set(pl.Series(h), None) for c, h in zip(sample, hidden.T, strict=True)]
    return sample, pl.DataFrame(masked)


def one_sample(population: pl.DataFrame, kept: Path, with_jaccal: bool, seed: int) -> pl.DataFrame:
    sample, masked = sampled(population, seed)
    contenders, theirs = {"nothing hidden": [sample] * 2}, kept / f"{seed}.csv"
    if shutil.which("Rscript") and not theirs.exists():
        masked.write_csv(given := theirs.with_suffix(".given.csv"))
        mice(given, theirs, IMPUTATIONS)
    if theirs.exists():
        contenders["mice"] = pl.read_csv(theirs, infer_schema_length=None).partition_by(
            "imputation"
        )
    if with_jaccal:
        imputer = JaccardImputer(random_state=seed).fit(masked)
        contenders["jaccal"] = imputer.impute_many(masked, IMPUTATIONS)
    estimands = Estimands(population)
    return pl.concat(
        found.with_columns(contender=pl.lit(name))
        for name, copies in contenders.items()
        for found in intervals(copies, estimands)
    )


def board(population: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    truth = pl.concat(intervals([population] * 2, Estimands(population)))
    keys, miss = ["kind", "estimand"], (pl.col("estimate") - pl.col("estimate_true")).abs()
    by_estimand = (
        found.join(truth, on=keys, suffix="_true")
        .group_by("contender", *keys)
        .agg(covered=100 * (miss <= pl.col("margin")).mean(), width=pl.mean("margin"))
    )
    rival = "mice" if "mice" in found["contender"] else "nothing hidden"
    return (
        by_estimand.join(by_estimand.filter(contender=rival), on=keys)
        .group_by("kind", "contender")
        .agg(
            pl.len().alias("Estimates"),
            pl.mean("covered").alias("Coverage, %"),
            pl.min("covered").alias("At worst"),
            (pl.col("width") / pl.col("width_right")).mean().alias(f"Width, of {rival}"),
        )
        .sort("kind", "contender")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nhanes.csv and adult.csv")
    parser.add_argument("--only", nargs="+", choices=QUESTIONS, default=list(QUESTIONS))
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder for mice's tables, to use them again")
    parser.add_argument("--peer-only", action="store_true")
    arguments = parser.parse_args()
    announce()
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(cores(), get_context("spawn")) as pool,
    ):
        for name in arguments.only:
            table = pl.read_csv(arguments.folder / f"{name}.csv", infer_schema_length=None)
            population = table.select(QUESTIONS[name].split()).drop_nulls()
            (kept := Path(arguments.keep or scratch, name)).mkdir(parents=True, exist_ok=True)
            work = partial(one_sample, population, kept, not arguments.peer_only)
            found = board(population, pl.concat(pool.map(work, range(arguments.samples))))
            show([name, "Imputer", *found.columns[2:]], found.rows())


if __name__ == "__main__":
    main()

"""Do pooled 95% intervals cover the truth? Samples of a survey, with gaps that depend on answers.

The population is the table's complete rows, in its columns of at most 20 levels.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from harness import announce, categorical, read, show
from threadpoolctl import threadpool_limits

from jaccal import JaccardImputer, pool_shares
from jaccal.evaluation.hiding import hidden_cells
from jaccal.system.threads import cores

ROWS, HIDDEN, LEAST_SHARE = 1000, 0.3, 0.05


def one_sample(population: pl.DataFrame, imputations: int, seed: int) -> pl.DataFrame:
    sample = population.sample(ROWS, seed=seed)
    levels = sample.select(pl.all().rank("dense").cast(pl.Int32) - 1).to_numpy()
    everything = np.ones(sample.width, bool)
    hidden = hidden_cells(levels, everything, "mar", HIDDEN, np.random.default_rng(seed))
    masked = pl.DataFrame(
        [c.set(pl.Series(h), None) for c, h in zip(sample, hidden.T, strict=True)]
    )
    with threadpool_limits(1):
        copies = JaccardImputer(random_state=seed).fit(masked).impute_many(masked, imputations)
    contenders = {
        "multiple imputation": copies,
        "available cases": [masked] * 2,
        "nothing hidden": [sample] * 2,
    }
    return pl.concat(
        pool_shares(long, name).with_columns(question=pl.lit(name), contender=pl.lit(contender))
        for contender, tables in contenders.items()
        for long in [pl.concat(t.with_columns(imputation=i) for i, t in enumerate(tables))]
        for name in masked.columns
        if masked[name].has_nulls()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds adult.csv")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--imputations", type=int, default=5)
    arguments = parser.parse_args()
    announce()
    population = categorical(read(arguments.folder / "adult.csv")).drop_nulls()
    truth = population.unpivot(variable_name="question", value_name="level").group_by(
        "question", "level"
    )
    shares = truth.agg(true=pl.len() / population.height).filter(pl.col("true") >= LEAST_SHARE)
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        work = partial(one_sample, population, arguments.imputations)
        found = pl.concat(pool.map(work, range(arguments.samples), chunksize=5))
    by_level = (
        found.join(shares, on=["question", "level"])
        .group_by("contender", "question", "level")
        .agg(
            covered=100 * pl.col("true").is_between("lower", "upper").mean(),
            width=100 * (pl.col("upper") - pl.col("lower")).mean(),
        )
    )
    summary = by_level.group_by("contender").agg(
        pl.mean("covered"), pl.min("covered").alias("worst"), pl.mean("width")
    )
    show(
        [f"{shares.height} levels", "Coverage, %", "Worst level, %", "Width, points"],
        summary.sort("contender").rows(),
    )


if __name__ == "__main__":
    main()

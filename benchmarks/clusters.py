"""Whether pooled 95% intervals cover the truth in stratified cluster samples, with 30% hidden.

The population is adult.csv, dealt into clusters of people who are alike.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from harness import announce, show

from jaccal import JaccardImputer, pool_means, pool_shares
from jaccal.runtime.threads import cores

MEANS, SHARES = ["age", "hours_per_week", "education_num"], ["income", "race"]
STRATA, PSUS, PEOPLE, CLUSTER = 10, 4, 25, 100
HIDDEN, IMPUTATIONS, ALIKE = 0.3, 5, 0.5
DESIGN = {"weight": "weight", "strata": "stratum", "psu": "psu"}


def population(folder: Path) -> pl.DataFrame:
    """Give each cluster a profile, and deal people out by a noisy match with it."""
    random = np.random.default_rng(0)
    table = pl.read_csv(folder / "adult.csv").select("sex", *MEANS, *SHARES).drop_nulls()
    table = table.with_columns(race=pl.when(race="White").then("race").otherwise(pl.lit("Other")))
    x = table.drop("sex").select(pl.all().rank()).to_numpy()
    profiles = random.normal(size=(len(table) // CLUSTER, x.shape[1]))
    match = ALIKE * (x - x.mean(axis=0)) / x.std(axis=0) @ profiles.T
    match += random.gumbel(size=match.shape) - ALIKE**2 * (profiles**2).sum(axis=1) / 2
    shares = np.arange(2, STRATA + 2).cumsum()  # Strata of unequal size give unequal weights.
    places = (profiles[:, 0] + 2 * random.normal(size=len(profiles))).argsort().argsort()
    strata, psus = np.searchsorted(shares / shares[-1], places / len(places)), match.argmax(axis=1)
    return table.with_columns(psu=psus, stratum=strata[psus])


def sampled(people: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Draw PSUs with replacement, in proportion to their size, and then people within them."""
    parts = []
    for stratum in people.sort("stratum").partition_by("stratum"):
        for turn, psu in enumerate(random.choice(stratum["psu"], PSUS)):
            members = stratum.filter(psu=psu)
            own = members[random.integers(len(members), size=PEOPLE)]
            parts.append(own.with_columns(psu=turn, weight=len(stratum) / PSUS / PEOPLE))
    return pl.concat(parts)


def estimates(copies: list[pl.DataFrame], **design: str) -> pl.DataFrame:
    long = pl.concat(copy.with_columns(imputation=n) for n, copy in enumerate(copies, 1))
    found = []
    for name in (*MEANS, *SHARES):
        for by in None, "sex":
            if name in MEANS:
                own = pool_means(long, name, by=by, **design).rename({"mean": "estimate"})
            else:
                own = pool_shares(long, name, by=by, **design).rename({"share": "estimate"})[::2]
            found.append(own.select("estimate", "lower", "upper", "standard_error"))
    return pl.concat(found).with_row_index("estimand")


def one_sample(people: pl.DataFrame, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    sample = sampled(people, random)
    masked = sample.with_columns(
        sample[name].set(pl.Series(random.random(len(sample)) < HIDDEN), None)
        for name in (*MEANS, *SHARES)
    )
    ignored = {"questions": {name: {"kind": "ignore"} for name in ("stratum", "psu")}}
    found = {"Nothing hidden": estimates([sample] * 2, **DESIGN)}
    for name, book in {
        "with the design": DESIGN,
        "with the weight alone": {"weight": "weight"} | ignored,
    }.items():
        imputer = JaccardImputer(codebook=book, random_state=seed).fit(masked)
        found[f"Imputed {name}"] = estimates(
            copies := imputer.impute_many(masked, IMPUTATIONS), **DESIGN
        )
    found["Imputed and pooled with the weight alone"] = estimates(copies, weight="weight")
    return pl.concat(own.with_columns(contender=pl.lit(name)) for name, own in found.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds adult.csv")
    parser.add_argument("--samples", type=int, default=200)
    arguments = parser.parse_args()
    announce()
    people = population(arguments.folder)
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        found = pl.concat(pool.map(partial(one_sample, people), range(arguments.samples)))
    truth = estimates([people] * 2).select("estimand", truth="estimate")
    covered = pl.col("truth").is_between("lower", "upper")
    by_estimand = (
        found.join(truth, "estimand", maintain_order="left")
        .group_by("contender", "estimand", maintain_order=True)
        .agg(covered=100 * covered.mean(), stated=pl.mean("standard_error") / pl.std("estimate"))
    )
    board = by_estimand.group_by("contender", maintain_order=True).agg(
        pl.mean("covered"), pl.min("covered").alias("worst"), pl.mean("stated")
    )
    show(
        [f"{len(truth)} estimates", "Coverage, %", "At worst", "Standard error, of the true one"],
        board.rows(),
    )


if __name__ == "__main__":
    main()

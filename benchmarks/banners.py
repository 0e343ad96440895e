"""The error rate of a banner's letters, the coverage of raked intervals, and the time it takes.

The folder holds adult.csv and bfi.csv. Each table's complete rows are the population.
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import hide, measured, read, run_parts, show

import jaccal
from jaccal.runtime.threads import cores

SAMPLES, ROWS, HIDDEN, IMPUTATIONS = 60, 1000, 0.3, 5
QUESTIONS = {
    "adult": "age sex education_num race marital_status income hours_per_week",
    "bfi": "age gender education A2 A3 C1 E2 N1",
}
AGES = {"under 30": (0, 29), "30-49": (30, 49), "50+": (50, 200)}
LEAST_SHARE = 0.03  # For a rarer level, even a complete sample's interval is too short.


def population(folder: Path, name: str) -> tuple[pl.DataFrame, dict[str, object]]:
    """Return the rows, and a codebook with their true margins of age and sex."""
    table = read(folder / f"{name}.csv").select(QUESTIONS[name].split()).drop_nulls()
    table = table.rename({table.columns[1]: "sex"}).cast({"age": int})
    ages = {band: table["age"].is_between(*ends).mean() for band, ends in AGES.items()}
    sexes = dict(table["sex"].value_counts(normalize=True).rows())
    return table, {"targets": {"age": ages, "sex": sexes}}


def responding(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Draw a sample in which the old are three times as likely to take part, and one sex twice."""
    age, sex = table["age"].to_numpy(), (table["sex"] == table["sex"].min()).to_numpy()
    chances = np.select([age < 30, age < 50], [1, 2], 3) * (1 + sex)
    return table[np.random.default_rng(seed).choice(len(table), ROWS, p=chances / chances.sum())]


def completed(sample: pl.DataFrame, seed: int) -> dict[str, list[pl.DataFrame]]:
    masked = hide(sample, HIDDEN, seed).with_columns(sample.select("^wave$"))
    copies = jaccal.JaccardImputer(random_state=seed).fit(masked).impute_many(masked, IMPUTATIONS)
    return {"Nothing hidden": [sample], "Five imputations": copies, "One of them": copies[:1]}


def over_samples(work: Callable[[int], pl.DataFrame]) -> pl.DataFrame:
    quiet = {"initializer": warnings.simplefilter, "initargs": ("ignore",)}
    with ProcessPoolExecutor(cores(), get_context("spawn"), **quiet) as pool:
        return pl.concat(pool.map(work, range(SAMPLES)))


def letters_of(table: pl.DataFrame, book: dict[str, object], seed: int) -> pl.DataFrame:
    random = np.random.default_rng([seed, 1])
    groups = {"half": random.choice([*"ab"], ROWS), "wave": random.choice([*"pqrs"], ROWS)}
    rows = []
    for way, copies in completed(responding(table, seed).with_columns(**groups), seed).items():
        long = jaccal.tabulate(copies, table.columns, by=[*groups], codebook=book)
        total = pl.first("estimate").over("question", "level")
        letters = pl.col("higher_than").str.count_matches("[A-Z]").fill_null(0)
        # Each column has half a share in its comparison with each other one of its group.
        pairs = pl.col("by").replace_strict({"half": 0.5, "wave": 1.5}, default=0)
        own = {"letters": letters, "pairs": pairs, "is_common": total >= LEAST_SHARE}
        rows.append(long.select("by", way=pl.lit(way), **own))
    return pl.concat(rows)


def letters(folder: Path) -> None:
    """Deal respondents at random into four waves and two halves, so every letter is a false one."""

    def rate(among: pl.Expr) -> pl.Expr:
        return 100 * pl.col("letters").filter(among).sum() / pl.col("pairs").filter(among).sum()

    common, is_wave = pl.col("is_common"), pl.col("by") == "wave"
    rates = {
        "All comparisons, %": rate(pl.col("by").is_not_null()),
        "Without the rare levels": rate(common),
        "Of those: known groups": rate(common & is_wave),
        "Groups that are hidden too": rate(common & ~is_wave),
    }
    for name in QUESTIONS:
        found = over_samples(partial(letters_of, *population(folder, name)))
        by_way = found.group_by("way", maintain_order=True).agg(**rates)
        show([name, *rates], by_way.rows(), 1)


def intervals_of(table: pl.DataFrame, book: dict[str, object], seed: int) -> pl.DataFrame:
    ways, asked = completed(responding(table, seed), seed), table.columns[2:]
    cases = {way: (copies, book) for way, copies in ways.items()}
    cases["Five imputations, not raked"] = ways["Five imputations"], {}
    return pl.concat(
        jaccal.tabulate(copies, asked, by="sex", codebook=own).with_columns(way=pl.lit(way))
        for way, (copies, own) in cases.items()
    )


def coverage(folder: Path) -> None:
    """Let age and sex decide who takes part, and rake to their true margins."""
    keys = ["question", "statistic", "level", "group"]
    for name in QUESTIONS:
        table, book = population(folder, name)
        truth = jaccal.tabulate(table, table.columns[2:], by="sex").select(*keys, true="estimate")
        truth = truth.filter(pl.col("true") >= LEAST_SHARE)
        found = over_samples(partial(intervals_of, table, book))
        found = found.join(truth, keys, nulls_equal=True, maintain_order="left")
        rates = found.group_by("way", maintain_order=True).agg(
            pl.len(), 100 * pl.col("true").is_between("lower", "upper").mean()
        )
        show([name, "Intervals", "Coverage, %"], rates.rows(), 1)


def speed(folder: Path) -> None:
    """Tabulate 200 questions by 20 columns: eight respondents of bfi make each of 5,000 rows."""
    bfi, random = read(folder / "bfi.csv").drop_nulls(), np.random.default_rng(0)
    parts = [bfi[random.integers(len(bfi), size=5000)] for _ in range(8)]
    items = [
        c.alias(f"{c.name}{'abcdefgh'[n]}") for n, part in enumerate(parts) for c in part[:, :25]
    ]
    groups = {"region": random.choice([*"abcdefgh"], 5000), "wave": random.choice([*"pqrs"], 5000)}
    table = pl.DataFrame([*items, *parts[0][:, 25:27]]).with_columns(**groups)
    by = [word for name in table.columns[200:] for word in ("--by", name)]
    with TemporaryDirectory() as scratch:
        hide(table, 0.1).write_csv(Path(scratch, "in.csv"))
        regions = ", ".join(f"{region} = 12.5" for region in "abcdefgh")
        targets = f"[targets]\ngender = {{1 = 49, 2 = 51}}\nregion = {{{regions}}}\n"
        Path(scratch, "book.toml").write_text(targets)
        run = partial(measured, "-m", "jaccal", folder=Path(scratch))
        book = "--codebook", "book.toml"
        filling = run("impute", "in.csv", "-o", "long.csv", "--imputations", 10, "--direct", *book)
        tables = run("table", "long.csv", *table.columns[:200], *by, "-o", "tables.xlsx", *book)
    assert "200 tables, of 20 columns" in tables.output
    ratios = tables.seconds / filling.seconds, tables.peak_gb / filling.peak_gb
    show(["Of imputing", "Time", "Memory"], [["Tabulating", *ratios]])


if __name__ == "__main__":
    run_parts(__doc__, letters, coverage, speed)

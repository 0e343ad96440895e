"""Whether default fills are biased: hide answers at random, and compare fills with the truth.

Each seed makes a fresh table. A figure is the difference between the filled table and the true one,
and its standard error is over the seeds.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from harness import announce, show

from jaccal import JaccardImputer, Settings
from jaccal.imputation import budget
from jaccal.pipeline import direct

ROWS, HIDDEN, MOST_ERRORS = 600, 0.2, 3
Random = np.random.Generator
Case = tuple[pl.DataFrame, pl.DataFrame, dict[str, pl.Expr]]  # The truth, as filled, and figures.


def hide(table: pl.DataFrame, random: Random, *names: str) -> pl.DataFrame:
    return table.with_columns(
        table[name].set(pl.Series(random.random(len(table)) < HIDDEN), None) for name in names
    )


def cleaned(table: pl.DataFrame, seed: int, book: str = "", **options: Any) -> pl.DataFrame:
    """Fill as the command does. Whoever lost every answer is filled too."""
    with tempfile.TemporaryDirectory() as folder:
        source, output, codebook = (Path(folder, n) for n in ("in.csv", "out.csv", "book.toml"))
        table.write_csv(source)
        codebook.write_text(book)
        settings = Settings(codebook=codebook, seed=seed, blank_respondents="fill", **options)
        pieces = direct.fill(source, output, settings).pieces
        if (pieces > 1) != ("memory" in options):
            sys.exit(f"The table was filled in {pieces} piece(s).")
        return pl.read_csv(output, schema=table.schema)


def items(random: Random, rows: int = ROWS) -> pl.DataFrame:
    trait = random.normal(size=(rows, 1))
    scores = (7 + 1.5 * trait + 1.5 * random.normal(size=(rows, 3))).round().clip(0, 10)
    age = (45 + 8 * trait[:, 0] + 12 * random.normal(size=rows)).round().clip(18, 90)
    table = pl.DataFrame(scores.astype(int), ["a", "b", "c"]).with_columns(age=age.astype(int))
    return table.with_row_index("id")


def with_computed(formula: pl.Expr, *, after_hiding: bool = True) -> Callable[[Random, int], Case]:
    def case(random: Random, seed: int) -> Case:
        truth = items(random).with_columns(score=formula)
        gaps = hide(truth, random, "a", "b", "c", *["score"] * (not after_hiding))
        gaps = gaps.with_columns(score=formula) if after_hiding else gaps
        figures = {"items": pl.mean_horizontal("a", "b", "c"), "at the top": pl.col("a") >= 9}
        return truth, cleaned(gaps, seed), figures

    return case


def recode(random: Random, seed: int) -> Case:
    band = pl.col("age").cut([29, 44, 59], labels=["young", "adult", "middle", "old"]).cast(str)
    truth = items(random).with_columns(group=band)
    gaps = hide(hide(truth, random, "age", "a").with_columns(group=band), random, "age", "group")
    return truth, cleaned(gaps, seed), {"age": pl.col("age"), "old": pl.col("group") == "old"}


def drivers(random: Random, rows: int = ROWS) -> pl.DataFrame:
    table = items(random, rows)
    has_car = random.random(rows) < 0.3 + 0.05 * table["a"].to_numpy()
    is_diesel = random.random(rows) < 0.3
    fuel = pl.Series(np.where(is_diesel, "diesel", "petrol")).set(pl.Series(~has_car), None)
    return table.with_columns(car=pl.Series(np.where(has_car, "yes", "no")), fuel=fuel)


DRIVING = {"car": pl.col("car") == "yes", "diesel": pl.col("fuel").eq_missing("diesel")}


def routed(book: str) -> Callable[[Random, int], Case]:
    def case(random: Random, seed: int) -> Case:
        truth = drivers(random)
        return truth, cleaned(hide(truth, random, "car", "fuel", "a"), seed, book), DRIVING

    return case


def businesses(random: Random, seed: int) -> Case:
    size, noise = (
        np.exp(7 + 1.3 * random.normal(size=300)),
        np.exp(0.2 * random.normal(size=(3, 300))),
    )
    amounts = (size * noise * np.array([[1], [0.8], [0.2]])).round().astype(int)
    truth = pl.DataFrame(amounts.T, ["turnover", "costs", "wages"]).with_row_index("id")
    figures = {"costs": pl.col("costs"), "ratio": pl.col("costs") / pl.col("turnover")}
    return truth, cleaned(hide(truth, random, "turnover", "costs", "wages"), seed), figures


def panel(random: Random, seed: int) -> Case:
    people = items(random, ROWS // 3).rename({"id": "person"})
    waves = (
        people.with_columns((pl.col("a") + wave + random.integers(-2, 2, len(people))).clip(0, 10))
        .with_columns(year=2020 + wave, sex=pl.col("person") % 3 == 0)
        .drop("b", "c")
        for wave in range(3)
    )
    truth, book = pl.concat(waves), 'panel = {person = "person", wave = "year", constant = ["sex"]}'
    filled = cleaned(hide(truth, random, "a", "sex"), seed, book)
    return truth, filled, {"a": pl.col("a"), "sex": pl.col("sex")}


def pieces(random: Random, seed: int) -> Case:
    truth = drivers(random, 3 * ROWS)
    # A table that really needs pieces would take minutes for each seed.
    with patch.multiple(budget, PER_ANY_CELL=4 * 10**5, LEAST_PIECE_ROWS=ROWS // 2):
        filled = cleaned(hide(truth, random, "car", "fuel", "a"), seed, memory="4GB")
    return truth, filled, DRIVING | {"a": pl.col("a")}


def waves(size: int) -> Callable[[Random, int], Case]:
    def case(random: Random, seed: int) -> Case:
        # One seed for all, since luck that every wave shared would even out over the seeds.
        imputer = JaccardImputer(fill="draw", skips="leave").fit(drivers(random))
        truth = drivers(random, 400).filter(car="yes").head(max(size, 100))
        truth = truth.with_columns(pl.col("id") + ROWS * (1 + seed))
        is_kept = pl.int_range(pl.len()) % 4 > 0  # With far more gaps, it would be new routing.
        gaps = truth.with_columns(pl.when(is_kept).then("fuel"))
        filled = pl.concat(map(imputer.transform, gaps.iter_slices(size)))
        return truth.filter(~is_kept), filled.filter(~is_kept), {"diesel": DRIVING["diesel"]}

    return case


A, B, C = map(pl.col, "abc")
CASES = {
    "total": with_computed(A + B + C),
    "total, with gaps of its own": with_computed(A + B + C, after_hiding=False),
    "total that ignores blanks": with_computed(pl.sum_horizontal(A, B, C)),
    "mean": with_computed(((A + B + C) / 3).round(2)),
    "mean that ignores blanks": with_computed(pl.mean_horizontal(A, B, C).round(2)),
    "difference": with_computed(A - B),
    "weighted score": with_computed(2 * A + 3 * B + C),
    "recode": recode,
    "declared routing": routed('questions.fuel.asked_if = {car = "yes"}'),
    "learnt routing": routed(""),
    "skewed amounts": businesses,
    "panel": panel,
    "pieces": pieces,
    **{f"waves of {size}": waves(size) for size in (1, 5, 100)},
}


def measure(name: str, seeds: int) -> Iterator[tuple[str, str, float, float, float]]:
    found: dict[str, list[tuple[float, float]]] = {}
    for seed in range(seeds):
        truth, filled, figures = CASES[name](np.random.default_rng([seed, *name.encode()]), seed)
        for figure, of in figures.items():
            true, got = (t.select(of.cast(float).mean()).item() for t in (truth, filled))
            found.setdefault(figure, []).append((true, got - true))
    for figure, own in found.items():
        true, off = np.transpose(own)
        error = off.std(ddof=1) / np.sqrt(seeds)
        yield name, figure, true.mean(), off.mean(), off.mean() / error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    announce()
    warnings.simplefilter("ignore")
    cases = (measure(name, arguments.seeds) for name in arguments.only)
    rows = [max(figures, key=lambda row: abs(row[-1])) for figures in cases]
    show(["The table has", "Its worst figure", "Truth", "Off by", "In standard errors"], rows, 3)
    if (worst := max(abs(row[-1]) for row in rows)) > MOST_ERRORS:
        sys.exit(f"A figure is off by {worst:.1f} standard errors.")


if __name__ == "__main__":
    main()

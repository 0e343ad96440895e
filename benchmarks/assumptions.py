"""Are a declared interaction and a true shift recovered? Simulated samples, with 30% hidden."""

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import polars as pl
import statsmodels.api as sm
from harness import announce, show
from scipy.special import expit

import jaccal
from jaccal.runtime.arrays import Floats
from jaccal.runtime.threads import cores

ROWS, HIDDEN, IMPUTATIONS = 600, 0.3, 5
INTERACTION, SHIFT, LOG_ODDS = 0.6, 0.7, 1.2
Outcome = tuple[float, float, bool]  # The estimate, the complete sample's, and whether it covers.


def imputed(
    columns: dict[str, Any], name: str, is_hidden: Any, **options: Any
) -> list[pl.DataFrame]:
    table = pl.DataFrame(columns)
    table = table.with_columns(table[name].set(pl.Series(is_hidden), None))
    imputer = jaccal.JaccardImputer(blank_respondents="fill", **options).fit(table)
    return list(imputer.impute_many(table, IMPUTATIONS))


def covers(pooled: pl.DataFrame, truth: float) -> bool:
    return bool(pooled["lower"][-1] <= truth <= pooled["upper"][-1])


def interaction(family: str, gaps: str, is_declared: bool, seed: int) -> Outcome:
    """Y depends on x, z and their product. x is hidden at random, or oftener where y is high."""
    random = np.random.default_rng(seed)
    z, other = random.standard_normal((2, ROWS))
    x = 0.3 * z + 0.3 * other + random.standard_normal(ROWS)
    score = 0.5 * x + 0.5 * z + INTERACTION * x * z
    y = (
        score + random.standard_normal(ROWS)
        if family == "linear"
        else 1 * (random.random(ROWS) < expit(score))
    )
    chance = HIDDEN if gaps == "at random" else np.where(y > np.mean(y), 1.5, 0.55) * HIDDEN

    def fit(x: Floats) -> Any:
        design = np.c_[np.ones(ROWS), x, z, x * z]
        return sm.OLS(y, design).fit() if family == "linear" else sm.Logit(y, design).fit(disp=0)

    columns = {"y": y.round(4), "x": x.round(4), "z": z.round(4), "other": other.round(4)}
    book = {"analyses": ["y ~ x * z"] if is_declared else []}
    copies = imputed(columns, "x", random.random(ROWS) < chance, codebook=book, random_state=seed)
    pooled = jaccal.pool([fit(copy["x"].to_numpy()) for copy in copies])
    return pooled["estimate"][-1], fit(x).params[-1], covers(pooled, INTERACTION)


def shifted(kind: str, is_shifted: bool, seed: int) -> Outcome:
    """Those who do not answer are higher by a known amount, or have higher log-odds."""
    random = np.random.default_rng(seed)
    z, other, noise = random.standard_normal((3, ROWS))
    is_hidden = random.random(ROWS) < HIDDEN
    if kind == "number":
        y, shift = (1 + 0.6 * z + noise + SHIFT * is_hidden).round(4), f"y={SHIFT}"
        truth = 1 + SHIFT * HIDDEN
    else:
        y = 1 * (random.random(ROWS) < expit(z - 0.5 + LOG_ODDS * is_hidden))
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        shares = [np.average(expit(nodes - 0.5 + own), weights=weights) for own in (0, LOG_ODDS)]
        shift, truth = f"y:1={LOG_ODDS}", float(np.average(shares, weights=[1 - HIDDEN, HIDDEN]))
    columns = {"y": y, "z": z.round(4), "other": other.round(4)}
    copies = imputed(columns, "y", is_hidden, shift=[shift] * is_shifted, random_state=seed)
    each = np.array([copy["y"].to_numpy() for copy in copies], float)
    pooled = jaccal.pool(each.mean(1), each.var(1, ddof=1) / ROWS, degrees_of_freedom=ROWS - 1)
    return pooled["estimate"][-1], y.mean(), covers(pooled, truth)


CASES: dict[str, Callable[[int], Outcome]] = {
    **{
        f"{family} interaction, gaps {gaps}, {'declared' if declared else 'undeclared'}": partial(
            interaction, family, gaps, declared
        )
        for declared in (True, False)
        for family in ("linear", "logistic")
        for gaps in ("at random", "by the outcome")
    },
    **{
        f"mean of a {kind}, {'true shift' if is_shifted else 'no shift'}": partial(
            shifted, kind, is_shifted
        )
        for is_shifted in (True, False)
        for kind in ("number", "yes or no")
    },
}


def quietly(name: str, seed: int) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        return CASES[name](seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=[""], help="words from the cases' names")
    arguments = parser.parse_args()
    announce()
    with ProcessPoolExecutor(cores(), get_context("spawn")) as workers:

        def row(name: str) -> list[Any]:
            outcomes = workers.map(partial(quietly, name), range(arguments.samples))
            estimate, complete, coverage = np.mean([*outcomes], axis=0)
            return [name, 100 * estimate / complete, 100 * coverage]

        chosen = [name for name in CASES if any(word in name for word in arguments.only)]
        show(
            ["Case", "Size, % of the complete samples'", "Coverage, %"], map(row, chosen), digits=1
        )


if __name__ == "__main__":
    main()

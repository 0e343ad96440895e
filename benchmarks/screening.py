"""What the screen finds: planted copies, careless respondents, real slips, and what that is worth.

The folder holds:

- `scoreboard/cases/NAME.truth.csv`, as for accuracy.py;
- `screening/cases/NAME.csv`, each with an `id`, its items, and `careless` as 1 for a failed check;
- `screening/kobo_water.corrections.csv`, with the `id` and `question` of each real correction;
- `data/exports/kobo_water.csv`, and in `data/surveys` bfi.csv and nhanes.csv.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from harness import read, run_parts, show
from sklearn.metrics import average_precision_score, roc_auc_score

from jaccal import Settings
from jaccal.pipeline import direct
from jaccal.runtime.arrays import Bools, Floats

SEEDS, ROWS, PAIRS = range(3), 1000, 25
WIDE = ("bfi", "flying_etiquette", "nonvoters")
MEASURED = ("Age", "Weight", "Height", "Pulse", "BPSysAve", "BPDiaAve", "TotChol", "DirectChol")


def screened(given: Path, **options: Any) -> tuple[pl.DataFrame, pl.DataFrame]:
    with TemporaryDirectory() as scratch:
        findings, scores = Path(scratch, "findings.csv"), Path(scratch, "scores.csv")
        direct.screen_only(given, findings, scores, Settings(**options))
        return read(findings), read(scores).cast({"copy": float, "careless": float})


def of_frame(table: pl.DataFrame, **options: Any) -> tuple[pl.DataFrame, pl.DataFrame]:
    with TemporaryDirectory() as scratch:
        table.with_row_index("id").write_csv(given := Path(scratch, "in.csv"))
        return screened(given, id=("id",), **options)


def with_copies(truth: pl.DataFrame, gaps: float, seed: int) -> tuple[pl.DataFrame, Bools]:
    """Copy some rows over others, with a tenth of their answers changed. Some people skip more."""
    random, rows = np.random.default_rng(seed), np.arange(len(truth))
    sources, copies = random.permutation(rows)[: 2 * PAIRS].reshape(2, -1)
    risks = random.beta(2, 2 / gaps - 2, len(rows)) if gaps else 0 * rows
    columns = []
    for column in truth:
        taken, is_changed = rows.copy(), random.random(PAIRS) < 0.1
        taken[copies] = np.where(is_changed, random.choice(rows, PAIRS), sources)
        columns.append(column.gather(taken).set(pl.Series(random.random(len(rows)) < risks), None))
    return pl.DataFrame(columns), np.isin(rows, [sources, copies])


def percent_match(table: pl.DataFrame) -> Floats:
    """Return each row's greatest share of like answers, with anybody who shares ten questions."""
    codes = table.select(pl.all().rank("dense").cast(float)).to_numpy()
    same = sum(column[:, None] == column for column in codes.T)
    both = np.isfinite(codes).astype(float) @ np.isfinite(codes).T
    return np.asarray((same / both.clip(1) * (both >= 10) * ~np.eye(len(codes), dtype=bool)).max(1))


def copies(folder: Path) -> None:
    def figures(name: str, gaps: float, seed: int) -> Iterator[float]:
        truth = read(folder / f"scoreboard/cases/{name}.truth.csv").drop("id")
        is_full = pl.mean_horizontal(pl.all().is_not_null()) > 0.8
        truth = truth.filter(is_full).unique(maintain_order=True).head(ROWS)
        table, is_planted = with_copies(truth, gaps, seed)
        (findings, scores), (_, initial) = of_frame(table), of_frame(table, similarity="initial")
        for own in (
            scores["copy"].fill_null(-9),
            initial["copy"].fill_null(-9),
            percent_match(table),
        ):
            yield float(average_precision_score(is_planted, own))
        named = findings.filter(kind="copy").select("id", "other_id").cast(int).to_numpy()
        is_named = np.isin(np.arange(len(table)), named)
        yield from (100 * is_named[rows].mean() for rows in (is_planted, ~is_planted))

    rows = (
        [f"{gaps:.0%}", *np.mean([[*figures(n, gaps, s)] for n in WIDE for s in SEEDS], axis=0)]
        for gaps in (0, 0.2, 0.4)
    )
    show(["Gaps", "jaccal", "Uncalibrated", "percentmatch", "Found, %", "False, %"], rows)


def careless(folder: Path) -> None:
    def figures(path: Path) -> list[Any]:
        table = read(path)
        failed, items = table["careless"] == "1", table.drop("id", "careless", "^.*_rt$")
        x = items.cast(float).to_numpy()
        with np.errstate(all="ignore"):
            usual = np.nan_to_num([-np.corrcoef(row, x.mean(axis=0))[0, 1] for row in x])
        ours = of_frame(items)[1]["careless"].fill_null(-9)
        return [path.stem, roc_auc_score(failed, ours), roc_auc_score(failed, usual)]

    rows = [figures(path) for path in sorted(folder.glob("screening/cases/*.csv"))]
    means = ["Mean", *np.mean([row[1:] for row in rows], axis=0)]
    show(
        ["Area under the ROC curve", "jaccal", "Person-total correlation"], [*rows, means], digits=3
    )


def kobo(folder: Path) -> None:
    findings, scores = screened(folder / "data/exports/kobo_water.csv")
    real = read(folder / "screening/kobo_water.corrections.csv")
    outliers = findings.filter(kind="outlier")
    found = outliers.head(100).join(real, ["id", "question"]).height
    named = np.unique(findings.filter(kind="copy").select("id", "other_id").to_numpy())
    titles = [
        "kobo_water: named as copies or sources, %",
        "Outliers",
        f"Of {len(real)} real ones, in the first 100",
    ]
    show(titles, [[100 * len(named) / len(scores), len(outliers), found]])


def spoilt(truth: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Make 5% of the rows careless on the scales, and slip in 1% of the other numbers."""
    random, columns = np.random.default_rng(seed), []
    habit = random.random(len(truth))  # Under 0.025 they answer at random, and then in a line.
    favourite = random.random(len(truth))
    for column in truth:
        values, points = column.to_numpy(), column.drop_nulls().unique().sort().to_numpy()
        if len(points) <= 7:
            picks = np.where(habit < 0.025, random.random(len(truth)), favourite)
            values = np.where(habit < 0.05, points[(picks * len(points)).astype(int)], values)
        else:
            slips = random.choice([10, 0.1, 1000], len(truth))
            values = np.where(random.random(len(truth)) < 0.01, values * slips, values).round(4)
        columns.append(pl.Series(column.name, values))
    return pl.DataFrame(columns)


def applied(folder: Path) -> None:
    """Drop whoever is found careless, and refill every outlier, with no look at the truth."""
    bfi, nhanes = (read(folder / f"data/surveys/{name}.csv") for name in ("bfi", "nhanes"))
    tables = {"bfi": bfi.select(r"^[ACENO]\d$", "age"), "nhanes": nhanes.select(MEASURED)}

    def errors(truth: pl.DataFrame, seed: int) -> Iterator[float]:
        with TemporaryDirectory() as scratch:
            given, log, output = (Path(scratch, f"{name}.csv") for name in ("in", "log", "out"))
            (dirty := spoilt(truth, seed)).with_row_index("id").write_csv(given)
            actions = pl.col("kind").replace_strict(
                {"careless": "drop", "outlier": "blank"}, default=None
            )
            screened(given, id=("id",))[0].with_columns(action=actions).write_csv(log)
            direct.fill(given, output, Settings(id=("id",), corrections=log, seed=seed))
            true, cleaned = truth.to_numpy(), read(output).drop("id").cast(float).to_numpy()
        for figure in (lambda x: x.mean(axis=0) / true.std(axis=0), lambda x: np.corrcoef(x.T)):
            yield from (
                np.abs(figure(x) - figure(true)).mean() for x in (dirty.to_numpy(), cleaned)
            )

    def means(table: pl.DataFrame) -> Floats:
        truth = table.drop_nulls().cast(float).sample(2000, seed=0)
        return np.mean([[*errors(truth, seed)] for seed in SEEDS], axis=0)

    titles = ["Error in", "Means: as spoilt", "Cleaned", "Correlations: as spoilt", "Cleaned"]
    show(titles, ([name, *means(table)] for name, table in tables.items()), digits=3)


if __name__ == "__main__":
    run_parts(__doc__, copies, careless, kobo, applied)

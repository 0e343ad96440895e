"""Rules between answers: whether fills keep them, what a panel is worth, and what rules cost.

The folder holds nhanes.csv, nonvoters.csv, bfi.csv and adult.csv. With `Rscript` and its package
AER, the Panel Study of Income Dynamics is scored too.
"""

import io
import shutil
import subprocess
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import tomlkit
from harness import accuracy, categorical, hide, read, run_parts, show, timed

from jaccal import Settings
from jaccal.pipeline import direct

ONSETS = ("DiabetesAge", "SmokeAge", "AgeFirstMarij", "AgeRegMarij", "SexAge", "Age1stBaby")
BMI = "round(Weight / power(Height / 100, 2), 1)"
WAVES, KEPT, SEEDS, ROWS = 3, 0.7, 3, 2000
REVERSED = ("A1", "C4", "C5", "E1", "E2", "O2", "O5")


def filled(table: pl.DataFrame, book: dict[str, Any], **options: Any) -> pl.DataFrame:
    with TemporaryDirectory() as scratch:
        given, codebook, output = (Path(scratch, n) for n in ("in.csv", "book.toml", "out.csv"))
        table.write_csv(given)
        codebook.write_text(tomlkit.dumps(book))
        options = {"fill": "best", "blank_respondents": "fill"} | options
        direct.fill(given, output, Settings(codebook=codebook, **options))
        return read(output)


def nhanes(folder: Path) -> None:
    truth, sizes = read(folder / "nhanes.csv"), ["Height", "Weight"]
    book = {
        "rules": [f"{onset} <= Age" for onset in ONSETS],
        "questions": {"BMI": {"derived": BMI}},
    }
    height, weight, bmi, age = (pl.col(name).cast(float) for name in (*sizes, "BMI", "Age"))
    # The survey's own BMI has one decimal or two, so that it may be off by half of the first.
    off = (bmi - weight / (height / 100) ** 2).abs() > 0.05 + 1e-9
    broken = pl.any_horizontal(off, *(pl.col(onset).cast(float) > age for onset in ONSETS))
    kept = truth.with_columns(hide(truth.select(sizes), 0.2))
    gone = kept.with_columns(BMI=pl.when((height + weight).is_not_null()).then("BMI"))

    def rows() -> Iterator[list[Any]]:
        for case, masked in {"BMI kept": kept, "BMI hidden with them": gone}.items():
            before = masked.select(broken.fill_null(False)).to_series()
            for name, rules in {"none": {"rules": []}, "declared": book}.items():
                found = filled(masked, rules)
                wrong = (found.select(broken.fill_null(False)).to_series() & ~before).sum()
                misses = found.select(height, weight) - truth.select(height, weight)
                errors = [(c.filter(masked[c.name].is_null()) ** 2).mean() ** 0.5 for c in misses]
                left = sum((found[c].is_null() & truth[c].is_not_null()).sum() for c in sizes)
                yield [case, name, wrong, *errors, left]

    titles = [
        "Rules",
        "Rows that fills break",
        "Error of height, cm",
        "Of weight, kg",
        "Left blank",
    ]
    show(["20% hidden", *titles], rows())


def panels(folder: Path) -> Iterator[tuple[str, pl.DataFrame, list[str]]]:
    """Yield long tables with the columns `person` and `wave`, each with its constants."""
    random, constants = np.random.default_rng(0), ["gender", "race", "educ"]
    first = categorical(read(folder / "nonvoters.csv")).drop("Q22", strict=False)
    first = pl.DataFrame([c for c in first if c.null_count() < len(c) / 20]).drop_nulls()
    varying = [name for name in first.columns if name not in constants][::6]
    waves = [first.select(*constants, *varying).head(1000)]
    for _ in range(WAVES - 1):  # Each answer stays, or becomes that of one other respondent.
        other = first[random.integers(len(first), size=len(waves[0]))]
        stays = (pl.Series(random.random(len(other)) < KEPT) for _ in varying)
        changed = (waves[-1][n].zip_with(s, other[n]) for n, s in zip(varying, stays, strict=True))
        waves.append(waves[-1].with_columns(changed))
    yield "nonvoters, three made waves", stacked(waves), constants

    bfi, constants = read(folder / "bfi.csv").drop_nulls().head(1000), ["gender", "education"]
    waves = [bfi.select(*constants, **{t: f"{t}{n}" for t in "ACENO"}) for n in range(1, 6)]
    yield "bfi, each scale's five items as waves", stacked(waves), constants
    bfi = bfi.with_columns((7 - pl.col(item).cast(int)).cast(str).alias(item) for item in REVERSED)
    waves = [bfi.select(*constants, **{t: f"{t}{n}" for t in "ACENO"}) for n in range(1, 6)]
    yield "the same, with reversed items turned round", stacked(waves), constants

    if shutil.which("Rscript"):
        script = 'data(PSID7682, package = "AER"); write.csv(PSID7682, row.names = FALSE)'
        text = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
        psid = pl.read_csv(io.BytesIO(text), infer_schema=False).rename(
            {"id": "person", "year": "wave"}
        )
        yield "PSID, seven real waves", psid, ["gender", "ethnicity", "education"]


def stacked(waves: list[pl.DataFrame]) -> pl.DataFrame:
    numbered = (w.with_row_index("person").with_columns(wave=n) for n, w in enumerate(waves, 1))
    return pl.concat(numbered).cast(pl.String)


def panel(folder: Path) -> None:
    def scores(truth: pl.DataFrame, constants: list[str], seed: int) -> list[float]:
        keys = ["person", "wave"]
        varying = [name for name in truth.columns if name not in (*keys, *constants)]
        masked = truth.with_columns(hide(truth.drop(keys), 0.2, seed))
        long = filled(
            masked, {"panel": {"person": "person", "wave": "wave", "constant": constants}}
        )
        plain = filled(masked, {"id": keys})
        own = masked.group_by("person", maintain_order=True).agg(
            pl.col(constants).drop_nulls().first()
        )
        wide = filled(
            own.join(masked.pivot("wave", index="person", values=varying), "person"),
            {"id": "person"},
        )
        back = pl.concat(
            wide.select("person", wave=pl.lit(wave), **{name: f"{name}_{wave}" for name in varying})
            for wave in truth["wave"].unique()
        )
        back = truth.select(keys).join(back, keys, maintain_order="left")
        scored = categorical(truth.select(varying))
        vary = (
            t.group_by("person").n_unique().filter(pl.max_horizontal(constants) > 1)
            for t in (long, plain)
        )
        return [
            *(accuracy(scored, masked, found) for found in (long, back, plain)),
            *map(len, vary),
        ]

    rows = (
        [name, *np.mean([scores(truth, constants, seed) for seed in range(SEEDS)], axis=0)]
        for name, truth, constants in panels(folder)
    )
    titles = ["Long, with `panel`, %", "Wide, %", "Long, without, %"]
    show(["Panel", *titles, "Persons whose constants vary, with", "Without"], rows, 1)


def ruled(folder: Path) -> tuple[pl.DataFrame, dict[str, Iterator[Any]]]:
    """Resample adult beside bfi's running totals, and list rules that hold and are tight."""
    random = np.random.default_rng(0)
    items = read(folder / "bfi.csv").select(pl.col(r"^[ACENO]\d$").cast(int)).drop_nulls()
    words = categorical(read(folder / "adult.csv")).drop_nulls()
    numbers = items.select(pl.cum_sum_horizontal(items.columns[:20])).to_series().struct.unnest()
    table = pl.concat(
        (t[random.integers(len(t), size=ROWS)] for t in (numbers, words)), how="horizontal"
    )
    pairs = [(a, b, numbers[b] - numbers[a]) for a, b in combinations(numbers.columns, 2)]

    def rules() -> Iterator[str]:
        for turn in range(100):
            for place in random.permutation(len(pairs)):
                a, b, gap = pairs[place]
                shapes = [f"{a} + {gap.min() - turn} <= {b}", f"{b} - {a} < {gap.max() + 1 + turn}"]
                shapes.append(f"sex = 'Male' OR {a} - {turn} < {b}")
                yield shapes[random.choice(3, p=[0.45, 0.45, 0.1])]

    def forbidden() -> Iterator[dict[str, Any]]:
        names = random.choice(words.columns, (10**6, 3))
        for trio in (trio.tolist() for trio in names if len({*trio}) == 3):
            tried = {name: str(random.choice(words[name].unique().sort())) for name in trio}
            if words.filter(**tried).is_empty():
                yield {name: [answer] for name, answer in tried.items()}

    return hide(table, 0.2), {"rules": rules(), "forbidden": forbidden()}


def seconds(table: pl.DataFrame, key: str, rules: list[Any]) -> float:
    return timed(filled, table, {"rules": []} | {key: rules})[1]


def growth(folder: Path) -> None:
    table, streams = ruled(folder)

    def row(key: str) -> list[Any]:
        rules = [next(streams[key]) for _ in range(5000)]
        none, *times = (seconds(table, key, rules[:count]) for count in (0, 500, 1500, 5000))
        return [f"`{key}`", *(time / none for time in times)]

    seconds(table.head(200), "rules", [])
    titles = ["500 rules", "1,500", "5,000"]
    show(["Time at 2,000 rows, of that with no rule", *titles], map(row, streams))


if __name__ == "__main__":
    run_parts(__doc__, nhanes, panel, growth)

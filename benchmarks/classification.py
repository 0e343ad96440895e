"""JaccardClassifier beside HistGradientBoostingClassifier, with answers hidden at random."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import MOST_LEVELS, announce, hide, read, show
from sklearn.ensemble import HistGradientBoostingClassifier

from jaccal import JaccardClassifier

# Each survey's label, and the columns that are not questions.
SURVEYS = {
    "house_votes_84": ("Class", []),
    "soybean": ("class", []),
    "bfi": ("gender", []),
    "nonvoters": ("voter_category", ["RespId", "weight"]),
    "mushroom": ("class", []),
    "marketing": ("INCOME", []),
    "yrbss": ("gender", []),
    "nhanes": ("Diabetes", ["ID", "DiabetesAge"]),  # The age at diagnosis gives the label away.
    "adult": ("income", []),
}
TEST_SHARE, LEAST_TESTED = 0.3, 1500  # A small survey is split again until this many are tested.


def boosted(answers: pl.DataFrame, labels: Any, train: Any, test: Any) -> Any:
    """Give the peer real numbers for quantities, and categories for the rest."""
    columns, is_category = [], []
    for column in answers:
        numbers = column.cast(pl.Float64, strict=False)
        is_number = numbers.null_count() == column.null_count() and column.n_unique() > MOST_LEVELS
        if column.gather(train).drop_nulls().n_unique() > 1:
            columns.append(numbers if is_number else column.rank("dense").cast(pl.Float64))
            is_category.append(not is_number)
    table = np.column_stack(columns)
    model = HistGradientBoostingClassifier(categorical_features=is_category, random_state=0)
    return model.fit(table[train], labels[train]).predict(table[test])


def results(folder: Path, rows: int, share: float) -> Iterator[list[Any]]:
    for name, (label, dropped) in SURVEYS.items():
        table = read(folder / f"{name}.csv").drop(dropped).drop_nulls(label)
        table = table.sample(min(rows, table.height), seed=0)
        labels, scores = table[label].to_numpy(), []
        for split in range(-(-LEAST_TESTED // int(TEST_SHARE * len(labels)))):
            answers = hide(table.drop(label), share, split)
            order = np.random.default_rng(split + 100).permutation(len(labels))
            test, train = np.split(order, [int(TEST_SHARE * len(labels))])
            ours = JaccardClassifier().fit(answers[train], labels[train]).predict(answers[test])
            theirs = boosted(answers, labels, train, test)
            scores.append([100 * np.mean(found == labels[test]) for found in (ours, theirs)])
        yield [name, *np.mean(scores, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the surveys, as CSV")
    parser.add_argument("--rows", type=int, default=50_000, help="the most to take of a survey")
    arguments = parser.parse_args()
    announce()
    few, many = (results(arguments.folder, arguments.rows, share) for share in (0.2, 0.5))
    rows = [[*first, *second[1:]] for first, second in zip(few, many, strict=True)]
    mean = ["Mean", *np.mean([row[1:] for row in rows], axis=0)]
    titles = ["20% hidden: jaccal, %", "Boosting, %", "50% hidden: jaccal, %", "Boosting, %"]
    show(["Survey", *titles], [*rows, mean])


if __name__ == "__main__":
    main()

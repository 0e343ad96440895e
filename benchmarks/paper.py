"""Reproduce the two figures of Li (2015): deviation from the true matrix, and 1-NN error.

The folder holds .npz files of 0/1 rows with labels. With none, scikit-learn's digits are used.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import announce, load_sets, show
from matplotlib.figure import Figure
from scipy.special import softmax

from jaccal import calibrate, estimate_jaccard, expected_jaccard
from jaccal.runtime.arrays import Bools, Floats, chunks

SPLITS, TEST_SHARE, CANDIDATES = 1000, 0.1, 30
MIXTURE_CLASSES, EM_STEPS = 20, 25
STYLES = {
    "zero": ("#b0b7bd", "v"),
    "median": ("#7d868e", "^"),
    "kNN": ("#c98a12", "s"),
    "EM": ("#7a5195", "D"),
    "no calibration": ("#c8553d", "x"),
    "calibration": ("#1f6f8b", "o"),
    "expected": ("#2e9d5f", "*"),
    "fully observed": ("black", ""),
}


def jaccard(bits: Bools) -> Floats:
    return estimate_jaccard(bits).similarity


def knn_fills(ones: Bools, observed: Bools, initial: Floats) -> Iterator[Bools]:
    """For k of 1 to 5, fill each bit by the majority of the k nearest rows that observed it."""
    votes = np.zeros((5, *ones.shape), bool)
    for row, nearest in enumerate(np.argsort(-initial, axis=1, kind="stable")[:, :200]):
        seen = observed[nearest]
        ranks = seen.cumsum(axis=0, dtype=np.uint8) * ones[nearest]
        for k in range(1, 6):
            votes[k - 1, row] = 2 * ((ranks > 0) & (ranks <= k)).sum(axis=0) > k
    return (np.where(observed, ones, vote) for vote in votes)


def em_fill(ones: Bools, observed: Bools) -> Bools:
    """Fill each bit with its likelier value under a mixture of Bernoulli distributions."""
    known, zeros = ones.astype(np.float32), (observed & ~ones).astype(np.float32)
    members = (
        np.random.default_rng(0).dirichlet(np.ones(MIXTURE_CLASSES), len(ones)).astype(np.float32)
    )
    overall = (known.sum(axis=0) + 0.5) / (observed.sum(axis=0, dtype=np.float32) + 1)
    for _ in range(EM_STEPS):
        means = (members.T @ known + overall) / (members.T @ (known + zeros) + 1)
        logs = known @ np.log(means).T + zeros @ np.log1p(-means).T
        members = softmax(logs + np.log(members.sum(axis=0) + 1), axis=1)
    return np.where(observed, ones, members @ means > 0.5)


def matrices(bits: Bools, observed: Bools) -> Iterator[tuple[str, Floats]]:
    ones, found = bits & observed, estimate_jaccard(bits, observed)
    yield "zero", jaccard(ones)
    yield "median", jaccard(np.where(observed, ones, 2 * ones.sum(axis=0) > observed.sum(axis=0)))
    yield from (("kNN", jaccard(filled)) for filled in knn_fills(ones, observed, found.similarity))
    yield "EM", jaccard(em_fill(ones, observed))
    yield "no calibration", found.similarity
    yield "calibration", calibrate(found.similarity, found.lower, found.upper).matrix
    yield "expected", expected_jaccard(bits, observed)


def nearest_neighbour_error(similarity: Floats, labels: Any) -> tuple[float, float]:
    """Return the error's mean and deviation over random splits, the same for every matrix."""
    n, nearest = len(labels), []
    for rows in chunks(n, 500):
        nearest.append(np.argsort(-similarity[rows], axis=1, kind="stable")[:, :CANDIDATES])
    candidates, random, errors = np.vstack(nearest), np.random.default_rng(2), []
    for _ in range(SPLITS):
        is_test = random.permutation(n) < TEST_SHARE * n
        theirs = candidates[is_test]
        first_in_training = theirs[np.arange(len(theirs)), (~is_test[theirs]).argmax(axis=1)]
        errors.append(np.mean(labels[first_in_training] != labels[is_test]))
    return float(np.mean(errors)), float(np.std(errors))


def measure(name: str, bits: Bools, labels: Any, shares: list[float]) -> pl.DataFrame:
    truth, rows = jaccard(bits), []
    ideal = nearest_neighbour_error(truth, labels)
    for share in shares:
        observed = np.random.default_rng(1).random(bits.shape) < share
        rows.append((name, share, "fully observed", 0.0, *ideal))
        for method, matrix in matrices(bits, observed):
            deviation = float(np.mean((matrix - truth) ** 2))
            rows.append((name, share, method, deviation, *nearest_neighbour_error(matrix, labels)))
    found = pl.DataFrame(
        rows, ["data", "observed", "method", "deviation", "error", "spread"], orient="row"
    )
    # As in the paper, kNN gets its best k for each figure, which flatters it.
    groups = found.sort("error").group_by("data", "observed", "method")
    return groups.agg(pl.min("deviation"), pl.first("error", "spread")).sort("observed", "method")


def plot(results: pl.DataFrame, column: str, label: str, path: Path) -> None:
    panels = results.partition_by("data")
    across, down = min(len(panels), 3), -(-len(panels) // 3)
    figure = Figure((4 * max(across, 2), 3.1 * down + 0.6), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place, title=panel["data"][0], xlabel="% observed")
        for method, (colour, marker) in STYLES.items():
            line = panel.filter(pl.col("method") == method, pl.col(column) > 0)
            spread = line["spread"] if column == "error" else None
            if line.height:
                axes.errorbar(
                    100 * line["observed"],
                    line[column],
                    spread,
                    color=colour,
                    marker=marker,
                    markersize=4,
                    linewidth=1.2,
                    elinewidth=0.4,
                    label=method,
                )
        axes.set(ylabel=label, yscale="log" if column == "deviation" else "linear")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--shares", type=float, nargs="+", default=[s / 10 for s in range(1, 10)])
    parser.add_argument("--large", nargs="*", default=[], help="sets to run at 10,000 rows too")
    parser.add_argument("--out", type=Path, default=Path("out"), help="for the plots")
    arguments = parser.parse_args()
    announce()
    if arguments.folder:
        paths = sorted(arguments.folder.glob("*.npz"))
        runs = [(path.stem, *load_sets(path, arguments.rows), arguments.shares) for path in paths]
        runs += [
            (
                f"{name}, 10,000 rows",
                *load_sets(arguments.folder / f"{name}.npz", 10_000),
                [0.1, 0.3, 0.5],
            )
            for name in arguments.large
        ]
    else:
        from sklearn.datasets import load_digits

        pixels, labels = (part[: arguments.rows] for part in load_digits(return_X_y=True))
        runs = [("digits", pixels > 7, labels, arguments.shares)]
    results = pl.concat(measure(*run) for run in runs)

    arguments.out.mkdir(exist_ok=True)
    plot(results, "deviation", "mean squared deviation", arguments.out / "deviation.png")
    plot(results, "error", "1-NN error", arguments.out / "nearest-neighbour.png")
    ours = results.filter(method="calibration")
    both = results.remove(method="calibration").join(ours, ["data", "observed"])
    wins = ((pl.col(f"{figure}_right") < pl.col(figure)).sum() for figure in ("deviation", "error"))
    rows = both.group_by("method").agg(pl.len(), *wins).sort("method").rows()
    show(["Calibration beside", "Cases", "It is nearer in", "It classifies better in"], rows)


if __name__ == "__main__":
    main()

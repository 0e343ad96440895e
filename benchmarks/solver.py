"""The fast solver beside Algorithm 1, SCS and a full eigendecomposition, at the same accuracy.

The folder holds `binary/mnist.npz`, `binary/usps.npz` and `surveys/marketing.csv`. The fast solver
is timed whole, at its default tolerance, with its own stopping rule and proof. Algorithm 1 is told
the exact projection, and timed only until it first comes within 1% of it.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import announce, hide, load_sets, read, show, timed

from jaccal import calibrate, estimate_jaccard
from jaccal.codebook.codebook import Codebook
from jaccal.encoding import evidence
from jaccal.encoding.encode import encode
from jaccal.runtime.arrays import Floats
from jaccal.similarity import answers, dykstra
from jaccal.similarity.estimate import Estimate
from jaccal.similarity.problem import Problem
from jaccal.survey.table import Table

TOL, EXACT_TOL = 1e-2, 1e-3
norm = np.linalg.norm


def images(folder: Path, name: str, rows: int, share: float) -> Estimate:
    bits, _ = load_sets(folder / f"binary/{name}.npz", rows)
    return estimate_jaccard(bits, np.random.default_rng(1).random(bits.shape) < share)


def cases(folder: Path, rows: int) -> Iterator[tuple[str, Estimate]]:
    for name in ("mnist", "usps"):
        for share in (0.1, 0.3, 0.5):
            yield f"{name.upper()}, {share:.0%}", images(folder, name, rows, share)
    table = hide(read(folder / "surveys/marketing.csv").sample(rows, seed=0), 0.5)
    survey = encode(Table.of(table), Codebook())
    yield "marketing survey, 50%", answers.estimate(evidence.responses(survey))


def algorithm_1(found: Estimate, exact: Floats) -> tuple[int, float]:
    allowed, seconds = TOL * norm(exact - found.similarity), 0.0
    passes = dykstra.iterates(Problem(found.similarity, found.lower, found.upper))
    for count in range(1, 10_000):
        start, now = time.perf_counter(), next(passes)
        seconds += time.perf_counter() - start
        if norm(now.in_box - exact) <= allowed:
            return count, seconds
    raise RuntimeError("Algorithm 1 did not arrive.")


def eigh_seconds(found: Estimate) -> float:
    return timed(np.linalg.eigh, found.similarity.astype(np.float64))[1]


def against_algorithm_1(folder: Path, rows: int) -> None:
    def result(name: str, found: Estimate) -> list[Any]:
        problem = found.similarity, found.lower, found.upper
        exact = calibrate(*problem, EXACT_TOL).matrix
        fit, ours = timed(calibrate, *problem)
        passes, theirs = algorithm_1(found, exact)
        error = f"{norm(fit.matrix - exact) / norm(exact - found.similarity):.2%}"
        return [name, fit.iterations, error, passes, theirs / ours]

    found = [result(*case) for case in cases(folder, rows)]
    mean = ["Geometric mean", "", "", "", np.exp(np.mean(np.log([row[-1] for row in found])))]
    titles = [f"{rows:,} rows, observed", "Steps", "Error", "Algorithm 1's passes", "Times faster"]
    show(titles, [*found, mean], 1)


def at_scale(folder: Path, rows: int) -> None:
    found = images(folder, "mnist", rows, 0.3)
    fit, ours = timed(calibrate, found.similarity, found.lower, found.upper)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    exact = calibrate(found.similarity, found.lower, found.upper, EXACT_TOL).matrix
    error = f"{norm(fit.matrix - exact) / norm(exact - found.similarity):.2%}"
    row = ["MNIST, 30%", fit.iterations, error, peak, ours / eigh_seconds(found)]
    show([f"{rows:,} rows", "Steps", "Error", "Peak GB", "In `eigh` calls"], [row])


def against_scs(folder: Path, rows: int) -> None:
    import cvxpy

    found = images(folder, "mnist", rows, 0.3)
    x = cvxpy.Variable((rows, rows), PSD=True)
    distance = cvxpy.Minimize(cvxpy.sum_squares(x - found.similarity))
    problem = cvxpy.Problem(distance, [x >= found.lower, x <= found.upper])
    exact = calibrate(found.similarity, found.lower, found.upper, 1e-5).matrix
    _, theirs = timed(problem.solve, "SCS", eps=1e-3)
    fit, ours = timed(calibrate, found.similarity, found.lower, found.upper)
    errors = [
        f"{norm(m - exact) / norm(exact - found.similarity):.2%}" for m in (fit.matrix, x.value)
    ]
    show(
        [f"{rows} rows", "Error", "SCS's error", "Times faster than SCS"],
        [["MNIST, 30%", *errors, theirs / ours]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 300, 2000])
    arguments = parser.parse_args()
    announce()
    for rows in sorted(arguments.rows, key=lambda rows: rows <= 5000):  # Peak memory comes first.
        compare = at_scale if rows > 5000 else against_scs if rows < 500 else against_algorithm_1
        compare(arguments.folder, rows)


if __name__ == "__main__":
    main()

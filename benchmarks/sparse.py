"""Made-up sets in the shape of the paper's WEBSPAM: 1,000 rows of 16 million features."""

import argparse
import resource

import numpy as np
from harness import announce, show
from scipy.sparse import csr_array

from jaccal import Gaps, calibrate, estimate_jaccard, expected_jaccard

ROWS, FEATURES, ONES = 1000, 16_000_000, 4000
TOPICS, VOCABULARY, GROUPS = 10, 12_000, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--observed", type=float, default=0.1, help="the share of feature groups")
    observed = parser.parse_args().observed
    announce()
    random = np.random.default_rng(0)
    topics = [random.choice(FEATURES, VOCABULARY, replace=False) for _ in range(TOPICS)]
    columns = [random.choice(topics[row % TOPICS], ONES, replace=False) for row in range(ROWS)]
    at = np.arange(ROWS).repeat(ONES), np.concatenate(columns)
    bits = csr_array((np.ones(ROWS * ONES, bool), at), shape=(ROWS, FEATURES))
    groups = random.integers(GROUPS, size=FEATURES, dtype=np.int16)
    mask = Gaps(random.random((ROWS, GROUPS)) > observed, groups)

    truth, found = estimate_jaccard(bits).similarity, estimate_jaccard(bits, mask)
    matrices = {
        "no calibration": found.similarity,
        "calibration": calibrate(found.similarity, found.lower, found.upper).matrix,
        "expected": expected_jaccard(bits, mask),
    }
    rows = [[name, f"{np.mean((matrix - truth) ** 2):.1e}"] for name, matrix in matrices.items()]
    show([f"{observed:.0%} observed", "Mean squared deviation"], rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    dense = f"{peak / (ROWS * FEATURES):.1%}"
    show(["Sparse sets", "Peak memory, of the dense bits"], [["All three matrices", dense]])


if __name__ == "__main__":
    main()

"""What each part of `auto` is worth: its scores with one thing changed, as means over seeds.

The folder is that of accuracy.py, and needs no `peers.csv`.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import accuracy
import numpy as np
from harness import announce, show

from jaccal.models import MODELS, kernel
from jaccal.runtime.arrays import Floats

Change = Callable[[], AbstractContextManager[Any]]
MASKS = {"best": "mcar", "draw": "mar"}


@contextmanager
def without(name: str) -> Iterator[None]:
    """Take a model off the list. Those that build on it still do."""
    with patch.dict(MODELS):
        del MODELS[name]
        yield


def setting(**options: str) -> AbstractContextManager[Any]:
    return patch.object(accuracy, "impute", partial(accuracy.impute, **options))


# Each has the fills that it can change.
VARIANTS: dict[str, tuple[Change, list[str]]] = {
    "as it is": (setting, [*MASKS]),
    "with no neighbours at all": (partial(patch.object, kernel, "LEAST_ANSWERS", np.inf), [*MASKS]),
    "with the initial similarity": (partial(setting, similarity="initial"), [*MASKS]),
    **{f"blended without the {name}": (partial(without, name), ["best"]) for name in MODELS},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="words from the variants' names")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    def means(fill: str) -> Floats:
        cases, seeds = list(accuracy.cases(arguments.folder, MASKS[fill])), range(arguments.seeds)
        runs = [accuracy.scores(*case, fill=fill, seed=seed) for case in cases for seed in seeds]
        return np.mean(runs, axis=0)

    def row(name: str) -> list[Any]:
        change, fills = VARIANTS[name]
        with change():
            return [name, means("best")[0], *(means("draw") if "draw" in fills else [""] * 3)]

    announce()
    titles = ["`auto`", "`best`: restored, %", "A draw: restored, %", "Shares", "Cross-tabs"]
    show(titles, (row(name) for name in VARIANTS if any(word in name for word in arguments.only)))


if __name__ == "__main__":
    main()

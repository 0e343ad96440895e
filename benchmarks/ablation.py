"""What each part of `auto` is worth: its mean scores with one thing changed.

The data is the folder of accuracy.py, or one table, of which a fifth of the answers is hidden.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import analyses
import numpy as np
import polars as pl
from accuracy import cases, impute
from harness import accuracy, announce, categorical, hide, read, show

from jaccal.hotdeck.methods import auto
from jaccal.models import MODELS, blend
from jaccal.runtime.arrays import Floats

Change = Callable[[], AbstractContextManager[Any]]
PARTS = (auto.VOTE, *MODELS)


@contextmanager
def without(part: str) -> Iterator[None]:
    """Take a model off the list, or give the donors' vote nothing to say."""
    ask = auto._Sources.ask

    def deaf(sources: Any, request: Any, ks: tuple[int, ...]) -> Any:
        closeness, opinions, numbers = ask(sources, request, ks)
        return closeness, [opinions[-1]] * len(ks) + opinions[len(ks) :], numbers

    with patch.dict(MODELS), patch.object(auto._Sources, "ask", ask if part in MODELS else deaf):
        MODELS.pop(part, None)
        yield


def trusting(weight: float) -> Change:
    """Fix how far a number goes by its equation, and not by the blend's bands."""
    return lambda: patch.object(blend, "trust", lambda count, *_: np.full(count, weight))


def weighing(weight: float) -> Change:
    return lambda: patch.object(auto, "JACCARD_WEIGHT", weight)


VARIANTS: dict[str, tuple[Change, str]] = {
    "as it is": (nullcontext, "calibrated"),
    **{f"without the {part}": (partial(without, part), "calibrated") for part in PARTS},
    "numbers by their equations alone": (trusting(1.0), "calibrated"),
    "numbers by their bands alone": (trusting(0.0), "calibrated"),
    "no Jaccard term in the ranking": (weighing(0), "initial"),
    "the initial similarity": (nullcontext, "initial"),
}


def cases_of(data: Path, scratch: Path) -> list[tuple[Path, pl.DataFrame]]:
    if data.is_dir():
        return list(cases(data, "mcar"))
    truth = categorical(read(data))
    hide(truth, 0.2).with_row_index("id").write_csv(scratch / "masked.csv")
    return [(scratch / "masked.csv", truth)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="words from the variants' names")
    parser.add_argument("--numbers", action="store_true", help="the folder is that of analyses.py")
    arguments = parser.parse_args()

    def means(change: Change, similarity: str) -> Floats:
        with change():
            scores = [score(impute(case, similarity=similarity)[0]) for case, score in found]
        return np.nanmean(np.column_stack(scores), axis=1)

    announce()
    chosen = [name for name in VARIANTS if any(word in name for word in arguments.only)]
    with TemporaryDirectory() as scratch:
        if arguments.numbers:
            found = [(c.path, c.numbers) for c in analyses.cases(arguments.data, Path(scratch))]
        else:
            pairs = cases_of(arguments.data, Path(scratch))
            found = [(case, partial(accuracy, truth, read(case))) for case, truth in pairs]
        titles = ["`auto`", *["Error of numbers"] * arguments.numbers, "Accuracy, %"]
        show(titles, ([name, *means(*VARIANTS[name])] for name in chosen), digits=3)


if __name__ == "__main__":
    main()

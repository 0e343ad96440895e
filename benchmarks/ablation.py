"""What each part of `auto` is worth: its mean accuracy with one thing changed.

The data is the folder of accuracy.py, or one table, of which a fifth of the answers is hidden.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import astuple
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from accuracy import cases, impute
from harness import accuracy, announce, categorical, hide, read, show

from jaccal.donors.methods import auto
from jaccal.donors.predictors import PREDICTORS
from jaccal.model import fit
from jaccal.similarity.constants import Constants
from jaccal.survey.survey import Survey
from jaccal.system.arrays import Floats, Ints

Change = Callable[[], AbstractContextManager[Any]]
PARTS = (auto.VOTE, *PREDICTORS)
NEXT_LEVEL = 0.4  # What an adjacent level of an ordinal question counts for, beside 1.


@contextmanager
def without(part: str) -> Iterator[None]:
    """Give a part no evidence to add to the blend, and no say in guessing donors' gaps."""
    ask, place = auto._Sources.ask, PARTS.index(part)

    def deaf(sources: Any, request: Any, ks: tuple[int, ...]) -> Any:
        closeness, opinions = ask(sources, request, ks)
        for index in [len(ks) + place - 1] if place else range(len(ks)):
            opinions[index] = opinions[-1]
        return closeness, opinions

    with patch.object(auto._Sources, "ask", deaf), ExitStack() as stack:
        if place:
            stack.enter_context(patch.object(PREDICTORS[part], "guesses_gaps", False))
        yield


def after_preparing(adjust: Callable[[Any], None]) -> Change:
    prepare = auto._Sources.__init__

    def prepared(sources: Any, *arguments: Any) -> None:
        prepare(sources, *arguments)
        adjust(sources)

    return lambda: patch.object(auto._Sources, "__init__", prepared)


def guess_by_calibrated_vote(sources: Any) -> None:
    """Let the calibrated similarity, and not the models, stand in for the donors' gaps."""
    block = sources._block
    similarity = block.measure.between(block.located[1], block.located[1])
    say: Floats = np.exp(20 * similarity) @ block.donor_bits + 1e-9
    guesses = sources._layout.normalised(say) * sources._layout.spread(block.donors.levels < 0)
    sources._donors = np.ascontiguousarray(
        (block.donor_bits + block.constants.guess_weight * guesses).T
    )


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
    arguments = parser.parse_args()
    measures: dict[tuple[str, str], Any] = {}
    measure, ordinal = fit.measure, list[Ints]()

    def remembered(stages: Any, survey: Survey, name: Any) -> Any:
        kinds = np.array([question.scale.kind for question in survey.questions])
        ordinal[:] = [np.flatnonzero(np.isin(kinds, ["ordinal", "numeric"]))]
        if (survey.source, name) not in measures:
            measures[survey.source, name] = measure(stages, survey, name)
        return measures[survey.source, name]

    def blur_ordinals(sources: Any) -> None:
        for question in ordinal[0]:
            levels = sources._donors[sources._layout.bits(question)]
            sharp = levels.copy()
            levels[1:] += NEXT_LEVEL * sharp[:-1]
            levels[:-1] += NEXT_LEVEL * sharp[1:]

    def weighing(weight: float) -> Change:
        changed = astuple(Constants(jaccard_weight=weight))
        return lambda: patch.object(Constants.__init__, "__defaults__", changed)

    variants: dict[str, tuple[Change, str]] = {
        "as it is": (nullcontext, "calibrated"),
        **{f"without the {part}": (partial(without, part), "calibrated") for part in PARTS},
        "with ordinal closeness": (after_preparing(blur_ordinals), "calibrated"),
        "no Jaccard term in the ranking": (weighing(0), "initial"),
        "the initial similarity": (nullcontext, "initial"),
        "the expected similarity": (nullcontext, "expected"),
        "the calibrated term at a weight of 1": (weighing(1), "calibrated"),
        "the calibrated term at a weight of 3": (weighing(3), "calibrated"),
        "donors' gaps guessed by a calibrated vote": (
            after_preparing(guess_by_calibrated_vote),
            "calibrated",
        ),
    }

    def mean(change: Change, similarity: str) -> float:
        with change(), patch.object(fit, "measure", remembered):
            filled = [impute(case, similarity=similarity)[0] for case, _ in found]
        scores = [accuracy(t, read(c), f) for (c, t), f in zip(found, filled, strict=True)]
        return float(np.mean(scores))

    announce()
    chosen = [name for name in variants if any(word in name for word in arguments.only)]
    with TemporaryDirectory() as scratch:
        found = cases_of(arguments.data, Path(scratch))
        show(["`auto`", "Mean, %"], ([name, mean(*variants[name])] for name in chosen))


if __name__ == "__main__":
    main()

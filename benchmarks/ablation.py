"""What each part of `auto` is worth: its mean accuracy with one thing changed.

The folder is that of accuracy.py.
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from accuracy import cases, impute
from harness import accuracy, announce, read, show

from jaccal.arrays import Floats, Ints
from jaccal.donors.methods import auto
from jaccal.pipeline import fit
from jaccal.survey.survey import Survey

Change = Callable[[], AbstractContextManager[Any]]
NEXT_LEVEL = 0.4  # What an adjacent level of an ordinal question counts for, beside 1.


def without(part: str) -> Change:
    """Give a part no evidence to add to the blend."""
    hear, place = auto._Jury.hear, auto.PARTS.index(part)

    def deaf(jury: Any, request: Any, ks: tuple[int, ...]) -> Any:
        closeness, opinions = hear(jury, request, ks)
        for index in [len(ks) + place - 1] if place else range(len(ks)):
            opinions[index] = opinions[-1]
        return closeness, opinions

    return lambda: patch.object(auto._Jury, "hear", deaf)


def after_seating(adjust: Callable[[Any], None]) -> Change:
    seat = auto._Jury.__init__

    def seated(jury: Any, *arguments: Any) -> None:
        seat(jury, *arguments)
        adjust(jury)

    return lambda: patch.object(auto._Jury, "__init__", seated)


def guess_by_calibrated_vote(jury: Any) -> None:
    """Let the calibrated similarity, and not the models, stand in for the donors' gaps."""
    block = jury._block
    similarity = block.measure.between(block.located[1], block.located[1])
    say: Floats = np.exp(20 * similarity) @ block.donor_bits + 1e-9
    guesses = jury._layout.normalised(say) * jury._layout.spread(block.donors.levels < 0)
    jury._donors = np.ascontiguousarray((block.donor_bits + auto.GUESS_WEIGHT * guesses).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    measures: dict[tuple[str, str], Any] = {}
    measure, ordinal = fit.measure, list[Ints]()

    def remembered(survey: Survey, budget: Any, name: Any) -> Any:
        kinds = np.array([question.scale.kind for question in survey.questions])
        ordinal[:] = [np.flatnonzero(np.isin(kinds, ["ordinal", "numeric"]))]
        if (survey.source, name) not in measures:
            measures[survey.source, name] = measure(survey, budget, name)
        return measures[survey.source, name]

    def blur_ordinals(jury: Any) -> None:
        for question in ordinal[0]:
            levels = jury._donors[jury._layout.bits(question)]
            sharp = levels.copy()
            levels[1:] += NEXT_LEVEL * sharp[:-1]
            levels[:-1] += NEXT_LEVEL * sharp[1:]

    def weighing(weight: float) -> Change:
        return lambda: patch.object(auto, "JACCARD_WEIGHT", weight)

    variants: dict[str, tuple[Change, str]] = {
        "as it is": (nullcontext, "calibrated"),
        **{f"without the {part}": (without(part), "calibrated") for part in auto.PARTS},
        "with ordinal closeness": (after_seating(blur_ordinals), "calibrated"),
        "no Jaccard term in the ranking": (weighing(0), "initial"),
        "the initial similarity": (nullcontext, "initial"),
        "the expected similarity": (nullcontext, "expected"),
        "the calibrated term at a weight of 1": (weighing(1), "calibrated"),
        "the calibrated term at a weight of 3": (weighing(3), "calibrated"),
        "donors' gaps guessed by a calibrated vote": (
            after_seating(guess_by_calibrated_vote),
            "calibrated",
        ),
    }

    def mean(change: Change, similarity: str) -> float:
        with change(), patch.object(fit, "measure", remembered):
            found = cases(folder, "mcar")
            return float(
                np.mean(
                    [accuracy(t, read(c), impute(c, similarity=similarity)[0]) for c, t in found]
                )
            )

    announce()
    show(["`auto`", "Mean, %"], ([name, mean(*variant)] for name, variant in variants.items()))


if __name__ == "__main__":
    main()

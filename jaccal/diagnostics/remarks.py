"""What a run says about blanks that may be no gaps: a few lines, however many there are."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from jaccal.errors import brief, some
from jaccal.survey.decisions import ROUTED, Decision, by_question
from jaccal.survey.survey import Survey


def routing(survey: Survey) -> list[str]:
    """Say how many blanks were taken for routing that nobody declared."""
    counts = Counter(dict(zip(survey.numbers, survey.likely_skipped.sum(axis=0), strict=True)))
    decisions = [own for own in survey.decisions if own.reason in ROUTED and counts[own.question]]
    if not decisions:
        return []
    names = list(by_question(decisions))
    return [
        f"{np.sum([counts[name] for name in names]):,} blanks in {len(names):,} question(s) look "
        f"like routing. {example(decisions)} `jaccal codebook` lists every such rule."
    ]


def unheeded(survey: Survey) -> list[str]:
    """Warn of blanks that seem to be no gaps, and are filled all the same."""
    if not (ignored := [own for own in survey.unheeded if survey[own.question].fillable]):
        return []
    names = quoted(by_question(ignored), 3)
    return [
        f"Blanks in {names} look like routing, or like answers of none. {example(ignored)} "
        "Filling them invents answers. Use --skips leave, or say what they are in a codebook "
        "(`jaccal codebook` suggests it)."
    ]


def quoted(names: Iterable[str], most: int) -> str:
    """List the first few names, shortened and in quotes."""
    return some((repr(brief(name)) for name in names), most)


def example(decisions: list[Decision]) -> str:
    """Give the evidence of the surest decision that explains most."""
    best = max(decisions, key=lambda own: (not own.is_doubtful, own.blanks))
    return f"{brief(best.question)!r}: {best.evidence}"

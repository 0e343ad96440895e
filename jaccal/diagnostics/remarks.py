"""What a run says about blanks that may be no gaps: a few lines, however many there are."""

from collections import Counter

import numpy as np

from jaccal.errors import brief, some
from jaccal.survey.decisions import ROUTED, Decision, by_question
from jaccal.survey.survey import Survey


def routing(survey: Survey) -> list[str]:
    """Say how many blanks were taken for routing that nobody declared."""
    counts = Counter(dict(zip(survey.numbers, survey.likely_skipped.sum(axis=0), strict=True)))
    found = [own for own in survey.decisions if own.reason in ROUTED and counts[own.question]]
    if not found:
        return []
    names = list(by_question(tuple(found)))
    return [
        f"{np.sum([counts[name] for name in names]):,} blanks in {len(names):,} question(s) look "
        f"like routing. {example(found)} `jaccal codebook` lists every such rule."
    ]


def unheeded(survey: Survey) -> list[str]:
    """Warn of blanks that seem to be no gaps, and are filled all the same."""
    if not (found := [own for own in survey.unheeded if survey[own.question].fillable]):
        return []
    names = (repr(brief(name)) for name in by_question(tuple(found)))
    return [
        f"Blanks in {some(names, 3)} look like routing, or like answers of none. {example(found)} "
        "Filling them invents answers. Use --skips leave, or say what they are in a codebook "
        "(`jaccal codebook` suggests it)."
    ]


def example(decisions: list[Decision]) -> str:
    """Give the evidence of the surest decision that explains most."""
    best = max(decisions, key=lambda own: (not own.is_doubtful, own.blanks))
    return f"{brief(best.question)!r}: {best.evidence}"

"""What a run says about routing that nobody declared: a few lines, however much there is."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from jaccal.errors import brief, some
from jaccal.similarity.responses import GAP, went_on
from jaccal.survey import conditions
from jaccal.survey.codebook import Codebook
from jaccal.survey.survey import Survey

ROWS, LONGEST = 10_000, 160
TOGETHER = 0.97  # The share of their blanks that questions must share, to be a block.
LEAST_SKIPPERS, LEAST_SKIPPING = 20, 0.1  # A count and a share, for a block that has no filter.


def left(survey: Survey) -> list[str]:
    """Say how many blanks were taken for skips."""
    counts = survey.likely_skipped.sum(axis=0)
    if not counts.any():
        return []
    has_gate = [bool(survey.codebook.gates(question.name)) for question in survey.questions]
    first = survey.questions[np.lexsort((counts, has_gate & (counts > 0)))[-1]].name
    return [
        f"{counts.sum():,} blanks in {np.count_nonzero(counts):,} question(s) look like routing, "
        f"and stay blank. {_example(survey.codebook, first)} `jaccal codebook` lists every such "
        "rule, and --skips fill fills them."
    ]


def unheeded(survey: Survey) -> list[str]:
    """Warn of blanks that look like routing, and are filled all the same."""
    if not (names := [name for name in survey.suspected.questions if survey[name].fillable]):
        return []
    remedy = "--skips leave" if survey.codebook.skips == "fill" else "a fresh fit"
    return [
        f"Blanks in {some((repr(brief(name)) for name in names), 3)} look like routing. "
        f"{_example(survey.suspected, names[0])} Filling them invents answers. Use {remedy}, or "
        "declare `asked_if` in a codebook (`jaccal codebook` suggests it)."
    ]


def unexplained(survey: Survey) -> list[str]:
    """Warn of questions that the same people skip, where no filter in the table says why.

    Only blanks with an answer after them count: the others may be a broken-off interview.
    """
    levels, book = survey.routed[:ROWS], survey.codebook
    skipped = (levels == GAP) & went_on(levels)
    counts = skipped.sum(axis=0)
    undeclared = [
        q.fillable
        and book.questions[q.name].asked_if is None
        and q.name not in survey.suspected.questions
        for q in survey.questions
    ]
    places = np.flatnonzero(
        np.array(undeclared, bool)
        & (counts >= max(LEAST_SKIPPERS, LEAST_SKIPPING * len(levels)))
        & (counts <= (1 - LEAST_SKIPPING) * len(levels))
    )
    chosen = skipped[:, places].astype(np.float32)
    together = chosen.T @ chosen >= TOGETHER * np.maximum.outer(counts[places], counts[places])
    blocks: dict[int, list[str]] = {}
    for place, block in zip(places, connected_components(together)[1].tolist(), strict=True):
        blocks.setdefault(block, []).append(survey.questions[place].name)
    found = [
        some((repr(brief(name)) for name in names), 3)
        for names in blocks.values()
        if len(names) > 1 and not any({*names} <= {*group} for group in book.linked)
    ]
    more = f", and likewise {len(found) - 1} more group(s)" * (len(found) > 1)
    return [
        f"The same respondents skip {names}{more}. If their answers belong together, as an amount "
        "and its unit do, declare them `linked`. If routing hid them, set `impute = false`. "
        "A split ballot can be filled as it is."
        for names in found[:1]
    ]


def _example(book: Codebook, name: str) -> str:
    if not (rule := book.questions[name].likely_skipped_if) or not rule[0]:
        return f"Hardly anybody answers {brief(name)!r}."
    return f"Nobody answers {brief(name)!r} if {brief(conditions.in_words(rule[:1]), LONGEST)}."

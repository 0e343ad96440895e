"""A paragraph on what one run did, to paste into a paper or a client's report."""

from collections.abc import Iterator

from jaccal.diagnostics.summary import Summary
from jaccal.report.wording import amending, assuming, raking
from jaccal.statuses import Status
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey

SOURCES = {
    "auto": "a blend of statistical models of the other answers",
    "equations": (
        "chained regressions on the other answers and on a kernel regression among similar "
        "respondents, with predictive mean matching"
    ),
    "knn": "a vote of the {k} most similar respondents",
    "hamming": "a vote of the {k} respondents whose answers differed least",
    "gaussian": "a Gaussian model of the other answers",
    "mode": "the question's overall distribution, without regard to other answers",
}
SIMILARITIES = {
    "calibrated": "the Jaccard index, calibrated for missing observations (Li, NeurIPS 2015)",
    "initial": "the Jaccard index over the questions that both had answered",
    "expected": "the expected Jaccard index under a Gaussian model",
}
BY_RULE = (Status.DEDUCED, Status.DERIVED, Status.PRORATED, Status.ZERO)


def note(summary: Summary, wave: Survey, seed: int, version: str, *, is_wave: bool) -> str:
    """Give the counts, the method, its assumptions, the design, the seed and the version."""
    sentences = [_counts(summary, wave)]
    if summary.filled:
        sentences += [*_method(summary, wave, is_wave), *_caveats(summary, is_wave)]
    if summary.weighting:
        again = ["That was done in each imputation."] if summary.imputations > 1 else []
        how, cost = raking(summary.weighting)
        sentences += [how, *again, cost]
    return " ".join([*sentences, f"The software was {version}, with seed {seed}."])


def _counts(summary: Summary, wave: Survey) -> str:
    asked, gaps = int((wave.routed != NOT_APPLICABLE).sum()), int(wave.gaps.sum())
    where = f", in {int(wave.gaps.any(axis=1).sum()):,} records,"
    first = " in the first imputation" if summary.imputations > 1 else ""
    sample = ""
    if summary.pieces > 1:
        gaps, where = sum(q.gaps for q in summary.questions), ""
        asked = gaps + sum(q.answered for q in summary.questions)
        sample = f" They were imputed in {summary.pieces:,} random subsamples, from one model."
    return (
        f"The data hold {summary.rows:,} records and {len(summary.questions):,} questions. Of the "
        f"{asked:,} answers that were or may have been asked for, {gaps:,} "
        f"({gaps / max(asked, 1):.1%}) were missing{where} and {summary.filled:,} were "
        f"imputed{first}.{sample} {amending(summary.amended)}"
    )


def _method(summary: Summary, wave: Survey, is_wave: bool) -> Iterator[str]:
    book, is_drawn = wave.codebook, summary.fill == "draw"
    by_equations = summary.method == "auto" and summary.unsettled is not None
    source = "equations" if by_equations and is_drawn else summary.method
    source = "knn" if source == "auto" and not by_equations else source
    how = "drawn from" if is_drawn else "the likeliest under"
    earlier = " in an earlier survey" if is_wave else ""
    yield f"Values were {how} {SOURCES[source].format(k=summary.k)}."
    yield (
        f"They were taken from donors{earlier} who gave them (hot-deck "
        f"imputation), with similarity measured by {SIMILARITIES[summary.similarity]}."
    )
    if ruled := sum(summary.statuses.get(status.label, 0) for status in BY_RULE):
        yield f"The exceptions are {ruled:,} values that followed from a rule or a proportion."
    if summary.imputations > 1:
        yield (
            f"There are {summary.imputations} imputations, each from a resampled model, whose "
            "estimates are to be combined by Rubin's rules."
        )
    if any(spec.conditions for spec in book.questions.values()):
        yield "Questions that the routing skipped were not imputed."
    if skipped := summary.statuses.get(Status.LIKELY_SKIPPED.label):
        yield f"{skipped:,} blanks were left, as they seemed to be skips, or answers of none."
    if rules := len(book.edits()) + len(book.forbidden):
        yield f"The imputed values satisfy {rules:,} consistency rule{'s' * (rules > 1)}."
    if book.analyses and by_equations and is_drawn:
        yield (
            f"The draws were compatible with the analysis model {' and '.join(book.analyses)} "
            "(Bartlett and others, 2015)."
        )
    if book.classes:
        yield f"Donors were sought within classes of {' and '.join(book.classes)}."
    if book.panel:
        yield "Each person's other waves were used as predictors."
    used = [f"the survey weight ({book.weight})"] if book.weight and is_drawn else []
    units = {"strata": book.strata, "clusters": book.psu}
    named = " and ".join(f"{what} ({name})" for what, name in units.items() if name)
    if by_equations and named:
        used.append(f"random effects for {named}")
    yield f"The model included {', and '.join(used) or 'no survey weights, strata or clusters'}."


def _caveats(summary: Summary, is_wave: bool) -> Iterator[str]:
    if summary.assumed:
        yield "Answers were taken to be missing not at random, by a delta adjustment in the chain."
        yield f"{assuming(summary.assumed)} Other answers were taken to be missing at random."
    elif summary.method == "mode":
        yield "The method assumes that answers are missing completely at random."
    else:
        yield "The method assumes that answers are missing at random, given the observed answers."
    if (score := summary.held_out) and not score.is_of_bands:
        earlier = " of the earlier survey" if is_wave else ""
        yield (
            f"In a test that hid {score.cells:,} answers{earlier}, "
            f"the likeliest value was right in {score.accuracy:.1%}, against "
            f"{score.mode_accuracy:.1%} for the commonest, with questions weighted by their fills."
        )
    if summary.imputations == 1:
        yield "As there is one imputation, ordinary standard errors understate the uncertainty."
    if summary.fill == "best":
        yield "Likeliest values also favour common answers, and can inflate correlations."

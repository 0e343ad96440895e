"""Wording that the report and the terminal share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from jaccal.errors import brief, some

if TYPE_CHECKING:
    from jaccal.weighting.overview import Weighting

STATUSES = {
    "answered": "The respondent gave this answer, and an answer is never changed.",
    "skipped": "The question did not apply to this respondent, so the cell is not a gap.",
    "imputed": "It was filled from the respondents most like this one.",
    "deduced": "It was deduced: the routing or the rules leave no other answer.",
    "derived": "It was computed from the respondent's other answers and fills.",
    "prorated": "It is in a donor's proportions: to the rest of a sum, or to another amount.",
    "zero": "The codebook says that a blank there means 0.",
    "corrected": "A reviewer corrected it, in the cleaning log.",
    "repaired": "It was among the fewest answers that broke the rules, and `--repair` refilled it.",
    "no_evidence": "The respondent answered nothing, so it was filled from the overall shares.",
    "wider_class": "The respondent's class had too few donors, so it was filled from a wider one.",
    "not_applicable": "It stays blank: a fill routes past it, or past what it is derived from.",
    "no_donor": "It stays a gap: nobody who may donate to this respondent answered the question.",
    "too_few_donors": "It stays a gap: the respondent's class has fewer donors than `min_donors`.",
    "donors_used_up": "It stays a gap: every suitable donor had reached `max_donor_uses`.",
    "no_valid_value": "It stays a gap: no value at hand would keep to its rules.",
    "gate_unknown": "It stays a gap: its gate is unanswered, so it may not apply.",
    "blank_respondent": "It stays a gap: the respondent answered nothing, and such rows are left.",
    "likely_skipped": "It stays blank: nothing shows that it is a gap.",
    "too_few_answers": "It stays a gap: the respondent answered less than `min_answered`.",
    "not_imputed": "It stays a gap: this question was not to be filled.",
}
# Reasons for a blank to stay that are not statuses.
REASONS = {
    "not asked": "Another answer, or the date, routes past the question.",
    "not shown": "They seem to be of an arm, a split ballot, or a filter that is not in the file.",
    "unticked": "They are boxes that were not ticked.",
    "none": "A blank there seems to mean none.",
    "no question": "Such columns pass through.",
}


def worded(name: str, wording: str) -> str:
    """Call a question by its wording too, if it has one."""
    return wording if wording.startswith(name) else f"{name}: {wording}" if wording else name


def why_left(reason: str) -> str:
    """Say why some blanks stay."""
    said = REASONS.get(reason) or STATUSES[reason].partition(": ")[2]
    return said[0].upper() + said[1:]


def amount(number: float) -> str:
    """Write a number to four digits or to the unit, whichever is finer."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:z.4g}"


def figures_of(numbers: Iterable[float | None], are_shares: bool) -> list[str]:
    """Write some estimates."""
    return ["-" if n is None else f"{n:z.1%}" if are_shares else amount(n) for n in numbers]


def settling(unsettled: list[str] | None) -> str:
    """Say whether the chained equations settled."""
    if unsettled is None:
        return "No chained equations were used."
    if unsettled:
        names = some(repr(brief(name)) for name in unsettled)
        return f"The chained equations for {names} had not settled when their rounds ran out."
    return "The chained equations settled: another round no longer improved any of them."


def assuming(assumed: list[str]) -> str:
    """State some shifts."""
    return (
        f"Those who did not answer were assumed to have {' and '.join(assumed)}, compared with "
        "those like them who did."
    )


def raking(weighting: "Weighting") -> tuple[str, str]:
    """Say what the weights were raked to, and what that costs in precision."""
    questions = some(weighting.questions, 12)
    start = f", starting from {weighting.start}" if weighting.start else ""
    within = f", within each {weighting.within}" if weighting.within else ""
    cap = f", with a cap of {weighting.cap:g} times the mean" if weighting.cap else ""
    nobody = f" {weighting.left_out:,} rows have a weight of 0." if weighting.left_out else ""
    return (
        f"Weights were raked to the targets for {questions}{within}{start}{cap}.",
        f"They run from {weighting.least:.2f} to {weighting.most:.2f} times their mean, and add up "
        f"to {amount(weighting.total)}. Kish's design effect is {weighting.design_effect:.2f}, and "
        f"the effective sample size {weighting.effective_size:,.0f} of "
        f"{weighting.respondents:,}.{nobody}",
    )


def amending(amended: dict[str, int]) -> str:
    """Say what was changed before any gap was filled."""
    words = {
        "dropped": ("respondent", "dropped on review"),
        "replaced": ("answer", "replaced on review"),
        "blanked": ("answer", "removed on review"),
        "repaired": ("answer", "removed as the fewest that broke the rules"),
    }
    said = (
        f"{count:,} {noun}{' was' if count == 1 else 's were'} {how}"
        for key, (noun, how) in words.items()
        if (count := amended.get(key))
    )
    return (
        f"Before imputation, {'; '.join(said)}." if amended else "No observed answer was changed."
    )

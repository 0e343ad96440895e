"""A cell's explanation, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaccal.cli.terminal import table
from jaccal.errors import brief
from jaccal.report.wording import STATUSES, amount

if TYPE_CHECKING:
    from jaccal.report.explanation import Explanation

MOST_LEVELS, MOST_WORDING = 12, 300
SOURCES = {
    "knn": "the vote of the {k} nearest donors",
    "hamming": "the vote of the {k} nearest donors",
    "gaussian": "the Gaussian model",
    "mode": "the shares among the donors",
    "auto": "a blend of the vote of the {k} nearest donors with models of the table",
    "equation": "the question's equation, given the respondent's other answers",
}
BLEND = (
    "The blend is no average. It starts from a level's share among all donors, and each source\n"
    "raises or lowers that by how far it departs from the share, to the power of its weight."
)
SIMILARITIES = (
    "Similarity runs from 0 to 1. The initial one goes by the questions that both answered;\n"
    "a calibrated or an expected one also allows for the rest."
)


def in_words(found: "Explanation") -> Iterator[str]:
    """Say what the cell held, what it holds now, and why."""
    wording = brief(found.wording, MOST_WORDING)
    yield f"Respondent {found.id}, {found.question}" + f" ({wording})" * bool(wording)
    held = "was blank" if found.held is None else f"held {found.held!r}"
    is_filled = (
        found.donor is not None
        or found.donor_removed
        or found.kept
        or bool(found.decided_by and found.value is not None)
    )
    now = f" It now holds {found.value!r}." * is_filled
    yield f"The cell {held}.{now} {STATUSES[found.status]}"
    if found.decided_by:
        yield f"This rule decided it: {found.decided_by}"
        yield from [f"Donor {found.donor} gave the proportions."] * (found.donor is not None)
    elif found.donor_removed:
        yield "The donor who gave the value has since been removed, by `jaccal forget`."
    elif found.kept:
        yield "An earlier run gave the value, and it is kept. Pass that --run for the evidence."
    elif is_filled and found.status != "deduced":
        yield f"{_choice(found)} Donor {found.donor} gave the value."
    yield from (rule for rule in found.rules if rule != found.decided_by)
    if found.context:
        said = (
            f"{name} = {'(blank)' if a is None else repr(a)}" for name, a in found.context.items()
        )
        yield f"In the input, the respondent had {', '.join(said)}."
    if found.context_filled:
        said = (f"{name} = {value!r}" for name, value in found.context_filled.items())
        yield f"This run filled in {', '.join(said)}."
    if found.levels:
        yield from _levels(found)
    if found.neighbours:
        yield from _neighbours(found)
    yield (
        f"\nRun {found.run}, jaccal {found.version}, method {found.method}, seed {found.seed}.\n"
        f"Input {found.input}, sha256 {found.input_hash}."
    )


def _choice(found: "Explanation") -> str:
    if found.expected is None or found.lower is None or found.upper is None:
        how = "drawn, at a probability of" if found.fill == "draw" else "the likeliest, at"
        return f"That level was {how} {found.probability:.0%}."
    how = "drawn from such answers" if found.fill == "draw" else "the nearest that a donor offers"
    return (
        f"The number was expected to be {amount(found.expected)}, and nine in ten such respondents "
        f"answer from {amount(found.lower)} to {amount(found.upper)}.\nThe fill is {how}."
    )


def _levels(found: "Explanation") -> Iterator[str]:
    method = "mode" if found.status == "no_evidence" else found.method
    method = "equation" if method == "auto" and not found.levels[0].parts else method
    parts = found.blend if method == "auto" else {}
    yield f"\nProbabilities, from {SOURCES[method].format(k=found.k)}:"
    rows = [
        [level.level, f"{level.probability:.1%}", *(f"{level.parts[part]:.0%}" for part in parts)]
        for level in found.levels[:MOST_LEVELS]
    ]
    weights = [["(weight in the blend)", "", *(f"{weight:.2f}" for weight in parts.values())]]
    yield from table([["level", "probability", *parts], *rows, *weights * bool(parts)])
    if rest := found.levels[MOST_LEVELS:]:
        yield f"  and {len(rest)} more, with {sum(level.probability for level in rest):.1%} in all."
    if parts:
        yield BLEND


def _neighbours(found: "Explanation") -> Iterator[str]:
    kinds = [
        k
        for k in ("initial", "calibrated", "expected")
        if getattr(found.neighbours[0], k) is not None
    ]
    is_blend = any(level.parts for level in found.levels)
    ranking = ", first by the questions that matter to this one" * is_blend
    ranking = ranking if found.expected is None else ", of those whose number is nearest the fill"
    yield f"\nThe nearest donors{ranking}:"
    rows = [
        [near.id, near.answer, near.overlap, *(f"{getattr(near, kind):.2f}" for kind in kinds)]
        for near in found.neighbours
    ]
    yield from table([["donor", "answer", "both answered", *kinds], *rows], left=2)
    yield SIMILARITIES

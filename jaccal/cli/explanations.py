"""A cell's explanation, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaccal.cli.terminal import table
from jaccal.errors import brief, some
from jaccal.report.wording import STATUSES, amount, assuming

if TYPE_CHECKING:
    from jaccal.report.explanation import Explanation

MOST_LEVELS, MOST_TERMS, MOST_WORDING = 12, 30, 300
SOURCES = {
    "knn": "the vote of the {k} nearest donors",
    "hamming": "the vote of the {k} nearest donors",
    "gaussian": "the Gaussian model",
    "mode": "the shares among the donors",
    "auto": "a blend of models of the table",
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


def in_words(cell: "Explanation") -> Iterator[str]:
    """Say what the cell held, what it holds now, and why."""
    wording = brief(cell.wording, MOST_WORDING)
    yield f"Respondent {cell.id}, {cell.question}" + (f" ({wording})" if wording else "")
    held = "was blank" if cell.held is None else f"held {cell.held!r}"
    has_donor = cell.donor is not None or cell.donor_removed
    is_filled = has_donor or cell.kept or bool(cell.decided_by and cell.value is not None)
    now = f" It now holds {cell.value!r}." if is_filled or (cell.amended and cell.value) else ""
    how = " ".join(STATUSES[own] for own in dict.fromkeys([cell.amended, cell.status]) if own)
    yield f"The cell {held}.{now} {how}"
    if cell.decided_by:
        yield f"This rule decided it: {cell.decided_by}"
        if cell.donor is not None:
            yield f"Donor {cell.donor} gave the proportions."
    elif cell.donor_removed:
        yield "The donor who gave the value has since been removed, by `jaccal forget`."
    elif cell.kept:
        yield "An earlier run gave the value, and it is kept. Pass that --run for the evidence."
    elif is_filled and cell.status != "deduced":
        yield f"{_choice(cell)} Donor {cell.donor} gave the value."
    yield from (rule for rule in cell.rules if rule != cell.decided_by)
    if cell.context:
        said = (
            f"{name} = {'(blank)' if a is None else repr(a)}" for name, a in cell.context.items()
        )
        yield f"In the input, the respondent had {', '.join(said)}."
    if cell.context_filled:
        said = (f"{name} = {value!r}" for name, value in cell.context_filled.items())
        yield f"This run filled in {', '.join(said)}."
    if cell.levels:
        yield from _levels(cell)
    if cell.levels and cell.terms:
        yield f"The question's equation has the terms {some(cell.terms, MOST_TERMS)}."
    if cell.levels and cell.assumed:
        yield assuming(cell.assumed)
    if cell.neighbours:
        yield from _neighbours(cell)
    yield (
        f"\nRun {cell.run}, jaccal {cell.version}, method {cell.method}, seed {cell.seed}.\n"
        f"Input {cell.input}, sha256 {cell.input_hash}."
    )


def _choice(cell: "Explanation") -> str:
    if cell.expected is None or cell.lower is None or cell.upper is None:
        how = "drawn, at a probability of" if cell.fill == "draw" else "the likeliest, at"
        return f"That level was {how} {cell.probability:.0%}."
    how = "drawn from such answers" if cell.fill == "draw" else "the nearest that a donor offers"
    return (
        f"The number was expected to be {amount(cell.expected)}, and nine in ten such respondents "
        f"answer from {amount(cell.lower)} to {amount(cell.upper)}.\nThe fill is {how}."
    )


def _levels(cell: "Explanation") -> Iterator[str]:
    method = "mode" if cell.status == "no_evidence" else cell.method
    method = "equation" if method == "auto" and not cell.levels[0].parts else method
    parts = cell.blend if method == "auto" else {}
    yield f"\nProbabilities, from {SOURCES[method].format(k=cell.k)}:"
    rows = [
        [level.level, f"{level.probability:.1%}", *(f"{level.parts[part]:.0%}" for part in parts)]
        for level in cell.levels[:MOST_LEVELS]
    ]
    if parts:
        rows.append(["(weight in the blend)", "", *(f"{weight:.2f}" for weight in parts.values())])
    yield from table([["level", "probability", *parts], *rows])
    if rest := cell.levels[MOST_LEVELS:]:
        yield f"  and {len(rest)} more, with {sum(level.probability for level in rest):.1%} in all."
    if parts:
        yield BLEND


def _neighbours(cell: "Explanation") -> Iterator[str]:
    first = cell.neighbours[0]
    kinds = [k for k in ("initial", "calibrated", "expected") if getattr(first, k) is not None]
    ranking = "" if cell.expected is None else ", of those whose number is nearest the fill"
    yield f"\nThe nearest donors{ranking}:"
    rows = [
        [near.id, near.answer, near.overlap, *(f"{getattr(near, kind):.2f}" for kind in kinds)]
        for near in cell.neighbours
    ]
    yield from table([["donor", "answer", "both answered", *kinds], *rows], left=2)
    yield SIMILARITIES

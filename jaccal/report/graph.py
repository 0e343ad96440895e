"""The routing as a graph: each gate above its follow-ups, which hang from it by arrows."""

from dataclasses import dataclass

from jaccal.codebook import conditions
from jaccal.errors import brief, some
from jaccal.report.wording import worded
from jaccal.survey.survey import Survey

MOST_NODES, LONGEST_NAME, LONGEST_RULE = 120, 40, 66


@dataclass(frozen=True)
class Node:
    """A gate, or all the other questions that are asked alike."""

    names: str
    rule: str
    depth: int
    arrows: dict[int, bool]  # From the nodes of its gates, and whether that rule was learnt.


def nodes(survey: Survey) -> list[Node]:
    """List the nodes so that each follows the deepest of its gates."""
    book, groups = survey.codebook, dict[str, list[str]]()
    gates = {survey.questions[place].name for place in survey.rules.filters}
    for name in (survey.questions[place].name for place in survey.rules.order):
        if name in gates or book.gates(name):
            key = name if name in gates else repr(book.questions[name].routing)
            groups.setdefault(key, []).append(name)
    paths: dict[str, tuple[int, ...]] = {}
    for first, *_ in groups.values():
        gate_paths = [paths[gate] for gate in book.gates(first)]
        above = max(gate_paths, key=lambda path: (len(path), path), default=())
        paths[first] = (*above, survey.numbers[first])
    ordered = sorted(groups.values(), key=lambda names: paths[names[0]])[:MOST_NODES]
    rows = {names[0]: row for row, names in enumerate(ordered)}

    def node(names: list[str]) -> Node:
        spec = book.questions[names[0]]
        declared = {gate for condition in spec.conditions for gate in condition}
        ways = {"asked": spec.conditions, "skipped": spec.likely_skipped_if}
        rule = "; ".join(f"{how} if {conditions.in_words(r)}" for how, r in ways.items() if any(r))
        if len(own := book.gates(names[0])) == 1:  # The arrow names it.
            rule = rule.replace(f"{own[0]!r} is ", "")
        arrows = {rows[gate]: gate not in declared for gate in own if gate in rows}
        labels = (brief(worded(name, survey[name].wording), LONGEST_NAME) for name in names)
        return Node(some(labels, 1), brief(rule, LONGEST_RULE), len(paths[names[0]]) - 1, arrows)

    return list(map(node, ordered))

"""The options inside a multi-select's joined cell."""

from collections.abc import Sequence

from jaccal.survey.spelling import keys_of

MOST_OPTIONS = 500


def split(cells: Sequence[str], separator: str, options: Sequence[str]) -> list[frozenset[str]]:
    """Return the keys of each cell's choices. A known option may itself hold the separator."""
    mark = separator.strip() or separator

    def pieces(texts: Sequence[str]) -> list[tuple[str, ...]]:
        parts = [text.split(mark) for text in texts]
        flat = iter(keys_of(part for row in parts for part in row))
        return [tuple(filter(None, [next(flat) for _ in row])) for row in parts]

    known = dict(zip(pieces(options), keys_of(options), strict=True))
    longest = max(map(len, known), default=1)
    choices = []
    for rest in pieces(cells):
        chosen = set()
        while rest:
            size = next((n for n in range(longest, 1, -1) if rest[:n] in known), 1)
            chosen.add(known.get(rest[:size], rest[0]))
            rest = rest[size:]
        choices.append(frozenset(chosen))
    return choices

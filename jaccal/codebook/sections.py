"""Sections: one set of keys for many questions."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import ALWAYS, TooTangled, all_of
from jaccal.codebook.findings import Finding
from jaccal.errors import InputError, suggest


def applied(
    book: Codebook, name: str, spec: QuestionSpec, members: Iterable[str], known: Collection[str]
) -> QuestionSpec:
    """Add a question's sections to its entry. Its own keys win, and then the first section's."""
    names = (name, *members)
    for place, section in enumerate(book.sections):
        if not any(map(pattern(section.questions).fullmatch, names)):
            continue
        shared = ((key, value) for key, value in section if key not in ("questions", "asked_if"))
        keys = {key: v for key, v in shared if v is not None and getattr(spec, key) is None}
        gates = {gate for condition in section.asked_if or () for gate in condition}
        # A pattern may well match the section's own gate.
        if section.asked_if is not None and name not in gates and all(g in known for g in gates):
            try:
                rule = all_of([spec.conditions or ALWAYS, section.asked_if or ALWAYS])
            except TooTangled:
                rule = ()
            if not rule:
                message = f"{name!r} is never asked, or in too many ways, under all its conditions."
                raise InputError(f"Section {place + 1}: {message}", quotes=True)
            keys["asked_if"] = () if rule == ALWAYS else rule
        spec = spec.model_copy(update=keys)
    return spec


def check(book: Codebook, names: Collection[str]) -> Iterator[Finding]:
    """Find the names and patterns that match nothing."""
    for place, section in enumerate(book.sections):
        for wanted in section.questions:
            if wanted not in names and not any(map(pattern((wanted,)).fullmatch, names)):
                message = f"No question matches {wanted!r}.{suggest(wanted, names)}"
                yield Finding(message, True, key=("sections", place, "questions"))


def is_literal(name: str, names: Collection[str]) -> bool:
    """Whether a name, taken as a pattern, matches no other."""
    is_wild = "*" in name or "?" in name
    return not is_wild or all(
        other == name or not pattern((name,)).fullmatch(other) for other in names
    )


@lru_cache(maxsize=4096)
def pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    """Only `*` and `?` are wild, as names often hold brackets."""
    escaped = (re.escape(name).replace(r"\*", ".*").replace(r"\?", ".") for name in names)
    return re.compile("|".join(escaped), re.DOTALL)

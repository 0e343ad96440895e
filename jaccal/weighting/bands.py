"""Bands of a number, as people name them: "18-34", "35 to 54", "55+", "under 18"."""

import math
import re
from collections.abc import Iterable

from jaccal.codebook.conditions import Match
from jaccal.survey import spelling

_FORMS = (
    r"(?P<min>.+?) ?(?:[-–—]|to) ?(?P<max>.+)",
    r"(?P<min>.+?) ?(?:\+|(?:or|and) (?:more|over|older|above))",
    r"(?:>=|≥|at least) ?(?P<min>.+)",
    r"(?:<=|≤|up to|at most) ?(?P<max>.+)",
    r"(?P<max>.+?) (?:or|and) (?:less|fewer|under|younger|below)",
    r"(?:<|under|below|less than) ?(?P<below>.+)",
    r"(?:>|over|above|more than) ?(?P<above>.+)",
)


def read(names: Iterable[str]) -> dict[str, Match]:
    """Return the range of each name that is a band.

    Both ends are in it, but a band runs up to the next if that starts within 1 of its end. So 34.5
    is in "18-34" beside "35-54", and 1000 is in "1000-2000" beside "0-1000".
    """
    bands = {name: ends for name in names if (ends := _ends(spelling.key_of(name)))}
    starts = sorted(ends["min"] for ends in bands.values() if "min" in ends)
    for ends in bands.values():
        later = (start for start in starts if start > ends.get("min", -math.inf))
        if 0 <= (following := next(later, math.inf)) - ends.get("max", -math.inf) <= 1:
            del ends["max"]
            ends["below"] = following
    return {name: Match.model_validate(ends) for name, ends in bands.items()}


def _ends(key: str) -> dict[str, float]:
    for match in filter(None, (re.fullmatch(form, key) for form in _FORMS)):
        ends = {end: spelling.number_of(text) for end, text in match.groupdict().items()}
        if not any(map(math.isnan, ends.values())):
            return ends
    return {}

"""How much a label says: `<1`, "18-29", "nine or more", "6 months", "twice a week"."""

import re

Quantity = tuple[float, ...]
"""A number, and whether the label lies below it (-1), from it on (0) or above it (1)."""

_NUMBER = re.compile(r"(\d{1,3}(?:[,. ]\d{3})+|\d+(?:[.,]\d+)?)( ?k\b)?")
_RANGE = re.compile(r"\d ?k?\W{0,2}([-–—]|(to|bis|a|al|tot|do|till?|and|und|et|y|e)\b).{0,9}?\d")
_BELOW = re.compile(
    r"^[<≤]|^(under|less|below|up to|fewer|unter|weniger|seltener|bis|moins|jusqu|menos|hasta|ate|"
    r"meno|fino|minder|ponizej|mniej|mindre)|"
    r"(or|oder|ou|o|of) (less|under|fewer|younger|below|weniger|seltener|moins|men)"
)
_ABOVE = re.compile(
    r"^[>≥]|\+|\b(over|more|above|older|greater|higher|uber|mehr|alter|plus|mas|mais|piu|oltre|meer|"
    r"ouder|powyzej|wiecej|mer)\b"
)
_NOTHING = re.compile(
    r"(none?|no|never|zero|kein\w*|nie|aucune?|jamais|ningun[oa]?|nunca|mai|nooit|geen)\b\D*"
)
_NUMERALS = [
    re.compile(rf"\b({spellings})\b")
    for spellings in (
        "one|once|eins|einmal|une?|un[oa]|uma?|een",
        "two|twice|zwei(mal)?|deux|dos|due|dois|duas|twee",
        "three|drei(mal)?|trois|tres|tre|drie",
        "four|vier(mal)?|quatre|cuatro|quatt?ro",
        "five|funf(mal)?|cinq(ue)?|cinco|vijf",
        "six|sechs|seis|sei|zes",
        "seven|sieben|sept|siete|sett?e|zeven",
        "eight|acht|huit|ocho|otto|oito",
        "nine|neun|neuf|nueve|nove|negen",
        "ten|zehn|dix|diez|dieci|dez|tien",
    )
]
_SEVERAL = re.compile(r"\b(few|several|couple|mehr(mals|ere)|plusieurs|quelques|vari[ao]s|paar)\b")
_HOURS = {
    r"\bmin(s?\b|ut)": 1 / 60,
    r"hour|\bhrs?\b|stunde|heure|\bhora|\bor[ae]\b|\buur|godzin": 1,
    r"\bday|daily|\btag|jour|quotidien|\bdia|giorn|\bdag|\bdni|dzien": 24,
    r"week|woche|hebdo|semaine|semana|settiman|tyg|tydz": 168,
    r"month|monat|mois|mensu|\bmes|maand|miesi": 730,
    r"year|\byrs?\b|jahr|\bann?ee|\bans\b|par an\b|\banos?\b|\bann[oi]\b|jaar|\blat\b|\brok": 8760,
}
_MILLIONS = re.compile(r"milli?on|\bmio\b|\d ?m\b")
_OFTEN = re.compile(
    r"\b(times|once|every|often|\w+ly|\w+lich|\w+ement|fois|veces|vez|vezes|volt[ae]|keer)\b|mals?\b"
)
_EVERY = re.compile(r"\b(every|alle|tous les|toutes les|cada|ogni|elke)\b(.*)")


def of_labels(texts: list[str]) -> dict[int, Quantity]:
    """Return the quantities of those labels that state one, if that is what the labels are for."""
    zeros = (at for at, text in enumerate(texts) if _NOTHING.fullmatch(text))
    nothing: dict[int, Quantity] = dict.fromkeys(zeros, (-1, 0))
    if len({hours for text in texts for hours in _units(text)}) > 1:
        is_rate = any(map(_OFTEN.search, texts))
        return nothing | {
            at: _of_time(text, is_rate=is_rate)
            for at, text in enumerate(texts)
            if _units(text) and (is_rate or _is_counted(text))
        }
    is_worded = 2 * sum(bool(_NUMBER.search(text)) for text in texts) < len(texts)
    spelt = dict(enumerate(map(_in_digits, texts) if is_worded else texts))
    numbers = {at: number for at, text in spelt.items() if (number := _NUMBER.search(text))}
    bounded = sum(bool(_RANGE.search(spelt[at]) or _side(spelt[at])) for at in numbers)
    # "2 hours" and "3 hours" share their words, and "1 - Awful", "2" and "3" mostly have none.
    leading = (match for match in numbers.values() if match.start() <= _is_negative(match))
    shapes = [match.string[match.end() :].rstrip("s") for match in leading]
    is_counted = len(shapes) >= len(numbers) + len(nothing) - 2 and len({*shapes}) < len(shapes)
    is_plain = not (is_worded or any(shapes)) and len(shapes) == len(texts)
    if is_plain or not (is_counted or 2 * bounded >= len(numbers) + len(nothing) - 1):
        return {}
    return nothing | {at: (_value(number), _side(spelt[at])) for at, number in numbers.items()}


def _of_time(text: str, *, is_rate: bool) -> Quantity:
    """Return a length of time in hours, or how often something happens in an hour."""
    text, units = _SEVERAL.sub("2.5", _in_digits(text)), _units(text)
    count = _value(number) if (number := _NUMBER.search(text)) else 1
    if not is_rate:
        return count * units[0], _side(text)
    if (every := _EVERY.search(text)) and (apart := _NUMBER.search(every[2])):
        count = 1 / max(_value(apart), 1)
    return count / units[-1], _side(text)


def _is_counted(text: str) -> bool:
    return bool(_NUMBER.search(_in_digits(text)) or _SEVERAL.search(text) or _side(text))


def _units(text: str) -> list[float]:
    """Return the lengths of the units of time that a label names, in its order."""
    named = ((m.start(), hours) for unit, hours in _HOURS.items() for m in re.finditer(unit, text))
    return [hours for _, hours in sorted(named)]


def _in_digits(text: str) -> str:
    for number, numeral in enumerate(_NUMERALS, 1):
        text = numeral.sub(str(number), text)
    return text


def _value(number: re.Match[str]) -> float:
    is_grouped = re.fullmatch(r"\d{1,3}([,. ]\d{3})+", number[1])
    value = float(re.sub(r"\D", "", number[1]) if is_grouped else number[1].replace(",", "."))
    if value < 1000:  # The unit may stand only after a range's second number.
        has_k = any(k for _, k in _NUMBER.findall(number.string))
        value *= 1000 if has_k else 1e6 if _MILLIONS.search(number.string) else 1
    return -value if _is_negative(number) else value


def _is_negative(number: re.Match[str]) -> bool:
    return number.string.startswith(("-", "\u2212"))


def _side(text: str) -> int:
    return 0 if _RANGE.search(text) else -1 if _BELOW.search(text) else bool(_ABOVE.search(text))

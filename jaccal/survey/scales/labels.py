"""The order that labels show by themselves: by their numbers, or by their words of degree."""

import math
import re
from collections.abc import Sequence
from itertools import product

from jaccal.survey import words

LEAST_POINTS, MOST_POINTS = 3, 40

_NUMBER = re.compile(r"(\d{1,3}(?:[,. ]\d{3})+|\d+(?:[.,]\d+)?)( ?k\b)?")
_RANGE = re.compile(
    r"\d ?k?\W{0,2}(-|–|—|to|bis|a|al|tot|do|till?|and|und|et|y|e)\b.{0,9}?\d|\d-\d"
)
_BELOW = re.compile(
    r"^[<≤]|^(under|less|below|up to|fewer|unter|weniger|bis|moins|jusqu|menos|hasta|ate|meno|fino|"
    r"minder|ponizej|mniej|mindre)|"
    r"(or|oder|ou|o|of) (less|under|fewer|younger|below|weniger|moins|men)"
)
_ABOVE = re.compile(
    r"^[>≥]|\+|\b(over|more|above|older|greater|higher|uber|mehr|alter|plus|mas|mais|piu|oltre|meer|"
    r"ouder|powyzej|wiecej|mer)\b"
)
_NOTHING = re.compile(r"none|never|zero|keine?|nie|aucune?|jamais|ningun[oa]?|nunca|mai|nooit|geen")
_UNITS = (  # A label in one of these cannot be set against a label in another by its number alone.
    r"\bmin",
    r"hour|\bhrs?\b|stunde|heure|\bhora|\bor[ae]\b|\buur|godzin",
    r"\bday|\btag|jour|\bdia|giorn|\bdag|\bdni|dzien",
    r"week|woche|semaine|semana|settiman|tyg|tydz",
    r"month|monat|mois|\bmes|maand|miesi",
    r"year|\byrs?\b|jahr|\bans?\b|\banos?\b|\bann[oi]|jaar|\blat\b|\brok",
    r"milli?on|\bmio\b|\d ?m\b",
)

# From none at all to the utmost. A label with no such word stands at PLAIN.
_DEGREES = (
    "not at all|not .* at all|(gar|uberhaupt) nicht|pas du tout|nada|per (niente|nulla)|"
    "helemaal niet|(wcale|zdecydowanie) nie|inte alls|slet ikke|hic|ei lainkaan|совсем не",
    "not|nicht|pas|no|nao|non|niet|nie|inte|ikke|degil|не",
    "not (very|too|so|that|really)|hardly|barely|only a little|kaum|wenig(er)?|"
    "(eher nicht|nicht (so|sehr))|peu|(plutot pas|pas tres)|poco|no muy|pouco|weinig|"
    "niet (zo|erg)|raczej nie|malo|inte sarskilt",
    "slightly|a (little|bit)|little|mildly|etwas|un peu|algo|un poco|um pouco|un po|een beetje|"
    "troche|lite|biraz",
    "somewhat|moderately|fairly|rather|mostly|tend to|some|eher|ziemlich|massig|assez|plutot|"
    "moyennement|bastante|mas bien|parcialmente|em parte|abbastanza|piuttosto|redelijk|tamelijk|"
    "eerder|enigszins|raczej|dosc|ganska|delvis|melko|jokseenkin|spise|скорее",
    "quite( a bit)?|pretty",
    "",
    "very( much)?|strongly|highly|much|a lot|a great deal|sehr|tres|beaucoup|muy|mucho|muito|molto|"
    "zeer|heel|erg|bardzo|mycket|meget|svaert|erittain|cok|velmi|очень",
    "extremely|completely|totally|definitely|fully|ausserst|voll( und ganz)?|vollig|tout a fait|"
    "extremement|totalement|totalmente|completamente|extremadamente|extremamente|del tutto|"
    "estremamente|helemaal|volledig|zdecydowanie|helt|taysin|kesinlikle|rozhodne|полностью",
)
PLAIN, MIDDLE = _DEGREES.index(""), 2.5
_DEGREE_WORDS = [re.compile(rf"\b({degree})\b") if degree else None for degree in _DEGREES]
_MIDDLE = re.compile(
    r"\b(neither|neutra\w*|neutre|indifferent\w*|weder|teils|ni|nem|ne .* ne|noch|ani|varken|"
    r"hverken|moderate|middle|mittel\w*|average|regular|so.so)\b"
)
_FILLERS = re.compile(r"\b(i|am|im|it|is|ich|je|suis|ne|estoy|sono|ik|ben|mee|mig|en|de|sie)\b|\W")
_LOW_POLE = re.compile(
    r"dis|un|in|im|des|on|nie|mis|oppos|diffic|hard|bad|poor|low|neg|liberal|worse|schlecht|mal|"
    r"mauvais|contr"
)
_LADDERS = [
    [re.compile(rung) for rung in ladder.split(", ")]
    for ladder in (
        "never|nie|niemals|jamais|nunca|mai|nooit|nigdy|aldrig|aldri|ei koskaan|not at all, "
        "almost never|hardly ever|very rarely|fast nie|sehr selten|presque jamais|casi nunca|"
        "quase nunca|quasi mai|bijna nooit|bardzo rzadko, "
        "rarely|seldom|selten|rarement|raramente|rara vez|pocas veces|zelden|rzadko|sallan|"
        "harvoin, "
        "once in a while, occasionally|gelegentlich|occasionnellement|ocasionalmente|af en toe, "
        "sometimes|some of the time|several days|manchmal|parfois|quelquefois|a veces|"
        "algunas veces|as vezes|a volte|qualche volta|soms|czasami|czasem|ibland|joskus, "
        "about half the time, "
        "often|frequently|more than half the days|oft|haufig|souvent|a menudo|frecuentemente|"
        "frequentemente|spesso|vaak|czesto|ofta|ofte|usein, usually|meistens, "
        "most of the time|most of time|la plupart du temps|meestal, "
        "very often|sehr oft|sehr haufig|tres souvent|muy a menudo|molto spesso|bardzo czesto, "
        "almost always|nearly every day|fast immer|presque toujours|casi siempre|quase sempre|"
        "quasi sempre|bijna altijd, "
        "always|all of the time|immer|toujours|siempre|sempre|altijd|zawsze|alltid|altid|aina",
        "never|nie|jamais|nunca|mai|nooit, yearly|annually|jahrlich, monthly|monatlich|mensual, "
        "weekly|wochentlich|semanal, daily|taglich|diario",
        "terrible|pessimo|pesimo, "
        "very poor|very bad|sehr schlecht|tres mauvaise?|muy mal[oa]|muito (mau|ruim)|zeer slecht, "
        "poor|bad|schlecht|mauvaise?|mal[oa]|ruim|mau|scarso|slecht|z(le|ly|la), "
        "fair|average|ok|mittel(massig)?|moyen(ne)?|regular|discret[oa]|matig|redelijk|srednio, "
        "good|gut|bon(ne)?|buen[oa]|bom|boa|buon[oa]|goed|dobr(ze|y|a), "
        "very good|sehr gut|tres bon(ne)?|muy buen[oa]|muito (bom|boa)|molto buon[oa]|zeer goed|"
        "bardzo dobr(ze|y|a), "
        "excellente?|ausgezeichnet|excelente|ot?tim[oa]|eccellente|uitstekend",
        "none, very low, low|mild, medium|moderate, high|severe, very high|very severe",
    )
]


def ranked(labels: Sequence[str]) -> list[int] | None:
    """Return the places of the labels that form a scale, from its low end, if they show one.

    The others, such as "Don't know", are off the scale.
    """
    places = [at for at, label in enumerate(labels) if not is_aside(label)]
    if not LEAST_POINTS <= len(places) <= MOST_POINTS:
        return None
    texts = [words.folded(labels[at]).replace("favour", "favor") for at in places]
    # A number before each of some words, as in "1. Agree", may be a mere code.
    bare = [re.sub(r"^\(?\d+\W+(?=[^\W\d])|\W*\(\w+\)$|[.!]$", "", text) for text in texts]
    if not (points := _by_number(texts) or _by_ladder(bare) or _by_degree(bare)):
        return None
    return [places[at] for at in sorted(points, key=points.__getitem__)]


def is_aside(label: str) -> bool:
    """Whether a label has no place on any scale."""
    return words.is_off_scale(label) or words.is_refusal(label) or words.is_not_asked(label)


Points = dict[int, tuple[float, ...]]
"""By a label's place, what it sorts by."""


def _if_distinct(points: Points, labels: int) -> Points:
    """Return the points, if no two tie and few labels lack one."""
    is_most = len(points) >= max(LEAST_POINTS, labels - 2, 0.7 * labels)
    return points if is_most and len({*points.values()}) == len(points) else {}


def _by_number(texts: list[str]) -> Points:
    """Order ranges and bounds, such as `<1`, `18-29` and `65 or older`, or a scale's named ends."""
    points, shapes, bounded = Points(), list[str](), 0
    for at, text in enumerate(texts):
        if found := _NUMBER.search(text):
            is_grouped = re.fullmatch(r"\d{1,3}([,. ]\d{3})+", found[1])
            digits = re.sub(r"\D", "", found[1]) if is_grouped else found[1].replace(",", ".")
            has_k = any(k for _, k in _NUMBER.findall(text)) and float(digits) < 1000
            is_range = bool(_RANGE.search(text))
            side = 0 if is_range else -1 if _BELOW.search(text) else bool(_ABOVE.search(text))
            sign = -1 if text.startswith(("-", "\u2212")) else 1
            points[at] = sign * float(digits) * (1000 if has_k else 1), side
            bounded += is_range or bool(side)
            shapes += [text[found.end() :].rstrip("s")] * (found.start() == (sign < 0))
        elif _NOTHING.fullmatch(text):
            points[at] = (-1, 0)
    ends = [at for at in range(len(texts)) if at not in points]
    if len(ends) == 2 and not any(shapes) and not bounded:  # As in "Awful", "2", "3", "Superb".
        lows = [at for at in ends if _is_low(texts[at])]
        return (
            points | {at: (-math.inf if at in lows else math.inf, 0) for at in ends}
            if len(lows) == 1 and points
            else {}
        )
    units = sum(any(re.search(unit, texts[at]) for at in points) for unit in _UNITS)
    # "2 hours" and "3 hours" share their words, and "1 - Awful", "2" and "3" mostly have none.
    is_counted = len(shapes) >= len(points) - 2 and len({*shapes}) <= len(shapes) - 1
    is_plain = not any(shapes) and len(shapes) == len(texts)
    is_scale = units < 2 and not is_plain and (2 * bounded >= len(points) - 1 or is_counted)
    return _if_distinct(points, len(texts)) if is_scale else {}


def _by_ladder(texts: list[str]) -> Points:
    """Order the words of a well-known scale, such as never to always."""
    for ladder in _LADDERS:
        rungs = product(enumerate(texts), enumerate(ladder))
        points: Points = {at: (rank,) for (at, text), (rank, rung) in rungs if rung.fullmatch(text)}
        if _if_distinct(points, len(texts)):
            return points
    return {}


def _by_degree(texts: list[str]) -> Points:
    """Order labels that say one thing, or a thing and its opposite, more or less strongly."""
    middles = {at for at, text in enumerate(texts) if _MIDDLE.search(text)}
    graded = {at: _graded(text) for at, text in enumerate(texts) if at not in middles}
    poles = sorted({pole for _, pole in graded.values()} - {""}, key=len)
    if len(poles) < 2:
        points: Points = {at: (degree,) for at, (degree, _) in graded.items()}
        return _if_distinct(points | dict.fromkeys(middles, (MIDDLE,)), len(texts))
    degrees = [[degree for degree, own in graded.values() if own == pole] for pole in poles]
    if len(poles) > 2 or not (middles or all(len({*own} - {1}) > 1 for own in degrees)):
        return {}
    is_negated = poles[1].endswith(poles[0]) or _LOW_POLE.match(poles[1])
    low = poles[1] if is_negated else poles[0]
    # "Not at all satisfied" lies beyond "very dissatisfied", and "not very" short of the middle.
    signed = {
        at: -degree if pole == low else degree if degree > MIDDLE else -(9, PLAIN, 1)[degree]
        for at, (degree, pole) in graded.items()
    }
    points = {at: (degree,) for at, degree in (signed | dict.fromkeys(middles, 0)).items()}
    return _if_distinct(points, len(texts))


def _is_low(text: str) -> bool:
    degree, pole = _graded(text)
    return degree < MIDDLE or bool(_LOW_POLE.match(pole) and not pole.startswith(("imp", "inte")))


def _graded(text: str) -> tuple[int, str]:
    """Return a label's degree, by its longest word of degree, and what it says to that degree."""
    found = [(m, rank) for rank, own in enumerate(_DEGREE_WORDS) if own for m in own.finditer(text)]
    match, degree = max(found, key=lambda pair: len(pair[0][0]), default=(None, PLAIN))
    if match and match[0].startswith("not ") and match[0].endswith(" at all"):
        return degree, _FILLERS.sub("", text.removeprefix("not").replace("at all", ""))
    rest = text[: match.start()] + text[match.end() :] if match else text
    return degree, _FILLERS.sub("", rest)

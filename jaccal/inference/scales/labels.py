"""The order that labels show by themselves: by their numbers, or by their words of degree."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product

from jaccal.inference.scales import quantities
from jaccal.survey import words

LEAST_POINTS, MOST_POINTS = 3, 40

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
# A number before some words, as in "1. Agree", may be a mere code. "Yes, often" is just "often".
_TRIMMINGS = re.compile(
    r"^\(?\d+[\W_]+(?=[^\W\d])|^(yes|no|ja|nein|oui|non|si|sim|nao|nee|tak|nie), |\W*\(\w+\)$|[.!]$"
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
    bare = [_TRIMMINGS.sub("", text) for text in texts]
    if not (points := _by_ladder(bare) or _by_number(texts) or _by_degree(bare)):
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
    """Order quantities, or bare numbers between two named ends, as in "Awful", 2, 3, "Superb"."""
    bare: Points = {at: (int(t),) for at, t in enumerate(texts) if re.fullmatch(r"-?\d{1,2}", t)}
    ends = [at for at, text in enumerate(texts) if not re.search(r"\d", text)]
    is_run = bare and max(bare.values())[0] - min(bare.values())[0] == len(bare) - 1
    if is_run and len(ends) == 2 == len(texts) - len(bare):
        lows = [at for at in ends if _is_low(texts[at])]
        named: Points = {at: (-math.inf if at in lows else math.inf,) for at in ends}
        return bare | named if len(lows) == 1 else {}
    return _if_distinct(quantities.of_labels(texts), len(texts))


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
    uses = Counter(pole for _, pole in graded.values() if pole)
    if len(uses) == 3 and sorted(uses.values())[1] > 1:  # As with "Never heard of them".
        graded = {at: own for at, own in graded.items() if uses[own[1]] != 1}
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
    matches = [
        (m, rank) for rank, own in enumerate(_DEGREE_WORDS) if own for m in own.finditer(text)
    ]
    match, degree = max(matches, key=lambda pair: len(pair[0][0]), default=(None, PLAIN))
    if match and match[0].startswith("not ") and match[0].endswith(" at all"):
        return degree, _FILLERS.sub("", text.removeprefix("not").replace("at all", ""))
    rest = text[: match.start()] + text[match.end() :] if match else text
    return degree, _FILLERS.sub("", rest)

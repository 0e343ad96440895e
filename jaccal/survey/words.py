"""What respondents and questionnaires say in place of an answer, in Europe's main languages.

Every pattern is for text as `folded` gives it: in lower case, without accents or apostrophes.
"""

import re
import unicodedata
from functools import lru_cache

_UNACCENTED = str.maketrans("łøı_", "loi ", "'’`´") | {ord("æ"): "ae"}
# A label may hold several things, as in "99. Don't know/Refused (VOL.)".
_BETWEEN = re.compile(r"[/;|()\[\]{}<>]| - | or |^\W*-?\d+\W+|, (?=refus|no answer|dont know)")


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_REFUSAL = _any(
    r"refus(ed?|al|e de repondre)?( to (answer|say|respond))?|non[- ]?response|dk.?na|ref",
    r"no (answer|response|reply)( given| selected| provided)?|(left )?blank|unanswered|skipped",
    r"(not|didnt|did not) (answer(ed)?|ascertained|stated|reported|provided|disclosed)",
    r"(system )?missing( data| value)?|unk|nask|asku|navu|[np]inf|undisclosed",
    r"keine? (angaben?|antwort)|k\. ?a|(antwort |angabe )?verweigert|nicht beantwortet",
    r"(sans|pas de|non|aucune)[- ]reponse|ne se prononce pas|nspp|non renseignee?",
    r"no (contesta|responde|respondio|contesto)|sin (respuesta|dato)|nc|rehusa",
    r"nao respond(e|eu)|sem resposta|recus(a|ou)(-se)?|nr",
    r"non risponde|nessuna risposta|rifiut[ao]|geen antwoord|weiger(t|ing)|geweigerd",
    r"odmowa( odpowiedzi)?|brak (odpowiedzi|danych)|bez odpovedi|odmitla?( odpovedet)?",
    r"(ej|inget|intet|ikke) svar(t|et)?|vagrar|ubesvart|uoplyst|ei vastausta",
    r"(cevap|yanit) yok|nu raspunde?|nem valaszol(t)?|нет ответа|отказ( от ответа)?|δεν απαντω",
)
_WOULD_RATHER_NOT = _any(
    r"(prefer|rather|choose) not (to )?(say|answer|respond|disclose|state|share|specify|tell)",
    r"(do not|dont) (want|wish) to (say|answer|respond|disclose)|declined? to (say|answer|state)",
    r"refused to (say|answer)|(mochte|will) (ich )?.{0,20}(nicht|keine) ((be)?antwort|sagen|angab)",
    r"(prefere ne (pas|rien)|ne (souhaite|veu[xt]) pas) (le )?(repondre|dire|preciser)",
    r"(prefier[oe] no|no (quier[oe]|dese[oa])) (responder|decir|contestar)",
    r"(prefiro nao|nao quero) (responder|dizer|informar|declarar)",
    r"(preferisc[oe] non|non voglio) (rispondere|dir|specificare)",
    r"(zeg|antwoord) (ik )?(dat )?liever niet|wil (ik |het |dit )*(liever )?niet (zeggen|antwoord)",
    r"(wole nie|nie chce) (odpowiad|podaw|mowic)|nechci (odpov|uv)|en halua (sanoa|vastata|kertoa)",
    r"(vill inte|vill ej|vil ikke|onsker ikke( at| a)?) (svar|uppge|oppgi|oplyse)",
    r"(belirtmek|cevaplamak|cevap vermek) istemiyorum|prefer sa nu|nem kivanok valaszolni",
    r"(не хочу|предпочитаю не) (отвечать|указывать)",
)
_NOT_ASKED = _any(
    r"not (applicable|asked|shown)|(does not|doesnt) apply|inap(p|plicable)?|iap|niu",
    r"(legitimate|valid|logical) skip|not in universe|nicht (gefragt|erhoben)|entfallt",
    r"sans objet|non (concernee?|applicable|applicabile)|no (aplica|procede|corresponde)",
    r"nao se aplica|niet van toepassing|n\.?v\.?t|nie dotyczy|ej tillampligt",
)
_UNSURE = _any(
    r"(i )?(really )?(do not|dont|does not|doesnt) (know|remember|recall)|dk|(i am |im )?not sure",
    r"unsure|no (opinion|idea)|(cant|cannot) (say|choose|tell)|hard to say|unknown|undecided",
    r"(ich )?weiss (ich |es )?nicht|keine (meinung|ahnung)",
    r"(je )?ne sai[st] pas|nsp|sans (avis|opinion)",
    r"no (lo )?(se|sabe)|ns|nao (sei|sabe)|non (lo )?s[oa]|(ik )?weet (ik |het )?niet|geen mening",
    r"nie wiem|trudno powiedziec|nie mam zdania|nevim|ve[td] (inte|ej|ikke)|en (osaa sanoa|tieda)",
    r"bilmiyorum|fikrim yok|nu stiu|nem tudom|не знаю|затрудняюсь ответить|δεν (ξερω|γνωριζω)",
)
OTHER = r"(others?|autres?|sonstiges?|anderes?|anders|otr[oa]s?|outr[oa]s?|altro|inne|-oth-)"
_NONE = re.compile(
    r"\b(none|nothing|neither|no one|nobody|keine?[srm]?|nichts|aucune?|rien|ningun[oa]?|"
    r"nenhuma?|nessun[oa]?|niente|geen|zadn\w+|ing(en|a|et)|hicbiri)\b|^(no|i (do not|dont))\b"
)
_IF_ANY = re.compile(
    r"\bif any\b|(falls|wenn|sofern) (uberhaupt|vorhanden|zutreffend)|le cas echeant|"
    r"si (acaso|hay algun|los hay|corresponde)|se houver|eventual[ie]\b|indien van toepassing"
)


@lru_cache(maxsize=2**14)
def folded(text: str) -> str:
    """Drop case, accents, apostrophes and underscores."""
    letters = unicodedata.normalize("NFKD", text.casefold().translate(_UNACCENTED))
    return " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())


def _says(pattern: re.Pattern[str], text: str) -> bool:
    parts = _BETWEEN.split(folded(text))
    return any(pattern.fullmatch(part.strip(" .:!*-")) for part in parts)


@lru_cache(maxsize=2**14)
def is_refusal(text: str) -> bool:
    """Whether it says that somebody was asked, and gave no answer."""
    return _says(_REFUSAL, text) or bool(_WOULD_RATHER_NOT.search(folded(text)))


def is_not_asked(text: str) -> bool:
    """Whether it says that the question did not apply."""
    return _says(_NOT_ASKED, text)


def is_off_scale(text: str) -> bool:
    """Whether it is an answer such as "Don't know" or "Other", which has no place in an order."""
    return _says(_UNSURE, text) or _says(re.compile(OTHER), text)


def is_none(text: str) -> bool:
    """Whether an option is one such as "None of these"."""
    return bool(_NONE.search(folded(text)))


def invites_none(wording: str) -> bool:
    """Whether a question says "if any"."""
    return bool(_IF_ANY.search(folded(wording)))

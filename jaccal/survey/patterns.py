"""What surveys commonly look like: the names and shapes that guesses go by."""

import re

from jaccal.survey.words import OTHER

# Keys, so in lower case. Programs write a placeholder for a blank, and people choose or type "N/A".
PLACEHOLDERS = ("na", "?", "#n/a", "nan", "null", ".", "<na>", "\\n")
# What a spreadsheet would run. A sign before a mere word or range, as in "-1 year", is none.
FORMULA = r"^\s*(=\s*[^\s<>=]|[-+@]([A-Z]{1,3}\d+\b|\d+\s*[+*/^]\s*\d|.*(\w\(|\|.*!)))"
FORMULA_SIGNS = ("=", "-", "+", "@")  # Every formula starts with one.
NO_VALUE_CODES = (*PLACEHOLDERS, "n/a")
UNTICKED = (
    *("0", "false", "no", "n", "f", "unchecked", "not selected", "off"),
    *("nein", "non", "nee", "não", "nie", "nej"),
)
BOX_STATES = {"0", "1", "true", "false", "yes", "y", "t", "checked", "unchecked", "selected", "on"}
BOX_STATES |= {"ja", "oui", "sí", "sì", "sim", "tak"}
LONE_TICKS = ("1", "x", "yes", "y", "true", "checked", "selected", "on", "✓")
LIKELY_MISSING_NUMBERS = re.compile(r"-[1-9]|-?9[789]|-?99+[6789]|-(66+|77+|88+)|7777+|8888+")
# For the label of a code that a file declares as missing, so looser than `words.is_refusal`.
NON_RESPONSE = re.compile(
    r"refus|no answer|not answered|no response|non-?response|not ascertained|not stated|"
    r"declined|prefer not|missing|undetermined|^na\b"
)
WRITE_IN_NAME = re.compile(
    rf"(?i)((^|[\W_]){OTHER}|specify)([\W_]+(please|specify|specified|text|spec|comment|\d+))*\W*$"
)

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|serial|seqn|respondent|record|case|participant|subject)"
    r"([\W_]?(id|no|nr|num|number))?$)|[a-z](ID|Id)$"
)
CONTACT_NAME = re.compile(
    r"(?i)(^|[\W_])(e-?mail|(tele)?phone|address|street|(first|last|full|sur)[\W_]?name|"
    r"latitude|longitude|name|mobile|cell|tel|fax|zip|post(al)?)([\W_]?(code|number|no|\d*))$"
)
FREE_TEXT_NAME = re.compile(r"(?i)(^|[\W_])(name|comments?|notes?|remarks?|specify|text)($|[\W_])")
UNORDERED_NAME = re.compile(
    r"(?i)(^|[\W_])(race|ethnicity|gender|sex|religion|region|state|country|party|language|"
    r"marital([\W_]?status)?|occupation|industry)$"
)
TOTALS = re.compile(
    r"(?i)((grand|column) )?(totals?|totale[sn]?|totaal|totalt|sum(me|ma|a)?|somm[ae]|gesamt\w*|"
    r"insgesamt|razem|toplam|average|mean|mittelwert|moyenne|promedio|count):?"
)
FIGURE = re.compile(r"\s*[-+]?[\d.,]+\s*%?\s*")
MOMENT = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))([ t,]|$)|^\d\d?:\d\d:\d\d"
PHONE = r"^(\+|0|\(\d)[\d ()./-]{6,}\d$|^\d{3}[ .-]\d{3}[ .-]\d{4}$"
CONTACT = r"^\S+@\S+\.\w+$|^https?://|^\d{1,3}(\.\d{1,3}){3}$|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-"

"""Recognise what the fieldwork adds to a table, and nobody was asked: weights, ids and outcomes."""

import re

import numpy as np

from jaccal.inference.tallies import Tally
from jaccal.survey import words
from jaccal.survey.table import Column

MANY, LONGEST_LABEL = 12, 60
UNEVEN = 0.5  # A coefficient of variation that the weights of people and things seldom reach.
GROUP = (
    r"(household|hh|hhld|family|dwelling|school|class(room)?|teacher|cluster|village|site|clinic|"
    r"hospital|facility|team|haushalts?|schule?|menage|ecole|hogar|escuela|domicilio|escola|"
    r"famiglia|scuola|huishouden)"
)
STAFF = (
    r"(interviewer|enumerator|supervisor|fieldworker|enqueteur|encuestador|entrevistador|"
    r"intervistatore|ankieter|int(v|er|nr)?(?=.?(id|num|nr)))"
)
GROUP_ID = re.compile(
    rf"{GROUP}.?(id|code|kod|key|identifier)|(id|code?|codigo)( de| du| del)?.?({GROUP}|{STAFF})|"
    rf"{STAFF}(.?(id|code|key|no|nr|num|number|name|identifi\w+))?|psu|cluster|strat(um|a)"
)
OUTCOMES = r"^((in)?completed?|partial|finished|abandoned|disqualified|screened out|over ?quota)$"
WEIGHT = re.compile(
    r"weight|wgh?t|\bwt|wt\b|gewicht|poids|\bpond|\bpes[oi]\b|\bwaga|vikt|vaegt|vekt|paino|weging|"
    r"expansion|\bfexp"
)
OF_A_SAMPLE = re.compile(
    r"sampl|survey|design|panel|final|strat|\brak|longitudinal|replicate|\b[dp]s?p?we?i?gh?t|"
    r"\bpond|expansion|\bfexp|gewichtung|weging|muestra|amostra|sondage"
)


def is_group_id(column: Column, cells: Tally) -> bool:
    """Whether it numbers the households, schools or interviewers that several rows share."""
    names = [words.folded(text) for text in (column.name, column.label[:LONGEST_LABEL])]
    if any(GROUP_ID.fullmatch(name) for name in names):
        return len(cells) > 2
    if len(cells) <= MANY or len(column.value_labels) > len(cells) / 2:
        return False
    if re.search(r"(^|[\W_a-z])ID\b|(^|[\W_])id$", f"{column.label[:LONGEST_LABEL]} {column.name}"):
        return bool(cells.matching(r"^\S+$").all())
    if cells.matching(r"^[a-z]{1,8}[-_]?\d{2,}$").all():
        return len({key.rstrip("0123456789") for key in cells.keys}) == 1
    numbers = np.sort(cells.numbers)
    is_years = numbers[0] > 1800 and numbers[-1] < 2200
    return bool(numbers[0] >= 1000 and np.mean(np.diff(numbers) == 1) > 0.9 and not is_years)


def is_outcome(cells: Tally) -> bool:
    """Whether it says which interviews were completed."""
    return bool(cells.matching(OUTCOMES).all() and cells.matching("^partial|^abandon").any())


def is_weight(column: Column, cells: Tally) -> bool:
    """Whether it is a survey weight, and not that of a person or a thing."""
    numbers = cells.numbers
    if len(cells) < 3 or not (numbers >= 0).all() or numbers.max() > 1e12:
        return False
    mean = np.average(numbers, weights=cells.counts)
    spread = np.average((numbers / mean - 1) ** 2, weights=cells.counts) ** 0.5
    is_computed = cells.share(r"\.\d{3}") > 0.5
    said = words.folded(f"{column.name} {column.label[:LONGEST_LABEL]}")
    if not WEIGHT.search(said):
        return bool(is_computed and abs(mean - 1) < 0.02 and spread > 0.1 and len(cells) > MANY)
    if cells.share(numbers % 1 > 0) > 0.5 and (0.5 < mean < 2 or OF_A_SAMPLE.search(said)):
        return True
    return bool(spread > UNEVEN and (mean > 500 or cells.share(r"\.\d{4}") > 0.5))

"""The values that each question in a rule may take, and levels for those that nobody gave."""

from collections.abc import Iterable

import numpy as np

from jaccal.codebook.conditions import Match
from jaccal.codebook.formula import MOST_DECIMALS, decimals_of, sized
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.edit import INVALID, Domain, Edit
from jaccal.constraints.edits import Edits
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey import spelling
from jaccal.survey.answers import Answers
from jaccal.survey.matching import Matcher


def edits_of(compiler: Compiler) -> Edits:
    """Return all the rules, with levels for computed values after each question's own."""
    survey = compiler.survey
    bare = Edits(survey.rules, tuple(edit for _, edit in compiler.edits))
    if not compiler.questions:
        return bare
    matches, domains, marks = survey.codebook.matches(), {}, {}
    for place in compiler.questions:
        tests = matches[survey.questions[place].name]
        domains[place], marks[place] = _domain(compiler, bare, place, tests)
    return Edits(survey.rules_with(marks), bare.edits, domains, compiler.constants)


def _domain(
    compiler: Compiler, bare: Edits, place: int, tests: list[Match]
) -> tuple[Domain, Bools]:
    """Return a question's domain and, by added level and test, whether the test holds."""
    question, edits = compiler.survey.questions[place], bare.by_question.get(place, [])
    spec = compiler.survey.codebook.questions[question.name]
    is_total = place in bare.totals or place in bare.derived
    is_multi = question.scale.kind == "multi"
    listed = {} if is_multi or question.value_labels else spelling.by_key(spec.levels or ())
    known = compiler.written.get(place, {}) | listed | compiler.known(place)
    edges = _edges(compiler, [*tests, *filter(None, [spec.valid])])
    keys = (*known, *_probes(edges))
    answers = Answers(keys, keys, (), np.ones(len(keys), int))
    matcher = Matcher(question.kind, answers, question.column)
    judged = spec.model_copy(update={"levels": None}) if place in bare.derived else spec
    marks, kinds = np.unique(matcher.marks(tests), axis=0, return_inverse=True)
    is_sound = matcher.sound(question.name, judged)
    levels = np.where(is_sound, len(question.scale.levels) + kinds, INVALID)

    values, first = np.unique(compiler.value_of(list(known), place), return_index=True)
    values, first = values[levels[first] >= 0], first[levels[first] >= 0]
    numbers = values[~np.isnan(sized(values))]
    is_scale = question.scale.kind in ("ordinal", "flag") and not is_total
    is_computed = len(numbers) and any(edit.sides for edit in edits)
    texts = list(known.values())
    domain = Domain(
        values,
        tuple(texts[at] for at in first),
        levels[first],
        not (question.kind.is_quantity or is_computed or is_multi),
        *_range(numbers, spec.valid, is_total=is_total, is_scale=is_scale),
        MOST_DECIMALS if is_total else _decimals(compiler, place, edits),
        edges,
        levels[len(known) :],
        "," if compiler.survey.decimal_comma else ".",
    )
    return domain, marks


def _edges(compiler: Compiler, tests: Iterable[Match]) -> Floats:
    """Return the numbers at which any test's verdict may change."""
    parts = [part for test in dict.fromkeys(tests) for part in test.walk()]
    named = spelling.keys_of(level for part in parts for level in part.levels)
    ends = [end for part in parts for end in part.ends.values()]
    numbers = sized(np.r_[ends, compiler.value_of(named)])
    return np.unique(numbers[~np.isnan(numbers)])


def _probes(edges: Floats) -> list[str]:
    """Spell one number below the edges, one on each, one between each two, and one above."""
    below = edges[:1] - 1 if len(edges) else 0
    around = np.r_[below, edges[:-1] / 2 + edges[1:] / 2, edges[-1:] + 1]
    probes = np.insert(around, np.arange(1, len(edges) + 1), edges)
    return [np.format_float_positional(probe, trim="-") for probe in probes]


def _range(
    numbers: Floats, valid: Match | None, *, is_total: bool, is_scale: bool
) -> tuple[float, float]:
    """Keep a scale within its ends, and a part that nobody gave as negative from 0 up."""
    if not len(numbers) and not is_total:
        return np.nan, np.nan
    low, high = (numbers[0], numbers[-1]) if is_scale else (-np.inf, np.inf)
    low = max(low, 0) if not is_total and numbers[0] >= 0 else low
    ends = valid.ends if valid and not valid.levels else {}
    return ends.get("min", ends.get("above", low)), ends.get("max", ends.get("below", high))


def _decimals(compiler: Compiler, place: int, edits: list[Edit]) -> int:
    """Allow a quantity the decimals of the other terms in its sums."""
    edits = edits if compiler.survey.questions[place].kind.is_quantity else []
    sums = [*(e.equality for e in edits), *(own for e in edits for own, _ in e.provisos(place))]
    terms = {place}.union(*filter(None, sums)) - {None}
    numbers = [s.questions[term].answers.numbers for term in terms for s in compiler.surveys]
    constants = [linear.get(None, 0) for linear in sums if linear]
    return int(decimals_of(np.concatenate([constants, *numbers])).max(initial=0))

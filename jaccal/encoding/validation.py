"""Where a table departs from its codebook. None of it stops a run: observed answers stand."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import compress

import numpy as np

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.codebook.conditions import Match
from jaccal.codebook.findings import Finding
from jaccal.constraints.breaches import Breach, breaches
from jaccal.encoding import evidence
from jaccal.encoding.references import conditions
from jaccal.errors import brief, some, suggest
from jaccal.runtime.arrays import Bools, Ints
from jaccal.survey import spelling
from jaccal.survey.matching import Matcher
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

MOST_ANSWERS_NAMED = MOST_RULES_NAMED = 20


def check_data(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    """Check answers against what the user declared."""
    for place, question in enumerate(survey.questions):
        spec = survey.said(question.name, user)
        strangers = {
            answer: f"{why}. It is kept"
            for answer, why in question.kind.odd(spec, question.scale, question.answers)
        }
        matcher = _matcher(survey, table, question.name)
        for why, faulty in matcher.faults(question.name, spec).items():
            for answer in np.flatnonzero(faulty).tolist():
                strangers[answer] = f"{why}. It is kept and never donated"
        # Write-ins are expected, and codes that were guessed have a warning of their own.
        guessed = survey.codebook.questions[question.name].valid if not spec.valid else None
        expected = ~matcher(guessed or Match(answered=True))
        strangers = {
            a: why
            for a, why in strangers.items()
            if question.answers.counts[a] and not (expected[a] or spec.write_in is True)
        }
        for answer in sorted(strangers)[:MOST_ANSWERS_NAMED]:
            text, count = question.answers.texts[answer], question.answers.counts[answer]
            message = f"{text!r} {strangers[answer]}, in {count:,} row{'s' * int(count > 1)}."
            yield _at(survey, table, survey.cells[:, place] == answer, question.name, message)
        if rest := sorted(strangers)[MOST_ANSWERS_NAMED:]:
            message = f"{len(rest):,} more unexpected answers are kept."
            yield _at(survey, table, np.isin(survey.cells[:, place], rest), question.name, message)
    yield from check_rules_hold(survey, table)


def check_rules_hold(survey: Survey, table: Table) -> Iterator[Finding]:
    """Find answers given against their filter question, and those that break a rule."""
    strays = (survey.given >= 0) & (survey.rules.declared.route(survey.given) < 0)
    strays[survey.trials] = False
    for place, question in enumerate(survey.questions):
        # Some tools write zeros in the boxes that they never showed.
        if "" in question.answers.keys:
            strays[:, place] &= survey.cells[:, place] != question.answers.keys.index("")
    for place in np.flatnonzero(strays.any(axis=0)).tolist():
        message = "Answered although `asked_if` routes past it. It is kept, and never donated."
        yield _at(survey, table, strays[:, place], survey.questions[place].name, message)
    by_rule = defaultdict[str, list[Breach]](list)
    for breach in breaches(survey):
        rule = str(breach.questions) if breach.key[0] == "panel" else breach.message
        by_rule[rule].append(breach)
    groups = list(by_rule.values())
    for group in groups[:MOST_RULES_NAMED]:
        rows = np.concatenate([breach.rows for breach in group])
        name = survey.questions[group[0].questions[0]].name
        message = f"{group[0].message} They are kept, and never donated."
        yield _at(survey, table, np.unique(rows), name, message)
    if rest := groups[MOST_RULES_NAMED:]:
        rows = np.unique(np.concatenate([breach.rows for group in rest for breach in group]))
        yield _at(survey, table, rows, "", f"The answers break {len(rest):,} more rules.")


def describe_unanswered(survey: Survey) -> list[str]:
    """Warn of questions that have no donor at all."""
    modelled = compress(survey.questions, evidence.modelled(survey))
    names = [repr(brief(q.name)) for q in modelled if not q.answers.keys]
    return [f"Nobody answered {some(names)}, so those gaps cannot be filled."] if names else []


def _at(survey: Survey, table: Table, rows: Bools | Ints, column: str, message: str) -> Finding:
    lines = np.sort(table.lines[survey.file_rows[rows]])
    return Finding(message, False, table.source, tuple(lines.tolist()), column)


def _matcher(survey: Survey, table: Table, name: str) -> Matcher:
    return Matcher(survey[name].kind, survey[name].answers, table.column(name))


def check_conditions(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    """Check that the answers which the user's own conditions name exist."""

    @cache
    def answers_to(name: str) -> tuple[QuestionSpec, set[str], set[str]]:
        spec, own = survey.said(name, user), survey[name]
        declared = _matcher(survey, table, name).declared(name, spec)
        known = {*declared, *own.answers.keys, *own.scale.options}
        return spec, known, set(spelling.keys_of(own.value_labels.values()))

    for at, condition in conditions(user):
        for name, match in ((n, m) for n, m in condition.items() if n in survey.numbers):
            spec, known, labels = answers_to(name)
            levels = [level for part in match.walk() for level in part.levels]
            for level, key in zip(levels, spelling.keys_of(levels), strict=True):
                if key not in known and key not in labels and not survey[name].kind.is_quantity:
                    hint = suggest(level, sorted(known)[:1000])
                    message = f"{name!r} has no answer {level!r}.{hint}"
                    # With no declared levels it may be an answer that only this wave lacks.
                    yield Finding(message, fatal=bool(spec.levels), key=at)

"""Where a table departs from its codebook. None of it stops a run: observed answers stand."""

from collections.abc import Iterator

import numpy as np

from jaccal.errors import brief, some, suggest
from jaccal.survey import spelling
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.conditions import Match
from jaccal.survey.findings import Finding
from jaccal.survey.matching import Matcher
from jaccal.survey.references import conditions
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.system.arrays import Bools

MOST_ANSWERS_NAMED = 20


def check_data(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    """Check answers against what the user declared."""
    for place, question in enumerate(survey.questions):
        spec = user.questions.get(question.name, QuestionSpec())
        strangers = {
            answer: f"{why}. It is kept"
            for answer, why in question.kind.odd(spec, question.scale, question.answers)
        }
        for why, faulty in (
            _matcher(survey, table, question.name).faults(question.name, spec).items()
        ):
            strangers |= dict.fromkeys(
                np.flatnonzero(faulty), f"{why}. It is kept and never donated"
            )
        # Write-ins are expected, and codes that were guessed have a warning of their own.
        guessed = survey.codebook.questions[question.name].valid if not spec.valid else None
        expected = ~_matcher(survey, table, question.name)(guessed or Match(answered=True))
        strangers = {
            a: why for a, why in strangers.items() if not (expected[a] or spec.write_in is True)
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
    """Find answers given against their filter question, and forbidden combinations."""
    strays = (survey.given >= 0) & (survey.rules.declared.route(survey.given) < 0)
    strays[survey.trials] = False
    for place, question in enumerate(survey.questions):
        if (
            "" in question.answers.keys
        ):  # Some tools write zeros in the boxes that they never showed.
            strays[:, place] &= survey.cells[:, place] != question.answers.keys.index("")
    for place in np.flatnonzero(strays.any(axis=0)).tolist():
        message = "Answered although `asked_if` routes past it. It is kept, and never donated."
        yield _at(survey, table, strays[:, place], survey.questions[place].name, message)
    for clause in survey.rules.forbidden:
        rows = np.all([term.holds(survey.given) for term in clause], axis=0)
        if rows.any():
            names = [survey.questions[term.question].name for term in clause]
            message = (
                f"The answers to {some(map(repr, names))} are forbidden together. They are kept."
            )
            yield _at(survey, table, rows, names[0], message)


def describe_unanswered(survey: Survey) -> list[str]:
    """Warn of questions that have no donor at all."""
    names = [repr(brief(q.name)) for q in survey.questions if q.fillable and not q.answers.keys]
    return [f"Nobody answered {some(names)}, so those gaps cannot be filled."] * bool(names)


def _at(survey: Survey, table: Table, rows: Bools, column: str, message: str) -> Finding:
    lines = np.sort(table.lines[survey.file_rows[rows]])
    return Finding(message, False, table.source, tuple(lines.tolist()), column)


def _matcher(survey: Survey, table: Table, name: str) -> Matcher:
    return Matcher(survey[name].kind, survey[name].answers, table.column(name))


def check_conditions(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    """Check that the answers which the user's own conditions name exist."""
    for at, condition in conditions(user):
        for name, match in ((n, m) for n, m in condition.items() if n in survey.numbers):
            question, spec = survey[name], user.questions.get(name, QuestionSpec())
            known = _matcher(survey, table, name).declared(name, spec)
            known |= {*question.answers.keys, *question.scale.options}
            labels = set(spelling.keys_of(table.column(name).value_labels.values()))
            levels = [level for part in match.walk() for level in part.levels]
            for level, key in zip(levels, spelling.keys_of(levels), strict=True):
                if key not in known | labels and not question.kind.is_quantity:
                    # With no declared levels it may be an answer that only this wave lacks.
                    message = (
                        f"{name!r} has no answer {level!r}.{suggest(level, sorted(known)[:1000])}"
                    )
                    yield Finding(message, fatal=bool(spec.levels), key=at)

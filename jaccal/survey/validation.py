"""Where a table departs from its codebook. None of it stops a run: observed answers stand."""

from collections.abc import Iterator

import numpy as np

from jaccal.errors import brief, some, suggest
from jaccal.survey import spelling
from jaccal.survey.answers import option_names, with_labelled
from jaccal.survey.codebook import Codebook, QuestionSpec
from jaccal.survey.findings import Finding
from jaccal.survey.references import conditions
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.system.arrays import Bools

MOST_ANSWERS_NAMED = 20


def check_data(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    """Check answers against what the user declared, and conditions against the answers."""
    for question in survey.questions:
        spec = user.questions.get(question.name, QuestionSpec())
        declared = _declared(question.name, spec, table)
        strangers = list(question.kind.unexpected(spec, question.scale, question.answers, declared))
        cells = survey.cells[:, survey.numbers[question.name]]
        for answer, why in strangers[:MOST_ANSWERS_NAMED]:
            text, count = question.answers.texts[answer], question.answers.counts[answer]
            message = f"{text!r} {why}. It is kept, in {count:,} row{'s' * int(count > 1)}."
            yield _at(survey, table, cells == answer, question.name, message)
        if rest := [answer for answer, _ in strangers[MOST_ANSWERS_NAMED:]]:
            message = f"{len(rest):,} more unexpected answers are kept."
            yield _at(survey, table, np.isin(cells, rest), question.name, message)
    yield from _check_conditions(survey, table, user)
    yield from check_rules_hold(survey, table)


def check_rules_hold(survey: Survey, table: Table) -> Iterator[Finding]:
    """Find answers given against their filter question, and forbidden combinations."""
    strays = (survey.given >= 0) & (survey.routed < 0)
    for place in np.flatnonzero(strays.any(axis=0)):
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


def _declared(name: str, spec: QuestionSpec, table: Table) -> set[str]:
    named = spelling.keys_of([*(spec.levels or ()), *option_names(name, spec)])
    return set(with_labelled(table.column(name), named))


def _check_conditions(survey: Survey, table: Table, user: Codebook) -> Iterator[Finding]:
    for at, condition in conditions(survey.codebook):
        for name, match in condition.items():
            question, spec = survey[name], user.questions.get(name, QuestionSpec())
            known = _declared(name, spec, table) | {*question.answers.keys, *question.scale.options}
            labels = set(spelling.keys_of(table.column(name).value_labels.values()))
            for level, key in zip(match.levels, spelling.keys_of(match.levels), strict=True):
                if key not in known | labels and not question.kind.is_quantity:
                    # With no declared levels it may be an answer that only this wave lacks.
                    message = (
                        f"{name!r} has no answer {level!r}.{suggest(level, sorted(known)[:1000])}"
                    )
                    yield Finding(message, fatal=bool(spec.levels), key=at)

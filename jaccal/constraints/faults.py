"""Rules that cannot stand: they treat a question as what it is not, or contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaccal.codebook import parsing
from jaccal.codebook.codebook import Codebook
from jaccal.codebook.conditions import ENDS
from jaccal.codebook.findings import Finding, Key
from jaccal.codebook.formula import ARITHMETIC, CONDITIONS, Formula, sized
from jaccal.constraints.bounds import System
from jaccal.constraints.breaches import breaches
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.edit import Edit
from jaccal.errors import brief, some, suggest
from jaccal.survey import spelling
from jaccal.survey.survey import Survey

Stated = tuple[Key, Edit]
LEAST_MARGIN = 1e-7  # The solver's tolerance.
MOST_PROBES = 10**5


def with_sound_edits(survey: Survey, user: Codebook) -> tuple[Survey, list[Finding]]:
    """Drop the questionnaire's faulty rules, with a warning, and return the faults of the user's.

    A questionnaire's rule that most rows break is dropped too, as it must be mistranslated.
    """
    theirs = {key for key, _ in survey.codebook.edits()} - {key for key, _ in user.edits()}
    faults = _faults(survey)
    wrong = {finding.key: finding.message for finding in faults if finding.fatal}
    if theirs and not wrong:
        most = (breach for breach in breaches(survey) if 2 * len(breach.rows) > breach.tested)
        wrong = {breach.key: breach.message for breach in most}
    if not (dropped := {key: why for key, why in wrong.items() if key in theirs}):
        return survey, [finding for finding in faults if finding.key not in theirs]
    book = survey.codebook
    rules = tuple(rule for n, rule in enumerate(book.rules or ()) if ("rules", n) not in dropped)
    given = {name for name in book.questions if ("questions", name, "derived") in dropped}
    unfilled = {"derived": None, "impute": False}
    specs = {
        n: s.model_copy(update=unfilled) if n in given else s for n, s in book.questions.items()
    }
    book = book.model_copy(update={"rules": rules or user.rules, "questions": specs})
    questions = (replace(q, fillable=False) if q.name in given else q for q in survey.questions)
    unused = (f"A rule of the questionnaire is not used. {why}" for why in dropped.values())
    warnings = (*survey.warnings, *unused)
    survey = replace(survey, codebook=book, questions=tuple(questions), warnings=warnings)
    return with_sound_edits(survey, user)


def _faults(survey: Survey) -> list[Finding]:
    compiler = Compiler(survey)
    if not compiler.edits:
        return []
    faults = list(dict.fromkeys(_misuses(compiler)))
    if not any(finding.fatal for finding in faults):
        stated = [*_ranges(compiler), *compiler.edits]
        if clash := _linear_clash(stated) or _logical_clash(stated):
            texts = some((edit.text.removesuffix(".") for _, edit in clash), 6)
            lead = "These rules contradict each other" if clash[1:] else "No row can meet this rule"
            faults.append(Finding(f"{lead}: {texts}.", True, key=clash[-1][0]))
    return faults


def _misuses(compiler: Compiler) -> Iterator[Finding]:
    survey, book = compiler.survey, compiler.survey.codebook
    for key, names in book.edits():
        sets = [name for name in names if survey[name].scale.kind == "multi"]
        if key[-1] == "among":
            own, ticks = (survey[name] for name in names)
            options = own.column.with_labelled(list(ticks.scale.options))
            if sets != [ticks.name]:
                yield Finding("`among` ties a single choice to a multi-select.", True, key=key)
            elif own.answers.keys and ticks.answers.keys and not {*own.answers.keys} & {*options}:
                message = f"No answer to {own.name!r} is an option of {ticks.name!r}"
                yield Finding(f"{message}. List those in its `levels`.", True, key=key)
        elif sets:
            message = f"{sets[0]!r} is a multi-select. Use `among` or `forbidden` for its ticks."
            yield Finding(message, True, key=key)
        elif key[0] == "rules":
            yield from _mistypes(survey, key, parsing.condition((book.rules or ())[int(key[1])]))
        elif key[-1] == "derived":
            yield from _mistypes(survey, key, parsing.value(str(book.questions[names[0]].derived)))


def _mistypes(survey: Survey, key: Key, formula: Formula) -> Iterator[Finding]:
    for part in formula.walk():
        operands = [operand for operand in part.operands if isinstance(operand, Formula)]
        names = [operand.question for operand in operands if operand.question is not None]
        constants = (operand.operands[0] for operand in operands if operand.operator == "constant")
        texts = [constant for constant in constants if isinstance(constant, str)]
        if part.operator in (*ARITHMETIC, "<", "<="):
            for name in names:
                if len(numbers := survey[name].answers.numbers) and np.isnan(numbers).all():
                    message = f"{name!r} holds no numbers, so it can only be tested with = or IN."
                    yield Finding(message, True, key=key)
            for text in (text for text in texts if not text.strip("-").replace(".", "").isdigit()):
                message = f"{brief(text)!r} is text, and no number. A name takes double quotes."
                yield Finding(message, True, key=key)
        elif part.operator == "=" and names and texts and texts[0]:
            question, levels = survey[names[0]], survey.codebook.questions[names[0]].levels
            known = {*question.answers.keys, *spelling.keys_of(levels or ())}
            if known and not known & {*question.column.keys_named(texts)}:
                hint = suggest(texts[0], sorted(known)[:1000])
                message = f"{names[0]!r} has no answer {texts[0]!r}.{hint}"
                yield Finding(message, bool(levels), key=key)


def _ranges(compiler: Compiler) -> Iterator[Stated]:
    """Yield each declared range as an edit."""
    for place in compiler.questions:
        name = compiler.survey.questions[place].name
        valid, own = compiler.survey.codebook.questions[name].valid, Formula.of("question", place)
        for end, limit in valid.ends.items() if valid and not valid.levels else ():
            sides = (limit, own) if end in ("min", "above") else (own, limit)
            test = Formula.of("<=" if end in ("min", "max") else "<", *sides)
            yield ("questions", name, "valid"), Edit(f"{name!r} is {ENDS[end]} {limit:.15g}.", test)


def _linear_clash(stated: Sequence[Stated]) -> list[Stated]:
    """Find the widest margin by which all can hold. If there is none, the duals say why."""
    if not (system := System.of([edit for _, edit in stated])):
        return []
    from scipy import optimize, sparse

    owners = [place for place, (_, edit) in enumerate(stated) for i in edit.inequalities if i]
    terms = sparse.csr_array((system.coefficients, (system.owners, system.columns)))
    aim, is_strict = np.r_[np.zeros(terms.shape[1]), -1], system.leeway < 0
    for margins, least in (np.ones(len(owners)), -LEAST_MARGIN), (1.0 * is_strict, LEAST_MARGIN):
        bounds = [*[(None, None)] * terms.shape[1], (None, 1)]
        table: Any = sparse.hstack([terms, sparse.csr_array(margins[:, None])])
        solution = optimize.linprog(aim, table, system.limits, bounds=bounds)
        if solution.x is not None and solution.x[-1] < least:
            binding = np.flatnonzero(np.abs(solution.ineqlin.marginals) > 1e-9)
            return [stated[place] for place in sorted({owners[row] for row in binding})]
    return []


def _logical_clash(stated: Sequence[Stated]) -> list[Stated]:
    """Try the rules on the same few questions, with values on and between all their constants."""
    groups = defaultdict[frozenset[int], list[Stated]](list)
    for key, edit in stated:
        if all(part.operator in (*CONDITIONS, "question", "constant") for part in edit.test.walk()):
            group = groups[frozenset(edit.questions)]
            if edit.test.operator != "paired":
                group.append((key, edit))
    for questions, own in groups.items():
        singles = (groups.get(frozenset([q]), []) for q in questions if len(questions) > 1)
        group = [*(rule for single in singles for rule in single), *own]
        if own and any(None in edit.inequalities for _, edit in group) and not _can_hold(group):
            for member in list(group):
                if (rest := [o for o in group if o is not member]) and not _can_hold(rest):
                    group = rest
            return group
    return []


def _can_hold(group: Sequence[Stated]) -> bool:
    questions = sorted({question for _, edit in group for question in edit.questions})
    constants = np.unique([c for _, edit in group for c in edit.test.leaves("constant")])
    numbers = constants[~np.isnan(sized(constants))]
    ends = np.r_[numbers.min(initial=0) - 1, numbers, numbers.max(initial=0) + 1]
    between = np.linspace(ends[:-1], ends[1:], len(questions) + 2)
    probes = np.unique(np.r_[constants, between.ravel()])
    if len(probes) ** len(questions) > MOST_PROBES:
        return True
    grids = dict(zip(questions, np.meshgrid(*[probes] * len(questions)), strict=True))
    return bool(np.all([edit.test(grids.__getitem__) > 0 for _, edit in group], axis=0).any())

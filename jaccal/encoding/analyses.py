"""The codebook's `analyses`, as the models need them, and why one cannot be kept."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from jaccal.codebook.analyses import Factor, Formula, parse
from jaccal.codebook.findings import Finding
from jaccal.errors import InputError, suggest
from jaccal.models.training import Analysis, Contrasts
from jaccal.runtime.arrays import Floats
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey

ROWS_A_COLUMN = 5


def of(survey: Survey) -> tuple[Analysis, ...]:
    """Return one for each outcome, each after those whose outcomes are among its predictors."""
    formulas = _by_outcome(survey)
    graph = {name: formula.predictors for name, formula in formulas.items()}
    ordered = (formulas[name] for name in TopologicalSorter(graph).static_order() if name in graph)
    return tuple(_analysis(survey, formula) for formula in ordered)


def check(survey: Survey) -> Iterator[Finding]:
    """Find the formulas that cannot be kept."""
    faults = {
        ("analyses", place): fault
        for place, text in enumerate(survey.codebook.analyses)
        for fault in _faults(survey, parse(text))
    }
    yield from (Finding(fault, True, key=key) for key, fault in faults.items())
    if faults:
        return
    try:
        of(survey)
    except CycleError as cycle:
        message = (
            f"No one model has these outcomes predict each other: {' -> '.join(cycle.args[1])}."
        )
        yield Finding(message, True, key=("analyses",))


def check_method(survey: Survey, method: str) -> None:
    """Refuse to draw by a method that has no equations to put the terms in."""
    if survey.codebook.analyses and method != "auto":
        raise InputError(f"The method {method!r} cannot keep the codebook's `analyses`. Use auto.")


def _by_outcome(survey: Survey) -> dict[str, Formula]:
    """Join the formulas of each outcome. The first says on what scale it is modelled."""
    joined: dict[str, Formula] = {}
    for formula in map(parse, survey.codebook.analyses):
        first = joined.get(formula.outcome.question, formula)
        terms = tuple(dict.fromkeys([*first.terms, *formula.terms]))
        joined[formula.outcome.question] = Formula(first.outcome, terms)
    return joined


def _analysis(survey: Survey, formula: Formula) -> Analysis:
    terms = tuple(tuple(_contrasts(survey, factor) for factor in term) for term in formula.terms)
    return Analysis(_contrasts(survey, formula.outcome), terms, formula.is_additive)


def _contrasts(survey: Survey, factor: Factor) -> Contrasts:
    """Count a plain scale by its ranks. Under any function, each level has an effect."""
    question, place = survey[factor.question], survey.numbers[factor.question]
    if question.kind.is_quantity:
        return Contrasts(place, factor.code, factor.columns)
    is_scale = factor.is_plain and len(np.unique(question.ranks[np.isfinite(question.ranks)])) > 2
    return Contrasts(place, factor.code, factor.columns if is_scale else None)


def _faults(survey: Survey, formula: Formula) -> Iterator[str]:
    factors = {formula.outcome, *(factor for term in formula.terms for factor in term)}
    faults = [fault for f in sorted(factors, key=repr) if (fault := _fault_of(survey, f))]
    if faults:
        yield faults[0]
        return
    analysis, outcome = _analysis(survey, formula), survey[formula.outcome.question]
    widths = (
        [1 if own.function else survey.questions[own.question].width - 1 for own in term]
        for term in analysis.terms
    )
    columns, rows = sum(map(np.prod, widths)), int(outcome.answers.counts.sum())
    if columns * ROWS_A_COLUMN > rows:
        yield f"It has {columns:,} coefficients, too many for {rows:,} answers to {outcome.name!r}."
    elif function := outcome.kind.is_quantity and analysis.outcome.function:
        values = function(*_numbers(outcome))
        if values.shape[1] > 1 or (np.diff(values[:, 0]) < 0).any():
            yield f"The outcome {formula.outcome.code!r} must rise with {outcome.name!r}."


def _fault_of(survey: Survey, factor: Factor) -> str | None:
    name = factor.question
    if name not in survey.numbers:
        if name in survey.columns:
            return f"{name!r} passes through, so no model sees it. Give it a `kind`."
        return f"There is no question {name!r}.{suggest(name, survey.numbers)}"
    question, spec = survey[name], survey.codebook.questions[name]
    if spec.derived:
        return f"{name!r} is derived, so it is computed and not drawn. Name its sources instead."
    if question.scale.kind in ("multi", "date"):
        return f"{name!r} is a multi-select or a date, whose terms cannot be kept."
    numbers, counts = _numbers(question)
    if question.kind.is_quantity and factor.is_categorical:
        return f'{name!r} is a number. For an effect of each value, give it kind = "ordinal".'
    if not (factor.is_plain or factor.is_categorical or len(numbers)):
        return f"{name!r} holds no numbers, so {factor.code!r} has no value."
    if len(numbers) and not np.isfinite(factor.columns(numbers, counts)).all():
        return f"{factor.code!r} has no value for some answers to {name!r}."
    return None


def _numbers(question: Question) -> tuple[Floats, Floats]:
    """Return its sound numbers in order, and how many gave each."""
    numbers = question.answers.numbers
    order = np.argsort(numbers)
    order = order[(question.is_sound & np.isfinite(numbers))[order]]
    return numbers[order], question.answers.counts[order].astype(float)

"""Pool a file's questions, read as its codebook and the guesses say: for `jaccal pool`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.analysis import rubin
from jaccal.analysis.copies import Columns
from jaccal.analysis.estimates import by_group
from jaccal.analysis.reading import Source
from jaccal.analysis.variables import Groups
from jaccal.errors import InputError

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Pooled:
    """The estimates, and what their reader should know."""

    estimates: pl.DataFrame
    imputations: int
    design: Columns
    raked_to: list[str]
    warnings: list[str]


def pool_questions(
    source: Source, wanted: Sequence[str], by: str | None, *, as_means: bool, as_totals: bool
) -> Pooled:
    """Give each number its mean, and each other question its levels' shares; or else totals."""
    names, by = {name: source.named(name) for name in wanted}, by and source.named(by)
    read = source.read([*names.values(), *filter(None, [by])])
    groups = read.variables[by].groups() if by else None
    parts, warnings = [], list(source.warnings)
    for asked, name in names.items():
        variable = read.variables[name]
        if as_means or variable.question.kind.is_quantity:
            measured = [variable.mean(), variable.netted()]
            warnings += variable.about_the_mean(f"The {('mean', 'total')[as_totals]} of {asked!r}")
        else:
            levels = variable.levels()
            measured = [
                levels if variable.spec.kind == "multi" else levels.held(),
                variable.netted(),
            ]
        for own in (own for own in measured if own.labels):
            pooled = by_group(read.copies, own, groups, CONFIDENCE, as_totals=as_totals)
            parts.append(pooled.insert_column(0, pl.lit(asked).alias("question")))
        if as_totals and name in source.judged.numbers:
            gaps = source.judged.gaps[:, source.judged.numbers[name]].sum()
            warnings += [f"The totals of {asked!r} lack its {gaps:,} gaps."] * bool(gaps)
    if not parts:
        raise InputError("Nobody answered the question.")
    pooled, count = pl.concat(parts), len(read.copies.rows)
    within = source.book.raked_within
    if as_totals and read.raked_to and within not in (None, by):
        warnings.append(f"Each {within!r} is raked to the whole population, so use --by {within}.")
    if pooled["estimate"].has_nulls():
        warnings.append("A group that is empty in some imputation has no estimate.")
    warnings += filter(None, [rubin.advice_on(pooled, count)])
    return Pooled(pooled, count, read.design, read.raked_to, warnings)


def pool_one(source: Source, name: str, answer: str | None, by: str | None) -> Pooled:
    """Pool a question's mean, or the share of an `answer`, by its key.

    With `by`, give each later group's, less the first group's.
    """
    read = source.read([name, *filter(None, [by])])
    variable, warnings = read.variables[name], []
    if answer is None:
        own, warnings = variable.mean(), [*variable.about_the_mean(f"The mean of {name!r}")]
    else:
        is_answer = np.array(variable.question.answers.keys) == answer
        own = Groups([answer], variable.answers, is_answer[:, None])
    if by:
        groups = read.variables[by].groups().held(own.answers >= 0)
        if not len(later := np.arange(1, len(groups.labels))):
            raise InputError("A difference needs two groups that answered the question.")
        each = read.copies.estimate(own.answers, 1.0 * own.values, groups.by_row())
        names = pl.Series("group", [f"{label} - {groups.labels[0]}" for label in groups.labels[1:]])
        pooled = each.differences(later, 0 * later, CONFIDENCE).insert_column(0, names)
    else:
        pooled = by_group(read.copies, own, None, CONFIDENCE).drop("level")
    return Pooled(pooled, len(read.copies.rows), read.design, read.raked_to, warnings)

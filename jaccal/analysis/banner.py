"""A banner: each question in a Total column and in the groups of some others, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import PurePath

import numpy as np
import polars as pl

from jaccal.analysis import asked, letters, rubin
from jaccal.analysis.reading import SINGLE, Read, Source
from jaccal.analysis.variables import Groups, Variable, told_apart
from jaccal.codebook import sections
from jaccal.errors import InputError, brief, some
from jaccal.inference import boxes
from jaccal.runtime.arrays import Bools, Ints
from jaccal.runtime.threads import in_parallel

MOST_COLUMNS, MOST_LEVELS = 100, 1000
TOTAL = "Total"


@dataclass(frozen=True)
class Heading:
    """One column. The Total has no `by`, and no letter."""

    by: str | None
    wording: str
    group: str
    letter: str | None


@dataclass(frozen=True)
class Crosstab:
    """One table. Its `estimates` have a row for each of its rows and, within that, each column."""

    name: str
    wording: str
    base: str  # Who is in it.
    filled: float | None  # The share of the answers that are fills, if that is known.
    notes: list[str]
    estimates: pl.DataFrame
    differences: pl.DataFrame


@dataclass(frozen=True)
class Banner:
    """All the tables, and what their reader should know."""

    title: str
    headings: list[Heading]
    tables: list[Crosstab]
    notes: list[str]
    warnings: list[str]

    @property
    def estimates(self) -> pl.DataFrame:
        """The long table."""
        return pl.concat(table.estimates for table in self.tables)

    @property
    def differences(self) -> pl.DataFrame:
        """Each pair of columns within a `by`, the first less the second, and its test."""
        return pl.concat(table.differences for table in self.tables)


def tabulate(
    source: Source, wanted: Sequence[str], by: Sequence[str], fills: Mapping[str, int] | None
) -> Banner:
    """Make a table of each question, or of all. `fills` counts each one's, over all the copies."""
    by = list(dict.fromkeys(map(source.named, by)))
    names = list(dict.fromkeys(n for own in wanted or ["*"] for n in _matching(source, own)))
    read = source.read([*names, *by])
    maker = _Tabulator(source, read, by, fills)
    tables = list(in_parallel(maker.table, _families([read.variables[name] for name in names])))
    count, warnings = len(read.copies.rows), list(source.warnings)
    is_single = count == 1 and any(map(maker.filled, read.variables.values()))
    is_single |= count == 1 and fills is None and source.is_filled
    totals = pl.concat(table.estimates for table in tables).filter(pl.col("by").is_null())
    warnings += filter(None, [SINGLE if is_single else rubin.advice_on(totals, count)])
    if unticked := [o.question for o in source.judged.decisions if o.reason == "none"]:
        warnings += filter(None, [_on_zeros([name for name in names if name in unticked])])
    notes = [*_method(read, is_tested=bool(by)), *[SINGLE] * is_single]
    title = source.table.file_label or PurePath(source.table.source).stem
    return Banner(title, maker.headings, tables, notes, warnings)


class _Tabulator:
    """Holds the columns, which all the tables share."""

    def __init__(
        self, source: Source, read: Read, by: list[str], fills: Mapping[str, int] | None
    ) -> None:
        self._source, self._copies, self._fills = source, read.copies, fills
        self.headings = [Heading(None, "", TOTAL, None)]
        domains, pairs = [np.ones((source.table.frame.height, 1), bool)], list[tuple[int, int]]()
        for name in by:
            groups, start = read.variables[name].groups(), len(self.headings)
            if not 0 < len(groups.labels) <= MOST_COLUMNS - start:
                raise InputError(
                    f"{name!r} has {len(groups.labels):,} groups, and a banner has room for 1 to "
                    f"{MOST_COLUMNS - start} more columns. Join them in the question's `nets`."
                )
            wording = read.variables[name].question.wording
            for place, label in enumerate(groups.labels, start):
                self.headings.append(Heading(name, wording, str(label), letters.letter(place - 1)))
            pairs += combinations(range(start, len(self.headings)), 2)
            domains.append(groups.by_row())
        self._domains: Bools = np.hstack(domains)
        self._pairs: Ints = np.array(pairs, np.int64).reshape(-1, 2)

    def table(self, variables: list[Variable]) -> Crosstab:
        """Tabulate a question, or some that are the boxes of one."""
        first, notes = variables[0], list[str]()
        if variables[1:]:
            name, ticks = boxes.stem(first.name), [own.ticks() for own in variables]
            wording, labels = told_apart([str(own.labels[0]) for own in ticks if own])
            rows = zip(variables, filter(None, ticks), labels, strict=True)
            blocks = [(own, "share", replace(t, labels=[label])) for own, t, label in rows]
        else:
            name, wording = first.name, first.question.wording
            if first.spec.columns and not first.spec.label:
                wording = told_apart([column.label for column in first.columns])[0]
            blocks = [(first, *own) for own in _rows(first)]
            notes += first.about_the_mean("The mean") if first.has_mean else ()
        estimates, differences = zip(*(self._estimated(*own) for own in blocks), strict=True)
        counts = [(self.filled(own), self._answered(own)) for own in variables]
        answered, filled = sum(count for _, count in counts), None
        if None not in (own for own, _ in counts):
            filled = sum(own or 0 for own, _ in counts) / max(answered, 1)
        long = pl.concat(estimates).with_columns(filled=pl.lit(filled, pl.Float64))
        base = self._base(variables)
        return Crosstab(name, wording, base, filled, notes, long, pl.concat(differences))

    def _estimated(
        self, variable: Variable, statistic: str, rows: Groups
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        each = self._copies.estimate(rows.answers, 1.0 * rows.values, self._domains)
        width, are_shares = len(rows.labels), statistic != "mean"
        is_other = [self.headings[place].by != variable.name for place in self._pairs[:, 0]]
        first, second = self._pairs[np.array(is_other, bool)].T
        tests = letters.compared(each, first, second, are_shares=are_shares)
        exceeds: list[list[str]] = [[] for _ in range(len(self.headings) * width)]
        for at in (tests["p_value"] < letters.LEVEL).arg_true():
            (pair, row), sign = divmod(at, width), 1 if tests["estimate"][at] > 0 else -1
            higher, lower = (first[pair], second[pair])[::sign]
            exceeds[higher * width + row].append(str(self.headings[lower].letter))
        pooled = each.pooled(1 - letters.LEVEL).with_columns(
            *[pl.col("lower", "upper").clip(0, 1)] * are_shares,
            base=each.mean("bases").repeat(width).round().astype(int),
            effective_base=each.mean("effective_bases").repeat(width),
            higher_than=pl.Series([" ".join(own) or None for own in exceeds], dtype=pl.String),
        )

        def labelled(frame: pl.DataFrame, places: Ints, **others: Ints) -> pl.DataFrame:
            """Say what each estimate is of, and put those of one row together."""
            columns, own = [self.headings[place] for place in places], rows.labels
            names: dict[str, list[str | None]] = {
                "question": [variable.name] * frame.height,
                "statistic": [statistic] * frame.height,
                "level": own * len(columns),
                "by": [column.by for column in columns for _ in own],
                "group": [column.group for column in columns for _ in own],
            }
            for title, theirs in others.items():
                field = "letter" if title == "letter" else "group"
                names[title] = [getattr(self.headings[at], field) for at in theirs for _ in own]
            order = np.arange(frame.height).reshape(-1, width).T.ravel()
            return pl.DataFrame(names, dict.fromkeys(names, pl.String)).hstack(frame)[order]

        every = np.arange(len(self.headings))
        return labelled(pooled, every, letter=every), labelled(tests, first, other_group=second)

    def _answered(self, variable: Variable) -> int:
        return sum(int((variable.answers[rows] >= 0).sum()) for rows in self._copies.rows)

    def filled(self, variable: Variable) -> int | None:
        """Count its fills in all the copies: by the flags, or else by the original's blanks."""
        original, fills = self._source.numbering.original, self._fills
        if fills is not None:
            own = {variable.name, *(column.name for column in variable.columns)}
            own |= {boxes.stem(variable.name)} - self._source.judged.numbers.keys()  # If coded.
            count = sum(fills.get(name, 0) for name in own)
            return count if count or fills.keys() <= self._source.known else None
        if original is None:
            return None
        given = int((variable.answers[original] >= 0).sum())
        return max(self._answered(variable) - given * len(self._copies.rows), 0)

    def _base(self, variables: list[Variable]) -> str:
        rule, *others = {asked.in_words(self._source.judged, own.name) for own in variables}
        designs = zip(self._copies.designs, self._copies.rows, strict=True)
        counted = np.concatenate([rows[design.weights > 0] for design, rows in designs])
        if all((own.answers[counted] >= 0).all() for own in variables):
            return "All respondents."
        return (
            f"Those who answered. Asked if {rule}."
            if rule and not others
            else "Those who answered."
        )


def _matching(source: Source, wanted: str) -> list[str]:
    """Find a question by its name, or some by a pattern or by the stem of their names."""
    if wanted not in source.judged.numbers and wanted not in source.table.positions:
        pattern = sections.pattern((wanted,))
        own = [n for n in source.questions if pattern.fullmatch(n) or boxes.stem(n) == wanted]
        if own:
            return own
    if wanted == "*":
        raise InputError(f"{source.table.source} has no column that looks like a question.")
    return [source.named(wanted)]


def _families(variables: list[Variable]) -> list[list[Variable]]:
    """Put together neighbouring 0/1 questions with one stem, such as `Q2_1` and `Q2_2`."""
    families: list[list[Variable]] = []
    last = ""
    for variable in variables:
        stem = boxes.stem(variable.name) if variable.ticks() and not variable.nets else ""
        if not stem or stem != last:
            families.append([])
        families[-1].append(variable)
        last = stem
    return families


def _rows(variable: Variable) -> Iterator[tuple[str, Groups]]:
    """Yield a question's levels, nets and mean, each with the name of its statistic."""
    if not variable.texts:
        raise InputError(f"Nobody answered {variable.name!r}.")
    if variable.spec.kind == "date":
        yield "share", variable.groups()
        return
    if not (variable.question.kind.is_quantity and variable.has_mean):
        if variable.spec.kind != "multi" and len(variable.texts) > MOST_LEVELS:
            raise InputError(
                f"{variable.name!r} has over {MOST_LEVELS:,} answers, so it is no table."
            )
        yield "share", variable.levels()
    elif {*variable.targets} - variable.nets.keys():
        yield "share", variable.bands()
    if variable.nets:
        yield "net", variable.netted()
    if variable.has_mean:
        yield "mean", variable.mean()


def _on_zeros(names: list[str]) -> str:
    listed = some((repr(brief(name)) for name in names), 3)
    advice = 'To count them, say `blank = "zero"` in the codebook.'
    return listed and f"Blanks seem to mean none in {listed}, and are out of the base. {advice}"


def _method(read: Read, *, is_tested: bool) -> Iterator[str]:
    design, count = read.design, len(read.copies.rows)
    if read.raked_to:
        yield f"Weighted to the population's targets for {some(read.raked_to, 12)}."
    else:
        yield f"Weighted by {design.weight}." if design.weight else "Not weighted."
    if count > 1:
        yield f"Gaps were filled {count} times, and the results combined by Rubin's rules."
    yield "Percentages are of each column's base. Those who were not asked are out of it."
    allowed = {
        "the weights": design.weight or read.raked_to,
        "the strata": design.strata,
        "the clusters": design.psu,
        "the doubt about the fills": count > 1,
    }
    if is_tested:
        *others, last = [what for what, applies in allowed.items() if applies] or [""]
        listed = f"{', '.join(others)} and {last}" if others else last
        yield (
            "A letter under a figure names a column of the same group whose figure is lower, at "
            f"the {1 - letters.LEVEL:.0%} level. About one comparison in twenty gets a letter by "
            f"chance.{listed and f' The tests allow for {listed}.'}"
        )
    yield (
        f"* marks a small base, of under {letters.SMALL_BASE} effective respondents. ** marks one "
        f"of under {letters.LEAST_BASE}, which is too small to rely on or to test."
    )

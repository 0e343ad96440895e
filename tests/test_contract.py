"""Every way to fill gives the same values, flags and warnings, on any number of threads."""

import re
import warnings
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from threadpoolctl import threadpool_limits

from jaccal import JaccardImputer, Settings
from jaccal.estimators.base import in_parameters
from jaccal.pipeline import direct
from support import COMMUTE, COMMUTE_BOOK, read, write

ROW = pl.int_range(400)
PEOPLE = read(COMMUTE).with_columns(
    # Routing that the codebook does not declare, and a level that only the later wave has.
    garden=pl.when(pl.col("area") == "Village").then("satisfaction"),
    tenure=pl.when(ROW == 399).then(pl.lit("Boat")).otherwise("tenure"),
    fuel=pl.when(ROW < 9).then(pl.lit("Petrol")).otherwise("fuel"),
    out=pl.when(ROW % 7 > 0).then(ROW * 13 % 50).cast(str),
    back=pl.when(ROW % 11 > 0).then(ROW * 13 % 50 + ROW % 9).cast(str),
    both=pl.when(ROW % 5 > 0).then(2 * (ROW * 13 % 50) + ROW % 9).cast(str),
    street=(ROW % 12).cast(str),
)
FIRST, LATER = PEOPLE[:300], PEOPLE[100:].reverse()
BOOK = f"""
classes = ["area"]
max_donor_uses = 3
psu = "street"
rules = ["out <= back"]
{COMMUTE_BOOK.read_text()}
[questions.both]
derived = '"out" + back'
"""
FILLS = {"best": {"fill": "best"}, "draw": {"fill": "draw"}, "many": {"imputations": 2}}


@dataclass
class Result:
    values: list
    flags: list | None
    warnings: list
    rest: object = field(default=None, compare=False)


def unplaced(messages):
    """Drop where a finding lies, as a frame has no name and counts its rows from 0."""
    texts = map(in_parameters, messages)
    return sorted(re.sub(r"^.*?, lines? [^:]*?, column", "column", text) for text in texts)


def by_command(run, table, **settings):
    summary = run(write("in.csv", table), Path("out.csv"), Settings(seed=4, **settings))
    flags = pl.read_csv("out.flags.csv", schema_overrides={"value": pl.String})
    values = read("out.csv").select(table.columns).rows()
    return Result(values, flags.rows(), unplaced(summary.warnings), summary)


def by_estimator(imputer, table, fitting, settings):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", UserWarning)
        imputer.fit(table) if fitting else None
        count = settings.get("imputations")
        copies = imputer.impute_many(table, count) if count else [imputer.transform(table)]
    with warnings.catch_warnings(action="ignore"):
        flags = imputer.flags(table)
    flags = flags.select(table["respondent"].gather(flags["row"]), pl.exclude("row")).rows()
    messages = unplaced(str(warning.message) for warning in said)
    return Result(pl.concat(copies).rows(), None if count else flags, messages)


def in_turn(run, follow):
    def both(fill):
        book = write("book.toml", BOOK)
        first = by_command(run, FIRST, codebook=book, save_model="first.jaccal", **fill)
        return first, by_command(run, LATER, **follow, **fill)

    return both


def flow(*arguments):
    from jaccal.flows import impute_flow

    return impute_flow(*arguments)


def direct_after_a_flow(source, output, settings):
    return (direct.fill if settings.donors else flow)(source, output, settings)


def saved_by_the_command(fill):
    """Lay out the codebook and the model of the expected run, and return its first result."""
    (first, _), model = reference(next(name for name in FILLS if FILLS[name] == fill))
    write("book.toml", BOOK), write("first.jaccal", model)
    return first


def saved_by_the_estimator(fill):
    first = saved_by_the_command(fill)
    imputer = JaccardImputer(codebook="book.toml", skips="leave", random_state=4, fill=fill["fill"])
    with warnings.catch_warnings(action="ignore"):
        imputer.fit(FIRST).save("own.jaccal")
    return first, by_command(direct.fill, LATER, model="own.jaccal")


def loaded_by_the_estimator(fill):
    first = saved_by_the_command(fill)
    return first, by_estimator(JaccardImputer.load("first.jaccal"), LATER, False, fill)


def estimator(fill):
    book = write("book.toml", BOOK)
    imputer = JaccardImputer(codebook=book, skips="leave", random_state=4, fill=fill["fill"])
    return tuple(by_estimator(imputer, t, t is FIRST, fill) for t in (FIRST, LATER))


WAYS = {
    "--direct with a saved model": in_turn(direct.fill, {"model": "first.jaccal"}),
    "the flow with --donors": in_turn(flow, {"donors": "1"}),
    "the flow with a saved model": in_turn(flow, {"model": "first.jaccal"}),
    "--direct with --donors": in_turn(direct_after_a_flow, {"donors": "latest"}),
    "the estimator": estimator,
    "a model that the estimator saved": saved_by_the_estimator,
    "a model that the estimator loaded": loaded_by_the_estimator,
}
STORED = [way for way in WAYS if "flow" in way or "--donors" in way]


@cache
def reference(fill):
    """Return the results that every way must give, and the model that was saved."""
    with threadpool_limits(1):
        return WAYS["--direct with a saved model"](FILLS[fill]), Path("first.jaccal").read_bytes()


def expected(fill):
    return reference(fill)[0]


def cases():
    for way in WAYS:
        # An estimator's own fill is a single table, so none of its waves follows imputations.
        fitted_by_it = way in ("the estimator", "a model that the estimator saved")
        for fill in (fill for fill in FILLS if fill != "many" or not fitted_by_it):
            for threads in (1, 2):
                is_slow = (way, fill, threads) != ("the estimator", "draw", 2)
                yield pytest.param(way, fill, threads, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(("way", "fill", "threads"), list(cases()))
def test_every_way_gives_the_same_values_flags_and_warnings(way, fill, threads, request):
    if way in STORED:
        request.getfixturevalue("stored")
    wanted = expected(fill)
    with threadpool_limits(threads):
        found = WAYS[way](FILLS[fill])
    for ours, theirs in zip(found, wanted, strict=True):
        assert ours.warnings == theirs.warnings and ours.values == theirs.values
        assert ours.flags == theirs.flags or (ours.flags is None and fill == "many")


@pytest.mark.slow
def test_the_estimators_imputations_are_the_commands():
    imputer = JaccardImputer(codebook=write("book.toml", BOOK), skips="leave", random_state=4)
    found, (wanted, _) = by_estimator(imputer, FIRST, True, FILLS["many"]), expected("many")
    assert (found.values, found.warnings) == (wanted.values, wanted.warnings)


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.slow
def test_the_cases_hold_rules_warnings_and_returning_respondents(fill):
    first, later = expected(fill)
    assert any("Answered although" in message for message in first.warnings)
    assert any("'Boat'" in message for message in later.warnings)
    statuses = {"deduced", "derived", "not_applicable", "likely_skipped", "imputed"}
    assert statuses <= set(later.rest.statuses)
    returning = set(FIRST["respondent"]) & set(LATER["respondent"])
    for rows in ("values", "flags"):
        before, after = (
            {r for r in getattr(wave, rows) if r[0] in returning} for wave in (first, later)
        )
        assert before == after and len(returning) == 200


@pytest.mark.slow
def test_a_table_large_enough_for_blas_to_split_its_work():
    table, found = read(COMMUTE.with_name("yrbss.csv"))[:900], []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(by_command(direct.fill, table))
    assert found[0] == found[1]

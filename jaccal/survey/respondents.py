"""Who the rows are: their ids, their weights, and an order that does not depend on the file's."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook
from jaccal.codebook.findings import Finding
from jaccal.errors import some
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import patterns, spelling
from jaccal.survey.responses import PSU_BITS
from jaccal.survey.table import Table

ID_JOINER = "|"
MOST_NAMED = 20
# A column that identifies people has more distinct cells than so many, and than such shares of all.
MOST_LEVELS, A_FEW_EACH, NEARLY_ALL = 7, 0.1, 0.9
LEAST_WEIGHT = 1e-6  # A weight of 0 still leaves a donor of last resort.


def joined_ids(table: Table, columns: tuple[str, ...]) -> pl.Series:
    """Spell each row's id, as the flags do."""
    parts = [table.text(name).str.strip_chars().fill_null("") for name in columns]
    return pl.select(id=pl.concat_str(map(pl.lit, parts), separator=ID_JOINER)).to_series()


def read_ids(table: Table, columns: tuple[str, ...]) -> tuple[pl.Series, list[Finding]]:
    """Join the id columns, or number the rows from 1."""
    if not columns:
        return pl.Series("id", table.places + 1).cast(pl.String), []
    ids = joined_ids(table, columns).scatter(
        extras := list(table.extra_rows), [f"(line {n})" for n in table.lines[extras]]
    )
    blank, where = ids.str.strip_chars(ID_JOINER) == "", ", ".join(columns)
    findings = []
    if blank.any():
        message = "The id is blank. Give each respondent an id, or name another column with --id."
        lines = tuple(table.lines[blank.to_numpy()].tolist())
        findings.append(Finding(message, True, table.source, lines, where))
    repeats = pl.DataFrame({"id": ids, "line": table.lines}).filter(ids.is_duplicated() & ~blank)
    if repeats.height:
        groups = repeats.group_by("id", maintain_order=True).agg("line").rows()
        named = some((f"{id_!r} (lines {some(lines)})" for id_, lines in groups), MOST_NAMED)
        message = (
            f"Duplicate ids: {named}. Remove the repeats, or repeat --id to name all the columns "
            "that identify a row."
        )
        findings.append(Finding(message, True, table.source, column=where))
    return ids, findings


def identifying(table: Table) -> list[str]:
    """Name the columns that may identify a row's person, in a table that has no id."""
    found = []
    for name, cells in zip(table.positions, table.frame, strict=True):
        text = table.text(name).drop_nulls()
        distinct = text.n_unique()
        if distinct > MOST_LEVELS and not cells.dtype.is_temporal():
            is_named = bool(patterns.ID_NAME.search(name))
            is_text = text.cast(pl.Float64, strict=False).has_nulls()
            is_own = distinct >= NEARLY_ALL * len(text) and not text.str.contains(r"\.").any()
            found += [name] * (
                is_named or is_own or (is_text and distinct > A_FEW_EACH * len(text))
            )
    return found


def aliases(table: Table) -> Ints:
    """Hash their cells."""
    hashed = [spelling.hashes(table.text(name).str.strip_chars()) for name in identifying(table)]
    return np.array(hashed, np.uint64).reshape(-1, table.frame.height).T


def fingerprint(table: Table, columns: Iterable[str]) -> str:
    """Hash some columns and any labels of the rows, whatever order the rows come in."""
    digest = hashlib.sha256()
    for cells in (*map(table.text, sorted(columns)), *table.row_labels):
        digest.update(cells.sort().str.join("\0").item().encode())
    return digest.hexdigest()


def read_panel(
    table: Table, book: Codebook, *, strict: bool
) -> tuple[pl.DataFrame | None, list[Finding]]:
    """Return each row's person and wave. If `strict`, a person has one row in a wave."""
    if not (panel := book.panel):
        return None, []
    person, wave = table.text(panel.person).str.strip_chars(), spelling.keys(table.text(panel.wave))
    rows, findings = pl.DataFrame({"person": person, "wave": wave}), []
    blank, is_person = person.is_null() | wave.is_null(), pl.Series(table.is_respondent)
    for wrong, message in (
        (blank & is_person, "A panel's row needs both its person and its wave."),
        (
            rows.is_duplicated() & ~blank & strict,
            "A person has several rows in one wave. Keep one.",
        ),
    ):
        if wrong.any():
            lines, where = table.lines[wrong.to_numpy()].tolist(), f"{panel.person}, {panel.wave}"
            findings.append(Finding(message, True, table.source, tuple(lines), where))
    return rows.fill_null(""), findings


def read_weights(table: Table, column: str | None) -> tuple[Floats, list[Finding]]:
    """Return the survey weights as the file gives them."""
    ones = np.ones(table.frame.height)
    if column is None:
        return ones, []
    weights = spelling.numbers(spelling.keys(table.text(column), table.decimal_comma)).to_numpy()
    weights = np.where(table.is_respondent, weights, 0)
    wrong = ~(weights >= 0) if np.nansum(weights) > 0 else ones > 0
    if wrong.any():
        message = "A weight must be a number, not below 0, and not 0 for everyone. Mend these."
        return ones, [
            Finding(message, True, table.source, tuple(table.lines[wrong].tolist()), column)
        ]
    return weights, []


def read_units(table: Table, book: Codebook) -> tuple[Ints | None, list[Finding]]:
    """Return each row's cluster, or else its stratum, as a number that its names decide."""
    names, findings = [name for name in (book.strata, book.psu) if name is not None], []
    if not names:
        return None, []
    units = np.zeros(table.frame.height, np.int64)
    for name in names:
        keys = spelling.keys(table.text(name), table.decimal_comma)
        hashes = {key: zlib.crc32(key.encode()) >> 1 for key in keys.drop_nulls().unique()}
        own = keys.replace_strict(hashes, default=0, return_dtype=pl.Int64).to_numpy()
        units = (units << PSU_BITS) + own
        if (blank := keys.is_null().to_numpy() & table.is_respondent).any():
            message, lines = "The design is never filled. Mend these.", table.lines[blank]
            findings.append(
                Finding(f"It is blank. {message}", True, table.source, tuple(lines.tolist()), name)
            )
    return units, findings


def marked(table: Table, mark: str) -> Bools:
    """Return the rows that a survey tool has marked in some way."""
    if mark not in table.marks:
        return np.zeros(table.frame.height, bool)
    column, pattern = table.marks[mark]
    return spelling.keys(table.text(column)).fill_null("").str.contains(pattern).to_numpy()


def tests(table: Table) -> Bools:
    """Return the previews, tests and spam. A file of nothing else is somebody's rehearsal."""
    found = marked(table, "test")
    return np.asarray(found & ~found.all())


def describe_tests(table: Table) -> Iterator[str]:
    """Say what becomes of them."""
    if count := tests(table).sum():
        yield f"{count:,} preview, test or spam response(s) neither give nor receive (--vendor)."
    elif marked(table, "test").any():
        yield "Every response is a preview or a test, so all are treated as real."


def scaled(weights: Floats) -> Floats:
    """Scale weights to a mean of 1."""
    return np.asarray(np.maximum(weights / weights.mean(), LEAST_WEIGHT), np.float32)


def canonical_order(
    ids: pl.Series | None, cells: Ints, weights: Floats, units: Ints | None
) -> Ints:
    """Sort the rows by id, or else by content, then shuffle them in one fixed way."""
    design = [weights] if units is None else [units, weights]
    ranked = np.lexsort((*design, *cells.T)) if ids is None else ids.arg_sort().to_numpy()
    return np.asarray(ranked[np.random.RandomState(0).permutation(len(ranked))], np.int64)

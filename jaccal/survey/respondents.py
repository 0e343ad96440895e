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
# A column may identify people if its distinct cells exceed this count, and these shares of all.
MOST_LEVELS, A_FEW_EACH, NEARLY_ALL = 7, 0.1, 0.9
LEAST_WEIGHT = 1e-6  # A weight of 0 still leaves a donor of last resort.


def _fault(table: Table, rows: Bools, column: str, message: str) -> Finding:
    """Return a fatal finding that names the lines of some rows."""
    return Finding(message, True, table.source, tuple(table.lines[rows].tolist()), column)


def joined_ids(table: Table, columns: tuple[str, ...]) -> pl.Series:
    """Spell each row's id, as the flags do."""
    parts = [table.text(name).str.strip_chars().fill_null("") for name in columns]
    return pl.select(id=pl.concat_str(map(pl.lit, parts), separator=ID_JOINER)).to_series()


def read_ids(table: Table, columns: tuple[str, ...]) -> tuple[pl.Series, list[Finding]]:
    """Join the id columns, or number the rows from 1."""
    if not columns:
        return pl.Series("id", table.places + 1).cast(pl.String), []
    extras = list(table.extra_rows)
    ids = joined_ids(table, columns).scatter(extras, [f"(line {n})" for n in table.lines[extras]])
    blank, where = ids.str.strip_chars(ID_JOINER) == "", ", ".join(columns)
    findings = []
    if blank.any():
        message = "The id is blank. Give each respondent an id, or name another column with --id."
        findings.append(_fault(table, blank.to_numpy(), where, message))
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
    names = []
    for name, cells in zip(table.positions, table.frame, strict=True):
        text = table.text(name).drop_nulls()
        distinct = text.n_unique()
        if distinct > MOST_LEVELS and not cells.dtype.is_temporal():
            is_named = bool(patterns.ID_NAME.search(name))
            is_text = text.cast(pl.Float64, strict=False).has_nulls()
            is_own = distinct >= NEARLY_ALL * len(text) and not text.str.contains(r"\.").any()
            if is_named or is_own or (is_text and distinct > A_FEW_EACH * len(text)):
                names.append(name)
    return names


def aliases(table: Table) -> Ints:
    """Return, by row, a hash of its cell in each `identifying` column."""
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
    blank, where = (person.is_null() | wave.is_null()).to_numpy(), f"{panel.person}, {panel.wave}"
    if (lacking := blank & table.is_respondent).any():
        message = "A panel's row needs both its person and its wave."
        findings.append(_fault(table, lacking, where, message))
    if strict and (repeated := rows.is_duplicated().to_numpy() & ~blank).any():
        message = "A person has several rows in one wave. Keep one."
        findings.append(_fault(table, repeated, where, message))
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
        return ones, [_fault(table, wrong, column, message)]
    return weights, []


def read_units(table: Table, book: Codebook) -> tuple[Ints | None, list[Finding]]:
    """Return each row's cluster, or else its stratum, as a hash of their names."""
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
            message = "It is blank. The design is never filled. Mend these."
            findings.append(_fault(table, blank, name, message))
    return units, findings


def marked(table: Table, mark: str) -> Bools:
    """Return the rows that a survey tool has marked in some way."""
    if mark not in table.marks:
        return np.zeros(table.frame.height, bool)
    column, pattern = table.marks[mark]
    return spelling.keys(table.text(column)).fill_null("").str.contains(pattern).to_numpy()


def tests(table: Table) -> Bools:
    """Return the previews, tests and spam. If every row is one, all count as real."""
    is_test = marked(table, "test")
    return np.asarray(is_test & ~is_test.all())


def describe_tests(table: Table) -> Iterator[str]:
    """Say what becomes of the previews, tests and spam."""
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

"""Fit staged rows to the columns of a table that is there, or refuse a value that would change."""

import re
from collections.abc import Sequence

from jaccal.errors import InputError
from jaccal.formats.table_names import Relation
from jaccal.places.duckdb_files import quoted
from jaccal.publishing.session import Session, Staged
from jaccal.survey.spelling import respelt

MOMENT = re.compile(r"(?i)date|timestamp[^\[]*")
NUMBER = re.compile(r"(?i)(numeric|decimal)\(.*\)|u?(tiny|small|big|huge)?int(eger)?")
TIME = re.compile(r"(?i)time(\(| |$)[^\[]*")
ZONED = re.compile(r"(?i)timestamptz|timestamp.* with time zone")


def fitted(
    session: Session, table: Relation, staged: str, columns: Sequence[Staged]
) -> dict[str, str]:
    """Add the columns that a table lacks. Return, by quoted column, the SQL of its value."""
    held = session.columns(table)
    theirs, cells = respelt([column.name for column in columns], held), {}
    for column in columns:
        name = theirs.get(column.name, column.name)
        if name not in held:
            session.run(f"ALTER TABLE {table.sql} ADD COLUMN {quoted(name)} {column.kind}")
        kind = held.get(name, column.kind)
        cells[quoted(name)], is_cut = _cast(session, column, kind)
        if is_cut and session.rows(f"SELECT 1 FROM {staged} WHERE {is_cut} LIMIT 1"):
            raise InputError(
                f"The column {name!r} of {table.sql} has the type {kind}, which would cut or round "
                "some of its values. Change the type, or name another table with --output-table."
            )
    return cells


def _cast(session: Session, column: Staged, kind: str) -> tuple[str, str | None]:
    """Return a value in another type, and the condition that this loses a part of it."""
    if kind == column.held_as:
        return column.cell, None
    text = f"{column.cell}::text"
    if TIME.fullmatch(kind):
        return f"{text}::{kind}", f"{text} LIKE '____-__-__%'"
    if MOMENT.fullmatch(kind):
        wide = "timestamptz"
        cell = f"{text}::{wide}::{kind}" if ZONED.fullmatch(column.kind) else f"{text}::{kind}"
    elif NUMBER.fullmatch(kind):
        wide, cell = session.exact_number, f"{text}::{kind}"
    else:
        return f"{text}::{session.unsized(kind)}", None
    return cell, f"{cell}::text::{wide} != {text}::{wide}"

"""Refuse a way of writing that would change a row outside the tables that were named."""

import re
from collections.abc import Collection, Mapping

from jaccal.errors import InputError, some
from jaccal.formats.table_names import Relation
from jaccal.publishing.session import Session

EVENTS = {"replace": "INSERT DELETE", "merge": "INSERT UPDATE", "append": "INSERT UPDATE DELETE"}
COMMENTS = re.compile(r"(?s)--[^\n]*|/\*.*?\*/")
NAME = r'(?:only\s+|table\s+)?(?:[\w"]+\.)*"?(\w+)"?'
WRITES = re.compile(
    rf"(?i)\b(?:insert\s+into|delete\s+from|merge\s+into|truncate)\s+{NAME}"
    rf"|\bupdate\s+{NAME}\s+(?:(?:as\s+)?\w+\s+)?set\b"
)


def refuse_side_effects(session: Session, tables: Mapping[str, Relation], mode: str) -> None:
    """Look at foreign keys and triggers, before any work. `tables` are by what they hold."""
    own = {relation.oid for relation in tables.values()}
    for kind, relation in tables.items():
        way = mode if kind == "output" else "replace"
        others = [name for oid, name in session.referrers(relation).items() if oid not in own]
        if others and way == "replace":
            remedy = "Pass --write merge, which keeps its rows" if kind == "output" else "Drop that"
            raise InputError(
                f"Replacing the rows of {relation.sql} would change or orphan rows of "
                f"{some(others)}, which refer to them by a foreign key. {remedy}, or name another "
                "table with --output-table."
            )
        for name, events, code in session.triggers(relation):
            written = {first or second for first, second in WRITES.findall(COMMENTS.sub("", code))}
            others = sorted(table for table in written if not _is_among(table, tables.values()))
            if others and {*events.split()} & {*EVENTS[way].split()}:
                raise InputError(
                    f"Writing {relation.sql} would fire {name!r}, which changes {some(others)}. "
                    "Name another table with --output-table, and copy the rows over yourself."
                )


def refuse_changes_elsewhere(session: Session, own: Collection[Relation]) -> None:
    """Ask the database, before the commit, for any change that reading the triggers missed."""
    if others := session.changed(own):
        raise InputError(
            f"Writing {next(iter(own)).sql} would change rows of {some(others)}, through a foreign "
            "key or a trigger, so nothing was written. Name another table with --output-table."
        )


def _is_among(table: str, relations: Collection[Relation]) -> bool:
    return any(own.sql.casefold().endswith(f'."{table.casefold()}"') for own in relations)

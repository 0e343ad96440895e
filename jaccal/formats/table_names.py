"""The name of a table, as a user types it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from jaccal.places.duckdb_files import quoted

IN_QUOTES = r'"(?:[^"]|"")+"'
NAME = re.compile(rf"(?s)(?:({IN_QUOTES}|[^.]+)\.)??({IN_QUOTES}|[^.]+)|([^.]+)\.(.+)|(.*)")


@dataclass(frozen=True)
class TableName:
    """`wave3` or `clean.wave3`. A part that has a dot of its own stands in double quotes."""

    schema: str | None
    table: str

    @classmethod
    def parse(cls, text: str) -> "TableName":
        """Split a name at its first dot that is not in quotes."""
        match = NAME.fullmatch(text)
        assert match
        *schema, table = (_unquoted(part) for part in match.groups() if part is not None)
        return cls(schema[0] if schema else None, table)

    def filled(self, values: Mapping[str, str]) -> "TableName":
        """Fill placeholders. Whatever they hold stays within its part."""
        schema = self.schema and self.schema.format_map(values)
        return TableName(schema, self.table.format_map(values))

    def beside(self, what: str) -> "TableName":
        """Name a side table, such as the flags."""
        return replace(self, table=f"{self.table}_{what}")

    @property
    def parts(self) -> tuple[str, ...]:
        """The schema, if it is named, and the table."""
        return (self.schema, self.table) if self.schema else (self.table,)

    def __str__(self) -> str:
        return ".".join(quoted(part) if "." in part else part for part in self.parts)


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if re.fullmatch(IN_QUOTES, part) else part


@dataclass(frozen=True)
class Relation:
    """A table or a view."""

    oid: int
    sql: str  # Its quoted name.
    is_table: bool
    own_rows: str  # The same, without the tables that inherit from it.
    comment: str | None

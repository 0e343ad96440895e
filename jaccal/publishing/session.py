"""What each kind of database offers to those who write tables into it."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from jaccal.codebook.codebook import FileOptions
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import Relation, TableName

Result = TypeVar("Result")


@dataclass(frozen=True)
class Staged:
    """A column of the rows that wait in a temporary table."""

    name: str  # As the database can take it.
    kind: str  # The type that a new column gets.
    cell: str  # Its quoted name in the temporary table,
    held_as: str  # and its type there.


class Session(Protocol):
    """One transaction."""

    json_type: str
    exact_number: str  # The type that holds any number's text most nearly.
    overriding: str  # What lets an INSERT give its own values to an identity column.

    def run(self, sql: str) -> None:
        """Run a statement. It holds no text of a user's but quoted names and literals."""

    def rows(self, sql: str, *texts: str) -> list[tuple[Any, ...]]:
        """Run a small query, with texts for its $1, $2 and so on."""

    def find(self, name: TableName) -> Relation | None:
        """Look a name up as the database does."""

    def columns(self, relation: Relation) -> dict[str, str]:
        """Return each column's type."""

    def source(self, options: FileOptions) -> str:
        """Return what to select an input from."""

    def touched(self, rows: str) -> set[Hashable]:
        """Identify the tables that a query reads, through views too."""

    def referrers(self, relation: Relation) -> dict[int, str]:
        """Name, by their oids, the tables whose foreign keys do not let its rows be replaced."""

    def triggers(self, relation: Relation) -> list[tuple[str, str, str]]:
        """List each of its triggers and rules: the name, what fires it, and its code."""

    def changed(self, own: Collection[Relation]) -> list[str]:
        """Name the other tables in which this transaction has changed a row."""

    def stage(self, name: str, rows: Rows, notes: list[str]) -> list[Staged]:
        """Put rows in a temporary table."""

    def claim(self, name: TableName, columns: dict[str, str], *, afresh: bool) -> Relation:
        """Keep other writers out of a table, which is made if need be.

        If all its rows are to be written `afresh`, its columns may be too.
        """

    def unsized(self, kind: str) -> str:
        """Return a type without its length, so that a cast to it cuts no text."""

    def digest(self, relation: Relation) -> str:
        """Hash a table's columns and rows."""


class Database(Protocol):
    """A server's database, or a file."""

    most_columns: ClassVar[int | None]
    longest_name: ClassVar[int | None]  # In bytes.

    def transact(self, work: Callable[[Session], Result], *, write: bool = False) -> Result:
        """Do some work in one transaction. It must be safe to repeat."""

"""An input's cells: whole or, if they are too many for the memory, in pieces."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from jaccal.codebook.codebook import Codebook, FileOptions
from jaccal.errors import InputError, about_the_input
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.imputation.budget import Room
from jaccal.inference.guess import guess_id
from jaccal.pipeline.partition import Cutting, Partition
from jaccal.survey import respondents, spelling
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

if TYPE_CHECKING:
    from jaccal.store.barred import Barred

LEFT_OUT = "The input still holds people who were forgotten. They are left out (`jaccal forget`)."


class Pieces:
    """An input, which is parsed when a piece is first wanted. Most inputs are one piece."""

    def __init__(
        self,
        snapshot: Snapshot,
        options: FileOptions,
        book: Codebook,
        room: Room | None,
        known: tuple[str, ...] = (),
        barred: "Barred | None" = None,
    ) -> None:
        """With no `room` it is never cut. Headers are matched to the `known` names of a fit."""
        self.snapshot, self._options = snapshot, options
        self._format = files.in_parts(snapshot.path)
        self._id, self._person = book.id, book.panel.person if book.panel else None
        self._known, self._barred, self._cutting = known, barred, None
        if room and self._format and not room.surely_holds(self._format.most_cells(snapshot)):
            self._cutting = Cutting(room, self._id, self._person, book.classes, book.min_donors)

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that determines the pieces."""
        read = self.snapshot.digest, self.snapshot.path.suffix.lower(), self._options
        left_out = self._barred and (self._barred, self._id, self._person)
        return *read, self._cutting, self._known, left_out

    @about_the_input()
    def __getitem__(self, number: int) -> Table:
        if self._cutting and isinstance(self._parsed, Partition):
            return self._parsed.piece(number)
        # Drop the cached table, so that the caller holds the only copy.
        whole = vars(self).pop("_parsed", None) or files.parse(self.snapshot, self._options)
        if not (table := self._prepared(whole)).frame.height:
            raise InputError(f"{table.source} holds nobody but people who were forgotten.")
        return table

    @about_the_input()
    def sample(self, donors: Survey | None) -> Table:
        """Return the rows by which a table in pieces is judged. Any donors in it are among them."""
        assert isinstance(self._parsed, Partition)
        return self._parsed.sample(self._id or (), donors.ids if donors else None)

    @cached_property
    def _parsed(self) -> Table | Partition:
        assert self._cutting
        assert self._format
        room, batches = self._cutting.room, self._format.batches(self.snapshot, self._options)
        held, rows, weight = [], 0, 0
        for batch in batches:
            held.append(batch)
            rows += batch.frame.height
            weight += room.weight(batch.frame)
            if room.pieces(rows, weight) > 1:
                chunks = _in_chunks(chain(_emptying(held), batches), room)
                return Partition(chunks, self._options, self._cutting, self._prepared)
        return files.recognised(self._format.joined(held), self._options)

    def _prepared(self, table: Table) -> Table:
        table = table.renamed(spelling.respelt(table.positions, self._known))
        if not self._barred:
            return table
        named = (table.hints.id or guess_id(table)) if self._id is None else self._id
        groups = [named] if named else [(name,) for name in respondents.identifying(table)]
        if self._person:
            groups.append((self._person,))
        ids = (respondents.joined_ids(table, own) for own in groups)
        is_barred = np.any([self._barred.among(own, table.positions) for own in ids], axis=0)
        if not is_barred.any():
            return table
        return replace(table.keeping(~is_barred), guesses=(*table.guesses, LEFT_OUT))


def _emptying(held: list[Table]) -> Iterator[Table]:
    while held:
        yield held.pop(0)


def _in_chunks(batches: Iterable[Table], room: Room) -> Iterator[Table]:
    held, weight = [], 0
    for batch in batches:
        held.append(batch)
        weight += room.weight(batch.frame)
        if weight >= room.piece:
            yield Table.stacked(held)
            held, weight = [], 0
    if held:
        yield Table.stacked(held)

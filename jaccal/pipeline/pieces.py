"""An input's cells: whole or, if they are too many for the memory, in pieces."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
from jaccal.screening.amending import TableAmender
from jaccal.screening.log import Log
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
        corrections: Log | None = None,
    ) -> None:
        """With no `room` it is never cut. Headers are matched to the `known` names of a fit."""
        self.snapshot, self._options = snapshot, options
        self._format = files.in_parts(snapshot.path)
        self._id, self._person = book.id, book.panel.person if book.panel else None
        self._known, self._barred, self._cutting = known, barred, None
        self._corrections = corrections
        if room and self._format and not room.surely_holds(self._format.most_cells(snapshot)):
            self._cutting = Cutting(room, self._id, self._person, book.classes, book.min_donors)

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that determines the pieces."""
        read = self.snapshot.digest, self.snapshot.path.suffix.lower(), self._options
        left_out = self._barred and (self._barred, self._id, self._person)
        corrected = self._corrections and (self._corrections.digest, self._id)
        return *read, self._cutting, self._known, left_out, *filter(None, [corrected])

    @about_the_input()
    def __getitem__(self, number: int) -> Table:
        if self._cutting and isinstance(self._parsed, Partition):
            return self._parsed.piece(number)
        # Drop the cached table, so that the caller holds the only copy.
        whole = vars(self).pop("_parsed", None) or files.parse(self.snapshot, self._options)
        with self._preparing() as prepared:
            table = prepared(whole)
        if not table.frame.height:
            raise InputError(
                f"{table.source} holds nobody but people who were forgotten or dropped."
            )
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
                with self._preparing() as prepared:
                    return Partition(chunks, self._options, self._cutting, prepared)
        return files.recognised(self._format.joined(held), self._options)

    @contextmanager
    def _preparing(self) -> Iterator[Callable[[Table], Table]]:
        """Yield what renames, leaves out and corrects each part of the input, in their order."""
        amender = TableAmender(self._corrections) if self._corrections else None
        named, columns = self._id, list[str]()

        def prepared(table: Table) -> Table:
            nonlocal named, columns
            table = table.renamed(spelling.respelt(table.positions, self._known))
            if named is None and (self._barred or amender):
                named = table.hints.id or guess_id(table)
            table, columns = self._without_barred(table, named or ()), [*table.positions]
            return amender.amended(table, named or ()) if amender else table

        yield prepared
        if amender:
            barred = self._barred
            amender.finish(
                lambda ids: barred.among(ids, columns) if barred else np.zeros(len(ids), bool)
            )

    def _without_barred(self, table: Table, named: tuple[str, ...]) -> Table:
        if not self._barred:
            return table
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

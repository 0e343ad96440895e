"""Deal the rows of a table that is too large for the memory into pieces.

Rows are dealt by a hash of their ids, or else of their cells. So each piece is a fair sample, to
which a model can be fitted, and no piece depends on the order of the file.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from jaccal.errors import about_the_input
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.model.budget import Room
from jaccal.survey.codebook import FileOptions
from jaccal.survey.guess import guess_id
from jaccal.survey.table import Piece, Table
from jaccal.system import progress
from jaccal.system.arrays import Bools, Ints
from jaccal.system.scratch import Shelf

MOST_FAULTS_SHOWN = 100
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Cutting:
    """All that decides the pieces, beside the table."""

    room: Room
    id: tuple[str, ...] | None
    person: str | None  # In a panel. One person's rows stay together.


class Pieces:
    """An input, which is parsed when a piece is first wanted. Most inputs are one piece."""

    def __init__(self, snapshot: Snapshot, options: FileOptions, cutting: Cutting | None) -> None:
        self.snapshot, self._options, self._format = (
            snapshot,
            options,
            files.in_parts(snapshot.path),
        )
        fits = not (cutting and self._format) or cutting.room.surely_holds(
            self._format.most_cells(snapshot)
        )
        self._cutting = None if fits else cutting

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that determines the pieces."""
        return self.snapshot.digest, self.snapshot.path.suffix.lower(), self._options, self._cutting

    @about_the_input()
    def __getitem__(self, number: int) -> Table:
        if not self._cutting:
            return files.parse(self.snapshot, self._options)
        if isinstance(dealt := self._dealt, _Dealt):
            return dealt.piece(number)
        del self._dealt  # Whoever asked holds it now.
        return dealt

    @cached_property
    def _dealt(self) -> "Table | _Dealt":
        assert self._cutting
        assert self._format
        room, batches = self._cutting.room, self._format.batches(self.snapshot, self._options)
        held, rows, weight = [], 0, 0
        for batch in batches:
            held.append(batch)
            rows, weight = rows + batch.frame.height, weight + room.weight(batch.frame)
            if room.pieces(rows, weight) > 1:
                return _Dealt(
                    _in_chunks(chain(_emptying(held), batches), room), self._options, self._cutting
                )
        return files.recognised(self._format.joined(held), self._options)


class _Dealt:
    """The file is read in chunks, and each chunk's share of each piece is put on a shelf."""

    def __init__(self, chunks: Iterator[Table], options: FileOptions, cutting: Cutting) -> None:
        read, ids, keys, blanks, weight = Shelf(), [], [], [], 0
        for number, chunk in enumerate(chunks):
            progress.advance("ingest")
            blank = files.blank_rows(chunk, options)
            others = chunk.keeping(~blank)
            if not number:
                top = files.recognised(others, options)
                skips_blanks = files.are_spacers(others, options)
                named = top.hints.id if cutting.id is None else cutting.id
                id_columns = guess_id(top) if named is None else named
                key_columns = (cutting.person,) if cutting.person else named or (*top.positions,)
                top = top.keeping(np.zeros(top.frame.height, bool))
            blanks.append(chunk.lines[blank])
            chunk = others if skips_blanks else chunk
            read[number] = chunk.frame.with_columns(line=chunk.lines)
            ids.append(_hashes(chunk, id_columns))
            keys.append(ids[-1] if key_columns == id_columns else _hashes(chunk, key_columns))
            weight += cutting.room.weight(chunk.frame)
        ends = np.cumsum([len(own) for own in keys])
        self._rows, self._chunks = int(ends[-1]), len(ends)
        self._count = cutting.room.pieces(self._rows, weight)
        piece_of = _deal(np.concatenate(keys), self._count, together=bool(cutting.person))
        faulty = _faulty(np.concatenate(ids)) if id_columns else np.arange(0)
        piece_of[faulty if named else []] = 0  # There they are refused at once.
        if named is None:
            guess = () if len(faulty) else id_columns
            top = replace(top, hints=top.hints.model_copy(update={"id": guess}))
        if len(lines := np.concatenate(blanks)):
            note = files.blank_rows_note(lines, are_skipped=skips_blanks)
            top = replace(top, guesses=(*top.guesses, note))
        self._top, self._shelf = top, Shelf()
        for number, end in enumerate(ends):
            frame = read[number]
            places = np.arange(end - frame.height, end)
            frame = frame.with_columns(place=places)
            for piece in range(self._count):
                self._shelf[piece, number] = frame[np.flatnonzero(piece_of[places] == piece)]

    def piece(self, number: int) -> Table:
        """Return a piece, with its rows in the file's order."""
        frame = pl.concat((self._shelf[number, n] for n in range(self._chunks)), rechunk=True)
        lines, places = (frame.drop_in_place(name).to_numpy() for name in ("line", "place"))
        piece = Piece(number, self._count, self._rows, places)
        return replace(self._top, frame=frame, lines=lines, piece=piece)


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


def _hashes(table: Table, columns: Sequence[str]) -> Ints:
    """Hash some columns' text, as any version of any library would. Blanks alone give 0."""
    found = np.zeros(table.frame.height, np.uint64)
    for name in columns:
        texts = table.text(name).str.strip_chars()
        distinct = texts.drop_nulls().unique()
        digests = b"".join(hashlib.blake2b(t.encode(), digest_size=8).digest() for t in distinct)
        hashes = pl.Series(np.frombuffer(digests, "<u8"))
        own = texts.replace_strict(distinct, hashes, default=0, return_dtype=pl.UInt64)
        found = found * MULTIPLIER + own.to_numpy()
    return found


def _deal(keys: Ints, count: int, *, together: bool) -> Ints:
    """Deal rows in the order of their keys, as cards are: singly, or like ones together."""
    order, piece_of = np.argsort(keys, kind="stable"), np.empty(len(keys), np.int32)
    turns = np.cumsum(~_repeats(keys[order])) if together else np.arange(len(keys))
    piece_of[order] = turns % count
    return piece_of


def _faulty(ids: Ints) -> Ints:
    """Return the first few rows whose ids are blank or repeated."""
    order = np.argsort(ids, kind="stable")
    repeats = _repeats(ids[order])
    return np.asarray(order[repeats | np.roll(repeats, -1) | (ids[order] == 0)][:MOST_FAULTS_SHOWN])


def _repeats(ordered: Ints) -> Bools:
    return np.asarray(np.r_[False, ordered[1:] == ordered[:-1]])

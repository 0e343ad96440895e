"""Split the rows of a table that is too large for the memory into pieces.

Rows go by a hash of their ids, or else of their cells. So each piece is a fair sample, and
none depends on the order of the file. The first, whose rows are the donors, also takes some of
each rare answer and of each small class. Guesses and judgements rest on a wider sample still.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from jaccal.codebook.codebook import FileOptions
from jaccal.encoding.corrections import MOST_ANSWERS
from jaccal.formats import files
from jaccal.hotdeck.fallback import LEAST_DONORS
from jaccal.imputation.budget import Room
from jaccal.inference import sampling
from jaccal.inference.guess import guess_id
from jaccal.places.scratch import Shelf
from jaccal.runtime import progress
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.survey import respondents, spelling
from jaccal.survey.table import Piece, Table

MOST_FAULTS_SHOWN = 100
LEAST_IN_CLASS = 5  # On average. With fewer, the classes are bands of a quantity.
GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly from 0 to 1.


@dataclass(frozen=True)
class Cutting:
    """All that decides the pieces, beside the table."""

    room: Room
    id: tuple[str, ...] | None
    person: str | None  # In a panel. One person's rows stay together.
    classes: tuple[str, ...]
    min_donors: int


class Partition:
    """The file is read in chunks, and each chunk's share of each piece is put on a shelf."""

    def __init__(
        self,
        chunks: Iterator[Table],
        options: FileOptions,
        cutting: Cutting,
        prepared: Callable[[Table], Table],
    ) -> None:
        """Split them, once `prepared` has renamed any columns and dropped any rows."""
        # Put the chunks on a shelf, and count their answers.
        read, ids, keys, blanks, weight = Shelf(), [], [], [], 0
        counts, notes = _Counts(cutting.classes), dict[str, None]()
        for number, chunk in enumerate(chunks):
            progress.advance("ingest")
            blank = files.blank_rows(chunk, options)
            if not number:
                others = chunk.keeping(~blank)
                first = files.recognised(others, options)
                skips_blanks = files.are_spacers(others, options)
            blanks.append(chunk.lines[blank])
            chunk = chunk.keeping(~blank) if skips_blanks else chunk
            chunk = prepared(replace(first, frame=chunk.frame, lines=chunk.lines))
            notes |= dict.fromkeys(chunk.guesses)
            if not number:
                named = chunk.hints.id if cutting.id is None else cutting.id
                id_columns = guess_id(chunk) if named is None else named
                top = chunk.keeping(np.zeros(chunk.frame.height, bool))
            read[number] = chunk.frame.with_columns(line=chunk.lines)
            ids.append(_hashes(chunk, id_columns))
            key_columns = (cutting.person,) if cutting.person else named or (*top.positions,)
            keys.append(ids[-1] if key_columns == id_columns else _hashes(chunk, key_columns))
            weight += cutting.room.weight(chunk.frame)
            counts.add(chunk)

        ends = np.cumsum([len(own) for own in keys])
        self._rows, self._chunks = int(ends[-1]), len(ends)
        self._count = cutting.room.pieces(self._rows, weight)
        faulty = _faulty(np.concatenate(ids)) if id_columns else np.arange(0)
        if named is None:
            guess = () if len(faulty) else id_columns
            top = replace(top, hints=top.hints.model_copy(update={"id": guess}))
        if len(lines := np.concatenate(blanks)):
            notes[files.blank_rows_note(lines, are_skipped=skips_blanks)] = None
        self._top, self._shelf = replace(top, guesses=tuple(notes)), Shelf()

        # Draw each row's piece. A row with a rare answer has a better chance of the first.
        rarities = [
            counts.rarities(replace(top, frame=read[n].drop("line"))) for n in range(len(ends))
        ]
        answers, classes = map(np.concatenate, zip(*rarities, strict=True))
        lots = _Lots(np.concatenate(keys), are_people=bool(named or cutting.person))
        share, enough = 1 / self._count, max(LEAST_DONORS, 2 * cutting.min_donors)
        self._chances = np.maximum(
            sampling.chances(lots.least(answers), share, LEAST_DONORS),
            sampling.chances(lots.least(classes), share, 2 * enough, enough),
        )
        piece_of = (lots.drawn * self._count).astype(np.int32)
        piece_of[lots.drawn < self._chances] = 0
        if named:
            piece_of[faulty] = 0  # There they are refused at once.
        share = max(share, sampling.judged_share(self._rows, len(top.columns)))
        wider = sampling.chances(lots.least(answers), share, sampling.JUDGED_OF_EACH)
        self._is_judged = (lots.drawn < wider) | (piece_of == 0)

        for number, end in enumerate(ends):
            frame = read[number]
            places = np.arange(end - frame.height, end)
            frame = frame.with_columns(place=places)
            for piece in range(self._count):
                self._shelf[piece, number] = frame[np.flatnonzero(piece_of[places] == piece)]

    def piece(self, number: int) -> Table:
        """Return a piece, with its rows in the file's order."""
        frames = (self._shelf[number, n] for n in range(self._chunks))
        return self._table(pl.concat(frames, rechunk=True), number)

    def sample(self, id_columns: tuple[str, ...], ids: pl.Series | None) -> Table:
        """Return the rows to judge the table by, and any that have one of some `ids`."""

        def chosen(frame: pl.DataFrame) -> pl.DataFrame:
            is_chosen = self._is_judged[frame["place"]]
            if ids is not None and id_columns:
                own = respondents.joined_ids(replace(self._top, frame=frame), id_columns)
                is_chosen |= own.is_in(ids.implode()).to_numpy()
            return frame.filter(is_chosen)

        parts = (chosen(self._shelf[p, n]) for n in range(self._chunks) for p in range(self._count))
        return self._table(pl.concat(parts).sort("place"), 0)

    def _table(self, frame: pl.DataFrame, number: int) -> Table:
        lines, places = (frame.drop_in_place(name).to_numpy() for name in ("line", "place"))
        chances = None if number else self._chances[places]
        piece = Piece(number, self._count, self._rows, places, chances)
        return replace(self._top, frame=frame, lines=lines, piece=piece)


class _Counts:
    """How many rows give each answer, and how many of each class answer each question."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes, self._rows = classes, 0
        self._counts = defaultdict[tuple[str, bool], list[pl.DataFrame]](list)
        self._dropped: set[tuple[str, bool]] = set()

    def add(self, chunk: Table) -> None:
        """Count some rows."""
        self._rows += chunk.frame.height
        for key, cells in self._strata(chunk):
            counted = pl.concat([*self._counts.pop(key, ()), cells.value_counts(name="count")])
            counted = counted.group_by("text").agg(pl.col("count").sum())
            if counted.height > MOST_ANSWERS and not key[1]:
                self._dropped.add(key)
            else:
                self._counts[key] = [counted]

    def rarities(self, chunk: Table) -> tuple[Ints, Ints]:
        """Return, for each row, the count of its rarest answer and its least count by class."""
        least = np.full((2, chunk.frame.height), self._rows, np.int32)
        for key, cells in self._strata(chunk):
            (counted,) = self._counts[key]
            if key[1] and counted.height * LEAST_IN_CLASS > self._rows:
                continue
            own = cells.replace_strict(counted["text"], counted["count"], return_dtype=pl.Int32)
            own = own.set(cells.is_null(), self._rows)
            np.minimum(least[int(key[1])], own.to_numpy(), out=least[int(key[1])])
        return least[0], least[1]

    def _strata(self, chunk: Table) -> Iterator[tuple[tuple[str, bool], pl.Series]]:
        classes = pl.Series("text", _hashes(chunk, self._classes))
        for name in chunk.positions:
            if (name, False) not in self._dropped:
                yield (name, False), chunk.text(name)
            if self._classes:
                yield (name, True), classes.set(chunk.text(name).is_null(), None)


class _Lots:
    """A number from 0 to 1 for each row. One person's rows share it."""

    def __init__(self, keys: Ints, *, are_people: bool) -> None:
        self._owners = np.unique(keys, return_inverse=True)[1] if are_people else None
        if are_people:  # So nobody changes piece because somebody else came.
            self.drawn: Floats = (keys >> np.uint64(11)) / 2**53
        else:  # Rows that are alike must not all go together.
            self.drawn = np.argsort(np.argsort(keys, kind="stable")) * GOLDEN % 1

    def least(self, counts: Ints) -> Ints:
        """Give each row the least of its person's counts."""
        if self._owners is None:
            return counts
        by_person = np.full(len(counts), len(counts), counts.dtype)
        np.minimum.at(by_person, self._owners, counts)
        return np.asarray(by_person[self._owners])


def _hashes(table: Table, columns: Sequence[str]) -> Ints:
    """Hash some columns' text. Blanks alone give 0."""
    hashes = np.zeros(table.frame.height, np.uint64)
    for name in columns:
        hashes = hashes * spelling.MULTIPLIER + spelling.hashes(table.text(name).str.strip_chars())
    return hashes


def _faulty(ids: Ints) -> Ints:
    """Return the first few rows whose ids are blank or repeated."""
    order = np.argsort(ids, kind="stable")
    repeats: Bools = np.r_[False, ids[order][1:] == ids[order][:-1]]
    return np.asarray(order[repeats | np.roll(repeats, -1) | (ids[order] == 0)][:MOST_FAULTS_SHOWN])

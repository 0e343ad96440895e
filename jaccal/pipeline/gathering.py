"""Put the results of a table's pieces back in the file's order, by way of the disk."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from jaccal.formats.rows import Rows
from jaccal.places.scratch import Shelf
from jaccal.runtime.arrays import Ints
from jaccal.survey.table import Piece, Table


class Gathered:
    """One result, kept on the disk in stretches of consecutive rows that each fit in memory."""

    def __init__(self) -> None:
        self._shelf, self._stretches = Shelf(), set[int]()
        self._tops: dict[int, Table] = {}

    def add(self, piece: Piece, table: Table, copies: Ints, rows: Ints) -> None:
        """Take a piece's result. For each of its rows, give the imputation and the piece's row."""
        places = copies.astype(np.int64) * piece.rows + piece.places[rows]
        frame = table.frame.with_columns(place=places, stretch=places * piece.count // piece.rows)
        by_stretch = frame.partition_by("stretch", as_dict=True, include_key=False)
        for (stretch,), own in by_stretch.items():
            self._shelf[stretch, piece.number] = own
            self._stretches.add(stretch)
        self._tops[piece.number] = replace(
            table, frame=table.frame.clear(), lines=np.arange(0), piece=None
        )

    @property
    def rows(self) -> Rows:
        """The table, in types that hold every piece's cells."""
        top = Table.stacked([self._tops[number] for number in sorted(self._tops)])

        def frames() -> Iterator[pl.DataFrame]:
            for stretch in sorted(self._stretches):
                keys = (key for n in self._tops if (key := (stretch, n)) in self._shelf)
                frame = pl.concat(self._shelf[key].cast(top.frame.schema) for key in keys)
                yield frame.sort("place", maintain_order=True).drop("place")

        return Rows(top, frames)

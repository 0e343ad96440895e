"""What a memory limit allows. Results depend on it and on the table, never on the cores."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import ByteSize, TypeAdapter

from jaccal.encoding import evidence
from jaccal.errors import InputError
from jaccal.hotdeck.neighbourhoods import WIDE, Shape
from jaccal.models import training
from jaccal.places.addresses import Place
from jaccal.runtime.threads import at_most, cores
from jaccal.runtime.workers import Workers
from jaccal.survey.survey import Survey

GB, MOST_BYTES = 10**9, 10**18
# Sizes at 1 GB. They grow with its square root, as each sets the side of a square matrix.
EXACT_ROWS, POOL = 1500, 2000
MOST_POOL = 8000  # A larger pool costs time in proportion, and gains next to nothing.
# `auto` is as accurate with half a pool, where `knn` loses up to a point. From so many pools' rows
# its models need still fewer donors.
AUTO_SHAPES, MANY_POOLS = (Shape(0.25, 0.5), Shape(0.75, 0.25)), 3
MOST_ANCHORS = 2000  # Placing rows from this many votes as well as calibrating them all does.
AUTO_ANCHORS = 256  # It gains nothing from more.
PROCESS_CELLS = 500_000  # With so many in the rows to fill, processes repay their start.

# Peak bytes, rounded up from measurements.
LIBRARIES = 550 * 10**6  # Python, Polars, DuckDB, and Prefect with its server.
PER_PROCESS = 130 * 10**6
TABLE_COPIES = 2.5
PER_CELL, PER_GAP, PER_ANY_CELL = 14, 130, 185
TEXT_CELL_BYTES, INLINE_BYTES = 16, 12  # Polars keeps a shorter text within its cell.
FIXED_SHARE = 0.12  # Of the memory: for the blocks and the fit, which grow with it.
PIECE_SHARE, LEAST_PIECE_ROWS = 0.6, 2000
PER_CALIBRATED_PAIR, PER_BLOCK_PAIR = 64, 48
PER_POOL_BIT, PER_BIT_PAIR = 60, 40
PER_LEARNT_ROW = 7000  # For each thread of a fit.


@dataclass(frozen=True)
class Budget:
    """How a table is cut up."""

    exact: bool  # Whether every row is calibrated.
    anchors: int
    pool: int
    shape: Shape  # Of each neighbourhood of a larger table.
    holdout_rows: int
    workers: Workers

    @classmethod
    def of(
        cls, survey: Survey, memory: str, method: str = "auto", copies: int = 1, held: int = 0
    ) -> "Budget":
        """Plan for `copies` imputations beside `held` bytes more, or refuse with the estimate."""
        within = partial(cls._within, survey, method, copies, held)
        budget, needed = within(bytes_in(memory))
        if needed > bytes_in(memory):
            while (more := within(needed)[1]) > needed:
                needed = more * 21 // 20
            raise _too_large(f"{survey.source} ({len(survey):,} rows)", needed, memory)
        return budget

    @classmethod
    def _within(
        cls, survey: Survey, method: str, copies: int, held: int, allowed: int
    ) -> tuple["Budget", int]:
        n, side = len(survey), math.sqrt(allowed / GB)
        most, most_exact = (AUTO_ANCHORS,) * 2 if method == "auto" else (MOST_ANCHORS, n)
        exact = n <= min(EXACT_ROWS * side, most_exact)
        anchors = n if exact else min(int(EXACT_ROWS * side), most)
        pool = min(int(POOL * side), MOST_POOL)
        shape = AUTO_SHAPES[n >= MANY_POOLS * pool] if n > pool and method == "auto" else WIDE
        bits, donors = _bits(survey), min(pool, n)
        holdout_rows = min(donors, training.MOST_ROWS)
        table = TABLE_COPIES * survey.table_bytes
        base = LIBRARIES + held + PER_CELL * survey.cells.size
        fitting = table + max(
            PER_CALIBRATED_PAIR * anchors**2,
            PER_BLOCK_PAIR * holdout_rows**2,
            PER_BIT_PAIR * bits**2,
        )
        filled = copies * (table + PER_GAP * np.count_nonzero(survey.gaps))
        block = 1 + donors * (PER_BLOCK_PAIR * min(pool // 4, n) + PER_POOL_BIT * bits)
        room = Room(allowed, copies)
        spare = allowed - base - filled
        if survey.pieces > 1:
            spare -= room.whole - room.piece
        threads, processes = (
            int(np.clip(spare // (block + own), 1, cores())) for own in (0, PER_PROCESS)
        )
        is_long = survey.gaps.any(axis=1).sum() * len(survey.questions) >= PROCESS_CELLS
        workers = Workers(processes, True) if is_long and processes > 1 else Workers(threads)
        needed = int(base + max(fitting, filled + block))
        return cls(exact, anchors, pool, shape, holdout_rows, workers), needed


@dataclass(frozen=True)
class Room:
    """How much of a table may be in memory at once. Its file's format plays no part."""

    allowed: int
    copies: int  # Imputations.

    def weight(self, frame: pl.DataFrame) -> int:
        """Return the bytes that filling some rows may take, were every cell a gap."""
        lengths = pl.selectors.string().str.len_bytes().cast(pl.Int64)
        text = frame.select(lengths.filter(lengths > INLINE_BYTES).sum()).to_numpy().sum()
        return self.copies * int(PER_ANY_CELL * frame.height * frame.width + TABLE_COPIES * text)

    @property
    def whole(self) -> int:
        """The greatest weight of a table that is filled in one piece."""
        return max(int((1 - FIXED_SHARE) * self.allowed) - LIBRARIES, 1)

    @property
    def piece(self) -> int:
        """The greatest weight of a piece, which shares the memory with the donors."""
        return max(int(PIECE_SHARE * self.whole), 1)

    def surely_holds(self, cells: int) -> bool:
        """Whether a table of at most so many cells needs no weighing."""
        return self.copies * PER_ANY_CELL * cells <= self.whole

    def pieces(self, rows: int, weight: int) -> int:
        """Count the pieces of a table."""
        wanted = 1 if weight <= self.whole else -(-weight // self.piece)
        return max(min(wanted, rows // LEAST_PIECE_ROWS), 1)


def room_for_rows(survey: Survey, memory: str) -> int:
    """Count the rows that a fit's threads may hold between them, whatever the file's format."""
    held = LIBRARIES + (PER_CELL + TABLE_COPIES * TEXT_CELL_BYTES) * survey.cells.size
    return int((bytes_in(memory) - held) // PER_LEARNT_ROW)


def threads_within(survey: Survey, memory: str) -> AbstractContextManager[None]:
    """Hold the work on a survey to the threads that the memory has room for."""
    room = room_for_rows(survey, memory)
    each = min(len(survey), training.learnt_rows(_bits(survey), room))
    return at_most(max(room // max(each, 1), 1))


@cache
def bytes_in(memory: str) -> int:
    """Read a size such as `4GB` or `512M`."""
    size = f"{memory}B" if memory.upper().endswith(("K", "M", "G", "T")) else memory
    return min(int(TypeAdapter(ByteSize).validate_python(size)), MOST_BYTES)


def refuse_huge_file(path: Place, memory: str) -> None:
    """Refuse a file that could not even be read within the limit, without trying."""
    if not isinstance(path, Path):
        return
    is_whole = path.is_file() and path.suffix.lower() not in (".duckdb", ".ddb")
    if is_whole and TABLE_COPIES * path.stat().st_size > bytes_in(memory):
        raise _too_large(str(path), LIBRARIES + int(2 * TABLE_COPIES * path.stat().st_size), memory)


def _bits(survey: Survey) -> int:
    return int(evidence.responses(survey).layout.widths.sum())


def _too_large(what: str, needed: int, memory: str) -> InputError:
    size = math.ceil(10 * needed / GB) / 10
    return InputError(
        f"{what} needs about {size:g} GB, and --memory allows {memory}. Pass --memory "
        f"{size:g}GB, or split the table."
    )

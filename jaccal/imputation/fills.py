"""What became of each gap of a wave, and why."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from jaccal.names import FillName
from jaccal.runtime.arrays import Floats, Ints
from jaccal.statuses import NOBODY, Status
from jaccal.survey.question import Question
from jaccal.survey.survey import Survey

OUTCOME = pl.Schema(
    {
        "imputation": pl.Int32,  # From 1.
        "respondent": pl.Int32,  # A row of the wave.
        "question": pl.Int32,
        "status": pl.Int8,
        "donor": pl.Int32,  # A row of the donors' survey, or NOBODY if none gave a value.
        "probability": pl.Float32,  # Of the level filled in.
    }
)
# Columns that are there only if fills are to be explained. `schema.sql` describes them.
EVIDENCE = ("chances", "parts", "neighbours", "overlap", "initial", "similarity")
NUMBER_EVIDENCE = ("expected", "lower", "upper")
# Columns that are there only if some fill is no donor's own answer: its text, and its rule.
COMPUTED = ("value", "rule")


@dataclass(frozen=True)
class FillSettings:
    """The settings that a wave's fills depend on."""

    fill: FillName = "best"  # Always `draw` with imputations.
    imputations: int | None = None
    seed: int = 0
    shift: tuple[str, ...] = ()

    def is_like(self, other: "FillSettings") -> bool:
        """Whether values that were filled by the other settings may stand among these."""
        return replace(self, seed=other.seed) == other

    @property
    def numbers(self) -> range:
        """The imputations' numbers."""
        return range(1, 1 + (self.imputations or 1))


@dataclass(frozen=True)
class Fills:
    """One row for each gap in each imputation."""

    settings: FillSettings
    blocks: int
    # Under a cap on donors: the uses by earlier waves' respondents who are not in this one.
    other_uses: Ints | None = None  # By imputation, donor and question.
    gaps: pl.DataFrame = field(default_factory=OUTCOME.to_frame)
    refilled: int = 0  # Those who return, from another kind of fill.

    def with_gaps(self, wave: Survey, parts: Iterable[pl.DataFrame]) -> "Fills":
        """Gather rows in the file's order. A classification keeps only those of its label."""
        gaps = pl.concat([OUTCOME.to_frame(), *parts], how="diagonal_relaxed")
        if wave.label:
            gaps = gaps.filter(pl.col("status") != Status.NOT_IMPUTED.value)
        in_file = pl.lit(pl.Series(wave.file_rows)).gather(pl.col("respondent"))
        return replace(self, gaps=gaps.sort("imputation", in_file, "question"))

    def answers(
        self, wave: Survey, donors: Survey, imputation: int | None = 1
    ) -> Iterator[tuple[int, Ints, Question, Ints]]:
        """Yield each question's fills, in one imputation or in all.

        That is its place, its filled rows, the donors' question with any answers that rules added,
        and the number of each row's answer.
        """
        imputations, rows, questions, givers = self._numbers
        is_computed = self.gaps.with_columns(own=self.values.is_not_null())["own"].to_numpy()
        wanted = (givers != NOBODY) | is_computed
        if imputation is not None:
            wanted &= imputations == imputation
        chosen = np.flatnonzero(wanted)
        chosen = chosen[np.argsort(questions[chosen].astype(np.int16), kind="stable")]
        counts = np.bincount(questions[chosen])
        for place, end in enumerate(counts.cumsum().tolist()):
            if not len(at := chosen[end - counts[place] : end]):
                continue
            question, answers = donors.questions[place], donors.cells[givers[at], place]
            if is_computed[at].any():
                values = self.gaps["value"].gather(at)
                added = values.rank("dense").cast(pl.Int32) + len(question.answers.keys) - 1
                answers = added.fill_null(pl.Series(answers)).to_numpy()
                question = question.with_answers(
                    values.drop_nulls().unique().sort().to_list(),
                    wave.questions[place],
                    donors.codebook.questions[question.name],
                    wave.decimal_comma,
                )
            yield place, rows[at], question, answers

    @cached_property
    def _numbers(self) -> list[Ints]:
        return [self.gaps[n].to_numpy() for n in ("imputation", "respondent", "question", "donor")]

    @property
    def values(self) -> pl.Expr:
        """The text of each fill that follows from a rule, and null for the rest."""
        return pl.col("value") if "value" in self.gaps.columns else pl.lit(None, pl.String)

    def chances(self, question: int) -> tuple[Ints, Floats]:
        """Return a question's filled rows, and the probability of each level in each."""
        filled = self.gaps.filter(question=question).select("respondent", pl.col("^chances$"))
        if "chances" not in filled.columns or not (filled := filled.drop_nulls()).height:
            return np.arange(0), np.zeros((0, 1), np.float32)
        chances = filled["chances"].explode(empty_as_null=False).to_numpy()
        return filled["respondent"].to_numpy(), chances.reshape(filled.height, -1)

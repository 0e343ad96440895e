"""The values that earlier runs gave, in a form that outlasts the fit which gave them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from jaccal.encoding import corrections
from jaccal.imputation.fills import COMPUTED, OUTCOME, Fills, FillSettings
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import DONOR_REMOVED, KEPT, NOBODY
from jaccal.survey import spelling
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey

OWN_COLUMNS = ("key", "text")


@dataclass(frozen=True)
class Published:
    """One wave's fills, or one piece's."""

    settings: FillSettings
    questions: tuple[str, ...]  # Those whose answers the fingerprints cover.
    # Those who had gaps, in the file's order: respondent, id, fingerprint, and why they were left.
    rows: pl.DataFrame
    # As in `Fills`, with the `key` and the `text` of each answer that a donor once gave. A question
    # is a place in `questions`.
    gaps: pl.DataFrame
    is_counted: bool = True  # Whether the model's count of each donor's uses takes these in.

    @classmethod
    def of(cls, wave: Survey, donors: Survey, fills: Fills) -> "Published":
        """Take a filled wave."""
        nothing = dict.fromkeys({*COMPUTED} - {*fills.gaps.columns}, pl.lit(None, pl.String))
        gaps = fills.gaps.with_columns(**nothing)
        key, text = donated(donors, gaps["donor"].to_numpy(), gaps["question"].to_numpy())
        is_given = pl.col("value").is_null() | pl.col("rule").is_in([KEPT, DONOR_REMOVED])
        gaps = gaps.with_columns(text=pl.when(is_given).then(pl.coalesce("value", text)), key=key)
        any_key = pl.coalesce("key", _keys(donors, gaps))
        gaps = gaps.with_columns(key=pl.when(is_given).then(any_key))
        has_gaps = pl.col("respondent").is_in(gaps["respondent"].implode())
        rows = described(wave, wave.numbers).filter(has_gaps)
        return cls(fills.settings, tuple(wave.numbers), rows, gaps)

    def covering(self, wave: Survey, questions: Collection[str]) -> "Published":
        """Keep the `questions` that a later table has too, and fingerprint its `wave` by those."""
        theirs = spelling.respelt(self.questions, questions)
        names = [name for name in self.questions if name in questions or name in theirs]
        if names == [*self.questions] and not theirs:
            return self
        places = {self.questions.index(name): place for place, name in enumerate(names)}
        gaps = self.gaps.filter(pl.col("question").is_in([*places]))
        rows = described(wave, names).join(self.rows, "respondent", "semi", maintain_order="left")
        gaps = gaps.with_columns(pl.col("question").replace(places))
        return replace(self, questions=tuple(theirs.get(n, n) for n in names), rows=rows, gaps=gaps)

    def moved(self, then: Survey, now: Survey) -> "Published":
        """Refer to other donors. A value that they withdrew is dropped, to be filled again."""
        if then is now:
            return self
        gaps = self.gaps
        for name, answers in corrections.withdrawn(then, now).items():
            if name in self.questions:
                is_theirs = pl.col("question") == self.questions.index(name)
                gaps = gaps.remove(is_theirs & pl.col("key").is_in([*answers]))
        if _have_one_fit(then, now):
            return replace(self, gaps=gaps)
        rows = np.full(len(then) + 1, NOBODY, np.int32)
        if then.codebook.id:
            ours, theirs = now.paired_with(then)
            rows[theirs] = ours
        gaps = gaps.with_columns(donor=rows[gaps["donor"].to_numpy()])
        return replace(self, gaps=gaps, is_counted=False).without_evidence()

    def without_evidence(self) -> "Published":
        """Keep the values, and not why they were chosen."""
        rule = pl.coalesce("rule", pl.when(pl.col("key").is_not_null()).then(pl.lit(KEPT)))
        return replace(self, gaps=self.gaps.select(*OUTCOME, *OWN_COLUMNS, "value", rule=rule))

    def keeping(self, chosen: Bools) -> "Published":
        """Return some of its rows."""
        rows = self.rows.filter(chosen)
        gaps = self.gaps.join(rows, "respondent", "semi", maintain_order="left")
        return replace(self, rows=rows, gaps=gaps)


def described(wave: Survey, questions: Collection[str]) -> pl.DataFrame:
    """Give each respondent a hash of their answers to some questions, in the file's order."""
    fingerprints = np.zeros(len(wave), np.uint64)
    for name in questions:
        cells = wave.cells[:, wave.numbers[name]]
        keys = pl.Series([*wave[name].answers.keys, "\0skip", "\0gap"], dtype=pl.String)
        answers = np.where(cells >= 0, cells, np.where(cells == GAP, -1, -2))
        fingerprints = fingerprints * spelling.MULTIPLIER + spelling.hashes(keys)[answers]
    rows = {"id": wave.ids, "fingerprint": fingerprints, "left": wave.left.astype(np.int8)}
    frame = pl.DataFrame({"respondent": np.arange(len(wave), dtype=np.int32), **rows})
    return frame[np.argsort(wave.file_rows)]


def donated(donors: Survey, rows: Ints, questions: Ints) -> tuple[pl.Series, pl.Series]:
    """Return the key and the text of some donors' answers, or null where there is none."""
    answers = [question.answers for question in donors.questions]
    starts = np.cumsum([0, *(len(own.keys) for own in answers)])
    cells = donors.cells[rows, questions]
    has_none = pl.Series((rows == NOBODY) | (cells < 0))
    places = pl.Series(starts[questions] + cells).set(has_none, None)
    keys = pl.Series([key for own in answers for key in own.keys], dtype=pl.String)
    texts = pl.Series([text for own in answers for text in own.texts], dtype=pl.String)
    return keys.gather(places), texts.gather(places)


def _keys(donors: Survey, gaps: pl.DataFrame) -> pl.Series:
    """Return the key of each text that has lost its donor."""
    loose = gaps.filter(donor=NOBODY).select("question", "text").drop_nulls().unique()
    keys = []
    for place, text in loose.rows():
        answers = donors.questions[place].answers
        known = dict(zip(answers.texts, answers.keys, strict=True))
        keys.append(known.get(text) or spelling.key_of(text, donors.decimal_comma))
    loose = loose.with_columns(loose_key=pl.Series(keys, dtype=pl.String))
    return gaps.join(loose, ["question", "text"], "left", maintain_order="left")["loose_key"]


def _have_one_fit(a: Survey, b: Survey) -> bool:
    """Whether rows and levels are numbered alike in both, so that evidence reads the same."""
    ours, theirs = ([(q.name, q.width, q.scale.levels) for q in own.questions] for own in (a, b))
    is_same_order = bool(a.codebook.id) or np.array_equal(a.file_rows, b.file_rows)
    return a.ids.equals(b.ids) and ours == theirs and is_same_order

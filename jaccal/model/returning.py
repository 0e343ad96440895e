"""What a wave inherits from the last: returning respondents' values, and donors' uses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.donors.status import NOBODY, Status
from jaccal.model.fills import OUTCOME, FillSettings
from jaccal.model.model import Model
from jaccal.survey.survey import Survey
from jaccal.system.arrays import Ints


@dataclass(frozen=True)
class Inherited:
    """Fills that stand as they were published, and what else counts against a cap on donors."""

    gaps: pl.DataFrame  # With the rows of the new wave.
    other_uses: Ints | None


def inherit(model: Model, wave: Survey, settings: FillSettings) -> Inherited:
    """Keep the values of whoever returns unchanged, unless this wave asks for other fills."""
    last, before, cap = (
        model.last_fills,
        model.last_wave or model.survey,
        wave.policy.max_donor_uses,
    )
    if last is None:
        return Inherited(OUTCOME.to_frame(), None)
    now, then, same = wave.paired_with(before)
    other_uses = None
    if cap:
        # Whoever is filled afresh gives their donors back. Without ids, only answers tell who.
        returned = pl.Series(then if wave.codebook.id else then[same], dtype=pl.Int32).implode()
        absent = last.gaps.filter(~pl.col("respondent").is_in(returned))
        other_uses = uses(absent, model.survey, last.settings)
        other_uses += 0 if last.other_uses is None else last.other_uses
        if len(other_uses) != len(settings.numbers):
            other_uses = other_uses.max(axis=0, keepdims=True).repeat(len(settings.numbers), 0)
    same &= settings.is_like(last.settings)
    same &= wave.left[now] == before.left[then]
    rows = pl.DataFrame({"now": now[same], "respondent": then[same]}).cast(pl.Int32)
    kept = last.gaps.join(rows, on="respondent").with_columns(respondent="now").drop("now")
    return Inherited(kept, other_uses)


def uses(gaps: pl.DataFrame, donors: Survey, settings: FillSettings) -> Ints:
    """Count gifts by imputation, donor and question. A linked group's count under its first."""
    first = {member: group[0] for group in donors.rules.linked for member in group}
    gifts = gaps.filter(pl.col("donor") != NOBODY, pl.col("status") != Status.DEDUCED.value).select(
        pl.col("imputation") - 1, "donor", pl.col("question").replace(first), "respondent"
    )
    counts = np.zeros((len(settings.numbers), *donors.cells.shape), np.int32)
    np.add.at(counts, tuple(gifts.unique().drop("respondent").to_numpy().T), 1)
    return counts

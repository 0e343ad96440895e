"""What a wave inherits from earlier ones: returning respondents' values, and donors' uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components

from jaccal.imputation.fills import COMPUTED, OUTCOME, FillSettings
from jaccal.imputation.model import Model
from jaccal.imputation.published import OWN_COLUMNS, Published, described, donated
from jaccal.runtime.arrays import Bools, Floats, Ints
from jaccal.statuses import KEPT, NOBODY, Status
from jaccal.survey.survey import Survey

IN_PLACE = 0.9  # Without ids: if as many rows match in their places as anywhere, none has moved.


@dataclass(frozen=True)
class Inherited:
    """Fills that stand as they were published, and what else counts against a cap on donors."""

    gaps: pl.DataFrame  # With the rows of the new wave.
    other_uses: Ints | None
    refilled: int  # Those who return unchanged, but from a run with another kind of fill.


def inherit(
    model: Model, wave: Survey, settings: FillSettings, recalled: Iterable[Published] = ()
) -> Inherited:
    """Keep the values of whoever returns unchanged, from the newest wave that has them.

    `recalled` are waves that the model does not hold itself, newest first.
    """
    is_open, is_unlike = np.ones(len(wave), bool), np.zeros(len(wave), bool)
    parts, counted = [OUTCOME.to_frame()], [OUTCOME.to_frame()]
    rows: dict[tuple[str, ...], pl.DataFrame] = {}
    for published in chain(recalled, model.published):
        if not wave.numbers.keys() >= {*published.questions}:
            continue
        if published.questions not in rows:
            rows[published.questions] = described(wave, published.questions)
        pairs = _paired(rows[published.questions], published.rows, has_ids=bool(wave.codebook.id))
        pairs = pairs.filter(is_open[pairs["now"]])
        if not settings.is_like(published.settings):
            is_unlike[pairs["now"]] = True
            continue
        is_open[pairs["now"]] = False
        places = pl.Series([wave.numbers[name] for name in published.questions], dtype=pl.Int32)
        gaps = published.gaps.join(pairs, "respondent", maintain_order="left")
        gaps = gaps.with_columns(respondent="now", question=places.gather(gaps["question"]))
        parts.append(_linked(gaps.drop("now"), model.survey))
        if published.is_counted:
            counted.append(parts[-1].select(*OUTCOME))
    kept = _still_wanted(pl.concat(parts, how="diagonal_relaxed"), wave, settings)
    if "rule" in kept.columns and kept["rule"].is_null().all():
        kept = kept.drop(COMPUTED)
    other_uses = _other_uses(model, wave, settings, pl.concat(counted), is_unlike)
    return Inherited(kept, other_uses, int((is_unlike & is_open).sum()))


def count_returning(wave: Survey, earlier: Survey) -> int:
    """Count those of an earlier table who are in a wave, unchanged."""
    now, then = (described(survey, wave.numbers) for survey in (wave, earlier))
    return _paired(now, then, has_ids=bool(wave.codebook.id)).height


def uses(gaps: pl.DataFrame, donors: Survey, settings: FillSettings) -> Ints:
    """Count gifts by imputation, donor and question. A linked group's count under its first."""
    first = {member: group[0] for group in donors.rules.linked for member in group}
    gifts = gaps.filter(pl.col("donor") != NOBODY, pl.col("status") != Status.DEDUCED.value).select(
        pl.col("imputation") - 1, "donor", pl.col("question").replace(first), "respondent"
    )
    counts = np.zeros((len(settings.numbers), *donors.cells.shape), np.int32)
    np.add.at(counts, tuple(gifts.unique().drop("respondent").to_numpy().T), 1)
    return counts


def unfinished(kept: pl.DataFrame, wave: Survey, settings: FillSettings) -> Bools:
    """Return the cells that still lack a status, in some imputation."""
    counts = np.zeros(wave.cells.shape, np.int16)
    np.add.at(counts, (kept["respondent"].to_numpy(), kept["question"].to_numpy()), 1)
    wanted = wave.flagged & (wave.fillable | (not wave.label))
    return np.asarray(wanted & (counts < len(settings.numbers)))


def _paired(now: pl.DataFrame, then: pl.DataFrame, *, has_ids: bool) -> pl.DataFrame:
    """Pair the rows that are unchanged. Without ids, a file may have lost or gained a row."""
    now, alike = now.rename({"respondent": "now"}), ["fingerprint", "left"]
    pairs = now.join(then, ["id", *alike], maintain_order="left")
    if not has_ids:
        turn = pl.int_range(pl.len()).over(alike).alias("turn")
        moved = now.with_columns(turn).join(then.with_columns(turn), [*alike, "turn"])
        # Rows of another file match too, by chance. The same file has them in the same order.
        places = moved.select(pl.col("id", "id_right").cast(pl.Int64, strict=False))
        steps = places.sort("id")["id_right"].diff()
        is_same_file = (steps > 0).sum() >= IN_PLACE * moved.height > 0
        pairs = moved if is_same_file and pairs.height < IN_PLACE * moved.height else pairs
    return pairs.select("now", "respondent")


def _linked(gaps: pl.DataFrame, donors: Survey) -> pl.DataFrame:
    """Let a value stand by itself if its donor no longer holds it."""
    key, _ = donated(donors, gaps["donor"].to_numpy(), gaps["question"].to_numpy())
    is_loose = pl.col("key").is_not_null() & pl.col("key").ne_missing(key)
    return gaps.with_columns(
        donor=pl.when(is_loose).then(NOBODY).otherwise("donor"),
        value=pl.when(is_loose).then("text").otherwise("value"),
        rule=pl.coalesce("rule", pl.when(is_loose).then(pl.lit(KEPT))),
    ).drop(OWN_COLUMNS)


def _still_wanted(kept: pl.DataFrame, wave: Survey, settings: FillSettings) -> pl.DataFrame:
    """Drop what is no gap to fill any more, and what rules tie to a gap that is filled again."""
    rows, questions = kept["respondent"].to_numpy(), kept["question"].to_numpy()
    was_fillable = (kept["status"] != Status.NOT_IMPUTED.value).to_numpy()
    kept = kept.filter(wave.flagged[rows, questions] & (wave.fillable[questions] == was_fillable))
    if not (unfinished(kept, wave, settings) & wave.fillable)[kept["respondent"]].any():
        return kept
    ties, parts = _ties(wave), []
    for own in kept.partition_by("imputation"):
        again = unfinished(own, wave, FillSettings()) & wave.fillable
        tied = again.astype(np.float32) @ ties > 0
        parts.append(own.filter(~tied[own["respondent"].to_numpy(), own["question"].to_numpy()]))
    return pl.concat(parts)


def _ties(wave: Survey) -> Floats:
    """Return, by question and another, 1 if a fill of the first may bear on the second's."""
    ties = np.eye(len(wave.questions), dtype=bool)
    named = ([wave.numbers[name] for name in names] for _, names in wave.codebook.edits())
    for group in (*named, *wave.rules.linked):
        ties[group[0], list(group)] = True
    _, groups = connected_components(ties, directed=False)
    ties = groups[:, None] == groups
    for place in wave.rules.filters:
        ties[np.ix_(ties[:, place], np.array(wave.rules.follow_ups(place), int))] = True
    return np.asarray(ties, np.float32)


def _other_uses(
    model: Model, wave: Survey, settings: FillSettings, counted: pl.DataFrame, is_unlike: Bools
) -> Ints | None:
    """Count, under a cap, the gifts to earlier respondents who are not in this wave."""
    if not (wave.policy.max_donor_uses and (last := model.last_fills)):
        return None
    now, then = wave.paired_with(model.last_wave or model.survey)
    # Whoever is filled afresh gives their donors back. Without ids, only answers tell who.
    kept = np.isin(now, counted["respondent"].to_numpy())
    is_afresh = ~kept & (is_unlike[now] | bool(wave.codebook.id))
    afresh = pl.Series(then[is_afresh], dtype=pl.Int32).implode()
    used = uses(last.gaps.remove(pl.col("respondent").is_in(afresh)), model.survey, last.settings)
    used += 0 if last.other_uses is None else last.other_uses
    if len(used) != len(settings.numbers):
        used = used.max(axis=0, keepdims=True).repeat(len(settings.numbers), 0)
    return np.asarray((used - uses(counted, model.survey, settings)).clip(0))

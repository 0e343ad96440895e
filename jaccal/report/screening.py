"""The page of a screen. Unlike a run's report, it holds some respondents' answers."""

from pathlib import PurePath

import numpy as np
import polars as pl

from jaccal.report import charts
from jaccal.report.templates import TEMPLATES
from jaccal.screening import careless, copies
from jaccal.screening.overview import Overview
from jaccal.survey.survey import Survey

MOST_LISTED, MOST_PAIRS = 25, 10
LIMITS = {"copy": copies.LIMIT, "careless": careless.LIMIT}
Pair = tuple[str, str, list[tuple[str, ...]]]  # Two ids, and both answers to each question.


def render(
    wave: Survey, overview: Overview, found: pl.DataFrame, scores: pl.DataFrame, notes: list[str]
) -> str:
    """Return the page."""
    with charts.styled():
        histograms = {
            name: charts.histogram(scores[name].drop_nulls().to_numpy(), limit, f"{name} score")
            for name, limit in LIMITS.items()
            if scores[name].count()
        }
    by_kind = found.partition_by("kind", as_dict=True, maintain_order=True)
    return TEMPLATES.get_template("screening.html").render(
        title=PurePath(wave.source).name,
        overview=overview,
        notes=notes,
        histograms=histograms,
        listed={kind: own.head(MOST_LISTED).to_dicts() for (kind,), own in by_kind.items()},
        pairs=_pairs(wave, found.filter(kind="copy")),
    )


def _pairs(wave: Survey, copied: pl.DataFrame) -> list[Pair]:
    """Set the surest copies beside their sources, where both are in this table."""
    is_here = pl.all_horizontal(pl.col("id", "other_id").is_in(wave.ids.implode()))
    shown = copied.filter(is_here & ~pl.col("reason").str.contains(copies.EARLIER, literal=True))
    pairs = []
    for ids in shown.head(MOST_PAIRS).select("id", "other_id").rows():
        cells = wave.cells[[np.flatnonzero(wave.ids == id_)[0] for id_ in ids]].T
        answers = [
            (question.name, *(question.shown(a) if a >= 0 else "" for a in both))
            for question, both in zip(wave.questions, cells, strict=True)
            if both.max() >= 0
        ]
        pairs.append((ids[0], ids[1], answers))
    return pairs

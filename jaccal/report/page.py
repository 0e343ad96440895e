"""One self-contained HTML page about a run. It holds counts and shares, and no respondent's row."""

from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from jaccal.analysis.sensitivity import Sensitivity
from jaccal.diagnostics import blanks
from jaccal.diagnostics.blanks import Left, Patterns
from jaccal.diagnostics.questions import QuestionSummary
from jaccal.diagnostics.summary import Summary
from jaccal.imputation.fills import Fills
from jaccal.names import VERSION
from jaccal.report import charts, graph, methods
from jaccal.report.templates import TEMPLATES
from jaccal.report.wording import figures_of, raking, settling, worded
from jaccal.runtime.arrays import Floats, Ints
from jaccal.similarity import answers
from jaccal.similarity.measures import Calibrated, Measure
from jaccal.statuses import NOBODY
from jaccal.survey.question import Question
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey

MOST_MOVED, MOST_LEVELS_CHARTED = 5, 8
SPECTRUM_ROWS = 1000
READ_ON = " Read what follows before you use them."


def render(
    summary: Summary,
    wave: Survey,
    fills: Fills,
    measure: Measure | None,
    settings: dict[str, Any],
    stopped: str | None = None,
) -> str:
    """Return the page. `stopped` is what a gate said, if one stopped the run."""
    shown = _flat(settings | {"fill": summary.fill})  # Imputations are draws, whatever `fill` is.
    version = settings.get("run by", f"jaccal {VERSION}")
    is_wave = bool(settings.get("donors") or settings.get("model"))
    filled = [question for question in summary.questions if question.filled]
    with charts.styled():
        return TEMPLATES.get_template("page.html").render(
            summary=summary,
            verdict=_verdict(summary, stopped),
            stopped=stopped,
            title=PurePath(summary.input).name,
            weight=wave.codebook.weight,
            methods=methods.note(summary, wave, settings["seed"], version, is_wave=is_wave),
            settling=settling(summary.unsettled),
            raking=raking(summary.weighting) if summary.weighting else None,
            traces=charts.traces(summary.traces) if summary.traces else None,
            numbers=[q for q in filled if q.held_out and q.held_out.mean_error],
            settings={key: value for key, value in shown.items() if value not in (None, [])},
            **_of_blanks(wave, summary.left_because, _gaps(summary.questions, summary.rows)),
            moved=_moved(summary.questions),
            accuracy=_accuracy(filled or summary.questions),
            reuse=_reuse(fills),
            calibration=_calibration(measure),
        )


def render_check(survey: Survey, concerns: list[str]) -> str:
    """Return the page of a table that has not been filled."""
    skips = ((survey.routed == NOT_APPLICABLE) & (survey.given < 0)).sum(axis=0)
    counts = {"gaps": survey.gaps.sum(axis=0), "not applicable": skips}
    with charts.styled():
        gaps = _bars([_label(question) for question in survey.questions], counts, len(survey))
        sections = _of_blanks(survey, blanks.before_filling(survey), gaps)
    template, title = TEMPLATES.get_template("check.html"), PurePath(survey.source).name
    return template.render(title=title, survey=survey, concerns=concerns, **sections)


def render_sensitivity(result: Sensitivity) -> str:
    """Return the page of a sensitivity analysis."""
    sections = []
    for group in dict.fromkeys(point.group for point in result.estimates):
        points = [point for point in result.estimates if point.group == group]
        shifts = np.array([point.shift for point in points])
        ends = np.array([(point.lower, point.estimate, point.upper) for point in points], float).T
        tips = [own.shift for own in result.tipping_points if own.group == group] if group else None
        with charts.styled():
            chart = charts.band(shifts, ends, result.unit, tips, is_share=bool(result.level))
        sections.append((group, chart, points))
    template, title = TEMPLATES.get_template("sensitivity.html"), PurePath(result.input).name
    return template.render(title=title, result=result, sections=sections, figures_of=figures_of)


def _of_blanks(survey: Survey, left: list[Left], gaps: list[Any]) -> dict[str, Any]:
    """Return what both pages say of a table's blanks."""
    return {
        "gaps": gaps,
        "left": left,
        "decisions": survey.decisions,
        "routing": charts.routing(nodes) if (nodes := graph.nodes(survey)) else None,
        "patterns": Patterns.of(survey),
        "labels": {question.name: _label(question) for question in survey.questions},
    }


def _verdict(summary: Summary, stopped: str | None) -> tuple[str, str]:
    """Return a tone, and a sentence."""
    score, warnings = summary.held_out, len(summary.warnings)
    if stopped:
        return "bad", "A gate stopped this run, and nothing was published."
    if not summary.sure_gaps:
        return "good", "The table has no gaps."
    if not summary.filled:
        return "care", "No gap could be filled."
    if summary.fill == "draw":
        moved = any(abs(pair.after - pair.before) > pair.margin for pair in summary.pairs)
        said = "The fills are draws, and " + (
            "move some relationships beyond chance, as they should only if those with gaps differ."
            if moved
            else "the relationships between the answers hold."
        )
        advice = READ_ON if warnings or moved else ""
        return "care" if advice else "good", said + advice
    if score is None:
        return "care", "The table is too small to measure how good the fills are."
    numbers = [q.held_out for q in summary.questions if q.filled_numbers and q.held_out]
    if not any(own.is_gain for own in (score, *numbers)):
        return "care", "The fills are little better than the commonest answer. Use them with care."
    if warnings:
        return "care", f"The fills beat the commonest answer.{READ_ON}"
    return "good", "The fills beat the commonest answer, and nothing needs your attention."


def _label(question: Question | QuestionSummary) -> str:
    return worded(question.name, question.wording)


def _gaps(questions: list[QuestionSummary], rows: int) -> list[Any]:
    counts = {
        "filled": np.array([q.filled for q in questions]),
        "left": np.array([q.gaps - q.filled for q in questions]),
        "not applicable": np.array([q.not_applicable for q in questions]),
    }
    return _bars(list(map(_label, questions)), counts, rows)


def _bars(labels: list[str], counts: dict[str, Ints], rows: int) -> list[Any]:
    """Chart the questions that have any blank."""
    if not len(shown := np.flatnonzero(np.any(list(counts.values()), axis=0))):
        return []
    shares: dict[str, Floats] = {name: own[shown] / rows for name, own in counts.items()}
    return charts.stacked_bars([labels[at] for at in shown], shares)


def _moved(questions: list[QuestionSummary]) -> list[tuple[str, Any]]:
    figures = []
    for question in sorted(questions, key=lambda question: -question.shift)[:MOST_MOVED]:
        before, after = np.array(question.before), np.array(question.after)
        shown = np.sort(np.argsort(-np.abs(after - before), kind="stable")[:MOST_LEVELS_CHARTED])
        if question.shift:
            series = {"answers given": before[shown], "with the fills": after[shown]}
            (chart,) = charts.dumbbells([question.levels[level] for level in shown], series)
            figures.append((_label(question), chart))
    return figures


def _accuracy(questions: list[QuestionSummary]) -> list[Any]:
    scored = [(_label(q), q.held_out) for q in questions if q.held_out and q.held_out.error is None]
    series = {
        "commonest answer": np.array([score.mode_accuracy for _, score in scored]),
        "this method": np.array([score.accuracy for _, score in scored]),
    }
    return charts.dumbbells([label for label, _ in scored], series)


def _reuse(fills: Fills) -> dict[str, Any] | None:
    gifts = fills.gaps.filter(pl.col("donor") != NOBODY, imputation=1).select("question", "donor")
    donors = [own["donor"].to_numpy() for own in gifts.partition_by("question")]
    if not donors:
        return None
    uses = np.concatenate([np.unique(givers, return_counts=True)[1] for givers in donors])
    count = len(np.unique(np.concatenate(donors)))
    return {"chart": charts.reuse(uses), "donors": count, "most": int(uses.max())}


def _calibration(measure: Measure | None) -> dict[str, Any] | None:
    if not isinstance(measure, Calibrated):
        return None
    initial = answers.estimate(measure.anchors.take(slice(SPECTRUM_ROWS)))
    factor = measure.factor[:SPECTRUM_ROWS]
    calibrated = np.clip(factor @ factor.T, initial.lower, initial.upper)
    before, after = (np.linalg.eigvalsh(m)[::-1] for m in (initial.similarity, calibrated))
    return {
        "chart": charts.calibration(before, after, measure.distances),
        "rows": len(factor),
        "lowest": (float(before[-1]), float(after[-1])),
    }


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[key] = value
    return flat

"""The report's charts, as inline SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaccal.errors import brief
from jaccal.report.graph import Node
from jaccal.runtime.arrays import Floats, Ints, chunks

MAIN, PALE, GREY, WARM = "#1f6f8b", "#a9cbd8", "#8a939b", "#c8553d"
WIDTH, ROW_HEIGHT, LABEL_SHARE = 8.0, 0.23, 0.56  # Inches, and a share of the width.
ROWS_A_CHART = 32  # So that a chart fits on a printed page.
LABEL_LENGTH = 60
STYLE = {
    "svg.fonttype": "none",  # Text stays text, in the reader's own fonts.
    "svg.hashsalt": "jaccal",
    "text.parse_math": False,  # "$5 to $10" is not a formula.
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e4e8eb",
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Set the style of the charts that are drawn in this context."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def stacked_bars(labels: Sequence[str], series: dict[str, Floats]) -> list[Markup]:
    """Draw shares that add up, one bar for each label."""
    charts, most = [], max(float(np.sum(list(series.values()), axis=0).max()), 0.01)
    colours = [*(MAIN, WARM)[: len(series) - 1], "#d5dade"]
    for part, axes in _rows(labels):
        left = np.zeros(part.stop - part.start)
        for (name, values), colour in zip(series.items(), colours, strict=True):
            axes.barh(range(len(left)), values[part], 0.7, left, label=name, color=colour)
            left = left + values[part]
        axes.set_xlim(0, 1.03 * most)
        charts.append(_finished(axes))
    return charts


def dumbbells(labels: Sequence[str], series: dict[str, Floats]) -> list[Markup]:
    """Draw two shares for each label, joined by a line."""
    (first, before), (second, after) = series.items()
    charts = []
    for part, axes in _rows(labels):
        places = np.arange(part.stop - part.start)
        axes.hlines(places, before[part], after[part], PALE, linewidth=2.5)
        axes.plot(before[part], places, "o", color=GREY, mfc="white", label=first, clip_on=False)
        axes.plot(after[part], places, "o", color=MAIN, markersize=4.5, label=second, clip_on=False)
        axes.set_xlim(0, min(1.0, 1.05 * max(float(before.max()), float(after.max()), 0.01)))
        charts.append(_finished(axes))
    return charts


def routing(nodes: Sequence[Node]) -> Markup:
    """Draw a row for each node, indented below its nearest gate. A learnt arrow is dashed."""
    figure = Figure((WIDTH, 0.1 + ROW_HEIGHT * len(nodes)))
    axes, step = figure.add_axes((0, 0, 1, 1)), min(0.025, 0.1 / max(n.depth + 1 for n in nodes))
    axes.set(xlim=(-0.03, 1), ylim=(len(nodes) - 0.3, -0.7))
    axes.axis("off")
    for row, node in enumerate(nodes):
        left = step * node.depth
        axes.plot(left, row, "o", color=MAIN, markersize=4)
        axes.text(left + 0.012, row, _printable(node.names), va="center")
        axes.text(0.48, row, _printable(node.rule), va="center", color="#5b666e", fontsize=7.5)
        parent = next((r for r in range(row, -1, -1) if nodes[r].depth < node.depth), None)
        for source, is_learnt in node.arrows.items():
            start, colour = step * nodes[source].depth, WARM if is_learnt else MAIN
            # An arrow from a farther gate goes round by the margin, clear of the nodes between.
            lane, width = (start, 0.7) if source == parent else (-0.012 - 0.004 * (source % 4), 0.3)
            line = [start, lane, lane, left - 0.008], [source, source, row, row]
            axes.plot(*line, "--" if is_learnt else "-", color=colour, linewidth=width)
            axes.plot(left - 0.008, row, ">", color=colour, markersize=3)
    return _svg(figure)


def band(
    shifts: Floats, ends: Floats, unit: str, tips: Sequence[float] | None, *, is_share: bool
) -> Markup:
    """Draw an estimate within its interval. A difference has `tips`, and a line at 0."""
    figure = Figure((WIDTH, 3.0), layout="constrained")
    axes, (lower, estimate, upper) = figure.add_subplot(), ends
    axes.fill_between(shifts, lower, upper, color=PALE, linewidth=0, label="95% interval")
    axes.plot(shifts, estimate, "o-", color=MAIN, markersize=4, label="estimate")
    axes.axvline(0, color=GREY, linewidth=0.6, linestyle=":")
    if tips is not None:
        axes.axhline(0, color=GREY, linewidth=0.8)
    if tips:
        axes.plot(tips, np.zeros(len(tips)), "D", color=WARM, label="tipping point")
    if is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"shift for those who did not answer, in {unit}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return _svg(figure)


def traces(by_question: dict[str, list[list[float]]]) -> Markup:
    """Draw each question's chains, three questions to a row."""
    rows = -(-len(by_question) // 3)
    figure = Figure((WIDTH, 1.8 * rows), layout="constrained")
    for place, (name, chains) in enumerate(by_question.items(), 1):
        axes = figure.add_subplot(rows, 3, place)
        axes.plot(np.transpose(chains), color=MAIN, linewidth=0.9, alpha=0.7)
        axes.set_title(brief(_printable(name), LABEL_LENGTH // 2), fontsize=8.5)
        axes.set_xlabel("turn")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(figure)


def histogram(scores: Floats, limit: float, name: str) -> Markup:
    """Draw how many respondents have each score, and the limit for a finding."""
    figure = Figure((WIDTH, 2.0), layout="constrained")
    axes = figure.add_subplot()
    edges = np.histogram_bin_edges([*scores, limit + 1], 60).tolist()
    axes.hist(scores, edges, color=MAIN, log=True)
    axes.axvline(limit, color=WARM, label="a finding from here")
    axes.set(xlabel=name, ylabel="respondents", ylim=(0.7, None))
    axes.legend()
    _plain_log(axes)
    return _svg(figure)


def reuse(uses: Ints) -> Markup:
    """Draw how many donors gave once, twice and so on."""
    figure = Figure((WIDTH, 2.0), layout="constrained")
    axes, (times, donors) = figure.add_subplot(), np.unique(uses, return_counts=True)
    axes.vlines(times, 0.7, donors, MAIN, linewidth=float(np.clip(300 / times.max(), 1.5, 14)))
    axes.set(yscale="log", ylim=(0.7, 2 * donors.max()), xlim=(0, times.max() + 1))
    axes.set(xlabel="times that one donor gave an answer to one question", ylabel="donors")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _plain_log(axes)
    return _svg(figure)


def calibration(before: Floats, after: Floats, distances: Floats) -> Markup:
    """Draw the spectrum before and after, and the solver's progress if it took any steps."""
    figure = Figure((WIDTH, 2.5), layout="constrained")
    known = np.flatnonzero(np.isfinite(distances))
    spectrum = figure.add_subplot(1, 2 if len(known) else 1, 1)
    spectrum.axhline(0, color=GREY, linewidth=0.6)
    spectrum.plot(np.arange(len(before)) + 1, before, color=WARM, label="initial")
    spectrum.plot(np.arange(len(after)) + 1, after, color=MAIN, label="calibrated")
    spectrum.set(yscale="symlog", xlabel="rank", ylabel="eigenvalue")
    spectrum.legend()
    _plain_log(spectrum)
    if not len(known):
        return _svg(figure)
    approach = figure.add_subplot(1, 2, 2)
    approach.plot(known + 1, distances[known], "o-", color=MAIN, clip_on=False)
    approach.set(xlabel="step", ylabel="estimated distance left", xlim=(1, max(len(distances), 2)))
    approach.set_ylim(bottom=0)
    approach.xaxis.set_major_locator(MaxNLocator(integer=True))
    approach.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _svg(figure)


def _rows(labels: Sequence[str]) -> Iterator[tuple[slice, Axes]]:
    for part in chunks(len(labels), ROWS_A_CHART):
        count = part.stop - part.start
        height = 0.6 + ROW_HEIGHT * count
        box = (LABEL_SHARE, 0.28 / height, 0.97 - LABEL_SHARE, 1 - 0.6 / height)
        axes = Figure((WIDTH, height)).add_axes(box)
        axes.set_yticks(range(count), [brief(_printable(t), LABEL_LENGTH) for t in labels[part]])
        axes.set_ylim(count - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        yield part, axes


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _finished(axes: Axes) -> Markup:
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    assert isinstance(axes.figure, Figure)
    return _svg(axes.figure)


def _plain_log(axes: Axes) -> None:
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()


def _svg(figure: Figure) -> Markup:
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure.savefig(buffer, format="svg", metadata=no_metadata)
    svg = buffer.getvalue()
    # Matplotlib has escaped all the text. HTML needs neither its prologue nor its namespaces.
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2))

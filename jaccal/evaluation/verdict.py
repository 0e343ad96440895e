"""Sum up the trials, with their uncertainty, and say what to use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from jaccal.diagnostics.summary import table_warnings
from jaccal.errors import some
from jaccal.evaluation.design import Design
from jaccal.evaluation.trials import CONTENDERS, Effects, Trial
from jaccal.survey.survey import Survey

LEAST_GAIN = 0.1  # Points of accuracy. Less is not worth a change of setting.
NOTABLE = 0.05  # A gain in accuracy that the trials must rule out, to say that there is none.
# A few trials may agree by luck, so assume that two methods differ in a quarter of the cells.
LEAST_SPREAD = 0.5


@dataclass(frozen=True)
class Figure:
    """A mean over repeats, and half the width of its 95% interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Figure | None":
        """Summarise repeats; None if any of them had no value."""
        if np.isnan(values).any():
            return None
        error = np.std(values, ddof=1) / np.sqrt(len(values))
        return cls(float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * error))

    @property
    def is_gain(self) -> bool:
        """Whether it is both above zero beyond doubt, and large enough to matter."""
        return self.mean > max(self.margin, LEAST_GAIN)


@dataclass(frozen=True)
class Evaluation:
    """What `jaccal evaluate --json` prints, and `evaluate_flow` returns."""

    input: str
    rows: int
    share: float
    repeats: int
    notes: list[str]
    warnings: list[str]
    results: dict[str, dict[str, dict[str, Figure | None]]]  # By mechanism, contender and figure.
    calibration_gain: dict[str, Figure]  # In points of accuracy, by method.
    no_better_than_mode: list[str]
    findings: list[str]
    method: str
    recommendation: str
    effects: dict[str, Effects] = field(default_factory=dict)  # Of `auto` in the first trial.


def conclude(survey: Survey, design: Design, trials: list[Trial]) -> Evaluation:
    """Compare contenders in pairs, trial by trial, as they faced the same hidden cells."""
    methods = [name for name, (method, _) in CONTENDERS.items() if name == method]
    best = max(methods, key=lambda name: _lead(trials, name, "mode").mean)
    best = best if _edge(trials, best, "auto").is_gain else "auto"
    gains = {method: _lead(trials, method, f"{method}, uncalibrated") for method in ("auto", "knn")}
    weak, untold = _no_better_than_mode(survey, trials, best)
    by_mechanism = defaultdict[str, list[Trial]](list)
    for trial, (mechanism, _) in zip(trials, design.trials, strict=True):
        by_mechanism[mechanism].append(trial)
    return Evaluation(
        input=survey.source,
        rows=min(len(survey), design.rows),
        share=design.share,
        repeats=design.repeats,
        notes=list(survey.notes),
        warnings=[*survey.warnings, *table_warnings(survey, survey).values()],
        results={mechanism: _table(own) for mechanism, own in by_mechanism.items()},
        calibration_gain=gains,
        no_better_than_mode=weak,
        findings=_findings(survey, design, gains, weak, untold),
        method=best,
        recommendation=_recommendation(trials, best),
        effects=trials[0].effects,
    )


def _lead(
    trials: list[Trial], a: str, b: str, figure: str = "accuracy", other: str | None = None
) -> Figure:
    """Return how far contender `a`'s figure is above `b`'s, or above `b`'s `other` figure."""
    differences = [t.figures[a][figure] - t.figures[b][other or figure] for t in trials]
    return Figure.of(differences) or Figure(0, 0)


def _edge(trials: list[Trial], a: str, b: str) -> Figure:
    """Return one method's lead in accuracy over another, no surer than so many cells allow."""
    lead, cells = _lead(trials, a, b), sum(int(trial.hidden.sum()) for trial in trials)
    least = 100 * ndtri(0.975) * LEAST_SPREAD / np.sqrt(max(cells, 1))
    return Figure(lead.mean, max(lead.margin, float(least)))


def _findings(
    survey: Survey, design: Design, gains: dict[str, Figure], weak: list[str], untold: list[str]
) -> list[str]:
    findings = [
        f"Calibration {'helps' if gain.is_gain else 'does not measurably help'} `{method}` on "
        f"this table: {gain.mean:+.2f} ± {gain.margin:.2f} points."
        for method, gain in gains.items()
    ]
    if weak:
        gaps = survey.gaps.sum(axis=0) * survey.fillable
        held = sum(gaps[survey.numbers[name]] for name in weak)
        share = f" They hold {held:,} of the table's {gaps.sum():,} gaps." if held else ""
        findings.append(f"No better filled than by the mode: {some(map(repr, weak), 8)}.{share}")
    if untold:
        findings.append(f"Too few answers to tell from the mode: {some(map(repr, untold), 8)}.")
    if "nmar" in design.mechanisms:
        findings.append("Under nmar some bias stays, which no method can undo from the data alone.")
    return findings


def _recommendation(trials: list[Trial], best: str) -> str:
    lead = partial(_lead, trials)
    edge = _edge(trials, best, "mode")
    recommendation = "No method clearly beats the mode: these answers say little about each other."
    if edge.mean + edge.margin > 100 * NOTABLE:
        recommendation = (
            f"The trials are too small to tell --method {best} from the mode: it leads by "
            f"{edge.mean:.1f} ± {edge.margin:.1f} points. More --repeats would narrow that."
        )
    if edge.is_gain:
        recommendation = (
            f"Use --method {best}: it is {edge.mean:.1f} ± {edge.margin:.1f} points more accurate "
            "than the mode."
        )
    elif (nearer := lead("mode", best, "number_error")).mean > nearer.margin:
        recommendation = (
            f"Use --method {best}: its numbers are {nearer.mean:.2f} ± {nearer.margin:.2f} "
            "deviations nearer the truth than the mode's."
        )
    if lead(best, "available cases", "share_error_drawn", "share_error").is_gain:
        recommendation += (
            " For shares alone, the answers as they stand were nearer the truth than any fill: "
            "impute only if you need whole rows."
        )
    elif lead(best, best, "share_error", "share_error_drawn").mean > 0:
        recommendation += " For shares and cross-tabs, keep to --fill draw."
    if lead(best, best, "correlation_error", "correlation_error_drawn").mean > 0:
        recommendation += " For correlations and regressions, use --imputations."
    return recommendation


def _table(trials: list[Trial]) -> dict[str, dict[str, Figure | None]]:
    return {
        name: {figure: Figure.of([t.figures[name][figure] for t in trials]) for figure in figures}
        for name, figures in trials[0].figures.items()
    }


def _no_better_than_mode(survey: Survey, trials: list[Trial], best: str) -> list[list[str]]:
    """List the questions with no clear gain over the mode: surely none, and perhaps some."""
    extra = np.array([t.right[best] - t.right["mode"] for t in trials])
    hidden = np.sum([t.hidden for t in trials], axis=0)
    gain = extra.sum(axis=0) / hidden.clip(1)
    error = extra.std(axis=0, ddof=1) * np.sqrt(len(trials)) / hidden.clip(1)
    error = np.maximum(error, LEAST_SPREAD / np.sqrt(hidden.clip(1)))
    is_unclear, is_none = (hidden > 0) & (gain <= error), gain + ndtri(0.95) * error < NOTABLE
    kinds = is_unclear & is_none, is_unclear & ~is_none
    return [[survey.questions[place].name for place in np.flatnonzero(own)] for own in kinds]

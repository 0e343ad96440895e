"""An evaluation's result, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaccal.cli.terminal import table
from jaccal.errors import brief
from jaccal.report.wording import amount, settling

if TYPE_CHECKING:
    from jaccal.diagnostics.questions import QuestionSummary
    from jaccal.evaluation.trials import Effects
    from jaccal.evaluation.verdict import Evaluation, Figure

MOST_QUESTIONS, MOST_PAIRS, LONGEST_NAME = 10, 5, 32
MECHANISMS = {
    "mcar": "Hidden completely at random (mcar)",
    "mar": "Hidden depending on other answers (mar)",
    "nmar": "Hidden depending on the answer itself (nmar)",
}
OF_CELLS = {
    "accuracy": ("accuracy %", 1),
    "brier": ("Brier", 3),
    "number_error": ("numbers", 2),
    "seconds": ("seconds", 1),
}
OF_TABLES = {
    "share_error": ("shares", 1),
    "share_error_drawn": ("drawn", 1),
    "crosstab_error": ("cross-tabs", 1),
    "crosstab_error_drawn": ("drawn", 1),
    "correlation_error": ("correlations", 3),
    "correlation_error_drawn": ("drawn", 3),
}


def in_words(evaluation: "Evaluation") -> Iterator[str]:
    """Tabulate the contenders, and end with the recommendation."""
    yield (
        f"Hid {evaluation.share:.0%} of the answers of {evaluation.rows:,} respondents of "
        f"{evaluation.input}, {evaluation.repeats} times each way. ± is a 95% interval."
    )
    yield "Errors in numbers are in standard deviations, and in shares and cross-tabs in points."
    yield "Each error of a table is with the likeliest answers, and then with drawn ones."
    for mechanism, results in evaluation.results.items():
        yield f"\n{MECHANISMS[mechanism]}"
        yield from _contenders(results, OF_CELLS)
        yield ""
        yield from _contenders(results, OF_TABLES)
    yield from _effects(evaluation.effects, next(iter(evaluation.results)))
    yield ""
    yield from evaluation.findings
    yield f"Recommendation: {evaluation.recommendation}"


def _contenders(
    results: dict[str, dict[str, "Figure | None"]], columns: dict[str, tuple[str, int]]
) -> Iterator[str]:
    def cell(figure: "Figure | None", digits: int) -> str:
        return f"{figure.mean:.{digits}f}±{figure.margin:.{digits}f}" if figure else "-"

    shown = {key: how for key, how in columns.items() if any(r.get(key) for r in results.values())}
    rows = [
        [name, *(cell(figures.get(key), digits) for key, (_, digits) in shown.items())]
        for name, figures in results.items()
        if figures.keys() & shown.keys()
    ]
    yield from table([["", *(title for title, _ in shown.values())], *rows])


def _effects(effects: dict[str, "Effects"], mechanism: str) -> Iterator[str]:
    best, drawn = effects["best"], effects["draw"]
    filled = [pair for pair in zip(best.questions, drawn.questions, strict=True) if pair[0].filled]
    filled.sort(key=lambda pair: -(pair[0].missing_information or 0))
    yield f"\nWhat `auto` did in the first {mechanism} trial, where most information was missing"
    titles = ["question", "", "answers", "likeliest fills", "drawn fills", "missing information"]
    yield from table([titles, *(_distribution(*pair) for pair in filled[:MOST_QUESTIONS])], left=2)
    for how, own in ("likeliest", best), ("drawn", drawn):
        rows = [
            [_short(pair.first), _short(pair.second), f"{pair.before:z.2f}", f"{pair.after:z.2f}"]
            for pair in own.pairs[:MOST_PAIRS]
        ]
        if rows:
            yield f"\nThe correlations that the {how} fills moved most"
            yield from table([["", "", "true", "filled"], *rows], left=2)
    yield f"\n{settling(drawn.unsettled)}"


def _distribution(best: "QuestionSummary", drawn: "QuestionSummary") -> list[str]:
    """Compare a number by its mean and spread, and another question by its commonest level."""
    spreads = [s for s in (best.given_numbers, best.filled_numbers, drawn.filled_numbers) if s]
    if len(spreads) == 3:
        cells = ["mean (sd)", *(f"{amount(s.mean)} ({amount(s.deviation)})" for s in spreads)]
    else:
        level = best.before.index(max(best.before))
        shares = best.before, best.among_fills, drawn.among_fills
        cells = [_short(best.levels[level]), *(f"{own[level]:.0%}" for own in shares)]
    missing = best.missing_information
    return [_short(best.name), *cells, "-" if missing is None else f"{missing:.0%}"]


def _short(name: str) -> str:
    return brief(name, LONGEST_NAME)

"""The command that looks for bad respondents and wrong answers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaccal.cli import orchestration, summaries, terminal
from jaccal.cli.options import (
    Direct,
    FileLayout,
    Input,
    Json,
    Location,
    Meaning,
    Output,
    Storing,
    settings_of,
)
from jaccal.names import SimilarityName

if TYPE_CHECKING:
    from jaccal.diagnostics.summary import Summary


def screen(
    input: Input,
    /,
    *,
    output: Output,
    scores: Location | None = None,
    interviewer: str | None = None,
    report: Location | None = None,
    donors: str | None = None,
    model: Location | None = None,
    similarity: SimilarityName | None = None,
    memory: str | None = None,
    direct: Direct = False,
    json: Json = False,
    meaning: Meaning | None = None,
    storing: Storing | None = None,
    layout: FileLayout | None = None,
) -> None:
    """List copied interviews, careless respondents, speeders, outliers and broken rules.

    Parameters
    ----------
    scores
        Also write each respondent's scores.
    interviewer
        A column. Show whose work has findings beyond chance.
    report
        Also write an HTML page. It holds the answers of copies and their sources.
    donors
        Compare with this run's table too: its number, or `latest`.
    model
        Compare with the donors in this model file too.
    similarity
        The Jaccard similarity by which copies are found. Default calibrated.
    memory
        The memory to plan for. Default 4GB.
    """
    given = {"interviewer": interviewer, "report": report, "donors": donors, "model": model}
    settings = settings_of(meaning, storing, layout, similarity=similarity, memory=memory, **given)
    if direct:
        from jaccal.pipeline.direct import screen_only

        summary = screen_only(input, output, scores, settings)
    else:
        preread = orchestration.preflight("screen", input, None, settings)
        summary = orchestration.flows().screen_flow(input, output, scores, settings, preread)
    terminal.present(summary, _in_words, json=json)


def _in_words(summary: "Summary") -> Iterator[str]:
    yield from summaries.of_run(summary)
    yield (
        "These are grounds to look, and no proof. Set `action` to keep, blank, replace or drop, "
        "and pass the file to `jaccal impute --corrections`."
    )

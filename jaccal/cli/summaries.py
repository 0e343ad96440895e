"""Each command's result, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jaccal.cli.terminal import table
from jaccal.errors import brief, some
from jaccal.report.wording import amending, amount, raking, why_left
from jaccal.statuses import Status

if TYPE_CHECKING:
    from jaccal.diagnostics.blanks import Left
    from jaccal.diagnostics.summary import Summary
    from jaccal.pipeline.checking import Checked
    from jaccal.store.erasure import Forgotten
    from jaccal.store.prune import Pruned

MOST_NAMES, LONGEST_NAME, MOST_CONFUSED = 12, 40, 12
MOST_NUMBERS, MOST_PATTERNS, MOST_MARGINS = 4, 3, 40


def guess_lines(guessed: dict[str, str]) -> Iterator[str]:
    """Group the guessed columns by their kind."""
    for kind in sorted(set(guessed.values()), key=lambda kind: (kind.startswith("ignore"), kind)):
        short = [brief(name, LONGEST_NAME) for name, guess in guessed.items() if guess == kind]
        what = f"Passed through ({kind[8:]})" if kind.startswith("ignore") else f"Guessed {kind}"
        yield f"{what}: {some(short, MOST_NAMES)}."


def of_run(summary: "Summary") -> Iterator[str]:
    """Say what was guessed, filled and left, and where it went."""
    yield f"Read {summary.rows:,} respondents from {summary.input}."
    yield from (f"  {line}" for line in (*summary.notes, *guess_lines(summary.guessed)))
    if calibration := summary.calibration:
        steps = f"{calibration.iterations} step{'s' * (calibration.iterations > 1)}"
        verb = "converged in" if calibration.converged else "stopped short after"
        outcome = f"{verb} {steps}" if calibration.iterations else "found nothing to mend"
        way = "was exact" if calibration.mode == "exact" else "ran in blocks"
        yield f"Calibration {way}, and {outcome}."
        yield f"  {calibration.guarantee}"
    yield from _screened(summary)
    if summary.amended:
        yield amending(summary.amended)
    yield from _filled(summary)
    yield from _held_out(summary)
    yield from _left("Left", summary.left_because)
    yield from _raked(summary)
    yield f"Wrote {', '.join(path for name, path in summary.outputs.items() if name != 'store')}."
    if summary.loading:
        yield "To load the imputations:"
        yield from (f"  {line}" for line in summary.loading.split("\n"))
    if summary.run:
        reused = [name for name, stage in summary.stages.items() if stage["reused"]]
        again = f", reusing {some(reused, MOST_NAMES)}" if reused else ""
        yield f"This is run {summary.run} in {summary.outputs['store']}{again}."


def _screened(summary: "Summary") -> Iterator[str]:
    if not (screened := summary.screening):
        return
    counts = ", ".join(f"{count:,} {kind}" for kind, count in screened.findings.items())
    yield f"Findings: {counts}. Interviews in doubt as a whole: {screened.suspects:,}."
    if screened.decided:
        yield f"  Kept a reviewer's {screened.decided:,} decision{'s' * (screened.decided > 1)}."
    for own in (own for own in screened.interviewers if own.stands_out):
        yield (
            f"  Interviewer {brief(own.name, LONGEST_NAME)} has findings in "
            f"{own.with_findings:,} of {own.interviews:,} interviews, against "
            f"{own.others_share:.0%} for the others."
        )
    if screened.interviewers and not screened.interviewers[0].stands_out:
        yield "  No interviewer's work stands out beyond chance."


def _filled(summary: "Summary") -> Iterator[str]:
    if summary.method:
        copies = f", {summary.imputations} times" if summary.imputations > 1 else ""
        voters = f", k = {summary.k}" if summary.k else ""
        how = f"method {summary.method}{voters}, fill {summary.fill}"
        yield f"Filled {summary.filled:,} of {summary.sure_gaps:,} gaps{copies} ({how})."
        filled = {name: n for name, n in summary.statuses.items() if Status[name.upper()].is_filled}
        if set(filled) - {"imputed"}:
            yield f"  {', '.join(f'{count:,} {name}' for name, count in filled.items())}."
    if summary.filled and summary.command == "impute":
        yield (
            f"  They move a share by at most {summary.share_shift:.1f} points, "
            f"and a correlation by at most {summary.correlation_shift:.2f}."
        )


def _held_out(summary: "Summary") -> Iterator[str]:
    if not (score := summary.held_out):
        return
    if not score.is_of_bands:
        which = ", by the likeliest answer" if summary.fill == "draw" else ""
        yield (
            f"  On {score.cells:,} hidden answers{which}: {score.accuracy:.1%} right, an error of "
            f"{1 - score.accuracy:.1%}. The commonest answer gets {score.mode_accuracy:.1%}."
        )
    numbers = [
        f"{brief(q.name, LONGEST_NAME)} {amount(own.error)} ({amount(own.mean_error)})"
        for q in sorted(summary.questions, key=lambda q: -q.filled)
        if q.filled and (own := q.held_out) and own.error is not None and own.mean_error is not None
    ]
    if numbers:
        shown = some(numbers, MOST_NUMBERS)
        yield f"  Typical error of a number (and of filling with the mean): {shown}."
    if summary.confusion and len(summary.confusion) <= MOST_CONFUSED:
        rows = [[label, *counts.values()] for label, counts in summary.confusion.items()]
        yield from table([["true \\ given", *summary.confusion], *rows])


def _raked(summary: "Summary") -> Iterator[str]:
    if not (weighting := summary.weighting):
        return
    how, cost = raking(weighting)
    yield from (how, f"  {cost}")
    rows = [
        [
            own.question,
            own.level,
            *(f"{share:.1%}" for share in (own.before, own.after, own.target)),
        ]
        for own in weighting.margins
    ]
    yield from table([["question", "level", "before", "after", "target"], *rows[:MOST_MARGINS]], 2)
    if rest := rows[MOST_MARGINS:]:
        yield f"  and {len(rest):,} more, which the report lists."


def _left(verb: str, accounts: list["Left"]) -> Iterator[str]:
    if accounts:
        yield f"{verb} {sum(left.blanks for left in accounts):,} blanks:"
    for left in accounts:
        names = some((repr(brief(name, LONGEST_NAME)) for name in left.questions), 2)
        why = left.example or why_left(left.reason)
        yield f"  {left.blanks:,} {left.reason}, in {names}. {why}"
    if any(left.example for left in accounts):
        yield "  `jaccal codebook` gives each decision's evidence. --skips fill fills such blanks."


def of_check(checked: "Checked") -> Iterator[str]:
    """Give the gaps, their patterns, the decisions about other blanks, and the problems."""
    yield f"Read {checked.rows:,} respondents and {checked.questions:,} questions."
    yield from (f"  {line}" for line in (*checked.notes, *guess_lines(checked.guessed)))
    most = sorted(checked.gaps.items(), key=lambda gaps: -gaps[1])
    listed = some((f"{brief(name, LONGEST_NAME)!r} {count:,}" for name, count in most), MOST_NAMES)
    yield f"Found {sum(checked.gaps.values()):,} gaps{f': {listed}' if most else ''}."
    if most:
        yield f"  {checked.patterns.complete:.1%} of the respondents have none."
    for pattern in checked.patterns.commonest[:MOST_PATTERNS]:
        names = some((repr(brief(name, LONGEST_NAME)) for name in pattern.questions), 4)
        yield f"  {pattern.respondents:,} lack just {names}."
    yield from _left("A run would leave", checked.left_because)
    yield from (problem.describe(most_lines=20) for problem in checked.problems)
    if not checked.problems:
        advice = " Read the warnings before you fill it." if checked.warnings else ""
        yield f"No problem found.{advice}"
    if checked.report:
        yield f"Wrote {checked.report}."


def of_runs(runs: list[dict[str, Any]]) -> Iterator[str]:
    """Give each run a line, with its settings and timings beneath."""
    from jaccal.pipeline.settings import Settings

    usual = Settings().model_dump(mode="json")
    for run in runs:
        started, finished = run["started"], run["finished"]
        took = f" in {(finished - started).total_seconds():.1f} s" if finished else ""
        job = f"  job {run['job']}" if run["job"] else ""
        yield (
            f"{run['run']}  {run['command']}  {run['state']}{took}  "
            f"{started:%Y-%m-%d %H:%M} UTC  jaccal {run['version']}{job}"
        )
        yield f"  input: {run['input']}  sha256 {(run['input_hash'] or 'not read')[:12]}"
        always = ("method", "fill", "seed")
        settings = run["settings"]
        if settings.get("imputations"):
            settings = settings | {"fill": "draw"}
        shown = {k: v for k, v in settings.items() if k in always or v != usual.get(k)}
        yield "  settings: " + ", ".join(f"{k} {_setting(value)}" for k, value in shown.items())
        yield "  stages: " + ", ".join(f"{n} {_timing(**s)}" for n, s in run["stages"].items())
        if run["error"]:
            yield "  error: " + run["error"].replace("\n", "\n    ")
    if not runs:
        yield "The store has no runs."


def of_prune(pruned: "Pruned") -> Iterator[str]:
    """Say how much was freed."""
    yield (
        f"Dropped {pruned.artefacts:,} artefact(s) and {pruned.runs:,} run(s). The store went from "
        f"{pruned.bytes_before / 1e6:,.1f} MB to {pruned.bytes_after / 1e6:,.1f} MB."
    )


def of_forgetting(forgotten: "Forgotten") -> Iterator[str]:
    """Say what was removed, and what is beyond the store's reach."""
    if forgotten.found:
        yield f"Removed {len(forgotten.found):,} id(s) from run(s) {some(forgotten.runs, 20)}."
    for kind, paths in forgotten.still_held_by.items():
        yield f"These {kind} may still hold them:"
        yield from (f"  {path}" for path in paths)


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={inner}" for key, inner in value.items() if inner is not None)
    return " ".join(value) if isinstance(value, list) else str(value)


def _timing(seconds: float | None, reused: bool) -> str:
    return "reused" if reused else "unfinished" if seconds is None else f"{seconds:.1f} s"
